//! Polling the tracker: one request a poll, however many tickets are tracked.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{DEBOUNCE, Order, Plan, entry::Entry, groups::SWEEP, timing::Beat};
use crate::{
    Timestamp,
    facts::{Cursor, Identity, Role, TicketChanges, TicketOutline},
    id::{ItemId, TicketId},
    ports::{Intake, OUTLINE_BATCH, PortResult},
    rules::roles::withdrawal,
};

/// A busy workspace sends webhooks all day, and each could be a ticket for intake.
const SHORTEST_POLL: Duration = Duration::from_secs(3);
/// People who call on an app expect its answer within ten seconds.
const LONGEST_POLL_AS_APP: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct TicketWatch {
    pub enabled: bool,
    /// The tickets whose changes could call for anything.
    pub items: BTreeMap<TicketId, ItemId>,
    to_probe: BTreeSet<TicketId>,
    probing: bool,
    cursor: Option<Cursor>,
    beat: Beat,
    next_sweep: Option<Timestamp>,
    /// The last ticket that a sweep asked about.
    swept_to: Option<TicketId>,
}

impl TicketWatch {
    pub fn new(enabled: bool) -> Self {
        Self { enabled, ..Self::default() }
    }

    pub fn add(&mut self, id: &ItemId, entry: &Entry) {
        if let Some(ticket) = entry.ticket.as_ref().filter(|_| entry.hears_ticket) {
            self.items.insert(ticket.id.clone(), id.clone());
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        entry.ticket.iter().for_each(|ticket| drop(self.items.remove(&ticket.id)));
    }

    /// Asks about one batch of tickets in turn, in case the feed has left out a change.
    fn sweep(&mut self, now: Timestamp) {
        if now < *self.next_sweep.get_or_insert(now + SWEEP) {
            return;
        }
        self.next_sweep = Some(now + SWEEP);
        let (had_turn, waiting): (Vec<_>, Vec<_>) =
            self.items.keys().partition(|it| Some(*it) <= self.swept_to.as_ref());
        for ticket in waiting.into_iter().chain(had_turn).take(OUTLINE_BATCH) {
            self.to_probe.insert(self.swept_to.insert(ticket.clone()).clone());
        }
    }
}

impl Plan {
    fn watches_tickets(&self) -> bool {
        let wanted = self.intake_rule().is_some() || self.projects.is_active();
        self.tickets.enabled && (wanted || !self.tickets.items.is_empty())
    }

    fn intake_rule(&self) -> Option<Intake> {
        let (label, states) =
            (&self.policy.intake_label, self.policy.roles.names.get(&Role::Available)?);
        let open = self.takes_work() && !label.is_empty();
        open.then(|| Intake { label: label.clone(), states: states.clone(), waiting: Vec::new() })
    }

    pub(super) fn tickets_due(&self) -> Option<Timestamp> {
        self.tickets.beat.next_due().filter(|_| self.watches_tickets() && self.knows_projects())
    }

    pub(super) fn tickets_have_polled(&self) -> bool {
        !self.watches_tickets() || self.tickets.beat.has_run
    }

    pub(super) fn order_tickets(&mut self, now: Timestamp, orders: &mut Vec<Order>) {
        let every = match self.calls.identity {
            Identity::Person => self.poll,
            Identity::App | Identity::AppWithSessions => self.poll.min(LONGEST_POLL_AS_APP),
        };
        if self.tickets_due().is_some() && self.tickets.beat.start(now, every) {
            let intake =
                self.intake_rule().map(|rule| Intake { waiting: self.ask_about(), ..rule });
            orders.push(Order::PollTickets { cursor: self.tickets.cursor.clone(), intake });
        }
        let tickets = &mut self.tickets;
        if !tickets.probing && !tickets.to_probe.is_empty() && !tickets.beat.is_failing {
            tickets.probing = true;
            let batch = std::iter::from_fn(|| tickets.to_probe.pop_first()).take(OUTLINE_BATCH);
            orders.push(Order::TicketOutlines(batch.collect()));
        }
    }

    pub(super) fn poll_tickets_soon(&mut self, now: Timestamp) {
        self.tickets.beat.hurry(now + DEBOUNCE);
    }

    pub(super) fn ticket_signalled(&mut self, ticket: &TicketId, now: Timestamp) {
        match self.tickets.items.contains_key(ticket) && self.tickets.enabled {
            true => self.ticket_changed(ticket, None, now + DEBOUNCE),
            false => self.tickets.beat.hurry_gently(now + DEBOUNCE, SHORTEST_POLL),
        }
    }

    /// A change can be feedback, an answer, or the end of workon's part in it.
    pub(super) fn ticket_changed(
        &mut self,
        ticket: &TicketId,
        changed_at: Option<Timestamp>,
        at: Timestamp,
    ) {
        let Some(id) = self.tickets.items.get(ticket).cloned() else { return };
        let is_busy = self.edit(&id, |entry| {
            let is_news = entry.ticket_changed(changed_at, at);
            is_news && entry.unstored.look.is_some()
        });
        // Only a look that is under way cannot be asked, and it may have an agent to end.
        if is_busy || self.nodes.is_fleet() {
            self.tickets.to_probe.insert(ticket.clone());
        }
    }

    pub(super) fn tickets_polled(&mut self, result: PortResult<TicketChanges>, now: Timestamp) {
        let Some(changes) = self.tickets.beat.finish(result) else { return };
        if std::mem::replace(&mut self.calls.identity, changes.identity) < changes.identity {
            self.tickets.beat.hurry(now + LONGEST_POLL_AS_APP);
        }
        let changed: Vec<_> = changes.changed.iter().map(|(ticket, _)| ticket.clone()).collect();
        self.projects.heard(&changed, now);
        if self.tickets.cursor.replace(changes.cursor).is_none() {
            // Any of them may have changed while nothing was watching.
            self.tickets.to_probe.extend(self.tickets.items.keys().cloned());
        }
        self.tickets.sweep(now);
        for (ticket, changed_at) in &changes.changed {
            self.ticket_changed(ticket, Some(*changed_at), now);
        }
        self.hear(changes.calls, now);
        self.consider(changes.candidates, now);
        self.speak(now);
    }

    pub(super) fn tickets_probed(
        &mut self,
        asked: Vec<TicketId>,
        result: PortResult<Vec<TicketOutline>>,
        now: Timestamp,
    ) {
        self.tickets.probing = false;
        let Some(outlines) = self.tickets.beat.check(result) else {
            return self.tickets.to_probe.extend(asked);
        };
        let roles = self.policy.roles.clone();
        for ticket in asked {
            let Some(id) = self.tickets.items.get(&ticket).cloned() else { continue };
            let outline = outlines.iter().find(|outline| outline.id == ticket);
            let must_end = self.edit(&id, |entry| {
                let is_news = entry.ticket_changed(outline.map(|it| it.updated_at), now);
                let known = entry.ticket.as_ref().filter(|it| is_news && !it.is_let_go);
                let is_withdrawn = known.is_some_and(|known| {
                    outline.is_none_or(|it| withdrawal(it, &known.claim, &roles).is_some())
                });
                entry.unstored.withdrawn |= is_withdrawn;
                is_withdrawn && entry.unstored.look.is_some()
            });
            // The look that follows reads the ticket itself, and lets go of it.
            self.ready.extend(must_end.then_some(Order::Interrupt(id)));
        }
    }
}
