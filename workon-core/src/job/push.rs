//! The one push, on the head that was observed.

use super::{commit::new_commit, finish, implement, next_stage, queued, repair, reword};
use crate::{
    effect::{Fetch, IsAncestor, MergeIn, PushCommit},
    facts::{PrState, Snapshot},
    id::Sha,
    item::{Cause, Draft, Job, JobStage, Work},
    log::LogKind,
    look::{Flow, Machine, Once, Phase, Setback, catch, read, ticket, worktree::workspace},
    outcome::Report,
    ports::{Merge, PortError, Push},
    rules::lag::Change,
    text::{commit::CommitFor, prompt::Brief},
};

/// How often one job merges in what others pushed before it gives way to them.
const MAX_CATCH_UPS: u32 = 3;

pub(super) fn run(m: &mut Machine<'_>, job: &Job, draft: Draft) -> Flow<Report> {
    if job.work != Work::Implement {
        let snapshot = read::pr_again(m, Once::RereadPr)?;
        match snapshot.pr.state {
            _ if has_landed(&snapshot, &draft) => {
                return landed(m, job, &draft, snapshot.pr.head == draft.commit);
            }
            PrState::Open if snapshot.pr.queued => return Ok(queued(m)),
            PrState::Open => {}
            PrState::Merged(_) | PrState::Closed(_) => return stale(m, "the PR has ended"),
        }
    }
    if let Some(report) = ticket::heed_late_withdrawal(m)? {
        return Ok(report);
    }
    if job.work == Work::Implement
        && let Some(report) = implement::hold_back(m, job, &draft)?
    {
        return Ok(report);
    }

    if job.work != Work::Implement {
        // First, so that a check of the title which the push starts sees the new one.
        reword::run(m, job, &draft)?;
    }
    let (repo, commit, expected) = (m.repo()?, draft.commit.clone(), job.expected.clone());
    let branch = m
        .item
        .life
        .branches()
        .0
        .cloned()
        .ok_or_else(|| PortError::not_found("it has no branch"))?;
    let push = m.ask(PushCommit { repo: repo.clone(), branch: branch.clone(), commit, expected });
    // If a person answered and it is still refused, the change itself must differ.
    match catch(push, |error| error.is_refusal() && m.item.guidance.contains_key(&Cause::Failure))?
    {
        Ok(Push::Landed) => {
            m.progress.pushed = true;
            if job.expected.is_some() {
                m.item.unseen.acknowledged(Change::Push(draft.commit.clone()), m.now);
            }
            return landed(m, job, &draft, true);
        }
        Ok(Push::Clash) if job.expected.is_none() => return implement::give_way(m, &branch),
        Ok(Push::Clash) => return stale(m, format!("{branch} was deleted")),
        Ok(Push::Declined(why)) if job.is_clean_sync(&draft) => {
            return Err(PortError::refused(format!("the push was rejected: {why}")).into());
        }
        Ok(Push::Declined(why)) => {
            let (why, repairs) = (m.redact(&why), draft.removals);
            m.log(LogKind::Info, format!("the push was rejected for what it holds: {why}"));
            let (draft, brief) =
                (Draft { was_declined: true, ..draft }, Brief::Declined(why.clone()));
            return repair(m, job, draft, &brief, Setback::Declined(why, repairs));
        }
        Ok(Push::Moved) => {}
        Err(error) => {
            let answers = m.item.guidance.remove(&Cause::Failure).unwrap_or_default();
            m.item.guidance.entry(job.work.cause()).or_default().extend(answers);
            return stale(m, error.message);
        }
    }

    let tip = m.ask(Fetch { repo: repo.clone(), branches: vec![branch.clone()] })?.pop().flatten();
    let Some(tip) = tip else { return stale(m, format!("{branch} was deleted")) };
    let has = |ancestor: &Sha| {
        m.ask(IsAncestor { repo: repo.clone(), ancestor: ancestor.clone(), commit: tip.clone() })
    };
    if has(&draft.commit)? {
        return landed(m, job, &draft, tip == draft.commit);
    }
    match job.expected.as_ref().map_or(Ok(false), has)? {
        false => stale(m, format!("{branch} was rewritten")),
        // A clean merge cost nothing, and is better made again on the new head.
        true if job.work.is_clean_sync() || draft.catch_ups >= MAX_CATCH_UPS => {
            stale(m, format!("{branch} moved"))
        }
        true => catch_up(m, job, draft, tip),
    }
}

pub(super) fn has_landed(Snapshot { pr, .. }: &Snapshot, draft: &Draft) -> bool {
    pr.head == draft.commit || pr.commits.iter().any(|commit| commit.sha == draft.commit)
}

fn landed(m: &mut Machine<'_>, job: &Job, draft: &Draft, is_head: bool) -> Flow<Report> {
    let report = finish::landed(m, job, draft, is_head);
    if job.work == Work::Implement { m.goto(Phase::OpenPr) } else { Ok(report) }
}

/// Merges in the commits that someone added while the agent worked.
fn catch_up(m: &mut Machine<'_>, job: &Job, draft: Draft, tip: Sha) -> Flow<Report> {
    let new = new_commit(m, job, CommitFor::CatchUp(&tip))?;
    let Merge::Clean(commit) = m.ask(MergeIn { at: workspace(m)?, other: tip.clone(), new })?
    else {
        return stale(m, "it conflicts with what was pushed meanwhile");
    };
    m.log(LogKind::Info, format!("merged in {}, which was pushed meanwhile", tip.short()));
    m.item.job.iter_mut().for_each(|job| job.expected = Some(tip.clone()));
    next_stage(m, JobStage::Verifying(Draft { commit, catch_ups: draft.catch_ups + 1, ..draft }))
}

fn stale(m: &mut Machine<'_>, why: impl Into<String>) -> Flow<Report> {
    m.goto(Phase::GiveUp(Setback::Stale(why.into())))
}
