//! Which repositories have a spare worktree, and when each needs attention.
//!
//! A spare is a checkout of the base in which `setup` has run and no agent has. The next item that
//! needs a worktree takes it for good, and a new one is made.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    facts::Repo,
    id::{Digest, RepoId, RepoSlug, Sha},
    policy::{Policy, RepoPolicy},
};

/// How long a repository keeps its spare after the last agent run.
const LATELY: Duration = Duration::from_hours(7 * 24);
/// The next spare waits this long, so that it does not slow the start of the item before it.
const HEAD_START: Duration = Duration::from_secs(3);
/// The base is fetched less often the longer a repository is idle, and at least this often.
const SLOWEST: Duration = Duration::from_mins(10);

/// One daemon's spares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spares(BTreeMap<RepoId, Spare>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Spare {
    repo: Repo,
    /// The repository's name in the config, which may be an old one.
    listed_as: RepoSlug,
    used_at: Timestamp,
    prepared: Option<Prepared>,
    #[serde(skip)]
    due: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Prepared {
    base: Sha,
    setup: Vec<String>,
    /// `None` if `setup` failed.
    installed: Option<Digest>,
}

/// What to do for one spare.
#[derive(Clone, Debug, PartialEq)]
pub enum Upkeep {
    /// Make it, or bring it to where the base is now.
    Prepare(Repo, RepoPolicy),
    /// Remove it. There are no settings if the repository is no longer listed.
    Remove(Repo, Option<RepoPolicy>),
}

impl Spares {
    /// Notes that an agent starts in a repository.
    pub fn worked_in(&mut self, repo: &Repo, listed_as: &RepoSlug, now: Timestamp) {
        let old = self.0.remove(&repo.id);
        // A `setup` that failed gets another try.
        let prepared = old.and_then(|it| it.prepared).filter(|it| it.installed.is_some());
        let (repo, listed_as, due) = (repo.clone(), listed_as.clone(), now + HEAD_START);
        self.0.insert(repo.id.clone(), Spare { repo, listed_as, used_at: now, prepared, due });
    }

    /// Takes in the spares that an earlier daemon left.
    pub fn inherit(&mut self, earlier: Self) {
        for (id, old) in earlier.0 {
            let prepared = old.prepared.clone();
            self.0.entry(id).or_insert(old).prepared = prepared;
        }
    }

    /// The upkeep that is due first, if any is. Only the `most` latest repositories keep a spare.
    pub fn next(
        &mut self,
        policy: &Policy,
        most: usize,
        poll: Duration,
        now: Timestamp,
    ) -> Option<Upkeep> {
        let mut spares: Vec<_> = self.0.values_mut().collect();
        spares.sort_by_key(|it| Reverse(it.used_at));
        let due = spares.into_iter().enumerate().filter(|(_, it)| it.due <= now);
        let (rank, spare) = due.min_by_key(|(_, it)| it.due)?;
        let idle = (now - spare.used_at).to_std().unwrap_or_default();
        spare.due = now + (idle / 10).min(SLOWEST).max(poll);
        Some(match policy.repo(&spare.listed_as) {
            Some(settings) if rank < most && idle < LATELY => {
                Upkeep::Prepare(spare.repo.clone(), settings)
            }
            settings => Upkeep::Remove(spare.repo.clone(), settings),
        })
    }

    /// The repositories where no agent has started since then, with their settings if they are listed.
    pub fn idle_since(&self, time: Timestamp, policy: &Policy) -> Vec<(Repo, Option<RepoPolicy>)> {
        let idle = self.0.values().filter(|it| it.used_at <= time);
        idle.map(|it| (it.repo.clone(), policy.repo(&it.listed_as))).collect()
    }

    /// If an item may take the repository's spare, the dependencies that are installed there.
    pub fn ready(&self, repo: &RepoId, policy: &Policy) -> Option<Digest> {
        self.current(repo, policy)?.installed.clone()
    }

    /// Whether `setup` has had its run for this commit of the base, be it a failure.
    pub fn is_at(&self, repo: &RepoId, base: &Sha, policy: &Policy) -> bool {
        self.current(repo, policy).is_some_and(|it| it.base == *base)
    }

    /// Notes what came of these `setup` commands on a commit of the base.
    pub fn prepared(
        &mut self,
        repo: &RepoId,
        base: Sha,
        setup: &[String],
        installed: Option<Digest>,
    ) {
        if let Some(spare) = self.0.get_mut(repo) {
            spare.prepared = Some(Prepared { base, setup: setup.to_vec(), installed });
        }
    }

    /// Notes that no item can have the spare for now: it is taken, or `setup` is about to run there.
    pub fn withdraw(&mut self, repo: &RepoId, now: Timestamp) {
        if let Some(spare) = self.0.get_mut(repo) {
            (spare.prepared, spare.due) = (None, now + HEAD_START);
        }
    }

    /// Notes that the spare is removed.
    pub fn forget(&mut self, repo: &RepoId) {
        self.0.remove(repo);
    }

    /// What was prepared, unless the `setup` commands have changed since.
    fn current(&self, repo: &RepoId, policy: &Policy) -> Option<&Prepared> {
        let spare = self.0.get(repo)?;
        let settings = policy.repo(&spare.listed_as)?;
        spare.prepared.as_ref().filter(|it| it.setup == settings.setup)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::snapshot;

    #[test]
    fn only_the_latest_repositories_that_were_worked_in_lately_keep_a_spare() {
        let (repo, start) = (snapshot().repo, Timestamp::default());
        let policy =
            Policy { repos: vec![RepoPolicy::new(repo.slug.clone())], ..Policy::default() };
        for (most, days, expected) in
            [(3, 3, "a b c"), (2, 3, "-a b c"), (3, 8, "-a -b c"), (0, 3, "-a -b -c")]
        {
            let (mut spares, after) =
                (Spares::default(), |it: u64| start + Duration::from_hours(24 * it));
            for (id, day) in [("a", 0), ("b", 1), ("c", 2)] {
                spares.worked_in(
                    &Repo { id: RepoId::new(id), ..repo.clone() },
                    &repo.slug,
                    after(day),
                );
            }
            let upkeep = std::iter::from_fn(|| spares.next(&policy, most, HEAD_START, after(days)));
            let name = |upkeep| match upkeep {
                Upkeep::Prepare(repo, _) => repo.id.to_string(),
                Upkeep::Remove(repo, _) => format!("-{}", repo.id),
            };
            assert_eq!(Vec::from_iter(upkeep.map(name)).join(" "), expected);
        }
    }
}
