//! The one decision: from what is remembered and what was just seen to the one next step.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    Timestamp,
    event::EventType,
    facts::{PrState, RemovalCause, Snapshot},
    id::Digest,
    item::{Cause, Item, JobStage, Pr, Stage, WaitsFor},
    outcome::{Noop, Outcome},
    policy::{Mode, Policy},
    rules::{
        approval::Approvals,
        base,
        ci::CiVerdict,
        engagement,
        feedback::{FeedbackHolds, Open},
        holds::{self, Hold, Reminder},
    },
    text::{self, count},
};

const RETRY: Duration = Duration::from_secs(30);
/// When to deliver an event again that has to wait for a build.
pub(crate) const RECHECK: Duration = Duration::from_secs(60);
/// How often to look for the operator's +1 behind someone else's.
const SECOND_THUMB: Duration = Duration::from_secs(10 * 60);

/// One read of a pull request, judged.
#[derive(Clone, Debug)]
pub(crate) struct Observation {
    pub snapshot: Arc<Snapshot>,
    pub feedback: Vec<Open>,
    pub feedback_holds: FeedbackHolds,
    pub ci: CiVerdict,
    /// The checks that the review goes on without, since they may be waiting for it.
    pub checks_left: Option<Vec<String>>,
    /// The head, the base tip, the open feedback and the checks' results.
    pub fingerprint: Digest,
    pub approvals: Approvals,
    pub now: Timestamp,
}

impl Observation {
    /// One in which nobody has said anything.
    pub fn of(snapshot: Arc<Snapshot>, ci: CiVerdict, now: Timestamp) -> Self {
        let (feedback, feedback_holds, approvals) = Default::default();
        Self {
            snapshot,
            feedback,
            feedback_holds,
            ci,
            checks_left: None,
            fingerprint: Digest::of([""]),
            approvals,
            now,
        }
    }
}

/// Which steps may be taken. An event narrows them to those of its own subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Focus {
    #[default]
    Everything,
    Feedback,
    Base,
    Ci,
    Head,
}

