//! Running the agent within the item's budgets, and taking in what came of it.

use super::{current, review, set_stage, task};
use crate::{
    agent::{AgentMemory, AgentRun, Ending, Reply, TaskKind, Usage, Verdict},
    effect::{AgentTurn, Asking, Pause, RunAgent, Turn},
    id::Digest,
    item::{Cause, Draft, Job, JobStage, Work},
    log::LogKind,
    look::{
        Flow, Halt, Keep, Machine, Phase, Setback, escalate::escalate, key, post, read, session,
        ticket, worktree,
    },
    markdown,
    outcome::{Noop, Outcome, Report},
    ports::{PortResult, RunRecord},
    rules::profiles,
    text::{self, escalation::Escalation, prompt::Brief},
};

/// This many crashes, timeouts and missing verdicts in a row go to a person.
pub(crate) const MAX_FAILURES: u32 = 3;
const MAX_VERDICT_TEXT: usize = 32 << 10;

/// Takes an agent slot, or says what stands in the way of a run.
pub(crate) fn clear_to_run(m: &mut Machine<'_>, cause: Cause) -> Flow<Option<Report>> {
    let (budgets, limits) = (&m.item.budgets, &m.policy.limits);
    let spent = match limits.usd_per_ticket {
        _ if budgets.runs >= limits.runs_per_item => Some(Escalation::out_of_runs(budgets.runs)),
        Some(cap) if budgets.usd >= cap => Some(Escalation::out_of_money(budgets.usd, cap)),
        _ => None,
    };
    if let Some(what) = spent {
        let subject = Digest::of([budgets.restored_by.as_deref().unwrap_or_default()]);
        return Ok(Some(escalate(m, Cause::Spending, subject, what)));
    }
    m.item.unblock(Cause::Spending);
    match m.item.blocks.get(&cause).filter(|_| has_failed_too_often(m, cause)) {
        Some(block) => Ok(Some(Outcome::Escalated.because(&block.summary))),
        None => match take_turn(m)? {
            None => session::begin_turn(m, cause).map(|()| None),
            obstacle => Ok(obstacle),
        },
    }
}

/// The part of that which does not depend on the item.
pub(crate) fn take_turn(m: &mut Machine<'_>) -> Flow<Option<Report>> {
    let how = match m.trigger.tick() {
        Some(look) if look.dry_run => Asking::Peek,
        Some(look) if look.impatient => Asking::Try,
        _ => Asking::Wait,
    };
    match m.ask(AgentTurn { how })? {
        Turn::Granted(left_today) => m.progress.slot = Some(left_today),
        Turn::Busy => return Ok(Some(Noop::Busy.because("every agent slot is taken"))),
        Turn::Paused(pause) => return paused(m, pause).map(Some),
    }
    Ok(None)
}

/// Only the item that meets a pause first tells of it.
pub(super) fn paused(m: &mut Machine<'_>, Pause { reason, until, is_news }: Pause) -> Flow<Report> {
    m.progress.admitted = true;
    if is_news {
        m.log(LogKind::Block, format!("all agent work is paused: {reason}"));
        let head = m.item.head().map(ToString::to_string).unwrap_or_default();
        post::tell(m, &key::notice("paused", &[&head]), &text::ticket::paused(&reason, until))?;
    }
    Ok(Noop::UsageLimit.because(reason).until(until))
}

pub(super) fn has_failed_too_often(m: &Machine<'_>, cause: Cause) -> bool {
    m.item.budgets.agent_failures.get(&cause).is_some_and(|failures| *failures >= MAX_FAILURES)
}

