//! Working through projects, at the cost of the tracker's poll and one request in twelve more.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use super::{Order, Plan, timing::Beat};
use crate::{
    Timestamp,
    id::{ItemId, TicketId},
    ports::{PortResult, Record},
    project::{Carried, Load, Portfolio, Scan, Sweep, WorkOrder, schedule},
};

/// How many polls lie between two readings of what moves no timestamp.
const POLLS_A_SWEEP: u32 = 12;
/// Scheduling takes time in step with the graph, so it is not done for every change of an item.
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
const NOT_NOW: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(55);

#[derive(Debug, Default)]
pub(super) struct ProjectWatch {
    portfolio: Portfolio,
    pub load: Load,
    beat: Beat,
    /// Whether the graph was read after the tracker's feed found its place.
    caught_up: bool,
    feed_is_placed: bool,
    changed: BTreeSet<TicketId>,
    /// What the scan that is under way was asked to catch up with.
    scanning: Option<(bool, BTreeSet<TicketId>)>,
    /// Orders have ended since the last scan began, so the portfolio may not show what they did.
    behind: bool,
    sweep: Sweep,
    next_sweep: Option<Timestamp>,
    pub dirty: bool,
    scheduled_at: Option<Timestamp>,
    under_way: HashSet<String>,
    /// Until when an order is not given again, and how often it has failed in a row.
    deferred: HashMap<String, (Timestamp, u32)>,
    /// The items that are to have the next agent slots, in rank order.
    line: Vec<ItemId>,
}

impl ProjectWatch {
    pub fn is_active(&self) -> bool {
        !self.portfolio.is_empty()
    }

    /// Whether intake must leave this ticket alone, since it is or may be a project's.
    pub fn claims(&self, ticket: &TicketId) -> bool {
        let reading = self.scanning.iter().any(|(_, changed)| changed.contains(ticket));
        let unread = !self.caught_up || reading || self.changed.contains(ticket);
        self.portfolio.has(ticket) || self.is_active() && unread
    }

    /// The tracker's poll listed these as changed.
    pub fn heard(&mut self, changed: &[TicketId], now: Timestamp) {
        self.feed_is_placed = true;
        self.changed.extend(changed.iter().cloned());
        if self.is_active() && !(self.caught_up && self.changed.is_empty()) && !self.beat.is_failing
        {
            self.beat.hurry(now);
        }
    }

    fn copy(&self) -> Box<(Portfolio, Load)> {
        Box::new((self.portfolio.clone(), self.load.clone()))
    }

    pub fn worked(&mut self, order: &WorkOrder, carried: Option<Carried>, now: Timestamp) {
        match order {
            WorkOrder::DispatchTicket { ticket, .. } => _ = self.load.starting.remove(ticket),
            WorkOrder::PerformMilestoneReview { milestone, .. } => {
                _ = self.load.reviewing.remove(milestone)
            }
            _ => {}
        }
        let key = order.key();
        let failures = self.deferred.remove(&key).map_or(0, |(_, failures)| failures);
        self.under_way.remove(&key);
        let pause = match carried {
            Some(Carried::Done) => None,
            Some(Carried::NotNow) => Some((NOT_NOW, failures)),
            None => Some((RETRY.saturating_mul(failures + 1).min(LONGEST_RETRY), failures + 1)),
        };
        self.deferred.extend(pause.map(|(pause, failures)| (key, (now + pause, failures))));
        (self.dirty, self.behind) = (true, true);
        if !self.beat.is_failing {
            self.beat.hurry(now);
        }
    }

    pub fn has_slots(&mut self, in_fleet: Option<usize>) {
        self.dirty |= std::mem::replace(&mut self.load.fleet_slots, in_fleet) != in_fleet;
    }
}

impl Plan {
    pub(super) fn projects_due(&self) -> Option<Timestamp> {
        self.projects.beat.next_due().filter(|_| self.takes_work())
    }

    /// The items that wait for an agent slot, those that the projects rank first.
    pub(super) fn line_for_slots(&self) -> impl Iterator<Item = &ItemId> {
        let first = &self.projects.line;
        let waits = |id: &&ItemId| {
            self.entries.get(*id).is_some_and(|it| it.unstored.queued_for_slot.is_some())
        };
        first.iter().filter(waits).chain(self.queue.for_slot().filter(|id| !first.contains(id)))
    }

