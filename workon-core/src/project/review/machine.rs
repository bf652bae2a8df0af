//! The steps of a milestone's review. Like an item's, they only ask for effects.

use std::mem;

use super::MilestoneReview;
use crate::{
    Input, Interruption, Keep, Timestamp,
    agent::{AgentRun, Ending, TaskKind, Usage},
    answered,
    answered::Answered,
    effect::{self as e, Answer, Asking, Effect, Pause, Request, Turn},
    id::Digest,
    log::LogKind,
    ports::{PortError, RunRecord, Workspace},
    project::Carried,
};

/// What one [step](MilestoneReview::step) of a review gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct ReviewTransition {
    /// Whether to [store](MilestoneReview::keep) the review before anything else is done.
    pub keep: Keep,
    /// A run of the agent that has just ended, for the ledger.
    pub run: Option<RunRecord>,
    /// What to do then.
    pub next: ReviewNext,
}

/// What an executor does next for a review.
#[derive(Clone, Debug, PartialEq)]
pub enum ReviewNext {
    /// Carry this out, and give the answer to the next step.
    Perform(Box<Effect>),
    /// Nothing: the review is posted, or must wait.
    Done(Carried),
    /// Nothing: the agent gave no verdict, for this reason.
    NoVerdict(String),
    /// Nothing: a service or the store failed.
    Failed(PortError),
}

impl From<PortError> for ReviewNext {
    fn from(error: PortError) -> Self {
        Self::Failed(error)
    }
}

/// How far a review has come since it was last read from the store.
#[derive(Debug, Default)]
pub(super) struct Course {
    phase: ReviewPhase,
    answers: Answered,
    pending: Option<Effect>,
    keep: Keep,
    run: Option<RunRecord>,
    /// What this step adds to the project's log, each perhaps with what makes it be said only once.
    pub log: Vec<(LogKind, String, Option<Digest>)>,
}

#[derive(Clone, Debug, Default)]
enum ReviewPhase {
    #[default]
    Begin,
    Judge,
    /// The agent is at work, and its run is counted.
    Running,
    /// Removing the worktree, perhaps after a run that gave no verdict.
    Tidy(Option<Ending>),
    Post,
}

/// What a phase gives, unless it must first ask for an effect, or one has failed.
type ReviewFlow<T> = Result<T, ReviewNext>;

