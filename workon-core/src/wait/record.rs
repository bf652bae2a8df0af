//! One wait as it is stored, and every change that it can go through.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Reason, WaitOutcome, WaitVerdict,
    judge::{Judgement, Seen, WaitQuestion, red},
};
use crate::{
    Timestamp,
    facts::{CheckCounts, Checks, Snapshot},
    id::{Digest, Owner, PrRef, RepoId, Sha},
    notice::{Attempt, for_slack},
    policy::CiPolicy,
    rules::ci,
};

/// How long a wait is kept after it has ended.
const KEPT: Duration = Duration::from_hours(7 * 24);
/// The same for one that nobody continued, which someone should still get to see.
const KEPT_UNCONTINUED: Duration = Duration::from_hours(30 * 24);
const MAX_SKIP_REASON: usize = 100;

/// Names a wait. A later wait for the same thing has another.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WaitId(String);

impl WaitId {
    /// An id as someone typed it.
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_ascii_lowercase())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn of(what: &str, at: Timestamp) -> Self {
        Self(format!("{what:.16}-{:x}", at.timestamp_millis()))
    }

    /// The part that says what is waited for, so that one such wait can be live at a time.
    pub fn live_key(&self) -> &str {
        self.0.split_once('-').map_or(&self.0, |(what, _)| what)
    }
}

impl fmt::Display for WaitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a wait is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The CI verdict on the head.
    #[default]
    Checks,
    /// The end of the pull request's stay in the merge queue.
    MergeQueue,
}

/// Text that names no [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the source must be checks or merge-queue")]
pub struct InvalidSource;

impl FromStr for Source {
    type Err = InvalidSource;

    fn from_str(text: &str) -> Result<Self, InvalidSource> {
        match &*text.trim().to_ascii_lowercase().replace(['_', ' '], "-") {
            "checks" => Ok(Self::Checks),
            "merge-queue" => Ok(Self::MergeQueue),
            _ => Err(InvalidSource),
        }
    }
}

display_as_serialized!(Source);

/// A wait, as a store keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// Its id.
    pub id: WaitId,
    /// Whose it is.
    pub owner: Owner,
    /// Its pull request.
    pub pr: PrRef,
    /// The name of the route that gets its outcome.
    pub route: String,
    pub(crate) repo: RepoId,
    pub(super) question: WaitQuestion,
    pub(super) summary: String,
    pub(super) state: WaitState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WaitState {
    Waiting(Seen),
    Ended { at: Timestamp, verdict: WaitVerdict, delivery: Delivery },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Delivery {
    Due(Attempt),
    Resumed,
    /// The caller did not go on, for this reason.
    Skipped(String),
    /// It was skipped, and someone has taken note.
    Cleared(String),
    /// It was cancelled before it was delivered.
    Withdrawn,
}

/// What a daemon has to do next for a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitStep {
    /// Read its pull request, and judge it.
    Read,
    /// Send its outcome to its route.
    Deliver,
    /// Remove it from the store.
    Forget,
}

impl Wait {
    /// A wait on this snapshot's head. It has yet to [`see`](Self::see) the snapshot.
    pub fn new(
        owner: Owner,
        route: String,
        summary: String,
        source: Source,
        timeout: Duration,
        snapshot: &Snapshot,
        now: Timestamp,
    ) -> Self {
        let (repo, pr, head) =
            (snapshot.repo.id.clone(), snapshot.pr_ref(), snapshot.pr.head.clone());
        let what = format!("{repo} {} {head} {source} {route}", pr.number);
        let id = WaitId::of(Digest::of([owner.as_str(), &what]).as_str(), now);
        let question = WaitQuestion { head, source, since: now, deadline: now + timeout };
        let state = WaitState::Waiting(Seen::of(snapshot, None));
        Self { id, owner, pr, route, repo, question, summary, state }
    }

    /// Takes the id of a wait that was registered this much later, since its own is in use.
    pub fn rename(&mut self, later: Duration) {
        self.id = WaitId::of(self.id.live_key(), self.question.since + later);
    }

    /// Takes the summary and the deadline of a second registration of the same wait.
    pub fn renew(&mut self, again: &Self) {
        (self.summary, self.question.deadline) = (again.summary.clone(), again.question.deadline);
    }

    /// Whether both are for the same thing, and have the same verdict still to deliver.
    pub fn repeats(&self, other: &Self) -> bool {
        self.id.live_key() == other.id.live_key()
            && self.undelivered().is_some_and(|verdict| Some(verdict) == other.undelivered())
    }

    /// Where it is stored.
    pub fn key(&self) -> &str {
        if self.is_live() { self.id.live_key() } else { self.id.as_str() }
    }

    /// Whether it has yet to end.
    pub fn is_live(&self) -> bool {
        matches!(self.state, WaitState::Waiting(_))
    }

    /// What is next, and when at the latest. There always is something, so no wait is left behind.
    pub fn next(&self) -> (WaitStep, Timestamp) {
        let deadline = self.question.deadline;
        match &self.state {
            WaitState::Waiting(seen) => {
                (WaitStep::Read, seen.again.map_or(deadline, |it| it.min(deadline)))
            }
            WaitState::Ended { at, delivery, .. } => match delivery {
                Delivery::Due(attempt) => (WaitStep::Deliver, attempt.at),
                Delivery::Skipped(_) => (WaitStep::Forget, *at + KEPT_UNCONTINUED),
                _ => (WaitStep::Forget, *at + KEPT),
            },
        }
    }

