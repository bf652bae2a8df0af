//! Turning what is in the worktree into commits, formatted and worded as the repository wants.

use super::{abort, finish, next_stage, screen, verify, words};
use crate::{
    effect::{Commit, Diffstat, Squash, Verify, WithMarkers},
    id::Sha,
    item::{Draft, Job, JobStage, Work},
    log::LogKind,
    look::{
        Flow, Machine, read,
        worktree::{self, workspace},
    },
    outcome::Report,
    policy::Strategy,
    ports::NewCommit,
    rules::trailers::{self, Purpose, Trailers},
    text::{self, commit::CommitFor},
};

pub(super) fn run(m: &mut Machine<'_>, job: &Job, mut draft: Draft) -> Flow<Report> {
    if let Some(report) = words::post(m, job, &draft)? {
        return Ok(report);
    }
    if let (Work::Sync { conflicts, .. }, true) = (&job.work, draft.commit == job.start) {
        let marked = m.ask(WithMarkers { at: workspace(m)?, paths: conflicts.clone() })?;
        if !marked.is_empty() {
            return abort(m, format!("conflict markers were left in {}", text::names(&marked)));
        }
    }
    let (is_agents, later) = (draft.mended.is_empty(), draft.later_message.as_deref());
    if is_agents && let Some(report) = screen::uncommitted(m, job, &draft)? {
        return Ok(report);
    }
    let new = match (is_agents, draft.repairs) {
        (false, _) => new_commit(m, job, CommitFor::Mended)?,
        (true, _) if draft.commit == job.start => whole_commit(m, job, &draft)?,
        (true, 0) => new_commit(m, job, CommitFor::Revision(later))?,
        (true, _) => new_commit(m, job, CommitFor::Repair(later))?,
    };
    let mut head = commit(m, &draft.commit, &new)?;
    if is_agents && head != draft.commit && format(m)? {
        head = match draft.by_hand {
            // A person's commits stay as they made them.
            true => commit(m, &head, &new_commit(m, job, CommitFor::Formatted)?)?,
            false => {
                commit(m, &head, &new)?;
                let known = job.known(&draft).into_iter().chain([draft.commit.clone()]).collect();
                m.ask(Squash { at: workspace(m)?, known, new })?
            }
        };
        draft.was_mended = true;
    }
    // Also if the files are as they were, since what was refused may be in an earlier commit only.
    if std::mem::take(&mut draft.was_declined) {
        let new = whole_commit(m, job, &draft)?;
        head = m.ask(Squash { at: workspace(m)?, known: job.known(&draft), new })?;
    }
    if is_agents && head != draft.commit {
        draft.own_commit = head.clone();
    }
    let is_undone = (draft.was_mended || draft.repairs > 0)
        && !matches!(job.work, Work::Sync { .. })
        && m.ask(Diffstat { repo: m.repo()?, base: job.start.clone(), head: head.clone() })?
            .is_empty();
    if head == job.start || is_undone {
        return finish::unchanged(m, job, &draft);
    }
    next_stage(m, JobStage::Verifying(Draft { commit: head, ..draft }))
}

fn commit(m: &mut Machine<'_>, since: &Sha, new: &NewCommit) -> Flow<Sha> {
    let (head, left_out) =
        m.ask(Commit { at: workspace(m)?, since: since.clone(), new: new.clone() })?;
    worktree::note_left_out(m, &left_out);
    Ok(head)
}

/// Runs the `format` commands, and tells whether they changed a tracked file.
///
/// A formatter that fails stops nothing: `verify` and CI judge the code.
fn format(m: &mut Machine<'_>) -> Flow<bool> {
    let commands = m.repo_policy()?.format;
    if commands.is_empty() || verify::install(m)?.is_some() {
        return Ok(false);
    }
    let commands = worktree::commands(m, commands)?;
    let (ran, modified) = m.ask(Verify { at: workspace(m)?, commands })?;
    if let Some(failure) = worktree::failure_of(m, ran) {
        m.log(LogKind::Error, text::command_failed("format", &failure));
    }
    Ok(!modified.is_empty())
}

/// The commit that stands for all of a job's change.
pub(super) fn whole_commit(m: &Machine<'_>, job: &Job, draft: &Draft) -> Flow<NewCommit> {
    new_commit(m, job, CommitFor::Whole(&job.work, &draft.verdict))
}

pub(super) fn new_commit(m: &Machine<'_>, job: &Job, what: CommitFor<'_>) -> Flow<NewCommit> {
    let purpose = match &job.work {
        _ if matches!(what, CommitFor::Repair(_) | CommitFor::Mended | CommitFor::Formatted) => {
            Purpose::FixVerify
        }
        Work::Implement => Purpose::Implement,
        Work::Feedback(_) | Work::ByHand => Purpose::AddressFeedback,
        Work::FixCi { .. } => Purpose::FixCi,
        work if work.is_clean_sync() => Purpose::MergeBase,
        Work::Sync { .. } => Purpose::ResolveConflicts,
    };
    let account = match m.item.life.start().and_then(|start| start.account.clone()) {
        Some(account) => account,
        None => read::pr(m)?.viewer.clone(),
    };
    let for_bots = purpose != Purpose::FixVerify && job.work.is_for_bots();
    let mut trailers = Trailers { purpose, from: Some(job.start.clone()), for_bots }.lines();
    if m.policy.base.strategy == Strategy::Rebase {
        // Not the time now, since committing again after a crash must add the same trailers.
        trailers.extend(m.item.life.pr().map(|pr| trailers::made_at(pr.head.first_seen)));
    }
    let message = text::commit::message(what, m.item.ticket.as_ref());
    // The tracker reads closing words in commit messages too.
    let message = m.naming().map(|it| it.body(&message)).unwrap_or(message);
    let (repo, no_reply) = (m.repo()?, m.forge_dialect().no_reply);
    let co_author = m.item.requester_login().filter(|_| !job.work.is_clean_sync());
    trailers.extend(
        co_author.and_then(|it| Some(format!("Co-authored-by: {it} <{}>", no_reply(&repo, it)?))),
    );
    let as_account = m.trigger.tick().is_some_and(|look| look.unattended);
    Ok(NewCommit { message, trailers, account, as_account, signoff: m.repo_policy()?.signoff })
}
