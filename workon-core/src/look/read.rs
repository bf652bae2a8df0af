//! Reading the pull request and the ticket, and telling a read that is out of date.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Flow, Halt, Machine, Once, Trigger, trust};
use crate::{
    Timestamp,
    effect::{Answer, Effect, Holder, Members, ReadPr, ReadTicket, Writers},
    facts::{Snapshot, Ticket},
    id::{PrRef, TicketKey},
    item::{Alias, Item},
    policy::same_name,
    ports::{PortError, PortResult},
    rules::{
        approval,
        lag::{Change, LONGEST_LAG, Skew, TIME_TO_APPEAR},
        ticket_feedback::TicketReader,
    },
};

/// The most names that are looked up for one ticket. A comment for anyone else is feedback.
const MAX_NAMES: usize = 20;

/// What a look has read.
#[derive(Debug, Default)]
pub(crate) struct Reads {
    pub ticket: Option<Arc<Ticket>>,
    /// See [`TicketReader::members`].
    pub members: BTreeSet<String>,
    /// Whether each of these people may write to the repository.
    pub access: BTreeMap<String, bool>,
    pub forge_skew: Skew,
    pub tracker_skew: Skew,
    /// The time of the last change that each is known to have had. An older read is stale.
    pr_changed: Option<(PrRef, Timestamp)>,
    ticket_changed: Option<Timestamp>,
    /// Until when logs that are missing are waited for, all together.
    logs_until: Option<Timestamp>,
}

