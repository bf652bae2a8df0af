//! Why an item is looked at, and under which settings.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    decide::Focus,
    dialect::Dialects,
    event::{Event, EventKind, EventType},
    facts::Snapshot,
    id::{NodeId, RepoSlug},
    item::{Choices, Control, Handover, Item, Requester, Sentence},
    outcome::{Noop, Outcome, Report, ResultLine},
    policy::{Mode, Policy},
    ports::Revision,
    redact::Redactor,
    target::Target,
    text::{self, prompt::Prompts},
};

/// What stays the same from one look to the next.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// What the user has decided.
    pub policy: Policy,
    /// The agent's prompts.
    pub prompts: Prompts,
    /// The secrets that must reach no prompt, comment or log.
    pub redactor: Redactor,
    /// This machine's name in a fleet.
    pub node: Option<NodeId>,
    /// What the services make of text. An engine takes them from its ports.
    pub dialects: Dialects,
}

impl Settings {
    /// The settings for a look at this item, in which its requester may stand in for the operator.
    pub fn for_item(&self, item: Option<&Item>) -> Cow<'_, Self> {
        let (mut settings, review) = (Cow::Borrowed(self), &self.policy.review);
        let requester = item
            .and_then(Item::requester)
            .filter(|_| review.requester && review.mode != Mode::Bots);
        if let Some(Requester { id, login: Some(login), .. }) = requester {
            let review = &mut settings.to_mut().policy.review;
            (review.operator, review.operator_member) = (login.clone(), Some(id.to_string()));
        }
        settings
    }

    /// Anyone's text as one short line without secrets, fit for a note, a status or a log.
    pub fn line(&self, text: &str) -> String {
        text::line(&self.redactor.redact(text))
    }
}

impl From<Policy> for Settings {
    fn from(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }
}

/// Why an item is looked at.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Trigger {
    /// An event. It only narrows which steps may be taken, and labels the result line.
    Event(Event),
    /// A tick, which may take any step.
    Tick(Look),
    /// Someone named it, or intake found it, and it is to be tracked.
    Track {
        /// What to track.
        target: Target,
        /// Whether someone named it.
        named: bool,
        /// What they chose for it.
        choices: Choices,
    },
    /// Someone asked for work in their own words, and it is to be tracked.
    Sentence(Sentence, Choices),
    /// Another tool hands it over.
    Import(Box<Handover>),
    /// Its ticket is to show that it waits for a person.
    SetAside,
    /// Someone has written while another look is under way. This one only obeys their commands
    /// and shows that their feedback has been seen,
    /// and so needs no lease on the item.
    Listen,
    /// It is stopped, and a person wants its worktree.
    Take,
    /// An operator has stopped it, which its log is to say.
    Stopped,
    /// Its worktree is to go, unless that is in use or holds work that was never pushed.
    Tidy,
    /// It is to be tracked no more.
    Forget {
        /// Whether to do so even if it has work that was never pushed.
        force: bool,
    },
}

/// How to take a tick. The default is what `workon tick` does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Look {
    /// Work out the step and change nothing.
    pub dry_run: bool,
    /// Leave the ticket unread, since a feed says that it has not changed.
    pub ticket_unchanged: bool,
    /// Look even if it is torn down, since a feed says that its pull request changed.
    pub revive: bool,
    /// The pull request's time of last change, as a feed gave it. An older read is made again.
    pub pr_changed_at: Option<Timestamp>,
    /// The same for the ticket.
    pub ticket_changed_at: Option<Timestamp>,
    /// Give `noop:busy` rather than wait for an agent slot.
    pub impatient: bool,
    /// No person is at this machine, so commits are by workon's account.
    pub unattended: bool,
    /// The pull request as it was read just now, along with others, and the item's revision then.
    ///
    /// It stands in for the look's first read, unless the item has been stored since.
    #[serde(skip)]
    pub read_ahead: Option<(Revision, Arc<Snapshot>)>,
}

impl Look {
    /// A tick that works out the step and changes nothing.
    pub fn dry_run() -> Self {
        Self { dry_run: true, ..Self::default() }
    }
}

impl Trigger {
    /// How the tick is to be taken, if it is one.
    pub fn tick(&self) -> Option<&Look> {
        if let Self::Tick(look) = self { Some(look) } else { None }
    }

    /// Whether nothing may be changed.
    pub fn is_dry_run(&self) -> bool {
        self.tick().is_some_and(|look| look.dry_run)
    }

    pub(crate) fn stores_nothing(&self) -> bool {
        self.is_dry_run() || matches!(self, Self::Listen)
    }