/// What a look has found out since it read the pull request.
#[derive(Debug, Default)]
pub(crate) struct Learned {
    /// Whether git has been asked about conflicts.
    pub asked_git: bool,
    /// Whether the repository has room for another build.
    pub build_turn: Option<bool>,
    /// Causes whose handlers found nothing that they could do.
    pub fruitless: BTreeSet<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Teardown,
    /// Say whether the head is new.
    NoteHead,
    CarryOn(EventType),
    Setup,
    Feedback,
    Sync,
    Ci,
    /// Tell a person that CI has been pending for too long.
    CiOverdue,
    /// Ask for the review that the stage calls for.
    Ask,
    /// Say what a pull request that cannot be merged needs, on this occasion.
    Remind(Reminder, String),
    Merge,
    Announce,
    /// Only git can tell whether it conflicts. Ask, and decide again.
    AskGit,
    /// Ask for one of the repository's builds, and decide again.
    AskTurn,
    Wait(WaitsFor, Outcome),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decision {
    pub step: Step,
    pub why: String,
    /// When time alone will change the decision.
    pub look_again: Option<Timestamp>,
}

pub(crate) fn decide(
    item: &Item,
    record: &Pr,
    seen: &Observation,
    learned: &Learned,
    focus: Focus,
    policy: &Policy,
) -> Decision {
    let (pr, is_all) = (&seen.snapshot.pr, focus == Focus::Everything);
    // An event asks for its subject to be judged anew.
    let held = |cause| {
        let judged = item.blocks.get(&cause).and_then(|block| block.fingerprint.as_ref());
        learned.fruitless.contains(&cause) || is_all && judged == Some(&seen.fingerprint)
    };
    let may = |its, cause| (is_all || focus == its) && !held(cause);
    let idle = |wait, why| Step::Wait(wait, Outcome::Noop(why));

    match pr.state {
        PrState::Merged(_) => return Step::Teardown.because("the PR is merged"),
        PrState::Closed(_) => return Step::Teardown.because("the PR is closed"),
        PrState::Open if focus == Focus::Head => return Step::NoteHead.because("someone pushed"),
        PrState::Open => {}
    }
    if let Some(job) = item.job.as_ref().filter(|job| job.stage != JobStage::Running) {
        return Step::CarryOn(job.work.event_type()).because("a change was interrupted");
    }
    if !record.setup.is_empty() && may(Focus::Everything, Cause::Setup) {
        return Step::Setup.because("the setup is unfinished");
    }
    let is_by_people = seen.feedback.iter().any(|open| !open.asked.by_bots);
    if is_all && pr.queued && (!is_by_people || held(Cause::Reviews)) {
        return match holds::reminders_in_queue(&record.review, &pr.head)
            .find(|(_, it)| !item.said.contains(it))
        {
            Some((reminder, occasion)) => {
                Step::Remind(reminder, occasion).because("it is held, and in the merge queue")
            }
            None => idle(WaitsFor::Ci, Noop::NotYet).because("the merge queue"),
        };
    }
    if !seen.feedback.is_empty() && may(Focus::Feedback, Cause::Reviews) {
        return Step::Feedback
            .because(format!("{} of feedback to answer", count(seen.feedback.len(), "piece")));
    }

    let conflicts = base::conflicts(&seen.snapshot, record.probe.as_ref());
    let is_level = pr.against_base.as_ref().is_some_and(|it| !it.behind);
    let lags = base::lags(&seen.snapshot, &policy.base) && !record.is_out_of_syncs();
    let is_building = seen.ci.is_running() && seen.checks_left.is_none();
    let may_sync = may(Focus::Base, Cause::Conflict) && !is_level && !pr.queued;
    let wants_turn = may_sync && lags && !is_building;
    let behind = || format!("it is behind {}", pr.base);
    match (conflicts, learned.build_turn) {
        _ if !may_sync => {}
        (Some(true), _) => return Step::Sync.because(format!("it conflicts with {}", pr.base)),
        // The event may be ahead of the forge's own test merge.
        _ if !learned.asked_git && (conflicts.is_none() || !is_all) => {
            return Step::AskGit.because("the forge has not said whether it conflicts");
        }
        (_, None) if wants_turn => return Step::AskTurn.because(behind()),
        (_, Some(true)) if wants_turn => return Step::Sync.because(behind()),
        _ => {}
    }

    // The base's checks are no part of the fingerprint, so waiting for them always takes a look.
    let waits_for_base =
        is_all && !record.red_on_base.is_empty() && !learned.fruitless.contains(&Cause::Ci);
    let overdue_at = record.head.pending_since.map(|it| it + policy.ci.timeout);
    let overdue = overdue_at.is_some_and(|at| seen.now >= at) && conflicts != Some(true);
    match &seen.ci {
        _ if !may(Focus::Ci, Cause::Ci) && !waits_for_base => {}
        CiVerdict::Red { running, .. } if running.is_empty() || overdue || !is_all => {
            return Step::Ci.because(text::ci(&seen.ci));
        }
        CiVerdict::Pending { .. } if is_all && overdue && seen.checks_left.is_none() => {
            return Step::CiOverdue.because(text::ci(&seen.ci));
        }
        _ => {}
    }

    let no_turn = || format!("{}, and waits its turn to build", behind());
    let (no_conflict, later) =
        (idle(WaitsFor::Nothing, Noop::NoConflict), Some(seen.now + RECHECK));
    match focus {
        Focus::Everything => {}
        Focus::Feedback | Focus::Head => {
            return idle(WaitsFor::Nothing, Noop::NothingActionable).because("no feedback is open");
        }
        Focus::Base if wants_turn => {
            return idle(WaitsFor::BuildTurn, Noop::NotYet).because(no_turn()).until(later);
        }
        Focus::Base if is_level => {
            return no_conflict.because(format!("it is level with {}", pr.base));
        }
        Focus::Base if pr.queued => {
            return no_conflict.because("it is in the merge queue, which merges the base itself");
        }
        Focus::Base => return no_conflict.because(format!("{}, and merges cleanly", behind())),
        Focus::Ci if seen.ci.is_running() && !item.budgets.reruns.asked.is_empty() => {
            return idle(WaitsFor::Ci, Noop::NotYet)
                .because(text::flaky("its rerun has not finished"))
                .until(later);
        }
        Focus::Ci => {
            return idle(WaitsFor::Nothing, Noop::CheckAlreadyPassed)
                .because(format!("nothing is red: {}", text::ci(&seen.ci)));
        }
    }

    let ci_changes_at = match seen.ci {
        CiVerdict::Pending { until: Some(until), .. } => Some(until),
        _ => overdue_at.filter(|at| *at > seen.now),
    };
    let holds_up = |cause: &Cause| match cause {
        Cause::Failure => false,
        Cause::Merge => learned.fruitless.contains(cause),
        _ => true,
    };
    if let Some((_, block)) = item.blocks.iter().find(|(cause, _)| holds_up(cause)) {
        let wait = if wants_turn { WaitsFor::BuildTurn } else { WaitsFor::Person };
        return Step::Wait(wait, Outcome::Escalated).because(&block.summary).until(ci_changes_at);
    }
    if wants_turn {
        return not_converged(WaitsFor::BuildTurn).because(no_turn());
    }
    if !matches!(seen.ci, CiVerdict::Green | CiVerdict::NoCi) && seen.checks_left.is_none() {
        return not_converged(WaitsFor::Ci).because(text::ci(&seen.ci)).until(ci_changes_at);
    }
    if conflicts != Some(false) || !seen.feedback.is_empty() {
        return not_converged(WaitsFor::Time)
            .because("work is left over")
            .until(Some(seen.now + RETRY));
    }
    land(item, record, seen, policy)
}

fn not_converged(wait: WaitsFor) -> Step {
    Step::Wait(wait, Outcome::Noop(Noop::NotConverged))
}

/// The step for a pull request that needs no repair.
fn land(item: &Item, record: &Pr, seen: &Observation, policy: &Policy) -> Decision {
    let (snapshot, review, stage) = (&*seen.snapshot, &record.review, item.stage());
    let (with_people, waiting) =
        (policy.review.mode != Mode::Bots, text::review::waiting(stage, &review.awaiting));
    if stage.asks() {
        return Step::Ask.because(format!("it is {stage}"));
    }
    let reminders = holds::reminders(
        review,
        &record.change_key(snapshot, policy),
        &seen.feedback_holds,
        &policy.review,
        seen.now,
    );
    if let Some((reminder, occasion)) =
        reminders.into_iter().find(|(_, it)| !item.said.contains(it))
    {
        return Step::Remind(reminder, occasion).because("a person must hear why it is not merged");
    }
    let (held_by, may_merge) =
        (&review.held_by[..], review.may_merge(&snapshot.pr, &policy.review));
    // Where a person merges, most holds are theirs to weigh, but it is not called ready.
    let is_unready = |hold: &Hold| {
        matches!(hold, Hold::Requested(_) | Hold::Replies | Hold::Checks(_) | Hold::Syncs)
    };
    let is_reviewed = !with_people || stage >= Stage::PublicReviewApproved;
    if is_reviewed && held_by.iter().any(|hold| may_merge || is_unready(hold)) {
        let wait = if held_by == [Hold::Undecided] { WaitsFor::Time } else { WaitsFor::Person };
        return not_converged(wait)
            .because(format!("the merge is held: {}", text::hold::all(held_by)));
    }
    if !review.objectors.is_empty() && !with_people {
        return not_converged(WaitsFor::Person).because(waiting);
    }
    if with_people && stage != Stage::ReadyForMerge {
        let copilot = review.copilot_deadline(&policy.review);
        let copilot = copilot.filter(|_| stage == Stage::CopilotReviewRequested);
        // An outline tells only of a comment's first +1.
        let engagements = engagement::all(snapshot, &policy.review.marker);
        let masked = engagements.last().is_some_and(|it| !it.post.thumbs_up.is_empty())
            && review.wants_go_ahead;
        let until = copilot.or(masked.then(|| seen.now + SECOND_THUMB));
        return not_converged(WaitsFor::Person).because(waiting).until(until);
    }
    if may_merge {
        return match record.queue.removal(review, snapshot, RemovalCause::Withdrawn) {
            None => Step::Merge.because("it is approved, and every gate holds"),
            Some(_) => Step::Wait(WaitsFor::Person, Outcome::Noop(Noop::AlreadyConverged))
                .because("someone took it out of the merge queue; `workon resume` puts it back"),
        };
    }
    if record.converged {
        let step = Step::Wait(WaitsFor::Person, Outcome::Noop(Noop::AlreadyConverged));
        let usual = "it has converged, and waits for a person to merge it";
        return step.because(if with_people { &waiting } else { usual });
    }
    match Some(record.quiet_since + policy.review.quiet).filter(|at| *at > seen.now) {
        _ if with_people => Step::Announce.because("every gate holds"),
        None => Step::Announce.because(format!("{}, and it has been quiet", text::ci(&seen.ci))),
        at => not_converged(WaitsFor::Quiet)
            .because(format!("{}; reviewers have time to comment", text::ci(&seen.ci)))
            .until(at),
    }
}

impl Step {
    fn because(self, why: impl Into<String>) -> Decision {
        Decision { step: self, why: why.into(), look_again: None }
    }

