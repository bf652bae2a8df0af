//! Which issues have changed, and which are up for intake.
//!
//! A poll asks each repository whose turn it is what has changed. The labelled issues are listed,
//! and each is read, only when that answer gives a reason to.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt as _, TryStreamExt as _, stream};
use serde::{Deserialize, Serialize};
use workon_core::{
    Timestamp,
    facts::{Candidate, Cursor, IssueState, Relative, TicketChanges, TicketOutline},
    id::{PrNumber, PrRef, RepoId, RepoSlug, TicketId},
    ports::{Intake, PortError, PortResult, TrackerFeed},
    rules::issue::{self, changed_at, has_seen},
};

use super::{IssueTracker, found};
use crate::lease::locked;

/// How many requests are under way at once.
const AT_ONCE: usize = 8;
/// More repositories than this take turns, since GitHub allows 900 requests a minute.
const REPOS_A_POLL: usize = 50;
/// How long a list of labelled issues is believed. Deleting an issue shows as no change.
const LIST_LIFE: Duration = Duration::from_mins(5);
/// It is believed for this long for each repository, if that is longer. So 500 are read an hour at most.
const LIST_GAP: Duration = Duration::from_millis(7200);
/// A repository in the config that was not found is looked for again after this long.
const MISSING_LIFE: Duration = Duration::from_mins(1);
/// How long an issue is believed that waits for one in a repository which is not polled.
const WAIT_LIFE: Duration = Duration::from_mins(1);
/// The same in one that is polled. On Gitea it may wait for a pull request, which no poll lists.
const POLLED_WAIT_LIFE: Duration = Duration::from_mins(20);

/// The feed's place in one repository.
#[derive(Serialize, Deserialize)]
struct Place {
    cursor: String,
    read_at: Timestamp,
    /// The changes whose second was not over, and which are therefore listed again.
    fresh: Vec<(PrNumber, Timestamp)>,
}

/// What one repository said in this poll.
struct Polled {
    slug: RepoSlug,
    updated: BTreeMap<PrNumber, Timestamp>,
    read_at: Timestamp,
    cursor: Cursor,
}

/// A repository's labelled issues, as last read.
#[derive(Clone, Default)]
pub(super) struct Listing {
    label: String,
    read_at: Timestamp,
    labelled: Vec<(PrNumber, Timestamp)>,
    judged: BTreeMap<PrNumber, Judged>,
}

#[derive(Clone)]
struct Judged {
    candidate: Option<Candidate>,
    relatives: Vec<Relative>,
    changed_at: Timestamp,
    read_at: Timestamp,
}

