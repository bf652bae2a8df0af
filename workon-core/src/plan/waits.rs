//! Watching waits. A poll asks for the check counts of many pull requests at once, and only a count
//! that may decide a wait, or a timer, brings a read.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{
    Order, Plan,
    batches::{PrKey, Topic},
    timing::{LanePlace, Lanes},
};
use crate::{
    Timestamp,
    facts::{CheckCounts, Outline, Signal},
    id::{Digest, PrNumber, RepoId, Sha},
    ports::{ErrorKind, PortResult},
    wait::{Wait, WaitId, WaitStep},
};

/// Of reads, and apart from them of deliveries, so that a slow route delays no verdict.
const CONCURRENT_STEPS: usize = 8;
/// The pause after a step that got nowhere. It doubles, up to this many times.
const RETRY: Duration = Duration::from_secs(1);
const DOUBLINGS: u32 = 7;
/// A read can lag behind the count that brought it, so that count brings another after this long.
const READ_AGAIN: Duration = Duration::from_mins(5);

#[derive(Debug, Default)]
pub(super) struct WaitWatch {
    entries: HashMap<WaitId, WaitEntry>,
    /// Reads are the urgent lane.
    timers: Lanes<WaitId>,
    steps_under_way: [usize; 2],
}

#[derive(Debug)]
struct WaitEntry {
    wait: Wait,
    /// When something said that it is worth a read.
    woken: Option<Timestamp>,
    /// The count that last did, and when. It would say nothing new a second time.
    woken_by: Option<(CheckCounts, Timestamp)>,
    busy: bool,
    failures: u32,
    not_before: Option<Timestamp>,
}

/// The live waits of one repository.
#[derive(Debug, Default)]
pub(super) struct RepoWaits {
    by_number: BTreeSet<(PrNumber, WaitId)>,
    by_head: BTreeSet<(Sha, WaitId)>,
    /// Whether a check's webhook has come since a poll last found what none had told of.
    hooked: bool,
    /// The last outline of each that is an item's too, and whether it came since the last turn.
    outlines: HashMap<PrNumber, (Digest, bool)>,
}

impl RepoWaits {
    pub fn is_watched(&self) -> bool {
        !self.by_number.is_empty()
    }

    pub fn numbers(&self) -> impl Iterator<Item = PrNumber> {
        self.by_number.iter().map(|(number, _)| *number)
    }

    pub fn has(&self, number: PrNumber) -> bool {
        under(&self.by_number, &number).next().is_some()
    }

    pub fn topic(&self) -> Topic {
        if self.hooked { Topic::HookedWaits } else { Topic::Waits }
    }

    /// An item's outline covers its checks, so the waits on it need a count only when that changes.
    pub fn is_stirred_by(&mut self, number: PrNumber, Outline { digest, .. }: &Outline) -> bool {
        self.has(number)
            && self.outlines.insert(number, (digest.clone(), true)).is_none_or(|it| it.0 != *digest)
    }

    /// Whether a pull request whose turn has come needs a count.
    pub fn turn(&mut self, number: PrNumber) -> bool {
        self.has(number)
            && self.outlines.get_mut(&number).is_none_or(|it| !std::mem::take(&mut it.1))
    }

    fn remove(&mut self, wait: &Wait) {
        self.by_number.remove(&(wait.pr.number, wait.id.clone()));
        self.by_head.remove(&(wait.head().clone(), wait.id.clone()));
        self.outlines.remove(&wait.pr.number);
    }
}

impl WaitWatch {
    pub fn order(&mut self, now: Timestamp, orders: &mut Vec<Order>) {
        while let Some(id) = self.timers.due(|lane| self.has_room(lane), now) {
            let Some(step) = self.entries.get(&id).map(|entry| entry.wait.next().0) else { break };
            self.steps_under_way[usize::from(step == WaitStep::Read)] += 1;
            self.edit(&id, |entry| (entry.busy, entry.woken) = (true, None));
            orders.push(Order::Wait(id, step));
        }
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.timers.firsts(|lane| self.has_room(lane)).map(|(at, _)| *at).min()
    }

    fn has_room(&self, for_reads: bool) -> bool {
        self.steps_under_way[usize::from(for_reads)] < CONCURRENT_STEPS
    }

    /// Changes an entry, and moves it to where it now belongs in the lanes.
    fn edit(&mut self, id: &WaitId, change: impl FnOnce(&mut WaitEntry)) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let before = entry.place();
        change(entry);
        self.timers.shift(id, before, entry.place());
    }
}

