//! A `verify` that fails on the base too, which no agent run is spent on.

use std::time::Duration;

use super::{
    commit::{new_commit, whole_commit},
    next_stage,
};
use crate::{
    effect::{CommandFailure, Commands, Flatten, MergeIn, VerifyBase},
    id::{Digest, Sha},
    item::{Draft, Job, JobStage, Work},
    log::LogKind,
    look::{
        Flow, Machine, Phase, Setback,
        escalate::{escalate, lift, still_blocked},
        ticket,
        worktree::{self, workspace},
    },
    outcome::Report,
    ports::Merge,
    rules::symptom::Symptom,
    text::{commit::CommitFor, escalation::Escalation},
};

/// How often to look whether the base has moved.
const RECHECK: Duration = Duration::from_secs(120);

fn subject() -> Digest {
    Digest::of(["broken base"])
}

/// Holds the draft, and tells a person, if its first failure is also the base's.
pub(super) fn hold(
    m: &mut Machine<'_>,
    job: &Job,
    draft: &Draft,
    failure: &CommandFailure,
) -> Flow<Option<Report>> {
    let cause = job.work.cause();
    if draft.verify_repairs() > 0 || m.item.guidance.contains_key(&cause) {
        return Ok(None);
    }
    let tip = match &job.work {
        Work::Implement => Some(job.start.clone()),
        Work::Sync { tip, .. } => Some(draft.merged_base.as_ref().unwrap_or(tip).clone()),
        _ => worktree::base_tip(m)?,
    };
    let Some((commit, base)) = tip.zip(m.item.life.branches().1.cloned()) else { return Ok(None) };
    let policy = m.repo_policy()?;
    let (setup, verify) =
        (worktree::commands(m, policy.setup)?, worktree::commands(m, policy.verify)?);
    let setup = Commands { is_base_setup: true, ..setup };
    let on_base = m.ask(VerifyBase { repo: m.repo()?, commit: commit.clone(), setup, verify })?;
    let own = Symptom::of(failure, &m.item.files.worktree.clone().unwrap_or_default());
    if !on_base.is_some_and(|base| own.is_explained_by(&base)) {
        return Ok(None);
    }
    if let Some(report) = ticket::heed_late_withdrawal(m)? {
        return Ok(Some(report));
    }
    super::set_stage(m, JobStage::Verifying(Draft { broken_base: Some(commit), ..draft.clone() }));
    let report = escalate(m, cause, subject(), Escalation::broken_base(failure, &base));
    Ok(Some(report.until(m.now + RECHECK)))
}

/// Lets go of the block, now that the draft passes or goes to the agent.
pub(super) fn release(m: &mut Machine<'_>, job: &Job) {
    if still_blocked(m, job.work.cause(), &subject()).is_some() {
        lift(m, job.work.cause());
    }
}

/// Ends a clean merge that is held. It costs nothing to make again, so nothing need wait behind it.
pub(super) fn drop_clean_merge(m: &mut Machine<'_>) -> Flow<()> {
    if let Some(job) = m.item.job.clone()
        && matches!(&job.stage, JobStage::Verifying(draft) if job.is_clean_sync(draft))
        && m.item.blocks.get(&job.work.cause()).is_some_and(|block| block.subject == subject())
    {
        worktree::check_out(m, &job.start)?;
        (m.item.job, m.item.files.vacated, m.item.files.leftovers) = (None, false, None);
    }
    Ok(())
}

/// The report for a draft that is held, while neither the base has moved nor a person answered.
pub(super) fn still_waiting(m: &mut Machine<'_>, job: &Job) -> Flow<Option<Report>> {
    let JobStage::Verifying(draft) = &job.stage else { return Ok(None) };
    match still_blocked(m, job.work.cause(), &subject()) {
        Some(report) if draft.broken_base.is_some() && moved(m, draft)?.is_none() => {
            Ok(Some(report.until(m.now + RECHECK)))
        }
        _ => Ok(None),
    }
}

/// Brings a held draft onto the base, if that has moved.
pub(super) fn follow(m: &mut Machine<'_>, job: &Job, draft: &Draft) -> Flow<()> {
    let (Some(tip), Some(base)) = (moved(m, draft)?, m.item.life.branches().1) else {
        return Ok(());
    };
    let (at, new) = (workspace(m)?, new_commit(m, job, CommitFor::Base(base))?);
    let Merge::Clean(mut commit) = m.ask(MergeIn { at: at.clone(), other: tip.clone(), new })?
    else {
        release(m, job);
        return m.goto(Phase::GiveUp(Setback::Stale("it conflicts with the base".into())));
    };
    let mut own_commit = draft.own_commit.clone();
    if job.work == Work::Implement {
        let new = whole_commit(m, job, draft)?;
        commit = m.ask(Flatten { at, onto: tip.clone(), new })?.unwrap_or(commit);
        own_commit.clone_from(&commit);
        m.item.job.iter_mut().for_each(|job| job.start = tip.clone());
    }
    m.log(LogKind::Info, "the base has moved, so the kept change is verified again");
    let draft =
        Draft { commit, own_commit, broken_base: None, merged_base: Some(tip), ..draft.clone() };
    next_stage(m, JobStage::Verifying(draft))
}

/// The base's tip, if the draft is held for another.
fn moved(m: &Machine<'_>, draft: &Draft) -> Flow<Option<Sha>> {
    let Some(broken) = &draft.broken_base else { return Ok(None) };
    Ok(worktree::base_tip(m)?.filter(|tip| tip != broken))
}