    /// Whether it looks at a stopped item, whose pull request may have ended or been reopened, or which a comment may resume.
    fn looks_while_stopped(&self, item: &Item) -> bool {
        use EventType::{ConvergenceCheck, PrClosed, PrComment, PrMerged};
        match self {
            Self::Event(_) => {
                matches!(self.event_type(), PrMerged | PrClosed | ConvergenceCheck | PrComment)
                    && item.life.pr_ref().is_some()
            }
            Self::Tick(look) => !item.is_torn_down() || look.revive && item.life.pr_ref().is_some(),
            _ => false,
        }
    }

    /// The result line that gives a report on an item.
    pub fn line(&self, item: &Item, report: Report) -> ResultLine {
        let (ticket, event_ts) = match self {
            Self::Event(event) => (Some(&event.ticket), Some(event.ts.text.clone())),
            _ => (item.ticket.as_ref().map(|ticket| &ticket.key), None),
        };
        ResultLine {
            ticket_id: ticket.map(ToString::to_string),
            event_type: Some(self.event_type().to_string()),
            event_ts,
            report,
            pr: item.life.pr_ref().map(ToString::to_string),
        }
    }

    /// Why nothing is done for the item, if that is plain without its lease or any request.
    ///
    /// `halted` says why this process may do nothing at all.
    pub fn refusal(
        &self,
        item: &Item,
        control: Option<&Control>,
        halted: Option<&str>,
        policy: &Policy,
    ) -> Option<Report> {
        let unlisted = self
            .repo()
            .filter(|repo| policy.repo(repo).is_none() && item.repo_policy(policy).is_none());
        let stopped = control.filter(|it| it.forgotten || !self.looks_while_stopped(item));
        let stopped = stopped.and_then(Control::stop_reason);
        match (unlisted, halted.map(str::to_owned).or(stopped)) {
            (Some(repo), _) => Some(Outcome::ValidationError.because(text::unlisted(repo))),
            (_, Some(reason)) if self.heeds_stops() => Some(Noop::Stopped.because(reason)),
            _ if item.is_torn_down()
                && !item.has_more_to_do()
                && self.tick().is_some_and(|look| !look.revive) =>
            {
                Some(Noop::AlreadyTornDown.because("its teardown is done"))
            }
            _ => None,
        }
    }

    /// The report for a look that a shutdown cut short. An event's sender must hear that it is not handled.
    pub fn shut_down(&self) -> Report {
        let outcome =
            if self.event().is_some() { Outcome::Error } else { Outcome::Noop(Noop::Stopped) };
        outcome.because("workon is shutting down")
    }

    /// Whether a stop or the kill switch ends its look.
    pub fn heeds_stops(&self) -> bool {
        !matches!(self, Self::Import(_) | Self::Take) && !self.is_upkeep()
    }

    /// Whether it concerns only what workon itself keeps, and so tells no service anything.
    pub(crate) fn is_upkeep(&self) -> bool {
        matches!(self, Self::Stopped | Self::Tidy | Self::Forget { .. })
    }

    /// Whether it is beside the work on an item, which must be stored already.
    pub(crate) fn is_aside(&self) -> bool {
        matches!(self, Self::SetAside | Self::Listen | Self::Take) || self.is_upkeep()
    }

    /// When its event asked for the ticket to be worked on, if it is such an event.
    pub(crate) fn asks_at(&self) -> Option<Timestamp> {
        let Self::Event(Event { kind: EventKind::TicketReady(_), ts, .. }) = self else {
            return None;
        };
        Some(ts.at)
    }

    /// The repository that its event names.
    pub(crate) fn repo(&self) -> Option<&RepoSlug> {
        match self.event()? {
            EventKind::TicketReady(repo) => repo.as_ref(),
            EventKind::Pr(_, pr) => Some(&pr.repo),
        }
    }

    pub(crate) fn focus(&self) -> Focus {
        match self.event_type() {
            EventType::PrComment => Focus::Feedback,
            EventType::PrBaseAdvanced => Focus::Base,
            EventType::PrCiFailure => Focus::Ci,
            EventType::PrPush => Focus::Head,
            _ => Focus::Everything,
        }
    }

    pub(crate) fn event_type(&self) -> EventType {
        self.event().map_or(EventType::ConvergenceCheck, EventKind::event_type)
    }

    pub(crate) fn event(&self) -> Option<&EventKind> {
        if let Self::Event(event) = self { Some(&event.kind) } else { None }
    }
}
