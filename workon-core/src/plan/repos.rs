//! One repository: its bases, its builds, and its own list of changes where that is polled.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use super::{
    DEBOUNCE, Order, Plan,
    batches::Topic,
    entry::{Duty, Entry, WatchedPr},
    groups::{GroupId, GroupWatch},
    order::RepoChanges,
    queue::first_in_line,
    timing::Beat,
    waits::RepoWaits,
};
use crate::{
    Timestamp,
    facts::Cursor,
    id::{Branch, ItemId, PrNumber, RepoId, RepoSlug, Sha},
    item::WaitsFor,
    ports::{OUTLINE_BATCH, PortResult},
};

/// Stacked pull requests have many bases. Those beyond this many take turns.
const TIPS_A_POLL: usize = 4;

#[derive(Debug)]
pub(super) struct RepoWatch {
    pub slug: RepoSlug,
    pub group: GroupId,
    max_builds: usize,
    pub by_number: BTreeMap<PrNumber, ItemId>,
    pub by_head: HashMap<Sha, ItemId>,
    bases: BTreeMap<Branch, Base>,
    building: BTreeSet<ItemId>,
    want_turn: BTreeSet<(PrNumber, ItemId)>,
    list: Option<List>,
    /// Until when the account's list is not relied on here, since it missed a change.
    pub distrusted_until: Option<Timestamp>,
    pub waits: RepoWaits,
}

/// The polls of the repository's list of pull requests, and of its bases' tips.
#[derive(Debug, Default)]
struct List {
    cursor: Option<Cursor>,
    beat: Beat,
}

#[derive(Debug, Default)]
struct Base {
    items: BTreeSet<ItemId>,
    tip: Option<Sha>,
    asked_at: Option<Timestamp>,
    /// Whether an item came or changed since they were all compared with the tip.
    unchecked: bool,
}

impl RepoWatch {
    pub fn new(slug: RepoSlug, group: GroupId) -> Self {
        Self {
            slug,
            list: matches!(group, GroupId::Alone(_)).then(List::default),
            group,
            max_builds: 0,
            by_number: BTreeMap::new(),
            by_head: HashMap::new(),
            bases: BTreeMap::new(),
            building: BTreeSet::new(),
            want_turn: BTreeSet::new(),
            distrusted_until: None,
            waits: RepoWaits::default(),
        }
    }

    pub fn add(&mut self, id: &ItemId, entry: &Entry, pr: &WatchedPr) {
        self.max_builds = entry.max_builds.unwrap_or(self.max_builds);
        if entry.building_until.is_some() {
            self.building.insert(id.clone());
        }
        if entry.duty == Duty::Count {
            return;
        }
        self.by_number.insert(pr.number, id.clone());
        self.by_head.insert(pr.head.clone(), id.clone());
        if entry.is_active() {
            let base = self.bases.entry(pr.base.clone()).or_default();
            base.items.insert(id.clone());
            base.unchecked = true;
        }
    }

    pub fn remove(&mut self, id: &ItemId, pr: &WatchedPr) {
        self.by_number.remove(&pr.number);
        self.by_head.remove(&pr.head);
        self.building.remove(id);
        self.want_turn.remove(&(pr.number, id.clone()));
        if let Some(base) = self.bases.get_mut(&pr.base) {
            base.items.remove(id);
        }
    }

    pub fn place(&mut self, id: &ItemId, entry: &Entry) {
        let Some(turn) = entry.pr.as_ref().map(|pr| (pr.number, id.clone())) else { return };
        _ = match entry.wants_turn() || entry.unstored.called && entry.wait != WaitsFor::AgentSlot {
            true => self.want_turn.insert(turn),
            false => self.want_turn.remove(&turn),
        };
    }