#[async_trait]
impl TrackerFeed for IssueTracker {
    async fn poll(
        &self,
        cursor: Option<&Cursor>,
        intake: Option<&Intake>,
    ) -> PortResult<TicketChanges> {
        let policy = self.policy();
        let listed = policy.repos.iter().filter(|it| it.issues && intake.is_some());
        let listed = stream::iter(Vec::from_iter(listed.map(|it| it.slug.clone())));
        // A known repository needs no request, so learning it would not show that it is back.
        let learn = async |slug| match self.id_of(&slug) {
            None => self.unless_missing(&slug, self.learn(&slug)).await,
            known => Ok(known),
        };
        let taken_in: Vec<_> = listed.map(learn).buffered(AT_ONCE).try_collect().await?;
        let taken_in: BTreeSet<_> = taken_in.into_iter().flatten().collect();
        // Without these polls' changes, nothing would say that a listing is out of date.
        locked(&self.listings).retain(|id, it| {
            cursor.is_some() && taken_in.contains(id) && it.label == policy.intake_label
        });

        let mut places: BTreeMap<RepoId, Place> =
            cursor.and_then(|it| serde_json::from_str(&it.0).ok()).unwrap_or_default();
        let (names, missing) = (locked(&self.names).clone(), locked(&self.missing).clone());
        // One that is missing never gets any newer, and so must not take a turn.
        let takes_turns = |id: &RepoId| names.get(id).is_some_and(|it| !missing.contains_key(it));
        let in_turn = places.iter().filter(|(id, _)| takes_turns(id));
        let mut by_age = Vec::from_iter(in_turn.map(|(id, it)| (it.read_at, id)));
        by_age.sort_unstable();
        let resting = BTreeSet::from_iter(by_age.into_iter().skip(REPOS_A_POLL).map(|(_, id)| id));
        let poll = async |(id, slug): (RepoId, RepoSlug)| {
            let polled = match places.get(&id) {
                Some(place) if resting.contains(&id) => Some(place.unpolled(slug)),
                place => self.unless_missing(&slug, self.poll_repo(slug.clone(), place)).await?,
            };
            Ok::<_, PortError>(polled.map(|polled| (id, polled)))
        };
        let polled: Vec<_> = stream::iter(names).map(poll).buffered(AT_ONCE).try_collect().await?;
        let polled: BTreeMap<_, _> = polled.into_iter().flatten().collect();

        let list = async |id: RepoId| match polled.get(&id) {
            Some(repo) => found(self.candidates(&id, repo, &policy.intake_label, &polled).await),
            None => Ok(None),
        };
        let lists: Vec<_> =
            stream::iter(taken_in).map(list).buffered(AT_ONCE).try_collect().await?;
        let candidates = lists.into_iter().flatten().flatten().collect();
        // A repository that was not found keeps its place, for when it is back.
        let mut changed = Vec::new();
        let known = BTreeSet::from_iter(locked(&self.names).keys().cloned());
        places.retain(|id, _| known.contains(id));
        for (id, Polled { updated, read_at, cursor: next, .. }) in polled {
            let news = updated.iter().filter(|_| cursor.is_some());
            changed.extend(
                news.map(|(&number, &at)| {
                    (TicketId::of_issue(&id, number), changed_at(at, read_at))
                }),
            );
            let fresh = updated.into_iter().filter(|&(_, at)| !has_seen(read_at, at)).collect();
            places.insert(id, Place { cursor: next.0, read_at, fresh });
        }
        let cursor = Cursor(serde_json::json!(places).to_string());
        Ok(TicketChanges::builder().changed(changed).candidates(candidates).cursor(cursor).build())
    }

    async fn outlines(&self, tickets: &[TicketId]) -> PortResult<Vec<TicketOutline>> {
        let outline = async |ticket: TicketId| match found(self.read_by_id(&ticket).await)? {
            Some(it) => self.judge(&it, issue::labellers, |it| Some((&it.ticket()).into())).await,
            None => Ok(None),
        };
        let all: Vec<_> =
            stream::iter(tickets.to_vec()).map(outline).buffered(AT_ONCE).try_collect().await?;
        Ok(all.into_iter().flatten().collect())
    }
}

impl Place {
    /// What a repository is taken to say while others have their turn.
    fn unpolled(&self, slug: RepoSlug) -> Polled {
        let (updated, cursor) = (self.fresh.iter().copied().collect(), Cursor(self.cursor.clone()));
        Polled { slug, updated, read_at: self.read_at, cursor }
    }
}

impl IssueTracker {
    /// A repository that is gone must not stop the others. The log hears of it once.
    async fn unless_missing<T>(
        &self,
        slug: &RepoSlug,
        read: impl Future<Output = PortResult<T>>,
    ) -> PortResult<Option<T>> {
        let (now, missed_at) = (self.clock.now(), locked(&self.missing).get(slug).copied());
        if missed_at.is_some_and(|at| now < at + MISSING_LIFE) {
            return Ok(None);
        }
        let read = found(read.await)?;
        if read.is_some() {
            locked(&self.missing).remove(slug);
        } else if locked(&self.missing).insert(slug.clone(), now).is_none() {
            tracing::warn!(
                "{slug} was not found, so its issues are not followed; run `workon doctor`"
            );
        }
        Ok(read)
    }

    async fn poll_repo(&self, slug: RepoSlug, place: Option<&Place>) -> PortResult<Polled> {
        let cursor = place.map(|it| Cursor(it.cursor.clone()));
        let changes = self.issues.changed_issues(&slug, cursor.as_ref()).await?;
        let fresh = place.into_iter().flat_map(|it| it.fresh.iter().copied());
        let updated = fresh.chain(changes.updated).collect();
        Ok(Polled { slug, updated, read_at: changes.read_at, cursor: changes.cursor })
    }

