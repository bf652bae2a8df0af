//! Whether a wait is over, and whether it is worth a read to find out.

use std::{
    ops::{ControlFlow, Range},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Reason, Source, WaitOutcome, WaitVerdict};
use crate::{
    Timestamp,
    facts::{Check, CheckCounts, Conclusion, Mergeable, PrState, RemovalCause, Snapshot},
    id::Sha,
    policy::CiPolicy,
    rules::{
        base,
        ci::{self, CiVerdict, Circumstances},
        lag::Skew,
    },
};

/// How long the forge gets to make up its mind.
const MOMENT: Duration = Duration::from_secs(2);

/// What a wait asks of a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct WaitQuestion {
    pub head: Sha,
    pub source: Source,
    pub since: Timestamp,
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Judgement {
    Over(WaitVerdict),
    NotYet(Seen),
}

/// What the last read found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seen {
    #[serde(rename = "tally")]
    pub counts: CheckCounts,
    /// How many checks must yet finish.
    pub outstanding: usize,
    /// When time alone may decide it.
    pub again: Option<Timestamp>,
    /// Whether any read found it in the merge queue.
    pub was_queued: bool,
}

/// Judges a wait for checks that is not stored: its verdict, or when time alone may bring one.
///
/// `head` is the start of a commit's id, and `time` runs from the wait's start to its deadline.
pub fn judge_ci(
    snapshot: &Snapshot,
    head: &str,
    time: Range<Timestamp>,
    policy: &CiPolicy,
    now: Timestamp,
) -> ControlFlow<WaitVerdict, Option<Timestamp>> {
    if snapshot.pr.state == PrState::Open && !snapshot.pr.head.as_str().starts_with(head) {
        return ControlFlow::Break(WaitOutcome::Superseded.into());
    }
    let (head, source) = (snapshot.pr.head.clone(), Source::Checks);
    let question = WaitQuestion { head, source, since: time.start, deadline: time.end };
    match question.judge(snapshot, None, policy, now) {
        Judgement::Over(verdict) => ControlFlow::Break(verdict),
        Judgement::NotYet(seen) => ControlFlow::Continue(seen.again),
    }
}

impl Seen {
    pub fn of(snapshot: &Snapshot, before: Option<&Self>) -> Self {
        let was_queued = snapshot.pr.queued || before.is_some_and(|seen| seen.was_queued);
        Self { counts: CheckCounts::of(snapshot), outstanding: 0, again: None, was_queued }
    }
}

impl WaitQuestion {
    /// Judges a snapshot. `before` is what the read before it found.
    pub fn judge(
        &self,
        snapshot: &Snapshot,
        before: Option<&Seen>,
        policy: &CiPolicy,
        now: Timestamp,
    ) -> Judgement {
        let (pr, seen) = (&snapshot.pr, Seen::of(snapshot, before));
        match (pr.state, self.source) {
            (PrState::Merged(_), _) => Judgement::Over(WaitOutcome::Merged.into()),
            (PrState::Closed(_), _) => Judgement::Over(WaitOutcome::Closed.into()),
            _ if pr.head != self.head => Judgement::Over(WaitOutcome::Superseded.into()),
            (PrState::Open, Source::Checks) => self.judge_checks(snapshot, seen, policy, now),
            (PrState::Open, Source::MergeQueue) => {
                self.judge_queue(snapshot, before, seen, policy, now)
            }
        }
    }

    fn judge_checks(
        &self,
        snapshot: &Snapshot,
        seen: Seen,
        policy: &CiPolicy,
        now: Timestamp,
    ) -> Judgement {
        let (conflicts, skew) = (base::conflicts(snapshot, None), Skew::of(snapshot.read_at, now));
        let given = Circumstances {
            sha: &self.head,
            required: &snapshot.rules.required_checks,
            first_seen: self.since,
            checks_expected: ci::ran_earlier(snapshot, policy)
                || snapshot.pr.push_missed
                || conflicts == Some(true),
            rerun: &[],
            now,
            skew,
        };
        let (missing, again) = match CiVerdict::of(&snapshot.checks, given, policy) {
            CiVerdict::Green => return Judgement::Over(WaitOutcome::Success.into()),
            // A conflict, which starts no checks, cannot be ruled out yet.
            CiVerdict::NoCi
                if conflicts.is_none() && snapshot.pr.mergeable == Mergeable::Unknown =>
            {
                (Vec::new(), Some(now + MOMENT + (now - self.since) / 4))
            }
            CiVerdict::NoCi => return Judgement::Over(WaitOutcome::NoCi.into()),
            CiVerdict::Red { failed, running } => {
                let cancelled = |check: &Check| check.conclusion == Some(Conclusion::Cancelled);
                if !failed.iter().all(cancelled) {
                    return Judgement::Over(red(WaitOutcome::Failure, &failed, running));
                }
                // The failure that cancelled it, or its successor, may be about to show.
                if running.is_empty() || now >= self.deadline {
                    return Judgement::Over(red(WaitOutcome::Cancelled, &failed, running));
                }
                (running, None)
            }
            CiVerdict::Pending { running, missing, until } => ([running, missing].concat(), until),
        };
        self.unless_expired(Seen { outstanding: missing.len(), again, ..seen }, missing, now)
    }

