//! `pr-base-advanced`: bringing the base in, when that is needed.

use crate::{
    effect::{Conflicts, IsAncestor, Messages},
    facts::{Mergeable, Snapshot},
    id::{Digest, Sha},
    item::{Cause, Job, Work},
    job::{self, agent},
    look::{
        Flow, Machine,
        escalate::{escalate, still_blocked},
        worktree,
    },
    outcome::{Noop, Report},
    policy::Strategy,
    ports::{Conflict, ConflictKind},
    rules::{base::Probe, trailers::Trailers},
    text::{escalation::Escalation, prompt::Brief},
};

/// Where a head stands against its base, according to git.
pub(crate) struct Distance {
    tip: Sha,
    behind: bool,
    conflicts: Vec<Conflict>,
}

/// Brings the base in, unless the branch has it.
pub(crate) fn sync(m: &mut Machine<'_>, snapshot: &Snapshot) -> Flow<Report> {
    let pr = &snapshot.pr;
    let (tip, conflicts) = match measure(m, snapshot)? {
        Ok(Distance { tip, behind: true, conflicts }) => (tip, conflicts),
        Ok(_) => return Ok(Noop::NoConflict.because(format!("it is level with {}", pr.base))),
        Err(stale) => return Ok(stale),
    };
    let has_turn = m.progress.learned.build_turn == Some(true) || m.progress.follows_base;
    if conflicts.is_empty() && pr.mergeable != Mergeable::Conflicting && !has_turn {
        return Ok(
            Noop::NoConflict.because(format!("it is behind {}, and merges cleanly", pr.base))
        );
    }

    // The same conflicted content is the same problem, however far the base has moved on.
    let contents = conflicts.iter().map(|conflict| conflict.content.as_str());
    let clean = conflicts.is_empty().then_some(tip.as_str());
    let subject = Digest::of([pr.head.as_str()].into_iter().chain(contents).chain(clean));
    if let Some(report) = still_blocked(m, Cause::Conflict, &subject) {
        return Ok(report);
    }
    let paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.clone()).collect();
    let attempts = m.item.budgets.conflict_attempts(&subject);
    if conflicts.iter().any(|conflict| conflict.kind != ConflictKind::Text) {
        return Ok(escalate(
            m,
            Cause::Conflict,
            subject,
            Escalation::no_markers(&pr.base, &conflicts),
        ));
    }
    if attempts >= m.policy.limits.conflict_attempts && (attempts > 0 || !paths.is_empty()) {
        let what = Escalation::merge_failed(&pr.base, &paths, "no attempt is left", attempts);
        return Ok(escalate(m, Cause::Conflict, subject, what));
    }
    if !paths.is_empty()
        && let Some(report) = agent::clear_to_run(m, Cause::Conflict)?
    {
        return Ok(report);
    }

    let rebase = m.policy.base.strategy == Strategy::Rebase && {
        let messages = m.ask(Messages {
            repo: snapshot.repo.clone(),
            base: tip.clone(),
            head: pr.head.clone(),
        })?;
        messages.iter().all(|message| Trailers::read(message).is_some())
    };
    let brief = (!paths.is_empty()).then(|| Brief::ResolveConflicts(paths.clone()));
    let work = Work::Sync { base: pr.base.clone(), tip, conflicts: paths, rebase };
    job::start(m, Job::on(&pr.head, work, subject), brief)
}

/// Asks git whether the branch conflicts, and remembers the answer for this head and base.
pub(crate) fn measure(m: &mut Machine<'_>, snapshot: &Snapshot) -> Flow<Result<Distance, Report>> {
    let (repo, head) = (snapshot.repo.clone(), snapshot.pr.head.clone());
    let tip = match worktree::fetch_pr(m, snapshot)? {
        Ok(tip) => tip,
        Err(stale) => return Ok(Err(stale)),
    };
    let behind =
        !m.ask(IsAncestor { repo: repo.clone(), ancestor: tip.clone(), commit: head.clone() })?;
    let conflicts = if behind {
        m.ask(Conflicts { repo, head: head.clone(), other: tip.clone() })?
    } else {
        Vec::new()
    };
    // Filed under the tip that was observed: if git saw a newer one, that brings another look.
    let base_tip = snapshot.pr.against_base.as_ref().map_or(&tip, |it| &it.base_tip).clone();
    m.item
        .edit_pr(|pr| pr.probe = Some(Probe { head, base_tip, conflicts: !conflicts.is_empty() }));
    Ok(Ok(Distance { tip, behind, conflicts }))
}
