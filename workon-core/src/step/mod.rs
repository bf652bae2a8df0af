//! The state machine: the one function that changes an item.

mod begin;
mod choose;
mod conclude;

use std::{mem, time::Duration};

use crate::{
    Timestamp,
    agent::{AgentMemory, Usage},
    answered,
    effect::{Answer, Effect},
    handlers::{ci, merge, open, review},
    item::Alias,
    job,
    look::{
        Awaited, Flow, Halt, Keep, Machine, Pauses, Phase, observe, post, read, told, worktree,
    },
    outcome::{Noop, Report, ResultLine},
    ports::{ErrorKind, History, PortError, PortResult},
    text,
};

/// What a [`Machine`] is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// The look begins.
    Start,
    /// What came of the effect that it asked for.
    Answer(PortResult<Answer>),
    /// That effect was not carried out to its end, with what the agent had used if it was running.
    Interrupted(Interruption, Option<(Usage, Option<AgentMemory>)>),
}

/// Why an executor cannot go on with a look.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// The item, or all of workon, was stopped for this reason.
    Stopped(String),
    /// The process is shutting down.
    ShuttingDown,
    /// Another driver has the item now.
    LeaseLost,
    /// The executor itself failed, as when its store does.
    Failed(PortError),
}

impl From<PortError> for Interruption {
    fn from(error: PortError) -> Self {
        Self::Failed(error)
    }
}

/// What one [`step`] gives.
#[non_exhaustive]
pub struct Transition<'s> {
    /// The machine, with the item as it now is.
    pub machine: Machine<'s>,
    /// Whether the item must be stored before anything else is done.
    pub keep: Keep,
    /// What to store with it, now or the next time.
    pub history: History,
    /// What to do then.
    pub next: Next,
}

/// What an executor does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Carry this out, and give the answer to the next step.
    Perform {
        /// What to carry out.
        effect: Box<Effect>,
        /// How long to wait first.
        after: Duration,
    },
    /// Look at the item with this name instead. What looked new is a part of it.
    Redirect(Alias),
    /// The look is over, with one result line, or two after a reroute.
    Done(Vec<ResultLine>),
}

/// Takes a look at an item one step further. It does no I/O, and reads no clock.
///
/// Begin with [`Input::Start`], and go on with each effect's answer until the look is
/// [done](Next::Done). Whoever stores the item as [`Transition::keep`] says may crash at any point:
/// a new look at what was stored loses nothing and repeats nothing.
pub fn step(mut machine: Machine<'_>, input: Input, now: Timestamp) -> Transition<'_> {
    let m = &mut machine;
    m.now = now;
    let mut flow = take_in(m, input);
    let next = loop {
        flow = match flow {
            Ok(None) | Err(Halt::Moved) => go_on(m).map(Some),
            Ok(Some(report)) => break conclude::done(m, report),
            Err(Halt::Failed(error)) => conclude::fail(m, &error).map(Some),
            Err(Halt::Elsewhere(name)) => break Next::Redirect(name),
            Err(Halt::Ask(effect)) => match skipped_in_dry_run(m, &effect) {
                Some(answer) => {
                    m.answers.remember(*effect, Ok(answer));
                    Ok(None)
                }
                None => break perform(m, effect),
            },
        };
    };
    m.item.attention.running = match &next {
        Next::Perform { effect, .. } => commands_of(effect).map(|it| m.line(&it)),
        _ => None,
    };
    if m.progress.keep != Keep::No {
        m.history.marks.extend(m.item.take_marks(now));
    }
    let (keep, history) = (mem::take(&mut m.progress.keep), mem::take(&mut m.history));
    let keep = if m.trigger.stores_nothing() { Keep::No } else { keep };
    m.is_stored |= keep != Keep::No;
    Transition { machine, keep, history, next }
}

/// What a person is shown while an effect runs the repository's own commands.
fn commands_of(effect: &Effect) -> Option<String> {
    let (what, commands) = match effect {
        Effect::Install(it) => ("setting up", &it.commands),
        Effect::Verify(it) => ("verifying", &it.commands),
        Effect::VerifyBase(it) => ("verifying the base", &it.verify),
        _ => return None,
    };
    Some(format!("{what}: {}", text::names(&commands.lines)))
}

/// Gives the last report if the input ends the look.
fn take_in(m: &mut Machine<'_>, input: Input) -> Flow<Option<Report>> {
    match (input, m.pending.take()) {
        (Input::Start, _) => begin::obey(m),
        (Input::Answer(answer), Some(pending)) => take_answer(m, pending, answer)?,
        (Input::Answer(_), None) => return Err(answered::unasked().into()),
        (Input::Interrupted(why, used), _) => return conclude::interrupted(m, why, used).map(Some),
    }
    Ok(None)
}

fn take_answer(m: &mut Machine<'_>, mut pending: Awaited, answer: PortResult<Answer>) -> Flow<()> {
    let (now, effect) = (m.now, pending.effect.clone());
    post::note(m, &effect, &answer);
    let is_lost = answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Transient);
    let pause = match read::patience(m, &effect, &answer) {
        Some(patience) => pending.pauses.get_or_insert(Pauses::until(now + patience)).next(now),
        None if is_lost && post::is_repeatable(&effect) => {
            (!mem::replace(&mut pending.is_resent, true)).then_some(post::LOOK_AGAIN)
        }
        None => None,
    };
    if let Some(pause) = pause {
        (m.pending, m.delay) = (Some(pending), pause);
        return Err(Halt::Ask(Box::new(effect)));
    }
    match (&effect, answer) {
        (_, Ok(Answer::RunAgent(run))) => return job::agent::finished(m, Ok(run)),
        (Effect::RunAgent(_), Err(error)) => return job::agent::finished(m, Err(error)),
        (_, mut answer) => {
            answer.iter_mut().for_each(|answer| told::join(m, answer));
            match &answer {
                Ok(Answer::Checkout(checked_out)) => worktree::note_checkout(m, checked_out),
                Ok(answer) => read::note(m, answer),
                Err(_) => {}
            }
            m.answers.remember(effect, answer);
        }
    }
    Ok(())
}