    /// What the item is blocked on if the step gives up.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Feedback => Some(Cause::Reviews),
            Self::Sync => Some(Cause::Conflict),
            Self::Ci | Self::CiOverdue => Some(Cause::Ci),
            Self::Merge => Some(Cause::Merge),
            _ => None,
        }
    }

    /// The type of the event that would have led to the same step.
    pub fn event_type(&self, state: PrState) -> EventType {
        match self {
            Self::Teardown if matches!(state, PrState::Merged(_)) => EventType::PrMerged,
            Self::Teardown => EventType::PrClosed,
            Self::NoteHead => EventType::PrPush,
            Self::CarryOn(event_type) => *event_type,
            Self::Setup => EventType::TicketReady,
            Self::Feedback => EventType::PrComment,
            Self::Sync | Self::AskGit | Self::AskTurn => EventType::PrBaseAdvanced,
            Self::Ci | Self::CiOverdue => EventType::PrCiFailure,
            Self::Ask | Self::Remind(..) | Self::Merge | Self::Announce | Self::Wait(..) => {
                EventType::ConvergenceCheck
            }
        }
    }
}

impl Decision {
    fn until(self, look_again: Option<Timestamp>) -> Self {
        Self { look_again, ..self }
    }
}

#[cfg(test)]
mod tests;
