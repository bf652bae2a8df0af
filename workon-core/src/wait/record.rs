//! One wait as it is stored, and every change that it can go through.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Outcome, Reason, Verdict,
    judge::{Judgement, Question, Seen},
};
use crate::{
    Timestamp,
    delivery::{Attempt, for_slack},
    id::{Owner, PrRef, RepoId},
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
    pub(super) fn live_key(&self) -> &str {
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

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Wait {
    pub id: WaitId,
    pub owner: Owner,
    pub repo: RepoId,
    pub pr: PrRef,
    pub question: Question,
    pub summary: String,
    pub route: String,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Waiting(Seen),
    Ended { at: Timestamp, verdict: Verdict, delivery: Delivery },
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

/// What a daemon has to do for a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chore {
    Read,
    Deliver,
    Forget,
}

impl Wait {
    /// Where it is stored.
    pub fn key(&self) -> &str {
        if self.is_live() { self.id.live_key() } else { self.id.as_str() }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    /// What is next, and when at the latest. There always is something, so no wait is left behind.
    pub fn next(&self) -> (Chore, Timestamp) {
        let deadline = self.question.deadline;
        match &self.state {
            State::Waiting(seen) => {
                (Chore::Read, seen.again.map_or(deadline, |it| it.min(deadline)))
            }
            State::Ended { at, delivery, .. } => match delivery {
                Delivery::Due(attempt) => (Chore::Deliver, attempt.at),
                Delivery::Skipped(_) => (Chore::Forget, *at + KEPT_UNCONTINUED),
                _ => (Chore::Forget, *at + KEPT),
            },
        }
    }

    /// Takes in what a read found. A wait that has ended keeps its verdict.
    pub fn judged(&mut self, judgement: Judgement, now: Timestamp) {
        if self.is_live() {
            self.state = State::after(judgement, now);
        }
    }

    /// The forge will not show the pull request, and no retry mends that.
    pub fn unreadable(&mut self, now: Timestamp) {
        if now >= self.question.deadline {
            let verdict = Verdict::from(Outcome::Expired).because(Reason::Unreadable);
            self.judged(Judgement::Over(verdict), now);
        }
    }

    /// Takes in the route's answer, or `None` for its failure.
    pub fn delivered(&mut self, answer: Option<&str>, now: Timestamp) {
        let State::Ended { delivery, .. } = &mut self.state else { return };
        let Delivery::Due(attempt) = *delivery else { return };
        *delivery = match (answer, attempt.next(now)) {
            (Some(answer), _) => skip_reason(answer).map_or(Delivery::Resumed, Delivery::Skipped),
            (None, Some(next)) => Delivery::Due(next),
            (None, None) => Delivery::Skipped("resume_failed".into()),
        };
    }

    /// Ends it, stops its delivery, or clears it, whichever is left to do.
    pub fn cancel(&mut self, now: Timestamp) {
        self.judged(Judgement::Over(Outcome::OwnerCancel.into()), now);
        if let State::Ended { delivery, .. } = &mut self.state {
            match delivery {
                Delivery::Due(_) => *delivery = Delivery::Withdrawn,
                Delivery::Skipped(why) => *delivery = Delivery::Cleared(std::mem::take(why)),
                Delivery::Resumed | Delivery::Cleared(_) | Delivery::Withdrawn => {}
            }
        }
    }

    /// What its route is to get, while a delivery is due.
    pub fn message(&self) -> Option<serde_json::Value> {
        let State::Ended { verdict, delivery: Delivery::Due(_), .. } = &self.state else {
            return None;
        };
        let Self { pr, question: Question { head, source, .. }, summary, .. } = self;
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

impl State {
    pub fn after(judgement: Judgement, now: Timestamp) -> Self {
        match judgement {
            Judgement::NotYet(seen) => Self::Waiting(seen),
            Judgement::Over(verdict) => {
                Self::Ended { at: now, verdict, delivery: Delivery::Due(Attempt::first(now)) }
            }
        }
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