    fn judge_queue(
        &self,
        snapshot: &Snapshot,
        before: Option<&Seen>,
        seen: Seen,
        policy: &CiPolicy,
        now: Timestamp,
    ) -> Judgement {
        let evicted =
            |reason| Judgement::Over(WaitVerdict::from(WaitOutcome::Evicted).because(reason));
        let grace = self.since + policy.grace;
        let removal = snapshot.last_removal();
        let head = snapshot.pr.commits.iter().find(|commit| commit.sha == self.head);
        // An earlier head's removal is no news of this one.
        let of_head = removal.filter(|(it, _)| head.is_none_or(|head| it.at >= head.committed_at));
        let since = Skew::of(snapshot.read_at, now).to_service(self.since);
        let is_new = |at: Timestamp| at.timestamp() > since.timestamp();
        let again = match removal {
            _ if snapshot.pr.queued => None,
            // Its state is about to say so.
            Some((_, removal)) if removal.cause == RemovalCause::Merged => None,
            // It may be out of the queue before the forge can say why.
            _ if before.is_some_and(|seen| seen.counts.queued)
                && !removal.is_some_and(|(it, _)| is_new(it.at)) =>
            {
                Some(now + MOMENT)
            }
            Some((it, _)) if is_new(it.at) => return evicted(Reason::Dropped),
            _ if seen.was_queued => return evicted(Reason::Dropped),
            // Whoever registers just after a removal is about to enqueue it again.
            _ if now < grace => Some(grace),
            _ if of_head.is_some() => return evicted(Reason::Dropped),
            _ => return evicted(Reason::NeverEnqueued),
        };
        self.unless_expired(Seen { again, ..seen }, Vec::new(), now)
    }

    fn unless_expired(&self, seen: Seen, missing_checks: Vec<String>, now: Timestamp) -> Judgement {
        match now >= self.deadline {
            true => Judgement::Over(WaitVerdict { missing_checks, ..WaitOutcome::Expired.into() }),
            false => Judgement::NotYet(seen),
        }
    }

    /// Whether a pull request with this count could be judged otherwise than it last was.
    ///
    /// Checks that pass while others must yet finish change nothing, and so cost no read.
    pub fn is_worth_reading(&self, seen: &Seen, now: &CheckCounts) -> bool {
        let then = &seen.counts;
        let moved = (now.open, &now.head, &now.base) != (then.open, &then.head, &then.base);
        moved
            || match self.source {
                Source::MergeQueue => now.queued != then.queued,
                Source::Checks => {
                    now.failed != then.failed
                        || now.passed + now.running < then.passed + then.running
                        || !(then.passed..then.passed + seen.outstanding.max(1))
                            .contains(&now.passed)
                }
            }
    }
}

pub(super) fn red(
    outcome: WaitOutcome,
    failed: &[Check],
    missing_checks: Vec<String>,
) -> WaitVerdict {
    let first_run = |wanted: fn(&&Check) -> bool| failed.iter().filter(wanted).find_map(Check::run);
    let run = first_run(|it| it.conclusion != Some(Conclusion::Cancelled)).or(first_run(|_| true));
    let mut failed_checks: Vec<_> = failed.iter().map(|check| check.name.clone()).collect();
    failed_checks.dedup();
    WaitVerdict {
        failed_checks,
        missing_checks,
        failed_run_id: run.map(|it| it.id),
        ..outcome.into()
    }
}
