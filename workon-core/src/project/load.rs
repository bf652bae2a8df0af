//! The running work, as far as scheduling needs it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    Timestamp,
    id::{ItemId, MilestoneId, RepoSlug, TicketId, TicketKey},
    item::{Party, WaitsFor},
    log::PrStatus,
    policy::Policy,
    ports::Record,
    project::{capacity::Room, streak::Streaks},
    target::Target,
};

/// Every tracked item, and what has been ordered and is not an item yet. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub(super) items: Arc<HashMap<ItemId, ItemLoad>>,
    /// Tickets that are being taken in, with where they go.
    pub(crate) starting: HashMap<TicketId, Option<RepoSlug>>,
    pub(crate) reviewing: HashSet<MilestoneId>,
    /// The keys of orders that are not to be given now.
    pub(crate) deferred: HashSet<String>,
    /// How many agents a fleet may run in all. `None` on a machine that works alone.
    pub(crate) fleet_slots: Option<usize>,
    /// Whether all agent work is paused.
    pub paused: bool,
    /// Whether the driver keeps a line for agent slots, at whose head an injected ticket can wait.
    pub(crate) keeps_a_line: bool,
    pub(crate) streaks: Streaks,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ItemLoad {
    pub target: Target,
    pub ticket: Option<TicketId>,
    pub demand: Demand,
    pub mine: bool,
    pub needs_person: bool,
    /// A person has been asked, and the ticket does not show it yet.
    pub to_set_aside: bool,
    repo: Option<RepoSlug>,
    takes_room: bool,
    pub has_pr: bool,
    building_until: Option<Timestamp>,
}

/// What an item asks of the agent slots, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    /// It has an agent slot, or is about to take one.
    Running,
    /// It waits for one.
    Queued,
    /// It needs none.
    Waiting,
    Shipped,
    /// Its pull request has ended, and its ticket's work is not all in the base.
    Abandoned,
}

impl Load {
    /// Takes in an item as it is stored now. Tells whether that could change the schedule.
    pub fn update(&mut self, record: &Record, policy: &Policy) -> bool {
        let id = record.item.id();
        let streak_changed = self.streaks.update(record, policy);
        let news = ItemLoad::of(record, policy).filter(|work| self.items.get(id) != Some(work));
        news.map(|work| Arc::make_mut(&mut self.items).insert(id.clone(), work)).is_some()
            || streak_changed
    }

    /// The tickets whose whole change workon saw reach the base.
    pub(crate) fn shipped(&self) -> HashSet<TicketId> {
        let shipped = self.items.values().filter(|work| work.demand == Demand::Shipped);
        shipped.filter_map(|work| work.ticket.clone()).collect()
    }

    pub(crate) fn room(&self, now: Timestamp) -> Room {
        let mut room = Room::default();
        self.streaks.paused().for_each(|(repo, _)| room.pause(repo));
        for work in self.items.values() {
            let builds = work.building_until > Some(now) || work.takes_room && !work.has_pr;
            work.repo.iter().for_each(|repo| room.count(repo, work.takes_room, builds));
        }
        self.starting.values().flatten().for_each(|repo| room.count(repo, true, true));
        room
    }

    pub(super) fn free_slots(&self, policy: &Policy) -> usize {
        let running = self.items.values().filter(|work| work.demand == Demand::Running);
        let taken = running.count() + self.starting.len() + self.reviewing.len();
        let slots = self.fleet_slots.unwrap_or(policy.max_parallel);
        if self.paused { 0 } else { slots.saturating_sub(taken) }
    }
}

impl ItemLoad {
    fn of(Record { item, control, .. }: &Record, policy: &Policy) -> Option<Self> {
        let (ticket, pr) = (item.ticket.as_ref(), item.life.pr_ref());
        let mine = policy.owner.as_ref() == Some(&control.owner);
        let (going, resumed) =
            (control.stopped.is_none() && item.withdrawn().is_none(), item.is_resumed(control));
        let wait = if resumed { WaitsFor::Nothing } else { item.attention.wait };
        let demand = match (item.life.pr().map(|pr| pr.status), wait) {
            _ if item.has_delivered(policy) => Demand::Shipped,
            (Some(PrStatus::Abandoned | PrStatus::Shipped), _) if item.is_torn_down() => {
                Demand::Abandoned
            }
            _ if !mine || !going => Demand::Waiting,
            (_, WaitsFor::AgentSlot) => Demand::Queued,
            (_, WaitsFor::Nothing) if pr.is_none() || item.job.is_some() => Demand::Running,
            _ => Demand::Waiting,
        };
        let blocked = demand == Demand::Waiting && !resumed && !item.blocks.is_empty();
        let told = !item.blocks.keys().any(|cause| item.outbox.has_escalation(*cause));
        Some(Self {
            target: (ticket.map(|it| Target::Ticket(it.key.clone())))
                .or_else(|| Some(Target::Pr(pr?.clone())))?,
            ticket: ticket.and_then(|it| it.id.clone()),
            demand,
            mine,
            // A resume that no look has taken in yet has ended whatever the item waited for.
            needs_person: item.party(control) == Party::Person && !(resumed && going),
            to_set_aside: blocked
                && mine
                && going
                && told
                && item.set_aside().is_none_or(|it| !it.done),
            repo: item.repo_policy(policy).map(|repo| repo.slug),
            takes_room: match pr {
                _ if control.forgotten => false,
                Some(_) => item.life.pr().is_some_and(|pr| pr.ours) && !item.is_torn_down(),
                // A ticket that is stuck before it has a pull request holds no place.
                None => going && wait != WaitsFor::Person,
            },
            has_pr: pr.is_some(),
            building_until: item.building_until(control, policy),
        })
    }

    pub fn key(&self) -> Option<&TicketKey> {
        match &self.target {
            Target::Ticket(key) => Some(key),
            Target::Pr(_) => None,
        }
    }
}