impl Plan {
    /// Takes in one of its owner's waits as it is stored now.
    pub fn update_wait(&mut self, wait: Wait, now: Timestamp) {
        if !self.repos.contains_key(&wait.repo) {
            self.watch_repo(&wait.repo, &wait.pr.repo, now);
        }
        let Some(repo) = self.repos.get_mut(&wait.repo).map(|it| &mut it.waits) else { return };
        let (id, number) = (wait.id.clone(), wait.pr.number);
        if !wait.is_live() {
            repo.remove(&wait);
        } else if repo.by_number.insert((number, id.clone())) {
            repo.by_head.insert((wait.head().clone(), id.clone()));
            // It may have changed while it was being registered, which no poll would soon show.
            if repo.hooked || repo.outlines.contains_key(&number) {
                self.ask(Topic::WaitHints, (wait.repo.clone(), number));
            }
        }
        let before = self.waits.entries.remove(&id);
        let place = before.as_ref().and_then(WaitEntry::place);
        let (woken, woken_by, busy) =
            before.map(|it| (it.woken, it.woken_by, it.busy)).unwrap_or_default();
        let entry = WaitEntry { wait, woken, woken_by, busy, failures: 0, not_before: None };
        self.waits.timers.shift(&id, place, entry.place());
        self.waits.entries.insert(id, entry);
    }

    /// How many waits have yet to end.
    pub fn live_waits(&self) -> usize {
        self.repos.values().map(|repo| repo.waits.by_number.len()).sum()
    }

    pub(super) fn signal_waits(&mut self, signal: &Signal, now: Timestamp) {
        let (Signal::Pr(id, _) | Signal::PrAt(id, ..) | Signal::Commit(id, _)) = signal else {
            return;
        };
        let Some(repo) = self.repos.get_mut(id).map(|it| &mut it.waits) else { return };
        let mut hinted = Vec::new();
        if let Signal::Pr(_, number) | Signal::PrAt(_, number, _) = signal {
            hinted.extend(repo.has(*number).then_some(*number));
        } else if let Signal::Commit(_, sha) = signal {
            repo.hooked = true;
            for id in under(&repo.by_head, sha) {
                // A count would only say that the last check is worth a read.
                self.waits.edit(id, |entry| match entry.wait.lacks_one_check() {
                    true => _ = entry.woken.get_or_insert(now),
                    false => hinted.push(entry.wait.pr.number),
                });
            }
        }
        hinted.into_iter().for_each(|number| self.ask(Topic::WaitHints, (id.clone(), number)));
    }

    /// Takes in a count, which a poll asked for or else a webhook.
    pub(super) fn counted(
        &mut self,
        (id, number): &PrKey,
        counts: &CheckCounts,
        is_poll: bool,
        now: Timestamp,
    ) {
        let Some(repo) = self.repos.get_mut(id).map(|it| &mut it.waits) else { return };
        for id in under(&repo.by_number, number) {
            self.waits.edit(id, |entry| {
                entry.woken_by.take_if(|(before, at)| before != counts || now >= *at + READ_AGAIN);
                if entry.woken_by.is_none() && entry.wait.is_worth_reading(counts) {
                    // No webhook told of this.
                    repo.hooked &= !is_poll || entry.busy || entry.woken.is_some();
                    (entry.woken, entry.woken_by) = (Some(now), Some((counts.clone(), now)));
                }
                // Its read may lag, and then an outline that stays the same must not hide it.
                entry.woken_by.as_ref().inspect(|_| _ = repo.outlines.remove(number));
            });
        }
    }

    /// After a count has failed, the next poll covers everything, at the usual pace.
    pub(super) fn not_counted(&mut self, id: &RepoId) {
        if let Some(repo) = self.repos.get_mut(id).map(|it| &mut it.waits) {
            (repo.hooked, repo.outlines) = Default::default();
        }
    }

    pub(super) fn wait_stepped(
        &mut self,
        id: &WaitId,
        step: WaitStep,
        result: PortResult<bool>,
        now: Timestamp,
    ) {
        self.waits.steps_under_way[usize::from(step == WaitStep::Read)] -= 1;
        if !matches!(result, Ok(false)) {
            self.waits.edit(id, |entry| entry.finish(step, result, now));
        } else if let Some(WaitEntry { wait, .. }) = self.waits.entries.remove(id) {
            self.repos.get_mut(&wait.repo).into_iter().for_each(|repo| repo.waits.remove(&wait));
        }
    }
}

impl WaitEntry {
    fn place(&self) -> LanePlace {
        let (step, at) = self.wait.next();
        let at = self.woken.filter(|_| step == WaitStep::Read).map_or(at, |woken| woken.min(at));
        (!self.busy).then(|| (step == WaitStep::Read, at.max(self.not_before.unwrap_or(at))))
    }

    fn finish(&mut self, step: WaitStep, result: PortResult<bool>, now: Timestamp) {
        self.busy = false;
        let Err(error) = result else {
            // Webhooks come in bursts, and a step that another process has would be due at once.
            let is_same = self.wait.next().0 == step;
            return (self.failures, self.not_before) = (0, is_same.then(|| now + RETRY));
        };
        self.woken = Some(now);
        self.not_before = Some(match error.kind {
            ErrorKind::Limited(until) => until.max(now + RETRY),
            _ => now + RETRY * (1 << self.failures.min(DOUBLINGS)),
        });
        self.failures += 1;
    }
}

fn under<'a, K: Ord + Clone>(
    index: &'a BTreeSet<(K, WaitId)>,
    key: &'a K,
) -> impl Iterator<Item = &'a WaitId> {
    let from = index.range((key.clone(), WaitId::default())..);
    from.take_while(move |(found, _)| found == key).map(|(_, id)| id)
}