    async fn candidates(
        &self,
        id: &RepoId,
        repo: &Polled,
        label: &str,
        all: &BTreeMap<RepoId, Polled>,
    ) -> PortResult<Vec<Candidate>> {
        let (old, now) =
            (locked(&self.listings).get(id).cloned().unwrap_or_default(), repo.read_at);
        let life = LIST_LIFE.max(LIST_GAP.saturating_mul(all.len().try_into().unwrap_or(u32::MAX)));
        let is_current =
            now < old.read_at + life && repo.updated.values().all(|&at| has_seen(old.read_at, at));
        let (read_at, labelled) = match is_current {
            true => (old.read_at, old.labelled),
            false => (now, self.issues.labelled_issues(&repo.slug, label).await?),
        };
        let judge = async |(number, updated_at): (PrNumber, Timestamp)| {
            let judged = match old.judged.get(&number) {
                Some(it)
                    if it.changed_at >= changed_at(updated_at, now)
                        && !it.may_have_moved(all, now) =>
                {
                    Some(it.clone())
                }
                _ => self.judge_for_intake(PrRef { repo: repo.slug.clone(), number }).await?,
            };
            Ok::<_, PortError>(judged.map(|judged| (number, judged)))
        };
        let judged: Vec<_> =
            stream::iter(labelled.clone()).map(judge).buffered(AT_ONCE).try_collect().await?;
        let judged: BTreeMap<_, _> = judged.into_iter().flatten().collect();
        // A label that was taken off and put back between two polls is shown as off for one.
        let candidates = judged.iter().filter_map(|(number, it)| {
            let before = old.judged.get(number).and_then(|it| it.candidate.as_ref());
            it.candidate
                .clone()
                .filter(|it| before.is_none_or(|was| was.ticket.handed_at == it.ticket.handed_at))
        });
        let candidates = candidates.collect();
        locked(&self.listings)
            .insert(id.clone(), Listing { label: label.into(), read_at, labelled, judged });
        Ok(candidates)
    }

    async fn judge_for_intake(&self, at: PrRef) -> PortResult<Option<Judged>> {
        let Some(found) = found(self.read(at).await)? else { return Ok(None) };
        let (issue, candidate) =
            (&found.issue, self.judge(&found, issue::labellers, |it| it.candidate()).await?);
        Ok(Some(Judged {
            candidate,
            relatives: issue.blockers.iter().chain(&issue.sub_issues).cloned().collect(),
            changed_at: changed_at(issue.updated_at, issue.read_at),
            read_at: issue.read_at,
        }))
    }
}

impl Judged {
    /// Closing an issue does not count as a change to those that wait for it.
    fn may_have_moved(&self, polled: &BTreeMap<RepoId, Polled>, now: Timestamp) -> bool {
        self.relatives.iter().any(|it| {
            let repo = polled.get(&it.repo);
            let updated = repo.and_then(|repo| repo.updated.get(&it.at.number));
            let life = if repo.is_some() { POLLED_WAIT_LIFE } else { WAIT_LIFE };
            updated.is_some_and(|&at| !has_seen(self.read_at, at))
                || (it.state == IssueState::Open && now >= self.read_at + life)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_blocker_that_no_poll_lists_is_read_again() {
        let (repo, start) = (RepoId::new("1"), Timestamp::default());
        let at = PrRef { repo: "acme/shop".parse().unwrap(), number: PrNumber(1) };
        for (state, is_polled, minutes, expected) in [
            (IssueState::Open, true, 19, false),
            (IssueState::Open, true, 20, true),
            (IssueState::Open, false, 1, true),
            (IssueState::Closed, true, 60, false),
        ] {
            let blocker = Relative::builder().repo(repo.clone()).at(at.clone()).state(state);
            let relatives = vec![blocker.build()];
            let judged = Judged { candidate: None, relatives, changed_at: start, read_at: start };
            let (now, slug) = (start + Duration::from_mins(minutes), at.repo.clone());
            let cursor = Cursor(String::new());
            let quiet = Polled { slug, updated: BTreeMap::new(), read_at: now, cursor };
            let polled = is_polled.then(|| (repo.clone(), quiet)).into_iter().collect();
            assert_eq!(judged.may_have_moved(&polled, now), expected, "{state:?} {minutes}");
        }
    }
}
