//! The scheduler of items, waits and projects, whose cost follows what changed.
//!
//! A [`Plan`] does no I/O. Its driver asks it for [`Order`]s, carries each out, and hands back the
//! [`Finding`]. Cheap feeds say where to look; only a look decides anything.

mod answers;
mod batches;
mod calls;
mod entry;
mod groups;
mod intake;
mod listening;
mod nodes;
mod order;
mod own;
mod projects;
mod queue;
mod repos;
mod tickets;
mod timing;
mod together;
mod waits;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

pub use batches::{Answers, Batch, Question};
pub use calls::Word;
pub use intake::Skipped;
pub use nodes::Node;
pub use order::{Finding, Order};
pub use own::Account;

use self::{
    batches::{PrKey, Topic},
    calls::CallWatch,
    entry::{Duty, Entry},
    groups::{GroupId, GroupWatch, Grouping},
    intake::IntakeWatch,
    listening::Listening,
    nodes::Nodes,
    projects::ProjectWatch,
    queue::{Queue, first_in_line},
    repos::RepoWatch,
    tickets::TicketWatch,
    waits::WaitWatch,
};
use crate::{
    Timestamp,
    facts::Signal,
    id::{ItemId, RepoId, TicketId},
    item::Alias,
    log::PrStatus,
    outcome::{Noop, Outcome, Report},
    policy::Policy,
    ports::{Record, Revision},
};

/// How many looks may be under way besides those that run an agent.
const SPARE_LOOKS: usize = 12;
/// How long a webhook waits for the rest of its burst.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// The pause after a look that could not say when to come back.
const RETRY: Duration = Duration::from_secs(30);
/// The pause before an item that was called for a slot or a build in vain is called again.
const RECALL: Duration = Duration::from_secs(5);

/// What a driver knows about every item, wait and project, and what it should do next.
#[derive(Debug, Default)]
pub struct Plan {
    policy: Policy,
    /// The one item that it drives, unless it drives all of its owner's work.
    only: Option<ItemId>,
    poll: Duration,
    entries: HashMap<ItemId, Entry>,
    repos: BTreeMap<RepoId, RepoWatch>,
    groups: BTreeMap<GroupId, GroupWatch>,
    grouping: Grouping,
    tickets: TicketWatch,
    intake: IntakeWatch,
    calls: CallWatch,
    projects: ProjectWatch,
    waits: WaitWatch,
    /// Tickets that have been available ever since before their pull request ended.
    left_available: HashSet<TicketId>,
    /// The tickets whose pull request has ended, with whether it was merged.
    ended: HashMap<TicketId, bool>,
    /// The tickets whose items were forgotten.
    forgotten: HashSet<TicketId>,
    queue: Queue,
    looking: usize,
    listening: Listening,
    nodes: Nodes,
    /// Signals that have had their look.
    handled: Vec<Revision>,
    /// Orders that findings have led to.
    ready: Vec<Order>,
}

impl Plan {
    /// A plan that polls this often, for `only` one item or else for all of its owner's work.
    pub fn new(
        policy: Policy,
        only: Option<ItemId>,
        poll: Duration,
        has_ticket_feed: bool,
    ) -> Self {
        Self { policy, only, poll, tickets: TicketWatch::new(has_ticket_feed), ..Self::default() }
    }

    /// Goes on with other settings. Every item must then be taken in again.
    pub fn reconfigure(&mut self, policy: Policy, poll: Duration) {
        (self.policy, self.poll, self.projects.dirty) = (policy, poll, true);
    }

    /// Takes in an item as it is stored now.
    pub fn update(&mut self, record: Record, now: Timestamp) {
        self.count_load(&record);
        let id = record.item.id().clone();
        let duty = match &self.only {
            Some(one) if *one != id => Duty::Count,
            _ if record.control.forgotten => Duty::Count,
            _ if record.control.stopped.is_some() => Duty::Finalize,
            _ if self.policy.owner.as_ref() == Some(&record.control.owner) => Duty::Drive,
            _ => Duty::Finalize,
        };
        let before = self.entries.remove(&id);
        if let Some(before) = &before {
            self.unindex(&id, before);
        }
        let is_new = before.is_none();
        if let Some(ticket) = record.item.ticket.as_ref().and_then(|ticket| ticket.id.clone()) {
            _ = match record.control.forgotten {
                true => self.forgotten.insert(ticket.clone()),
                false => self.forgotten.remove(&ticket),
            };
            _ = match record.item.life.pr().filter(|_| record.item.is_torn_down()) {
                Some(pr) => self.ended.insert(ticket.clone(), pr.status == PrStatus::Shipped),
                None => self.ended.remove(&ticket),
            };
            _ = match record.item.is_torn_down() && record.item.was_left_available() {
                true => self.left_available.insert(ticket),
                false => self.left_available.remove(&ticket),
            };
        }
        let entry = Entry::new(record, duty, before, &self.policy, now);
        self.index(&id, &entry, is_new, now);
        self.entries.insert(id.clone(), entry);
        self.edit(&id, |_| ());
    }

