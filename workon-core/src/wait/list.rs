//! Listing and cancelling waits.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt as _, stream};
use serde::Serialize;

use super::{
    KIND, Outcome, Refused, Source, WaitId, Waits,
    record::{Delivery, State, Wait},
};
use crate::{
    Timestamp,
    facts::PrState,
    id::{PrNumber, PrRef, RepoSlug, Sha},
    ports::{PortResult, Revision},
};

/// A wait that has been live for this long is flagged.
const STALE: Duration = Duration::from_hours(4);
/// A conversation is waiting to start, so the forge gets this long for this many pull requests.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_LOOKUPS: usize = 50;
const CONCURRENT_LOOKUPS: usize = 8;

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
    pub state: Option<Outcome>,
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

impl Waits {
    /// Every wait that is kept, oldest first. It reads only the store.
    pub async fn list(&self) -> PortResult<Vec<Listed>> {
        Ok(self.all().await?.iter().map(Listed::of).collect())
    }

    /// Ends a live wait, or takes one that has fired off [`pending`](Self::pending).
    ///
    /// Either way it is not delivered from then on. A repeat changes nothing.
    pub async fn cancel(&self, id: &WaitId) -> Result<Listed, Refused> {
        let wait = self.change(id, |wait| wait.cancel(self.now())).await?;
        let unknown = || Refused::invalid("no wait has that id; `workon wait list` shows them");
        wait.as_ref().map(Listed::of).ok_or_else(unknown)
    }

    /// The live waits, and those that nobody continued, with their pull requests' states now.
    pub async fn pending(&self) -> PortResult<Pending> {
        let (mut pending, now) = (Pending::default(), self.now());
        for wait in self.all().await? {
            let reason = match &wait.state {
                State::Waiting(_) => {
                    let stale = now > wait.question.since + STALE;
                    pending.live.push(Live { wait: Listed::of(&wait), stale });
                    continue;
                }
                State::Ended { delivery: Delivery::Skipped(why), .. } => why.clone(),
                State::Ended { delivery: Delivery::Due(_), .. } => "not_delivered_yet".into(),
                State::Ended { .. } => continue,
            };
            let wait = Listed::of(&wait);
            pending.fired.push(Fired { wait, reason, pr_state: "unknown", pr_head_sha: None });
        }
        if !self.engine.is_killed().await? {
            self.look_up(&mut pending.fired).await;
        }
        Ok(pending)
    }

    async fn look_up(&self, fired: &mut [Fired]) {
        let ports = self.engine.ports();
        let newest = fired.iter_mut().rev().take(MAX_LOOKUPS);
        let lookups = stream::iter(newest).for_each_concurrent(CONCURRENT_LOOKUPS, |it| async {
            let pr = PrRef { repo: it.wait.repo.clone(), number: it.wait.pr };
            let Ok(snapshot) = ports.forge.snapshot(&pr).await else { return };
            it.pr_head_sha = Some(snapshot.pr.head);
            it.pr_state = match snapshot.pr.state {
                PrState::Open => "open",
                PrState::Merged(_) => "merged",
                PrState::Closed(_) => "closed",
            };
        });
        tokio::select! {
            () = lookups => {}
            () = ports.clock.sleep(PATIENCE) => {}
        }
    }

    pub(super) async fn all(&self) -> PortResult<Vec<Wait>> {
        let stored = self.engine.records::<Wait>(KIND, &mut Revision::default()).await?;
        let ours = stored.into_iter().map(|it| it.value).filter(|wait| self.is_ours(wait));
        // One that changes between two pages comes twice, the newer last.
        let by_age: BTreeMap<_, _> =
            ours.map(|it| ((it.question.since, it.id.clone()), it)).collect();
        Ok(by_age.into_values().collect())
    }
}

impl Listed {
    fn of(wait: &Wait) -> Self {
        let (verdict, delivery) = match &wait.state {
            State::Waiting(_) => (None, None),
            State::Ended { verdict, delivery, .. } => (Some(verdict), Some(delivery)),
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

fn or_waiting<S: serde::Serializer>(state: &Option<Outcome>, to: S) -> Result<S::Ok, S::Error> {
    match state {
        Some(outcome) => outcome.serialize(to),
        None => to.serialize_str("waiting"),
    }
}