impl Reads {
    /// Notes how new a read must be, from what a feed reported and what earlier looks saw.
    pub fn expecting(item: &Item, trigger: &Trigger) -> Self {
        let look = trigger.tick();
        let seen = item.attention.outline.as_ref().map(|outline| outline.updated_at);
        let changed = look.and_then(|it| it.pr_changed_at).max(seen);
        // Deleting a comment can turn a ticket's time back, so this is kept for when it matters.
        let wary = item.ticket.as_ref().filter(|it| it.has_feedback || it.withdrawn.is_some());
        Self {
            pr_changed: item.life.pr_ref().cloned().zip(changed),
            ticket_changed: look
                .and_then(|it| it.ticket_changed_at)
                .max(wary.and_then(|it| it.updated_at)),
            // The ticket's times are compared with the forge's also in a look that does not read it.
            tracker_skew: item.life.pr().map(|pr| pr.review.tracker_skew).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Whether this look has found that this person may not write to the repository.
    pub fn lacks_access(&self, login: &str) -> bool {
        self.access.get(login) == Some(&false)
    }

    pub fn ticket_reader(&self) -> Option<TicketReader<'_>> {
        Some(TicketReader { ticket: self.ticket.as_ref()?, members: &self.members })
    }
}

/// The item's pull request, as this look last read it.
pub(crate) fn pr(m: &Machine<'_>) -> Flow<Arc<Snapshot>> {
    let pr = m.item.life.pr_ref().ok_or_else(|| PortError::not_found("there is no PR yet"))?;
    m.ask(ReadPr { pr: pr.clone() })
}

/// The same, read anew in this phase.
pub(crate) fn pr_again(m: &mut Machine<'_>, occasion: Once) -> Flow<Arc<Snapshot>> {
    if m.once(occasion) {
        forget_pr(m);
    }
    pr(m)
}

pub(crate) fn forget_pr(m: &mut Machine<'_>) {
    m.forget(|effect| matches!(effect, Effect::ReadPr(_)));
}

/// The item's ticket, as this look last read it.
pub(crate) fn ticket(m: &mut Machine<'_>) -> Flow<Arc<Ticket>> {
    if let Some(ticket) = &m.reads.ticket {
        return Ok(ticket.clone());
    }
    let record =
        m.item.ticket.as_ref().ok_or_else(|| PortError::not_found("there is no ticket"))?;
    let ticket = m.ask(ReadTicket { key: record.key.clone(), id: record.id.clone() })?;
    if record.id.is_none() {
        let keys = ticket.former_keys.iter().chain([&ticket.key]).cloned().map(Alias::TicketKey);
        ensure_sole(m, keys.chain([Alias::TicketId(ticket.id.clone())]))?;
    }
    keep_ticket(m, ticket)
}

/// Has the ticket read anew in this phase, as is due before moving it, a push or a merge.
pub(crate) fn reread_ticket(m: &mut Machine<'_>, occasion: Once) {
    if m.once(occasion) {
        forget_ticket(m);
    }
}

pub(crate) fn forget_ticket(m: &mut Machine<'_>) {
    m.reads.ticket = None;
    m.forget(|effect| matches!(effect, Effect::ReadTicket(_) | Effect::ReadAuthorship(_)));
}

fn keep_ticket(m: &mut Machine<'_>, mut ticket: Arc<Ticket>) -> Flow<Arc<Ticket>> {
    trust::link_members(m, &mut ticket)?;
    trust::keep_trusted_wording(m, &mut ticket)?;
    let names: BTreeSet<_> =
        TicketReader::names_to_check(&ticket).into_iter().take(MAX_NAMES).collect();
    if !names.is_empty() {
        m.reads.members = m.ask(Members { ticket: ticket.key.clone(), names })?;
    }
    m.item.see_ticket(&ticket, m.line(&ticket.title), m.policy.roles.of(&ticket));
    let is_labelled = ticket.labels.iter().any(|it| same_name(it, &m.policy.intake_label));
    m.item.edit_ticket(|it| it.was_labelled |= is_labelled);
    let reader = TicketReader { ticket: &ticket, members: &m.reads.members };
    let (go_ahead, skew) = (approval::go_ahead_on(reader, &m.policy.review), m.reads.tracker_skew);
    m.item.edit_pr(|pr| (pr.review.ticket_go_ahead, pr.review.tracker_skew) = (go_ahead, skew));
    m.item.edit_pr(|pr| pr.review.ticket_moves = reader.moves());
    let last_word = reader.said().next_back().map(|said| said.version().key);
    m.item.edit_ticket(|it| {
        let is_new = std::mem::replace(&mut it.last_word, last_word) != last_word;
        // A feed will not tell of what was read here, though this step may not be one to act on it.
        it.has_feedback |=
            it.heard.as_ref().is_some_and(|heard| is_new || !reader.open(heard).is_empty());
    });
    Ok(m.reads.ticket.insert(ticket).clone())
}

/// Ties the item to the ticket that was named. `false` if it already has a different one.
pub(crate) fn name_ticket(m: &mut Machine<'_>, key: &TicketKey) -> Flow<bool> {
    let named = m.item.has_alias(&Alias::TicketKey(key.clone()));
    if let Some(known) = m.item.ticket.as_ref().filter(|_| !named) {
        let ticket = m.ask(ReadTicket { key: key.clone(), id: None })?;
        if known.id.as_ref() != Some(&ticket.id) && !ticket.former_keys.contains(&known.key) {
            return Ok(false);
        }
        keep_ticket(m, ticket)?;
    }
    m.item.name_ticket(key);
    Ok(true)
}

/// Makes sure that no other item has this pull request.
pub(crate) fn ensure_sole_pr(m: &Machine<'_>, snapshot: &Snapshot) -> Flow<()> {
    let by_id = Alias::PrId(snapshot.repo.id.clone(), snapshot.pr.number);
    ensure_sole(m, [by_id, Alias::PrName(snapshot.pr_ref())].into_iter())
}

fn ensure_sole(m: &Machine<'_>, names: impl Iterator<Item = Alias>) -> Flow<()> {
    let names = names.filter(|name| !m.item.has_alias(name)).collect();
    match m.ask(Holder { names })? {
        None => Ok(()),
        Some((name, _)) if !m.is_stored => Err(Halt::Elsewhere(name)),
        Some((_, other)) => {
            let this = m.item.name();
            let message = format!(
                "{other} is already tracked apart from {this}; `workon stop {this}` leaves the work to it"
            );
            Err(PortError::refused(message).into())
        }
    }
}

/// Those of these people who have write access.
pub(crate) fn writers(
    m: &mut Machine<'_>,
    snapshot: &Snapshot,
    mut people: BTreeSet<String>,
) -> Flow<BTreeSet<String>> {
    let unknown = people.iter().filter(|login| !m.reads.access.contains_key(*login));
    let unknown: BTreeSet<_> = unknown.cloned().collect();
    if !unknown.is_empty() {
        let found = m.ask(Writers { repo: snapshot.repo.slug.clone(), people: unknown.clone() })?;
        m.reads
            .access
            .extend(unknown.into_iter().map(|login| (login.clone(), found.contains(&login))));
    }
    people.retain(|login| m.reads.access.get(login) == Some(&true));
    Ok(people)
}

/// For how long an effect is worth repeating, if this answer may only be early.
pub(crate) fn patience(
    m: &mut Machine<'_>,
    effect: &Effect,
    answer: &PortResult<Answer>,
) -> Option<Duration> {
    let now = m.now;
    match (effect, answer) {
        (_, Ok(Answer::ReadPr(snapshot))) => {
            let is_older = |(pr, changed): &(PrRef, Timestamp)| {
                *pr == snapshot.pr_ref() && snapshot.outline.updated_at < *changed
            };
            let is_own = m.item.life.pr_ref().is_some_and(|pr| pr.number == snapshot.pr.number);
            let is_stale = m.reads.pr_changed.as_ref().is_some_and(is_older)
                || is_own
                    && m.item.unseen.is_missing_from_pr(snapshot, &m.policy.review.marker, now);
            is_stale.then_some(LONGEST_LAG)
        }
        (_, Ok(Answer::ReadTicket(ticket))) => {
            let skew = Skew::of(ticket.read_at, now);
            let is_stale = Some(ticket.updated_at) < m.reads.ticket_changed
                || m.item.unseen.is_missing_from_ticket(ticket, skew, now);
            is_stale.then_some(LONGEST_LAG)
        }
        (Effect::Diagnose(asked), Ok(Answer::Diagnose(diagnosis))) if diagnosis.lacks_log => {
            let ended = m.reads.forge_skew.to_local(asked.check.completed_at?);
            let until = *m.reads.logs_until.get_or_insert(now + TIME_TO_APPEAR);
            (until - now).to_std().ok().filter(|_| now < ended + LONGEST_LAG)
        }
        (
            Effect::ReadPr(_) | Effect::Label(_) | Effect::Comment(_) | Effect::RequestReview(_),
            Err(error),
        ) => (error.is_not_found() && m.item.unseen.may_appear(&Change::Opened, now))
            .then_some(TIME_TO_APPEAR),
        _ => None,
    }
}

/// Takes in a read that is believed.
pub(crate) fn note(m: &mut Machine<'_>, answer: &Answer) {
    match answer {
        Answer::ReadPr(snapshot) => {
            m.reads.forge_skew = Skew::of(snapshot.read_at, m.now);
            m.reads.pr_changed = Some((snapshot.pr_ref(), snapshot.outline.updated_at));
            // It may have been asked for under a former name.
            m.answers.remember(ReadPr { pr: snapshot.pr_ref() }.into(), Ok(answer.clone()));
        }
        Answer::ReadTicket(ticket) => {
            m.reads.tracker_skew = Skew::of(ticket.read_at, m.now);
            m.reads.ticket_changed = Some(ticket.updated_at).min(m.reads.ticket_changed);
        }
        _ => {}
    }
}