    /// Judges a snapshot that was asked for at `now`. A wait that has ended keeps its verdict.
    ///
    /// If the merge queue dropped the pull request, it gives the commit whose checks are to
    /// [`blame`](Self::blame).
    pub fn see(&mut self, snapshot: &Snapshot, policy: &CiPolicy, now: Timestamp) -> Option<Sha> {
        let WaitState::Waiting(seen) = &self.state else { return None };
        self.judged(self.question.judge(snapshot, Some(seen), policy, now), now);
        self.undelivered().filter(|verdict| verdict.reason == Some(Reason::Dropped))?;
        snapshot.last_removal()?.1.group.clone()
    }

    /// Adds to an eviction's verdict what failed in the merge group.
    pub fn blame(&mut self, group: &Checks, policy: &CiPolicy) {
        if let WaitState::Ended { verdict, .. } = &mut self.state {
            *verdict =
                red(verdict.outcome, &ci::failed(group, policy), vec![]).because(Reason::Dropped);
        }
    }

    pub(super) fn judged(&mut self, judgement: Judgement, now: Timestamp) {
        match judgement {
            _ if !self.is_live() => {}
            Judgement::NotYet(seen) => self.state = WaitState::Waiting(seen),
            Judgement::Over(verdict) => {
                let delivery = Delivery::Due(Attempt::first(now));
                self.state = WaitState::Ended { at: now, verdict, delivery };
            }
        }
    }

    /// The forge will not show the pull request, and no retry mends that. It ends at its deadline.
    pub fn unreadable(&mut self, now: Timestamp) {
        if now >= self.question.deadline {
            self.judged(Judgement::Over(WaitVerdict::unreadable()), now);
        }
    }

    /// When it was first registered.
    pub fn since(&self) -> Timestamp {
        self.question.since
    }

    pub(crate) fn head(&self) -> &Sha {
        &self.question.head
    }

    pub(crate) fn is_worth_reading(&self, counts: &CheckCounts) -> bool {
        matches!(&self.state, WaitState::Waiting(seen) if self.question.is_worth_reading(seen, counts))
    }

    pub(crate) fn lacks_one_check(&self) -> bool {
        matches!(&self.state, WaitState::Waiting(seen) if seen.outstanding == 1)
    }

    fn undelivered(&self) -> Option<&WaitVerdict> {
        match &self.state {
            WaitState::Ended { verdict, delivery: Delivery::Due(_), .. } => Some(verdict),
            _ => None,
        }
    }

    /// Takes in the route's answer, or `None` for its failure.
    pub fn delivered(&mut self, answer: Option<&str>, now: Timestamp) {
        let WaitState::Ended { delivery, .. } = &mut self.state else { return };
        let Delivery::Due(attempt) = *delivery else { return };
        *delivery = match (answer, attempt.next(now)) {
            (Some(answer), _) => skip_reason(answer).map_or(Delivery::Resumed, Delivery::Skipped),
            (None, Some(next)) => Delivery::Due(next),
            (None, None) => Delivery::Skipped("resume_failed".into()),
        };
    }

    /// Ends it, stops its delivery, or clears it, whichever is left to do.
    pub fn cancel(&mut self, now: Timestamp) {
        self.judged(Judgement::Over(WaitOutcome::OwnerCancel.into()), now);
        if let WaitState::Ended { delivery, .. } = &mut self.state {
            match delivery {
                Delivery::Due(_) => *delivery = Delivery::Withdrawn,
                Delivery::Skipped(why) => *delivery = Delivery::Cleared(std::mem::take(why)),
                Delivery::Resumed | Delivery::Cleared(_) | Delivery::Withdrawn => {}
            }
        }
    }

    /// What its route is to get, while a delivery is due.
    pub fn message(&self) -> Option<serde_json::Value> {
        let verdict = self.undelivered()?;
        let Self { pr, question: WaitQuestion { head, source, .. }, summary, .. } = self;
        Some(json!({
            "type": "external_event",
            "wait_id": self.id,
            "source": source,
            "outcome": verdict.outcome,
            "repo": pr.repo,
            "pr": pr.number,
            "head_sha": head,
            "summary": summary,
            "failed_checks": verdict.failed_checks,
            "failed_run_id": verdict.failed_run_id,
            "reason": verdict.reason,
            "text": for_slack(&format!("{pr} at {}: {verdict}\n{summary}", head.short())),
        }))
    }
}

/// The answer is one object, or ends with a line that is one.
fn skip_reason(answer: &str) -> Option<String> {
    let answer = answer.trim_start_matches('\u{feff}').trim();
    let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    let object = parse(answer).or_else(|| parse(answer.lines().next_back()?))?;
    let reason = crate::text::line(object.get("skip_reason")?.as_str()?);
    (!reason.is_empty()).then(|| reason.chars().take(MAX_SKIP_REASON).collect())
}