    /// Takes in a webhook's signal. Its revision comes back from [`handled`](Self::handled).
    pub fn signal(&mut self, revision: Revision, signal: &Signal, now: Timestamp) {
        self.signal_waits(signal, now);
        let woken = match signal {
            Signal::Pr(repo, number) | Signal::PrAt(repo, number, _) => {
                self.repos.get(repo).and_then(|it| it.by_number.get(number))
            }
            Signal::Commit(repo, sha) => self.repos.get(repo).and_then(|it| it.by_head.get(sha)),
            Signal::Branch(repo, branch) => {
                self.branch_moved(repo, branch, now);
                None
            }
            Signal::Ticket(ticket) => {
                self.ticket_signalled(ticket, now);
                None
            }
        };
        match woken.cloned() {
            Some(id) => self.edit(&id, |entry| {
                entry.wake(now + DEBOUNCE);
                if let Signal::PrAt(.., at) = signal {
                    entry.unstored.pr_changed_at = entry.unstored.pr_changed_at.max(Some(*at));
                }
                entry.unstored.signals.push(revision);
            }),
            None => self.handled.push(revision),
        }
    }

    /// The signals that need no longer be kept.
    pub fn handled(&mut self) -> Vec<Revision> {
        std::mem::take(&mut self.handled)
    }

    /// Wakes as many of the items that wait for an agent slot or a build as there is room for.
    pub fn make_room(&mut self, slots_held: usize, now: Timestamp) {
        let free = self.policy.max_parallel.saturating_sub(slots_held);
        let mut next = match self.nodes.is_fleet() {
            true => self.call_to_nodes(now),
            false => first_in_line(self.line_for_slots(), free, &self.entries, now),
        };
        next.extend(self.repos.values().flat_map(|repo| repo.next_to_build(&self.entries, now)));
        for id in next {
            self.edit(&id, |entry| {
                entry.wake(now);
                entry.unstored.called = true;
            });
        }
    }

    /// Whether [`make_room`](Self::make_room) has anyone to wake.
    pub fn has_waiters(&self) -> bool {
        self.queue.for_slot().next().is_some() || self.repos.values().any(RepoWatch::has_waiters)
    }

    /// What to do now. Each order is given once, and its finding must come back.
    pub fn orders(&mut self, now: Timestamp) -> Vec<Order> {
        let (mut orders, has_feed) = (std::mem::take(&mut self.ready), self.tickets.enabled);
        let (unattended, mut looks) = (self.only.is_none(), Vec::new());
        while let Some(id) = self.queue.looks.due(|_| self.may_look(), now) {
            self.listening.began(&id, now);
            self.looking += 1;
            let node =
                self.nodes.assign(&id, self.entries.get(&id).and_then(|it| it.home.as_ref()));
            looks.extend(
                self.edit(&id, |entry| Some(entry.start_look(&id, node, has_feed, unattended))),
            );
        }
        orders.extend(self.together(looks));
        self.listening.order(&self.entries, now, &mut orders);
        self.order_groups(now, &mut orders);
        self.waits.order(now, &mut orders);
        self.order_projects(now, &mut orders);
        self.order_tickets(now, &mut orders);
        orders
    }

    /// When [`orders`](Self::orders) will next have something, if nothing else happens.
    pub fn next_due(&self) -> Option<Timestamp> {
        let looks = self.queue.looks.firsts(|_| self.may_look()).map(|(at, _)| *at);
        let repos = self.groups.values().filter_map(|group| group.next_due(&self.repos));
        let others = [
            self.tickets_due(),
            self.projects_due(),
            self.waits.next_due(),
            self.listening.next_due(),
        ];
        repos.chain(looks).chain(others.into_iter().flatten()).min()
    }

    /// Takes in what came of an order. The store's changes must have been taken in first.
    pub fn learn(&mut self, finding: Finding, now: Timestamp) {
        match finding {
            Finding::Looked(item, report) => self.looked(&item, &report, now),
            Finding::Repo(repo, result) => self.repo_polled(&repo, result, now),
            Finding::Own(account, result) => self.own_polled(&account, result, now),
            Finding::Answers(batch, result) => self.answered(batch, result, now),
            Finding::Wait(id, step, result) => self.wait_stepped(&id, step, result, now),
            Finding::Tickets(result) => self.tickets_polled(result, now),
            Finding::TicketOutlines { asked, result } => self.tickets_probed(asked, result, now),
            Finding::Taken(ticket, result) => self.taken(&ticket, result, now),
            Finding::Said(word, result) => self.spoken(*word, &result, now),
            Finding::Scanned(portfolio, result) => self.scanned(portfolio, result, now),
            Finding::Worked(order, carried) => self.projects.worked(&order, carried, now),
        }
    }

    /// Whether every feed has been asked once.
    pub fn has_polled(&self) -> bool {
        self.groups.values().all(|group| group.has_polled(&self.repos))
            && self.tickets_have_polled()
    }

