//! Polling the repositories that one request can ask about.
//!
//! A change to a pull request is found in one of three ways: by [the account's list](super::own), by
//! [its repository's list](super::repos), or by asking about it in every poll. Slower rounds find
//! the rest: bases that moved, what a list left out, and what moves no timestamp.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    time::Duration,
};

use super::{
    DEBOUNCE, Order, Plan,
    batches::{Backlog, Batch, PrKey, Topic},
    entry::Entry,
    own::OwnList,
    repos::RepoWatch,
    timing::Beat,
};
use crate::{
    Timestamp,
    id::{ItemId, PrRef, RepoId, RepoSlug},
    ports::OUTLINE_BATCH,
};

/// The poll for which a topic's share is stated. A longer one gets that many shares.
const USUAL_POLL: Duration = Duration::from_secs(10);
/// A round begins every this many usual polls, unless the last is still going on.
const POLLS_A_ROUND: usize = 3;
/// A round has room for at least this many besides the one pull request of each base.
const SPARE_IN_ROUND: usize = 25;
/// Reruns and resolved threads move no timestamp, and are noticed within this and one poll.
pub(super) const SWEEP: Duration = Duration::from_secs(19 * 60);
/// A +1 moves no timestamp either. Between sweeps it is looked for every this many polls...
const POLLS_A_GO_AHEAD: usize = 9;
/// ...on this many of each repository's newest pull requests that wait for one...
const ASKED_FOR_GO_AHEAD: usize = 20;
/// ...unless the repository has more than this many, whose sweeps leave no quota for it.
const MOST_TO_ASK_AMONG: usize = 500;
/// Webhooks that come within this time of one another share a request.
const HINT_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GroupId {
    Named(String),
    /// Its forge answers for one repository at a time.
    Alone(RepoId),
}

type NameOf = dyn Fn(&RepoSlug) -> Option<String> + Send + Sync;

/// The forge's [`group`](crate::ports::ForgeFeed::group).
#[derive(Default)]
pub(super) struct Grouping(pub Option<Box<NameOf>>);

impl fmt::Debug for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Grouping")
    }
}

#[derive(Debug)]
pub(super) struct GroupWatch {
    pub repos: BTreeSet<RepoId>,
    pub own: OwnList,
    pub beat: Beat,
    backlogs: BTreeMap<Topic, Backlog>,
    polls: usize,
    /// The poll with which the next round may begin.
    next_round: usize,
    next_sweep: Timestamp,
    next_hints: Timestamp,
}

type Repos = BTreeMap<RepoId, RepoWatch>;
type Entries = HashMap<ItemId, Entry>;

impl GroupWatch {
    fn new(now: Timestamp) -> Self {
        let (repos, own, beat, backlogs, polls, next_round) = Default::default();
        Self {
            repos,
            own,
            beat,
            backlogs,
            polls,
            next_round,
            next_sweep: now + SWEEP,
            next_hints: now,
        }
    }

    pub fn backlog(&mut self, topic: Topic) -> &mut Backlog {
        self.backlogs.entry(topic).or_default()
    }

    /// Has a pull request asked about soon, since a webhook spoke of it.
    pub fn base_hint(&mut self, key: PrKey, now: Timestamp) {
        if self.hints_due().is_none() {
            self.next_hints = self.next_hints.max(now + DEBOUNCE);
        }
        self.backlog(Topic::BaseHints).add(key);
    }

    pub fn next_due(&self, repos: &Repos) -> Option<Timestamp> {
        let lists = self.members(repos).filter_map(|(_, repo)| repo.next_due());
        let poll = self.beat.next_due().filter(|_| self.is_watched(repos));
        [poll, self.own.next_due(), self.hints_due()].into_iter().flatten().chain(lists).min()
    }

    /// Whether every list has been asked once.
    pub fn has_polled(&self, repos: &Repos) -> bool {
        self.own.has_polled()
            && self
                .members(repos)
                .all(|(_, repo)| repo.by_number.is_empty() || self.polls > 0 && repo.has_polled())
    }

    pub fn is_idle(&self) -> bool {
        self.backlogs.get(&Topic::Sweep).is_none_or(Backlog::is_idle)
    }