/// Runs the agent, on a draft that the job already has or on none. [`finished`] takes it from there.
pub(super) fn run<T>(
    m: &mut Machine<'_>,
    job: &Job,
    brief: &Brief,
    draft: Option<Draft>,
    restored: bool,
) -> Flow<T> {
    let task = task::build(m, job, brief, restored)?;
    match &draft {
        // Stored first, so that what a crash leaves of the run is committed and verified.
        Some(draft) if task.kind == TaskKind::FixVerify => {
            set_stage(m, JobStage::Committing(draft.clone().counting_repair(&current(m)?)));
        }
        Some(draft) => set_stage(m, JobStage::Committing(draft.clone())),
        // Whatever it does to the files is undone, also after a crash.
        None if task.kind == TaskKind::ReviewChange => m.item.files.vacated = true,
        // The ticket as it first stood is the task. Later words stay open until a run gets through.
        None if task.kind == TaskKind::Implement && m.item.heard().is_none() => {
            ticket::mark_shown(m)
        }
        None => {}
    }
    m.item.files.unfinished.take_if(|it| it.is_for(job));
    m.item.files.pristine = false;
    // Counted first, so that a run which takes workon down with it is counted too.
    m.item.budgets.runs += 1;
    (m.progress.running, m.progress.stepped) = (Some((task.kind, draft)), true);
    m.log_again(LogKind::Info, format!("the agent starts on {}", brief.describe()));
    Err(Halt::Ask(Box::new(RunAgent { task }.into())))
}

/// Takes in a run's result. Until that is stored a crash costs the run, so nothing may come first.
pub(crate) fn finished(m: &mut Machine<'_>, result: PortResult<AgentRun>) -> Flow<()> {
    let (job, Some((kind, draft))) = (current(m)?, m.progress.running.take()) else {
        return Ok(());
    };
    let AgentRun { ending, usage, memory, refused } =
        result.inspect_err(|_never_ran| m.item.budgets.runs -= 1)?;
    pay(m, kind, usage, memory);
    worktree::note_refused(m, &refused);
    m.progress.keep = Keep::Patiently;
    let redactor = &m.settings.redactor;
    let clean =
        |text: &str| markdown::fit(redactor.redact(text).trim(), MAX_VERDICT_TEXT).into_owned();
    if kind == TaskKind::ReviewChange
        && !matches!(ending, Ending::Unavailable { .. } | Ending::OverBudget)
    {
        return review::finished(m, &job, ending, clean);
    }
    let setback = match ending {
        Ending::Done(verdict) => {
            return got_through(m, &job, kind, draft, Ok(tidy(verdict, &job.work, clean)));
        }
        Ending::Rerun(why) if kind == TaskKind::FixCi => {
            return called_flaky(m, &job, &clean(&why));
        }
        Ending::NeedsHuman(why) | Ending::Rerun(why) => {
            return got_through(m, &job, kind, draft, Err(clean(&why)));
        }
        Ending::Reviewed(review) => {
            return got_through(m, &job, kind, draft, Err(clean(&review.summary)));
        }
        Ending::Failed(why) => {
            *m.item.budgets.agent_failures.entry(job.work.cause()).or_default() += 1;
            Setback::AgentFailed(clean(&why))
        }
        Ending::OverBudget => Setback::OverBudget,
        Ending::Unavailable { reason, retry_at } => {
            m.item.budgets.runs -= 1;
            Setback::Unavailable { reason: clean(&reason), retry_at }
        }
    };
    draft.into_iter().for_each(|draft| set_stage(m, JobStage::Committing(draft)));
    m.goto(Phase::GiveUp(setback))
}

/// A label that is added once the pull request is open holds up nothing, but is reported.
pub(super) fn report_unknown_profile(m: &mut Machine<'_>) -> Flow<()> {
    let ticket = m.item.ticket.as_ref().filter(|_| m.item.choices.profile.is_none());
    let known = &m.policy.profiles;
    let Some(named) = ticket.and_then(|it| profiles::of_labels(&it.wishes, known).err()) else {
        return Ok(());
    };
    let text = text::steering::unknown_profile(&named, known);
    post::try_to_tell(m, &key::notice("profile", &[&text]), &text)
}

