//! Waits as their callers see them.

use std::time::Duration;

use serde::Serialize;

use super::{
    Source, WaitId, WaitOutcome,
    record::{Delivery, Wait, WaitState},
};
use crate::{
    Timestamp,
    id::{PrNumber, RepoSlug, Sha},
};

/// A wait that has been live for this long is flagged.
const STALE: Duration = Duration::from_hours(4);

/// A wait as it stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its id.
    pub wait_id: WaitId,
    /// The repository.
    pub repo: RepoSlug,
    /// The pull request.
    pub pr: PrNumber,
    /// The commit that it is for.
    pub head_sha: Sha,
    /// What it waits for.
    pub source: Source,
    /// How it ended. In JSON, `waiting` stands for `None`.
    #[serde(serialize_with = "or_waiting")]
    pub state: Option<WaitOutcome>,
    /// What its caller meant to do next.
    pub summary: String,
    /// Whether its route took the outcome, and the caller went on.
    pub resumed: bool,
    /// Why the caller did not go on.
    pub skip_reason: Option<String>,
    /// The names of the checks that did not pass.
    pub failed_checks: Vec<String>,
    /// Where its outcome goes.
    pub route: String,
    /// When it was first registered.
    pub registered_at: Timestamp,
    /// When its time runs out.
    pub expires_at: Timestamp,
}

/// What a new conversation must know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// The waits that are still watched. They need not be registered again.
    pub live: Vec<Live>,
    /// The waits that ended without their caller going on.
    pub fired: Vec<Fired>,
}

/// A wait that is still watched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Live {
    /// The wait.
    #[serde(flatten)]
    pub wait: Listed,
    /// Whether it is over four hours old.
    pub stale: bool,
}

/// A wait that ended without its caller going on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fired {
    /// The wait.
    #[serde(flatten)]
    pub wait: Listed,
    /// Its `skip_reason`, or `not_delivered_yet`.
    pub reason: String,
    /// `open`, `merged` or `closed` now, or `unknown`.
    pub pr_state: &'static str,
    /// The pull request's head now, if it could be read.
    pub pr_head_sha: Option<Sha>,
}

impl Pending {
    /// Those of these waits that are pending. The state of each pull request is still `unknown`.
    pub fn among(waits: &[Wait], now: Timestamp) -> Self {
        let mut pending = Self::default();
        for (state, wait) in waits.iter().map(|wait| (&wait.state, Listed::from(wait))) {
            let reason = match state {
                WaitState::Waiting(_) => {
                    pending.live.push(Live { stale: now > wait.registered_at + STALE, wait });
                    continue;
                }
                WaitState::Ended { delivery: Delivery::Skipped(why), .. } => why.clone(),
                WaitState::Ended { delivery: Delivery::Due(_), .. } => "not_delivered_yet".into(),
                WaitState::Ended { .. } => continue,
            };
            pending.fired.push(Fired { wait, reason, pr_state: "unknown", pr_head_sha: None });
        }
        pending
    }
}

impl From<&Wait> for Listed {
    fn from(wait: &Wait) -> Self {
        let (verdict, delivery) = match &wait.state {
            WaitState::Waiting(_) => (None, None),
            WaitState::Ended { verdict, delivery, .. } => (Some(verdict), Some(delivery)),
        };
        Self {
            wait_id: wait.id.clone(),
            repo: wait.pr.repo.clone(),
            pr: wait.pr.number,
            head_sha: wait.question.head.clone(),
            source: wait.question.source,
            state: verdict.map(|verdict| verdict.outcome),
            summary: wait.summary.clone(),
            resumed: delivery == Some(&Delivery::Resumed),
            skip_reason: match delivery {
                Some(Delivery::Skipped(why) | Delivery::Cleared(why)) => Some(why.clone()),
                _ => None,
            },
            failed_checks: verdict.map(|it| it.failed_checks.clone()).unwrap_or_default(),
            route: wait.route.clone(),
            registered_at: wait.question.since,
            expires_at: wait.question.deadline,
        }
    }
}

fn or_waiting<S: serde::Serializer>(state: &Option<WaitOutcome>, to: S) -> Result<S::Ok, S::Error> {
    match state {
        Some(outcome) => outcome.serialize(to),
        None => to.serialize_str("waiting"),
    }
}