    /// The pull requests that are watched, oldest first.
    pub fn prs<'a>(
        &self,
        entries: &'a HashMap<ItemId, Entry>,
    ) -> impl DoubleEndedIterator<Item = (PrNumber, &'a Entry)> {
        self.by_number.iter().filter_map(|(number, id)| Some((*number, entries.get(id)?)))
    }

    pub fn has_waiters(&self) -> bool {
        !self.want_turn.is_empty()
    }

    pub fn builds(&self, entries: &HashMap<ItemId, Entry>, now: Timestamp) -> usize {
        let running =
            |id: &&ItemId| entries.get(*id).is_some_and(|it| it.building_until > Some(now));
        self.building.iter().filter(running).count()
    }

    /// The oldest pull requests that are behind, as many as there are free builds.
    pub fn next_to_build(&self, entries: &HashMap<ItemId, Entry>, now: Timestamp) -> Vec<ItemId> {
        let room = self.max_builds.saturating_sub(self.builds(entries, now));
        first_in_line(self.want_turn.iter().map(|(_, id)| id), room, entries, now)
    }

    /// Takes in how many open pull requests the account's list does not cover.
    ///
    /// The repository's list is free while nothing changes, but it holds everybody's pull requests
    /// whole. So it is polled only where asking about each would take more than one batch.
    pub fn choose_list(&mut self, strays: usize) {
        self.bases.retain(|_, base| !base.items.is_empty());
        if strays > OUTLINE_BATCH {
            self.list.get_or_insert_default();
        } else if strays <= OUTLINE_BATCH / 2 && matches!(self.group, GroupId::Named(_)) {
            self.list = None;
        }
    }

    pub fn has_list(&self) -> bool {
        self.list.is_some()
    }

    pub fn has_polled(&self) -> bool {
        self.list.as_ref().is_none_or(|list| list.beat.has_run)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.list.as_ref().filter(|_| !self.by_number.is_empty())?.beat.next_due()
    }

    pub fn order(&mut self, id: &RepoId, every: Duration, now: Timestamp) -> Option<Order> {
        let list = self.list.as_mut().filter(|_| !self.by_number.is_empty())?;
        let cursor = list.beat.start(now, every).then(|| list.cursor.clone())?;
        let branches = self.tips_to_ask(now);
        Some(Order::PollRepo { repo: id.clone(), slug: self.slug.clone(), cursor, branches })
    }

    fn tips_to_ask(&mut self, now: Timestamp) -> Vec<Branch> {
        let mut bases: Vec<_> = self.bases.iter_mut().collect();
        let shared = bases.iter().filter(|(_, base)| base.items.len() > 1);
        let busiest = shared.max_by_key(|(_, base)| base.items.len()).map(|(branch, _)| *branch);
        bases.sort_by_key(|(branch, base)| (Some(*branch) != busiest, base.asked_at));
        let asked = bases.into_iter().take(TIPS_A_POLL).map(|(branch, base)| {
            base.asked_at = Some(now);
            branch.clone()
        });
        asked.collect()
    }
}

impl Plan {
    pub(super) fn repo_polled(
        &mut self,
        id: &RepoId,
        result: PortResult<RepoChanges>,
        now: Timestamp,
    ) {
        let Some(repo) = self.repos.get_mut(id) else { return };
        let Some(list) = &mut repo.list else { return };
        let Some((prs, tips)) = list.beat.finish(result) else {
            if let Some(GroupWatch { beat, .. }) = self.groups.get_mut(&repo.group) {
                beat.limited_until = beat.limited_until.max(list.beat.limited_until);
            }
            return;
        };
        list.cursor = Some(prs.cursor);
        for number in Vec::from_iter(repo.by_number.keys().copied().filter(|_| !prs.complete)) {
            self.ask(Topic::Sweep, (id.clone(), number));
        }
        for (number, at) in prs.updated {
            self.edit_pr(&(id.clone(), number), |entry| entry.updated(at, at, now));
        }
        for (branch, tip) in tips {
            tip.inspect(|tip| self.tip_is(id, &branch, tip, now));
        }
    }

    /// Tells the items that were last judged against another tip of this base.
    pub(super) fn tip_is(&mut self, id: &RepoId, branch: &Branch, tip: &Sha, now: Timestamp) {
        let Some(base) = self.repos.get_mut(id).and_then(|it| it.bases.get_mut(branch)) else {
            return;
        };
        let has_moved = base.tip.replace(tip.clone()).as_ref() != Some(tip);
        if std::mem::take(&mut base.unchecked) || has_moved {
            for item in base.items.clone() {
                if let Some(key) = self.edit(&item, |entry| entry.base_is(tip, now)) {
                    self.ask(Topic::Conflicts, key);
                }
            }
        }
    }

    /// A webhook says that this branch moved.
    pub(super) fn branch_moved(&mut self, id: &RepoId, branch: &Branch, now: Timestamp) {
        let Some(RepoWatch { bases, list, .. }) = self.repos.get_mut(id) else { return };
        let Some(base) = bases.get_mut(branch) else { return };
        base.asked_at = None;
        if let Some(list) = list {
            return list.beat.hurry(now + DEBOUNCE);
        }
        let pr = base.items.first().and_then(|item| self.entries.get(item)?.pr.as_ref());
        if let Some((key, group)) = pr.map(WatchedPr::key).zip(self.group_of(id)) {
            group.base_hint(key, now);
        }
    }
}