    fn members<'a>(&self, repos: &'a Repos) -> impl Iterator<Item = (&'a RepoId, &'a RepoWatch)> {
        self.repos.iter().filter_map(|id| repos.get_key_value(id))
    }

    /// The watched pull requests that workon's account opened.
    pub fn own_prs<'a>(
        &'a self,
        repos: &'a Repos,
        entries: &'a Entries,
    ) -> impl Iterator<Item = PrKey> {
        let prs = self.members(repos).flat_map(|(_, repo)| repo.prs(entries));
        prs.filter_map(|(_, entry)| entry.pr.as_ref().filter(|pr| pr.ours)).map(|pr| pr.key())
    }

    fn is_watched(&self, repos: &Repos) -> bool {
        self.members(repos).any(|(_, repo)| !repo.by_number.is_empty() || repo.waits.is_watched())
    }

    fn has_any(&self, topic: Topic) -> bool {
        self.backlogs.get(&topic).is_some_and(|it| !it.is_empty())
    }

    fn hints_due(&self) -> Option<Timestamp> {
        let at = self.beat.limited_until.map_or(self.next_hints, |it| it.max(self.next_hints));
        Topic::HINTS.into_iter().any(|topic| self.has_any(topic)).then_some(at)
    }

    /// Decides which repositories are polled by their own list.
    pub fn choose_lists(&self, repos: &mut Repos, entries: &Entries, now: Timestamp) {
        for id in &self.repos {
            let Some(repo) = repos.get_mut(id) else { continue };
            let is_stray = |(_, it): &(_, &Entry)| !it.torn_down && !self.own.covers(repo, it, now);
            let strays = repo.prs(entries).filter(is_stray).count();
            repo.choose_list(strays);
        }
    }

    /// Queues what this poll asks about, and lets each topic have its `shares`.
    fn poll(&mut self, shares: usize, repos: &Repos, entries: &Entries, now: Timestamp) {
        let sweeps = now >= self.next_sweep;
        let asks_for_go_aheads = (self.polls + 1).is_multiple_of(POLLS_A_GO_AHEAD);
        let mut due = Vec::new();
        for (id, repo) in self.members(repos) {
            let mut go_aheads =
                match asks_for_go_aheads && repo.by_number.len() <= MOST_TO_ASK_AMONG {
                    true => 0..ASKED_FOR_GO_AHEAD,
                    false => 0..0,
                };
            for (number, entry) in repo.prs(entries).rev() {
                let topics = [
                    (Topic::Unlisted, self.asks_every_poll(repo, entry, now)),
                    // At first, every outline is asked for anyway.
                    (Topic::Checks, entry.awaits_checks() && self.polls > 0),
                    (Topic::GoAheads, entry.wants_go_ahead() && go_aheads.next().is_some()),
                    // A reopening moves the timestamp, so a round finds it, where there are rounds.
                    (Topic::Sweep, sweeps && (!entry.torn_down || repo.has_list())),
                ];
                let topics = topics.into_iter().filter(|(_, is_due)| *is_due);
                due.extend(topics.map(|(topic, _)| (topic, (id.clone(), number))));
            }
            due.extend(repo.waits.numbers().map(|it| (repo.waits.topic(), (id.clone(), it))));
        }
        if self.polls >= self.next_round && !self.has_any(Topic::Round) {
            self.next_round = self.polls + POLLS_A_ROUND.div_ceil(shares);
            due.extend(self.round(repos, entries, now).into_iter().map(|it| (Topic::Round, it)));
        }
        due.into_iter().for_each(|(topic, key)| self.backlog(topic).add(key));
        // These two are also added to between polls.
        [Topic::Conflicts, Topic::Sweep].into_iter().for_each(|topic| _ = self.backlog(topic));
        for (topic, backlog) in &mut self.backlogs {
            match topic {
                Topic::BaseHints | Topic::WaitHints => {}
                Topic::GoAheads if !asks_for_go_aheads => backlog.open(0),
                _ => backlog.open(topic.limits().share.saturating_mul(shares)),
            }
        }
        if sweeps {
            self.next_sweep = now + SWEEP;
        }
        self.polls += 1;
    }

    fn asks_every_poll(&self, repo: &RepoWatch, entry: &Entry, now: Timestamp) -> bool {
        let is_told = self.own.covers(repo, entry, now) && self.own.works();
        !repo.has_list() && !entry.torn_down && !is_told
    }

    /// One pull request of each base, and then as many others as fill the last batch.
    ///
    /// Those that were asked about longest ago go first, so all get their turn.
    fn round(&self, repos: &Repos, entries: &Entries, now: Timestamp) -> Vec<PrKey> {
        let (mut known_bases, mut waiting) = (HashSet::new(), Vec::new());
        for (_, repo) in self.members(repos).filter(|(_, repo)| !repo.has_list()) {
            for (_, entry) in repo.prs(entries) {
                let Some(pr) = &entry.pr else { continue };
                match self.asks_every_poll(repo, entry, now) {
                    true => _ = known_bases.insert((&pr.repo, &pr.base)),
                    false => waiting.push((pr, entry.is_active())),
                }
            }
        }
        waiting.sort_by_key(|(pr, _)| pr.heard.asked_at);
        let (firsts, others): (Vec<_>, Vec<_>) = (waiting.into_iter())
            .partition(|(pr, is_active)| *is_active && known_bases.insert((&pr.repo, &pr.base)));
        let size = (firsts.len() + SPARE_IN_ROUND).next_multiple_of(OUTLINE_BATCH);
        firsts.into_iter().chain(others).take(size).map(|(pr, _)| pr.key()).collect()
    }

    /// Orders the batches that may go now.
    fn order(
        &mut self,
        id: &GroupId,
        repos: &mut Repos,
        entries: &Entries,
        now: Timestamp,
        orders: &mut Vec<Order>,
    ) {
        if self.beat.limited_until > Some(now) {
            return;
        }
        if self.hints_due().is_some_and(|at| at <= now) {
            self.next_hints = now + HINT_GAP;
            for topic in Topic::HINTS {
                let batches = usize::from(self.has_any(topic));
                self.backlog(topic).open(batches);
            }
        }
        // Outlines are read after the lists have their places, so that nothing falls between them.
        let may_sweep = self.has_any(Topic::Sweep) && self.has_polled(repos);
        let open = self.backlogs.iter_mut().filter(|(it, _)| **it != Topic::Sweep || may_sweep);
        for (&topic, backlog) in open {
            let limits = topic.limits();
            while let Some(keys) =
                backlog.take(&limits, |key| is_wanted(topic, key, repos, entries, now))
            {
                let name = |(repo, number): &PrKey| {
                    Some(PrRef { repo: repos.get(repo)?.slug.clone(), number: *number })
                };
                let prs = keys.iter().filter_map(name).collect();
                orders.push(Order::Ask(Batch { prs, keys, group: id.clone(), topic }));
            }
        }
    }
}