/// The agent gave a verdict, or asked a question.
fn got_through(
    m: &mut Machine<'_>,
    job: &Job,
    kind: TaskKind,
    draft: Option<Draft>,
    said: Result<Verdict, String>,
) -> Flow<()> {
    let was_answered = m.item.guidance.contains_key(&job.work.cause());
    note_success(m, job, kind);
    if let (TaskKind::FixCi, Ok(Verdict { summary: Some(summary), .. })) = (kind, &said) {
        m.item.edit_pr(|pr| pr.note_ci_attempt(text::line(summary)));
    }
    if kind == TaskKind::Implement && (draft.is_none() || said.is_ok()) {
        ticket::mark_shown(m);
    }
    match (said, draft) {
        (Err(question), _) => set_stage(m, JobStage::Yielding(question)),
        (Ok(verdict), None) => {
            set_stage(m, JobStage::Committing(Draft::new(verdict, job.start.clone())))
        }
        (Ok(verdict), Some(draft)) if kind == TaskKind::Implement => {
            set_stage(m, JobStage::Committing(draft.revised_by(verdict)));
        }
        (Ok(verdict), Some(draft)) => {
            // The answer that led to this run must not cost a revision too.
            if was_answered && job.work == Work::Implement {
                ticket::mark_shown(m);
            }
            set_stage(m, JobStage::Committing(draft.repaired_by(job, verdict)));
        }
    }
    m.goto(Phase::Job)
}

/// The agent takes the red checks for a flake. The next decision runs them again, if it may.
fn called_flaky(m: &mut Machine<'_>, job: &Job, why: &str) -> Flow<()> {
    note_success(m, job, TaskKind::FixCi);
    m.log(LogKind::Info, format!("the agent takes the failure for a flake: {why}"));
    m.item.edit_pr(|pr| {
        pr.note_ci_attempt(text::line(&text::rerun_tried(why)));
        pr.head.called_flaky = Some((job.subject.clone(), None));
    });
    (m.item.job, m.progress.slot) = (None, None);
    read::forget_pr(m);
    m.goto(Phase::Observe)
}

/// Counts a run that got through, and lets go of the answers that it was given.
fn note_success(m: &mut Machine<'_>, job: &Job, kind: TaskKind) {
    let cause = job.work.cause();
    let answers = m.item.pending_answers().filter(|(other, _)| *other == cause);
    for (_, answer) in answers.collect::<Vec<_>>() {
        m.item.settle_on_ticket(answer, true);
    }
    m.item.guidance.retain(|other, _| *other != cause && *other != Cause::Spending);
    let budgets = &mut m.item.budgets;
    budgets.agent_failures.remove(&cause);
    match kind {
        TaskKind::FixCi => budgets.ci_fixes += 1,
        TaskKind::AddressFeedback if job.work.is_for_bots() => budgets.bot_rounds += 1,
        TaskKind::AddressFeedback => budgets.bot_rounds = 0,
        _ => {}
    }
}

/// Records what a run used, whether it ended or was ended.
pub(crate) fn pay(m: &mut Machine<'_>, task: TaskKind, usage: Usage, memory: Option<AgentMemory>) {
    *m.item.usage.get_or_insert_default() += usage;
    m.item.budgets.usd += usage.usd.unwrap_or_default();
    // A review's conversation is its own, and ends with it.
    m.item.memory = memory.filter(|_| task != TaskKind::ReviewChange).or(m.item.memory.take());
    m.history.runs.push(RunRecord { item: m.item.id().clone(), task, at: m.now, usage });
}

/// The verdict with its texts made safe to store, and without replies that nobody asked for.
fn tidy(verdict: Verdict, work: &Work, clean: impl Fn(&str) -> String) -> Verdict {
    let text = |text: Option<String>| text.map(|text| clean(&text)).filter(|text| !text.is_empty());
    let asked = match work {
        Work::Feedback(asked) => asked.as_slice(),
        _ => &[],
    };
    // A reply to an earlier open comment of a thread is a reply to the thread.
    let replies = asked.iter().filter_map(|asked| {
        let named = |key| verdict.replies.iter().find(|reply| reply.key == key);
        let reply =
            named(asked.key).or_else(|| asked.covers.iter().find_map(|it| named(it.key)))?;
        Some(Reply { key: asked.key, decision: reply.decision, text: clean(&reply.text) })
    });
    Verdict {
        replies: replies.collect(),
        is_answer: verdict.is_answer,
        summary: text(verdict.summary),
        title: text(verdict.title),
        description: text(verdict.description),
        commit_message: text(verdict.commit_message),
        remaining: text(verdict.remaining).filter(|text| !text::means_nothing(text)),
    }
}
