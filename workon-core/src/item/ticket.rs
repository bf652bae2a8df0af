//! What is remembered about a ticket.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Alias, Cause, Item, Pr, Prose, session::SessionRecord};
use crate::{
    Timestamp,
    facts::{Delegate, Identity, Role, Ticket},
    id::{FeedbackKey, StateId, TicketId, TicketKey, UserId},
    log::PrStatus,
    rules::{
        profiles,
        roles::{Claim, Holder, Withdrawal},
        ticket_feedback::Heard,
        watermark::Version,
        wording::Trusted,
    },
};

/// Whether workon has taken a ticket on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Claimed {
    No,
    /// Stored before the claim is made, so that a crash cannot make it look like someone else's.
    Maybe,
    Yes,
}

/// A project's ticket that was put aside while it waits for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetAside {
    /// Where it goes back to, unless it stayed where it was.
    pub from: Option<StateId>,
    /// Whether the move is known to be made. It is stored first, so that a crash loses no way back.
    pub done: bool,
}

/// The person who asked for the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Requester {
    pub id: UserId,
    pub name: String,
    /// Their login on the forge, if they may write to the repository and it is not workon's own.
    pub login: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TicketRecord {
    pub key: TicketKey,
    /// Unknown until the tracker has been asked.
    pub id: Option<TicketId>,
    pub url: Option<String>,
    pub title: Option<String>,
    pub role: Option<Role>,
    pub claimed: Claimed,
    /// When it was last asked for. Only a pull request that ended before that is replaced.
    pub asked_at: Option<Timestamp>,
    /// Whether a person or an event named it, which lets it be claimed from the backlog.
    pub named: bool,
    pub holder: Option<Holder>,
    #[serde(rename = "parked")]
    pub set_aside: Option<SetAside>,
    /// Its time of last change as last read, by the tracker's clock.
    #[serde(default)]
    pub updated_at: Option<Timestamp>,
    /// Why a person has taken it away, while they have.
    #[serde(default)]
    pub withdrawn: Option<Withdrawal>,
    /// When that was first seen, by the tracker's clock. It is kept only where people can call on workon.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn_at: Option<Timestamp>,
    /// What has been dealt with. `None` until the work has begun.
    #[serde(default)]
    pub heard: Option<Heard>,
    /// Whether the last read found anything that has not been, or that no look has judged yet.
    #[serde(default)]
    pub has_feedback: bool,
    /// The newest comment by a member.
    #[serde(default)]
    pub last_word: Option<FeedbackKey>,
    /// Whether it has been delegated to workon, so that taking that away withdraws it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_delegated: bool,
    /// `None` unless the tracker gives workon sessions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionRecord>,
    /// The open feedback that workon has shown it has seen.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub acknowledged: BTreeSet<FeedbackKey>,
    /// Its title and description as members left them, until the teardown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<Trusted>,
    #[serde(default)]
    pub requester: Option<Requester>,
    /// What follows `workon:` in its labels, in lower case.
    #[serde(default)]
    pub wishes: BTreeSet<String>,
    /// Whether it has ever been seen with the intake label.
    #[serde(default)]
    pub was_labelled: bool,
    /// The last [`Ticket::handed_at`] that it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handed_at: Option<Timestamp>,
}

impl Item {
    /// Ties it to a ticket that has not been read yet.
    pub(crate) fn name_ticket(&mut self, key: &TicketKey) -> &mut TicketRecord {
        self.add_alias(&Alias::TicketKey(key.clone()));
        self.ticket.get_or_insert_with(|| TicketRecord {
            key: key.clone(),
            id: None,
            url: None,
            title: None,
            role: None,
            holder: None,
            claimed: Claimed::No,
            asked_at: None,
            named: false,
            set_aside: None,
            updated_at: None,
            withdrawn: None,
            withdrawn_at: None,
            heard: None,
            has_feedback: false,
            last_word: None,
            is_delegated: false,
            session: None,
            acknowledged: BTreeSet::new(),
            trusted: None,
            requester: None,
            wishes: BTreeSet::new(),
            was_labelled: false,
            handed_at: None,
        })
    }

    pub(crate) fn see_ticket(&mut self, ticket: &Ticket, title: String, role: Option<Role>) {
        self.add_alias(&Alias::TicketId(ticket.id.clone()));
        let record = self.name_ticket(&ticket.key);
        record.key = ticket.key.clone();
        // No feed tells of a sentence, and so a driver must not expect one to.
        if !ticket.key.is_sentence() {
            (record.id, record.url, record.role) =
                (Some(ticket.id.clone()), Some(ticket.url.clone()), role);
        }
        record.title = Some(title);
        record.wishes = ticket.labels.iter().filter_map(|label| profiles::wish(label)).collect();
        record.updated_at = Some(ticket.updated_at);
        record.handed_at = ticket.handed_at.or(record.handed_at);
        // Under a person's account, no ticket is ever delegated to workon.
        record.is_delegated &= ticket.identity != Identity::Person;
        record.is_delegated |= ticket.delegate == Delegate::Us;
        let mut session = record.session.take().unwrap_or_default();
        ticket.session.iter().for_each(|it| session.see(it));
        record.session = (ticket.identity == Identity::AppWithSessions).then_some(session);
        record.heard.iter_mut().for_each(|heard| heard.follow(ticket));
    }