    /// Until the projects are known, intake could start a ticket that a milestone holds.
    pub(super) fn knows_projects(&self) -> bool {
        !self.takes_work() || self.projects.beat.has_run
    }

    pub(super) fn count_load(&mut self, record: &Record) {
        if self.takes_work() {
            self.projects.dirty |= self.projects.load.update(record, &self.policy);
        }
    }

    pub(super) fn order_projects(&mut self, now: Timestamp, orders: &mut Vec<Order>) {
        if !self.takes_work() {
            return;
        }
        self.order_work(now, orders);
        let watch = &mut self.projects;
        if !watch.beat.start(now, self.poll) {
            return;
        }
        let (mut scan, changed) = (Scan::default(), std::mem::take(&mut watch.changed));
        let reads = watch.is_active() && watch.feed_is_placed;
        if reads && !watch.caught_up {
            scan = Scan::everything(&watch.portfolio, &watch.load, &self.policy);
            watch.next_sweep = Some(now + self.poll * POLLS_A_SWEEP);
        } else if reads && watch.next_sweep <= Some(now) {
            // A build that never reports stops counting by the clock alone.
            watch.dirty = true;
            scan.wanted = watch.sweep.next(&watch.portfolio, &watch.load, &self.policy);
            watch.next_sweep = Some(now + self.poll * POLLS_A_SWEEP);
        }
        scan.wanted.tickets.extend(changed.iter().filter(|_| reads).cloned());
        (watch.scanning, watch.behind) = (Some((reads, changed)), false);
        orders.push(Order::Scan(Box::new(scan), watch.copy()));
    }

    fn order_work(&mut self, now: Timestamp, orders: &mut Vec<Order>) {
        let watch = &mut self.projects;
        watch.dirty |= watch
            .load
            .deferred
            .iter()
            .any(|key| watch.deferred.get(key).is_some_and(|it| it.0 <= now));
        let settled = watch.caught_up
            && !watch.behind
            && watch.scanning.is_none()
            && watch.changed.is_empty();
        let rested = watch.scheduled_at.is_none_or(|at| now >= at + SHORTEST_ROUND);
        if !(watch.dirty && settled && rested && !watch.beat.is_failing) {
            return;
        }
        (watch.dirty, watch.scheduled_at) = (false, Some(now));
        watch.deferred.retain(|_, (until, _)| *until + LONGEST_RETRY > now);
        let deferred = watch.deferred.iter().filter(|(_, (until, _))| *until > now).map(|it| it.0);
        watch.load.deferred = deferred.chain(&watch.under_way).cloned().collect();
        watch.load.keeps_a_line = true;
        watch.line.clear();
        for order in schedule(&watch.portfolio, &watch.load, &self.policy, now) {
            match &order {
                WorkOrder::DispatchPr { item } => {
                    watch.line.push(item.clone());
                    continue;
                }
                WorkOrder::DispatchTicket { ticket, repo, .. } => {
                    watch.load.starting.insert(ticket.clone(), repo.clone());
                }
                WorkOrder::PerformMilestoneReview { milestone, .. } => {
                    watch.load.reviewing.insert(milestone.clone());
                }
                _ => {}
            }
            watch.under_way.insert(order.key());
            orders.push(Order::Work(order, watch.copy()));
        }
    }

    pub(super) fn scanned(
        &mut self,
        portfolio: Portfolio,
        paused: PortResult<bool>,
        now: Timestamp,
    ) {
        let (watch, has_feed) = (&mut self.projects, self.tickets.enabled);
        let (has_read, changed) = watch.scanning.take().unwrap_or_default();
        watch.dirty |= portfolio.version != watch.portfolio.version;
        // Changes since another process scanned a new project may have been passed over.
        let is_new = !portfolio.adds_nothing_to(&watch.portfolio)
            || !watch.is_active() && !portfolio.is_empty();
        watch.caught_up &= !is_new;
        watch.portfolio = portfolio;
        let Some(paused) = watch.beat.finish(paused) else { return watch.changed.extend(changed) };
        watch.dirty |= std::mem::replace(&mut watch.load.paused, paused) != paused;
        // Without a feed of tickets, only injected pull requests are left to rank.
        watch.caught_up =
            watch.is_active() && (watch.caught_up || has_read && !is_new || !has_feed);
        if is_new || watch.behind || watch.is_active() && !watch.changed.is_empty() {
            watch.beat.hurry(now);
        }
    }
}