impl MilestoneReview<'_> {
    /// Takes the review as far as it can go without an effect. It does no I/O.
    ///
    /// Whoever stores it as [`ReviewTransition::keep`] says may crash at any point.
    pub fn step(&mut self, input: Input, now: Timestamp) -> ReviewTransition {
        self.course.log.clear();
        let (Ok(next) | Err(next)) = self.take_in(input, now).and_then(|()| self.go_on());
        if let ReviewNext::Perform(effect) = &next {
            self.course.pending = Some((**effect).clone());
        }
        let Course { keep, run, .. } = &mut self.course;
        ReviewTransition { keep: mem::take(keep), run: run.take(), next }
    }

    /// Whether an agent slot is still of use.
    pub fn needs_slot(&self) -> bool {
        // After a run that met a usage limit, the pause must be set before another gets the slot.
        !matches!(self.course.phase, ReviewPhase::Tidy(None) | ReviewPhase::Post)
    }

    fn take_in(&mut self, input: Input, now: Timestamp) -> ReviewFlow<()> {
        match (input, self.course.pending.take()) {
            (Input::Start, _) => {}
            (Input::Answer(Ok(Answer::RunAgent(run))), Some(Effect::RunAgent(_))) => {
                self.finished(run, now)
            }
            (Input::Answer(Err(error)), Some(Effect::RunAgent(_))) => {
                self.uncount_run();
                return Err(error.into());
            }
            (Input::Answer(answer), Some(effect)) => self.course.answers.remember(effect, answer),
            (Input::Answer(_), None) => return Err(answered::unasked().into()),
            (Input::Interrupted(why, used), _) => {
                if let Some((usage, _)) = used {
                    self.pay(usage, now);
                }
                return Err(self.interrupted(why));
            }
        }
        Ok(())
    }

    fn go_on(&mut self) -> ReviewFlow<ReviewNext> {
        match self.course.phase.clone() {
            ReviewPhase::Begin => self.begin(),
            ReviewPhase::Judge | ReviewPhase::Running => self.judge(),
            ReviewPhase::Tidy(ending) => {
                self.tidy()?;
                match ending {
                    Some(ending) => self.give_up(ending),
                    None => self.enter(ReviewPhase::Post),
                }
            }
            ReviewPhase::Post => self.post(),
        }
    }

    fn enter(&mut self, phase: ReviewPhase) -> ReviewFlow<ReviewNext> {
        self.course.phase = phase;
        self.go_on()
    }

    fn begin(&mut self) -> ReviewFlow<ReviewNext> {
        if self.recover() {
            self.course.keep = Keep::Yes;
            Ok(ReviewNext::Done(Carried::Done))
        } else if self.needs_agent() {
            self.enter(ReviewPhase::Judge)
        } else {
            self.course.keep = Keep::Yes;
            self.enter(ReviewPhase::Tidy(None))
        }
    }

    /// Checks out the base branch, and starts the agent.
    fn judge(&mut self) -> ReviewFlow<ReviewNext> {
        let budget_usd = match self.ask(e::AgentTurn { how: Asking::Try })? {
            Turn::Granted(left_today) => left_today,
            Turn::Busy => return Ok(ReviewNext::Done(Carried::NotNow)),
            Turn::Paused(pause) => return Ok(self.wait_out(pause)),
        };
        let at = self.workspace()?;
        let (repo, base) = (&at.repo, self.home()?.0.base);
        let base = base.unwrap_or_else(|| repo.default_branch.clone());
        let tip = self.ask(e::Fetch { repo: repo.clone(), branches: vec![base.clone()] })?.pop();
        let no_base = || PortError::not_found(format!("{} has no branch {base}", repo.slug));
        let commit = tip.flatten().ok_or_else(no_base)?;
        let instructions =
            self.ask(e::ReadInstructions { repo: repo.clone(), commit: commit.clone() })?;
        let worktree = self.ask(e::CheckoutToRead { at: at.clone(), commit })?;
        let milestone = self.group().milestone;
        let discussions = self.ask(e::ReadDiscussions { milestone: milestone.id.clone() })?;
        let mut task = self.task(&at, &base, &instructions, discussions)?;
        (task.worktree, task.budget_usd) = (worktree, budget_usd);

        // Counted first, so that a run which takes workon down with it is counted too.
        self.state.attempts += 1;
        self.course.phase = ReviewPhase::Running;
        let starts = format!("the agent starts on the review of {}", milestone.name);
        self.log(LogKind::Resume, starts, None);
        Ok(ReviewNext::Perform(Box::new(e::RunAgent { task }.into())))
    }

    /// Until the verdict is stored a crash costs the run, so nothing may come first.
    fn finished(&mut self, AgentRun { ending, usage, .. }: AgentRun, now: Timestamp) {
        self.pay(usage, now);
        if matches!(ending, Ending::Unavailable { .. }) {
            self.uncount_run();
        }
        (self.course.phase, self.course.keep) =
            (ReviewPhase::Tidy(self.ran(ending)), Keep::Patiently);
    }

    fn interrupted(&mut self, why: Interruption) -> ReviewNext {
        let has_broken_down = matches!(why, Interruption::Failed(_)) && self.course.run.is_some();
        match self.course.phase {
            // The review is no longer this process's to store.
            _ if why == Interruption::LeaseLost => {}
            ReviewPhase::Running if !has_broken_down => self.uncount_run(),
            // What was interrupted may be the saving of the run's result.
            ReviewPhase::Tidy(_) => self.course.keep = Keep::Yes,
            _ => {}
        }
        match why {
            Interruption::Failed(error) => error.into(),
            _ => ReviewNext::Done(Carried::NotNow),
        }
    }

    /// A worktree that cannot be removed holds up no verdict.
    fn tidy(&self) -> ReviewFlow<()> {
        match self.ask(e::Discard { at: self.workspace()? }) {
            Err(ReviewNext::Failed(_)) => Ok(()),
            flow => flow,
        }
    }

    fn give_up(&mut self, ending: Ending) -> ReviewFlow<ReviewNext> {
        Ok(match ending {
            Ending::Unavailable { reason, retry_at } => {
                let reason = format!("the agent is unavailable: {reason}");
                let pause = self.ask(e::PauseAgents { reason, retry_at })?;
                self.wait_out(pause)
            }
            Ending::Failed(why) => ReviewNext::NoVerdict(why),
            _ => ReviewNext::NoVerdict("it passed the day's spending limit".into()),
        })
    }

    /// Files the verdict's gaps and posts its status update. Each write is safe to repeat.
    fn post(&mut self) -> ReviewFlow<ReviewNext> {
        let done = ReviewNext::Done(Carried::Done);
        let (Some(verdict), Some(unposted)) = (&self.state.verdict, &self.state.unposted) else {
            return Ok(done);
        };
        let (project, milestone) = (self.project().id.clone(), self.group().milestone.id.clone());
        let mut filed = Vec::new();
        if !unposted.gaps.is_empty() {
            let (_, sibling) = self.home()?;
            let (key, id) = (sibling.key.clone(), Some(sibling.id.clone()));
            let sibling = self.ask(e::ReadTicket { key, id })?;
            for (key, ticket) in self.tickets_for(&unposted.gaps, &sibling)? {
                filed.push(self.ask(e::FileTicket { key, ticket })?);
            }
        }
        let (health, body) = (verdict.health, unposted.body.clone());
        self.ask(e::PostUpdate { project: project.clone(), milestone, health, body })?;
        // The gaps are in the graph before the verdict counts, or later milestones could slip past them.
        if !filed.is_empty() {
            self.ask(e::ScanTickets { tickets: filed.clone() })?;
        }
        match self.summary(verdict, &filed) {
            (what, message, true) => self.ask(e::Alert { project, what, message })?,
            (what, message, false) => self.log(LogKind::Info, message, Some(what)),
        }
        (self.state.unposted, self.course.keep) = (None, Keep::Yes);
        Ok(done)
    }

    fn wait_out(&mut self, Pause { reason, is_news, .. }: Pause) -> ReviewNext {
        if is_news {
            self.log(LogKind::Block, format!("all agent work is paused: {reason}"), None);
        }
        ReviewNext::Done(Carried::NotNow)
    }

    fn workspace(&self) -> ReviewFlow<Workspace> {
        let (_, repo) = self.ask(e::ReadRepo { slug: self.home()?.0.slug })?;
        Ok(Workspace { repo, item: self.id.clone() })
    }

    fn pay(&mut self, usage: Usage, at: Timestamp) {
        let (item, task) = (self.id.clone(), TaskKind::ReviewMilestone);
        self.course.run = Some(RunRecord { item, task, at, usage });
    }

    /// For a run that was no failure of the agent's.
    fn uncount_run(&mut self) {
        self.state.attempts = self.state.attempts.saturating_sub(1);
        // Leaving the run's phase keeps a later interruption from taking the run back again.
        (self.course.phase, self.course.keep) = (ReviewPhase::Judge, Keep::Yes);
    }

    fn log(&mut self, kind: LogKind, message: String, once: Option<Digest>) {
        self.course.log.push((kind, self.settings.line(&message), once));
        self.course.keep = self.course.keep.max(Keep::Yes);
    }

    fn ask<R: Request>(&self, request: R) -> ReviewFlow<R::Answer> {
        Ok(self.course.answers.ask(request).map_err(ReviewNext::Perform)??)
    }
}