    pub(crate) fn edit_ticket(&mut self, edit: impl FnOnce(&mut TicketRecord)) {
        self.ticket.as_mut().map(edit);
    }

    pub(crate) fn requester(&self) -> Option<&Requester> {
        self.ticket.as_ref()?.requester.as_ref()
    }

    /// The requester's login, where they can be assigned, credited and asked.
    pub(crate) fn requester_login(&self) -> Option<&String> {
        self.requester()?.login.as_ref()
    }

    /// Whether its ticket is a question, and all that was asked there has its answer.
    pub(crate) fn is_answered(&self) -> bool {
        let posted = self.life.start().and_then(|start| start.posted.as_ref());
        posted.is_some_and(|it| it.words == Prose::Answer)
    }

    /// Whether its pull request was merged, and left a part of the ticket undone.
    pub(crate) fn has_more_to_do(&self) -> bool {
        let is_partial = |pr: &Pr| pr.status == PrStatus::Shipped && pr.remaining.is_some();
        self.ticket.is_some() && self.life.pr().is_some_and(is_partial)
    }

    /// Whether a person could still ask on the ticket for another pull request.
    pub(crate) fn may_go_on(&self) -> bool {
        let is_closed = self.life.pr().is_some_and(|pr| pr.status == PrStatus::Abandoned);
        self.has_more_to_do()
            || is_closed && self.ticket.as_ref().is_some_and(|it| !it.was_labelled)
    }

    pub(crate) fn claimed(&self) -> Claimed {
        self.ticket.as_ref().map_or(Claimed::Yes, |ticket| ticket.claimed)
    }

    pub(crate) fn set_aside(&self) -> Option<&SetAside> {
        self.ticket.as_ref()?.set_aside.as_ref()
    }

    pub(crate) fn heard(&self) -> Option<&Heard> {
        self.ticket.as_ref()?.heard.as_ref()
    }

    pub(crate) fn heard_mut(&mut self) -> Option<&mut Heard> {
        self.ticket.as_mut()?.heard.as_mut()
    }

    pub(crate) fn withdrawn(&self) -> Option<Withdrawal> {
        self.ticket.as_ref()?.withdrawn.filter(|_| !self.is_torn_down())
    }

    /// Whether its ticket was finished or deleted before there was a pull request.
    pub(crate) fn is_moot(&self) -> bool {
        self.life.start().is_some()
            && matches!(self.withdrawn(), Some(Withdrawal::Finished | Withdrawal::Deleted))
    }

    pub(crate) fn claim(&self) -> Claim {
        Claim {
            holder: self.ticket.as_ref().and_then(|ticket| ticket.holder.clone()),
            begun: self.claimed() == Claimed::Yes,
            delegated: self.ticket.as_ref().is_some_and(|ticket| ticket.is_delegated),
            labelled: self.ticket.as_ref().is_some_and(|ticket| ticket.handed_at.is_some()),
            set_aside: self.set_aside().is_some(),
        }
    }

    /// The comments on the ticket that are on their way to the agent as answers to an escalation.
    pub(crate) fn pending_answers(&self) -> impl Iterator<Item = (Cause, Version)> {
        let answers = self.heard().into_iter().flat_map(|heard| &heard.answers);
        answers
            .filter(|(cause, _)| {
                self.guidance.contains_key(cause) && !self.blocks.contains_key(cause)
            })
            .flat_map(|(cause, versions)| versions.iter().map(|version| (*cause, *version)))
    }

    /// Marks feedback on the ticket as dealt with. If it `mattered`, it outdates the approvals so far.
    pub(crate) fn settle_on_ticket(&mut self, version: Version, mattered: bool) {
        self.heard_mut().into_iter().for_each(|heard| heard.handled.record(version));
        if mattered {
            self.edit_pr(|pr| pr.review.outdated.clone_from(&pr.review.approvals));
        }
    }

    /// Whether its pull request ended while its ticket was available, which asks for no new one.
    pub(crate) fn was_left_available(&self) -> bool {
        let asked_again = self.life.teardown().is_some_and(|it| it.asked_again);
        self.ticket.as_ref().is_some_and(|it| it.role == Some(Role::Available)) && !asked_again
    }
}