/// Whether a pull request whose turn has come still needs to be asked about.
fn is_wanted(
    topic: Topic,
    (repo, number): &PrKey,
    repos: &mut Repos,
    entries: &Entries,
    now: Timestamp,
) -> bool {
    let Some(repo) = repos.get_mut(repo) else { return false };
    let entry = repo.by_number.get(number).and_then(|id| entries.get(id));
    // One that is about to get a look needs no outline.
    let unwoken = entry.filter(|it| it.next_look().is_none_or(|(_, at)| at > now));
    let at_rest = unwoken.filter(|it| it.unstored.look.is_none());
    match topic {
        Topic::Unlisted | Topic::BaseHints | Topic::Round => entry.is_some(),
        Topic::WaitHints => repo.waits.has(*number),
        Topic::Waits | Topic::HookedWaits => {
            topic == repo.waits.topic() && repo.waits.turn(*number)
        }
        Topic::Checks => at_rest.is_some_and(Entry::awaits_checks),
        Topic::Conflicts => at_rest.is_some_and(Entry::awaits_mergeability),
        Topic::GoAheads | Topic::Sweep => unwoken.is_some(),
    }
}

impl Plan {
    /// Polls repositories together where their forge gives them the same
    /// [`group`](crate::ports::ForgeFeed::group). Call it before the plan takes anything in.
    #[must_use]
    pub fn with_groups(
        self,
        group: impl Fn(&RepoSlug) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { grouping: Grouping(Some(Box::new(group))), ..self }
    }

    /// Watches a repository under this name, in the group that the name belongs to.
    pub(super) fn watch_repo(&mut self, id: &RepoId, slug: &RepoSlug, now: Timestamp) {
        if self.repos.get(id).is_some_and(|repo| repo.slug == *slug) {
            return;
        }
        let name = self.grouping.0.as_ref().and_then(|group| group(slug));
        let group = name.map_or_else(|| GroupId::Alone(id.clone()), GroupId::Named);
        let new = || RepoWatch::new(slug.clone(), group.clone());
        let repo = self.repos.entry(id.clone()).or_insert_with(new);
        repo.slug = slug.clone();
        if let Some(former) =
            self.groups.get_mut(&std::mem::replace(&mut repo.group, group.clone()))
        {
            former.repos.remove(id);
        }
        self.groups.entry(group).or_insert_with(|| GroupWatch::new(now)).repos.insert(id.clone());
    }

    pub(super) fn group_of(&mut self, repo: &RepoId) -> Option<&mut GroupWatch> {
        self.groups.get_mut(&self.repos.get(repo)?.group)
    }

    /// Has a pull request asked about as soon as that topic's share allows.
    pub(super) fn ask(&mut self, topic: Topic, key: PrKey) {
        if let Some(group) = self.group_of(&key.0) {
            group.backlog(topic).add(key);
        }
    }

    pub(super) fn order_groups(&mut self, now: Timestamp, orders: &mut Vec<Order>) {
        let Self { groups, repos, entries, poll, .. } = self;
        let shares = usize::try_from(poll.as_secs() / USUAL_POLL.as_secs()).unwrap_or(1).max(1);
        for (id, group) in groups {
            if !group.is_watched(repos) {
                group.own.is_wanted = false;
            } else if group.beat.start(now, *poll) {
                group.beat.finish(Ok(()));
                let has_own = group.own_prs(repos, entries).next().is_some();
                group.own.is_wanted &= has_own;
                group.choose_lists(repos, entries, now);
                group.poll(shares, repos, entries, now);
            }
            if let Some(repo) = group.repos.first().and_then(|id| repos.get(id)) {
                orders.extend(group.own.order(id, &repo.slug, *poll, now));
            }
            for member in &group.repos {
                orders.extend(repos.get_mut(member).and_then(|it| it.order(member, *poll, now)));
            }
            group.order(id, repos, entries, now, orders);
        }
    }
}