/// Calls the handler of the phase. A report that comes back is the look's last.
fn go_on(m: &mut Machine<'_>) -> Flow<Report> {
    let report = match m.phase.clone() {
        Phase::Begin => begin::run(m),
        Phase::Observe => observe::observe(m).and_then(|()| m.goto(Phase::Prepare)),
        Phase::Prepare => choose::prepare(m),
        Phase::Decide => choose::decide(m),
        Phase::Act(step) => choose::act(m, step),
        Phase::Implement => open::implement(m),
        Phase::OpenPr => open::open(m),
        Phase::Job => job::run(m),
        Phase::GiveUp(setback) => job::give_up::run(m, setback),
        Phase::Rerun(records, subject) => ci::rerun(m, &records, subject),
        Phase::Merge(head) => merge::merge(m, &head),
        Phase::Asked(note) => review::asked(m, note),
        Phase::Send(report) => return conclude::send(m, report),
        Phase::Show(report, attention) => return conclude::show(m, report, *attention),
        Phase::Failing(told, untold) => return conclude::tell_of_failure(m, told, untold),
    }?;
    let report = choose::after(m, report)?;
    m.goto(Phase::Send(report))
}

/// These only go along with another change, and often do nothing. A dry run names that change.
fn skipped_in_dry_run(m: &Machine<'_>, effect: &Effect) -> Option<Answer> {
    match effect {
        _ if !m.trigger.is_dry_run() => None,
        Effect::Notify(_) => Some(Answer::Notify(())),
        Effect::ForgetConversation(_) => Some(Answer::ForgetConversation(())),
        _ => None,
    }
}

/// Whatever changes anything is stored first, and is where a dry run ends.
fn perform(m: &mut Machine<'_>, effect: Box<Effect>) -> Next {
    if let Some(change) = effect.change() {
        if m.trigger.is_dry_run() {
            let why = Some(&m.progress.why)
                .filter(|why| !why.is_empty())
                .map(|why| format!("{why}, so "));
            return conclude::done(
                m,
                Noop::DryRun.because(format!("{}it would {change}", why.unwrap_or_default())),
            );
        }
        m.progress.admitted = true;
        m.progress.keep = m.progress.keep.max(Keep::Yes);
    }
    if m.progress.keep != Keep::No {
        // After a crash, no feed would tell again of what this look saw.
        m.item.attention.again();
    }
    m.pending.get_or_insert_with(|| Awaited {
        effect: (*effect).clone(),
        pauses: None,
        is_resent: false,
    });
    Next::Perform { effect, after: mem::take(&mut m.delay) }
}