    /// Whether no look is under way or due, and no outline is still to be asked for.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.looking == 0
            && self.queue.looks.due(|_| true, now).is_none()
            && self.groups.values().all(GroupWatch::is_idle)
    }

    /// What a person calls an item.
    pub fn name_of(&self, id: &ItemId) -> String {
        match self.entries.get(id).map(|entry| &entry.name) {
            Some(Alias::TicketKey(key)) => key.to_string(),
            Some(Alias::PrName(pr)) => pr.to_string(),
            _ => id.to_string(),
        }
    }

    /// How many items are in each condition, by its name.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let mut census = BTreeMap::from(Entry::CONDITIONS.map(|name| (name, 0)));
        self.entries.values().for_each(|entry| *census.entry(entry.condition()).or_default() += 1);
        census
    }

    /// Whether it takes on new work: labelled tickets, and projects.
    fn takes_work(&self) -> bool {
        self.only.is_none() && self.policy.owner.is_some()
    }

    fn looked(&mut self, id: &ItemId, report: &Report, now: Timestamp) {
        self.looking = self.looking.saturating_sub(1);
        self.nodes.looked(id);
        self.listening.ended(id);
        let unread = matches!(report.outcome, Outcome::PreCheckError | Outcome::Error)
            || report.outcome == Outcome::Noop(Noop::Busy) && report.retry_at.is_some();
        let signals = self.edit(id, |entry| {
            let Some(look) = entry.unstored.look.take() else { return Vec::new() };
            let in_vain = std::mem::take(&mut entry.unstored.called);
            entry.unstored.not_called_before = in_vain.then(|| now + RECALL);
            // A look that stored nothing would be due again at once, for ever.
            let stuck =
                entry.revision == look.revision && entry.timer().is_some_and(|due| due <= now);
            if unread || stuck {
                entry.unstored.retry =
                    Some(report.retry_at.filter(|at| *at > now).unwrap_or(now + RETRY));
            }
            if unread {
                let unstored = &mut entry.unstored;
                unstored.ticket_changed |= look.ticket_changed;
                unstored.pr_changed_at = unstored.pr_changed_at.max(look.pr_changed_at);
                unstored.ticket_changed_at = unstored.ticket_changed_at.max(look.ticket_changed_at);
            }
            look.signals
        });
        self.handled.extend(signals);
        let undecided = self.entries.get(id).filter(|entry| entry.awaits_mergeability());
        if let Some(pr) = undecided.and_then(|entry| entry.pr.as_ref()) {
            self.ask(Topic::Conflicts, pr.key());
        }
    }

    /// Changes an entry, and moves it to where it now belongs in the queues.
    fn edit<T: Default>(&mut self, id: &ItemId, change: impl FnOnce(&mut Entry) -> T) -> T {
        let Some(entry) = self.entries.get_mut(id) else { return T::default() };
        let heard = entry.unstored.news;
        let result = change(entry);
        if entry.unstored.news > heard {
            self.listening.stirred(id);
        }
        self.queue.place(id, entry);
        if let Some(repo) = entry.pr.as_ref().and_then(|pr| self.repos.get_mut(&pr.repo)) {
            repo.place(id, entry);
        }
        if entry.is_finished() && entry.unstored.look.is_none() {
            self.handled.append(&mut entry.unstored.signals);
            self.entries.remove(id);
        }
        result
    }

    /// The same for the item that has this pull request, if it is watched.
    fn edit_pr<T: Default>(
        &mut self,
        (repo, number): &PrKey,
        change: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        let id = self.repos.get(repo).and_then(|repo| repo.by_number.get(number)).cloned();
        id.map(|id| self.edit(&id, change)).unwrap_or_default()
    }

    fn index(&mut self, id: &ItemId, entry: &Entry, is_new: bool, now: Timestamp) {
        if let Some(pr) = &entry.pr {
            self.watch_repo(&pr.repo, &pr.slug, now);
            self.repos.get_mut(&pr.repo).into_iter().for_each(|repo| repo.add(id, entry, pr));
        }
        if let Some(pr) = entry.pr.as_ref().filter(|_| entry.duty != Duty::Count) {
            let is_grouped = matches!(
                self.repos.get(&pr.repo),
                Some(RepoWatch { group: GroupId::Named(_), .. })
            );
            if let Some(group) = self.group_of(&pr.repo) {
                group.own.is_wanted |= pr.ours && is_grouped;
            }
            if is_new {
                // Another process began to track it, so it may have changed before it was known here.
                self.ask(Topic::Sweep, pr.key());
            }
        }
        self.tickets.add(id, entry);
    }

    fn unindex(&mut self, id: &ItemId, entry: &Entry) {
        if let Some(pr) = &entry.pr
            && let Some(repo) = self.repos.get_mut(&pr.repo)
        {
            repo.remove(id, pr);
        }
        self.tickets.remove(entry);
    }
}
