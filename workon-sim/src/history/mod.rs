//! A ticket's life as data, to be played against an engine and held to the [invariants](crate::invariants).
//!
//! ```
//! use workon_core::Engine;
//! use workon_sim::history::{Author, Deed, Delivery, History, Place, Step};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), workon_sim::invariants::Violation> {
//! let remark = Deed::Remark(Author::Bot, Place::NewThread);
//! let history = History::of([Step::Rest, Step::Do(remark, Delivery::Lost)]);
//!
//! let played = history.play(|process, policy| Engine::new(process.ports(), policy)).await;
//! played.check()?;
//! assert!(played.world.repo().pr(1).threads()[0].is_resolved());
//! # Ok(())
//! # }
//! ```
//!
//! Any list of steps can be played. A deed that is impossible when its turn comes is skipped.

mod cast;
mod play;
mod programs;
#[cfg(feature = "proptest")]
pub mod strategy;

use std::time::Duration;

pub use play::{Driver, Played};
use workon_core::{
    facts,
    policy::{Credentials, Mode, Policy, RepoPolicy, ReviewPolicy, Strategy},
    ports::MergeMethod,
};

use crate::{Fault, Port, name};

/// One ticket's life. It begins when the ticket is ready, and ends with a [`Step::Rest`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// How the repository and workon are set up.
    pub setting: Setting,
    /// What happens, in order.
    pub steps: Vec<Step>,
}

/// How the repository and workon are set up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    /// The repository has a `verify` command.
    pub verify: bool,
    /// Its base demands up-to-date branches.
    pub up_to_date: bool,
    /// workon rebases rather than merges.
    pub rebase: bool,
    /// The forge never works out whether the pull request conflicts.
    pub undecided: bool,
    /// The budgets are small enough for a short history to spend them.
    pub frugal: bool,
    /// Tokens turn up in the ticket, comments, logs and whatever the agent says.
    pub secrets: bool,
    /// Who reviews.
    pub mode: Mode,
    /// workon uses the operator's own account.
    pub shared: bool,
    /// workon merges what is approved.
    pub merges: bool,
    /// The base has a merge queue, which merges nothing before [`Deed::Merge`].
    pub queue: bool,
}

/// One thing that happens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Someone does something, and its event is delivered so.
    Do(Deed, Delivery),
    /// Someone does something during the agent's next run. Its event comes late.
    Meanwhile(Deed),
    /// The agent's next runs, this many, go so. Otherwise it does its job.
    Agent(Behaviour, usize),
    /// This many minutes pass. If CI is then red, that event is delivered so.
    Wait(u64, Delivery),
    /// The driver ticks once.
    Tick,
    /// The late events arrive, newest first.
    Flush,
    /// Ticks and time alternate until nothing more happens.
    Rest,
    /// A fault strikes the port call that comes after this many more.
    Fault(usize, Fault),
    /// A fault strikes this port's write that comes after this many more.
    WriteFault(Port, usize, Fault),
    /// This port's next calls, this many, fail.
    Outage(Port, usize),
    /// workon is killed and its store deleted.
    DeleteStore,
    /// workon is killed, and loses its store, its clones and its worktrees.
    NewMachine,
}

/// What a person or a bot does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    /// Leaves a remark on the pull request.
    Remark(Author, Place),
    /// Edits one of people's remarks, counting round them.
    Edit(usize),
    /// Resolves one of the threads, counting round them.
    Resolve(usize),
    /// Approves the head in a review.
    Approve(Reviewer),
    /// Asks for changes to it, without saying which.
    Object(Reviewer),
    /// The operator, once asked, says to go ahead without a review.
    Nod(Nod),
    /// The operator marks it as ready for review, which in team mode approves it.
    ClearDraft,
    /// A person pushes a commit on which CI does this.
    Push(Build),
    /// A bot does.
    BotPush(Build),
    /// A person rewords the last commit, by a forced push.
    Reword,
    /// A person drops the last commit, by a forced push.
    Rewind,
    /// The base moves.
    Base(BaseMove),
    /// A member comments on the ticket, which answers any escalation.
    Answer,
    /// A guest comments on the ticket.
    Heckle,
    /// The merge queue throws it out, after CI did this on its merge group.
    Evict(Build),
    /// A person takes it out of the merge queue.
    Dequeue,
    /// Closes the pull request.
    Close,
    /// Reopens it.
    Reopen,
    /// Merges it.
    Merge,
}

/// Who leaves a remark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A listed review bot.
    Bot,
    /// A person with write access.
    Person,
    /// The person whose account workon uses.
    AccountHolder,
    /// A person without write access.
    Stranger,
}

/// Who gives a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reviewer {
    /// The person who directs workon.
    Operator,
    /// Another person with write access.
    Colleague,
    /// A person without write access.
    Stranger,
}

/// How the operator says to go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nod {
    /// With a +1 on the comment that last asked.
    Thumb,
    /// With a comment on the pull request.
    Reply,
    /// With a comment on the ticket.
    OnTicket,
}

/// Where a remark goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A top-level comment.
    Comment,
    /// The body of a review.
    Review,
    /// A new thread.
    NewThread,
    /// A new thread that was drafted an hour ago, and has that time.
    LateThread,
    /// One of the threads, counting round them.
    Thread(usize),
}

/// What CI does on a commit, and on those that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// It passes.
    Green,
    /// It fails until the agent fixes the code.
    Red,
    /// It fails, and passes when it is run again.
    Flaky,
    /// It never ends.
    Stuck,
}

/// How the base moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseMove {
    /// With a change that merges cleanly, and mends its CI.
    Clean,
    /// With a change that conflicts.
    Conflicting,
    /// With a change that breaks its CI.
    Red,
}

/// What becomes of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It arrives at once.
    Once,
    /// It never arrives.
    Lost,
    /// It waits for a [`Step::Flush`].
    Late,
    /// It arrives at once, and again late.
    Twice,
    /// Two processes get it at the same moment, and the second also ticks.
    Raced,
}

/// How a run of the agent goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It does its job.
    Works,
    /// It does, but for longer than a lease lasts.
    Slow,
    /// It does, and commits by itself.
    Commits,
    /// It does, but breaks `verify`.
    Sloppy,
    /// It changes something, and says that it is done, but mends nothing.
    Useless,
    /// It says that it is done, and changes nothing.
    Idle,
    /// It declines all feedback.
    Declines,
    /// It begins, and then asks for a person.
    NeedsHuman,
    /// It begins, and then crashes.
    Crashes,
    /// It meets a usage limit.
    Limited,
}

impl Reviewer {
    pub(crate) fn login(self) -> &'static str {
        match self {
            Self::Operator => "ana",
            Self::Colleague => "bo",
            Self::Stranger => "mallory",
        }
    }
}

impl History {
    /// These steps, in the default setting.
    pub fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { setting: Setting::default(), steps: steps.into_iter().collect() }
    }

    /// The same deeds, with every event delivered once and at once, and nothing failing.
    pub fn perfected(&self) -> Self {
        let steps = self.steps.iter().filter_map(|step| match *step {
            Step::Do(deed, _) => Some(Step::Do(deed, Delivery::Once)),
            Step::Wait(minutes, _) => Some(Step::Wait(minutes, Delivery::Once)),
            Step::Meanwhile(_) | Step::Agent(..) | Step::Rest => Some(step.clone()),
            _ => None,
        });
        Self { setting: self.setting, steps: steps.collect() }
    }
}

/// Longer than anything that workon waits for under [`Setting::policy`].
const PATIENCE: Duration = Duration::from_secs(25 * 60);

impl Setting {
    /// The policy that a history is played under.
    pub fn policy(self) -> Policy {
        let mut repo = RepoPolicy::new(name("acme/shop"));
        repo.teams.push("ENG".into());
        repo.verify.extend(self.verify.then(|| programs::VERIFY.to_owned()));
        let colleague = facts::Author::person(Reviewer::Colleague.login());
        let review = ReviewPolicy {
            reviewers: vec![facts::Reviewer::Account(colleague)],
            credentials: if self.shared { Credentials::Shared } else { Credentials::Dedicated },
            merge: self.merges.then_some(MergeMethod::Squash),
            ..ReviewPolicy::new(self.mode, Reviewer::Operator.login())
        };
        let mut policy = Policy { repos: vec![repo], review, ..Policy::default() };
        (policy.review.quiet, policy.ci.timeout) = (PATIENCE / 3, PATIENCE * 4 / 5);
        if self.rebase {
            policy.base.strategy = Strategy::Rebase;
        }
        if self.frugal {
            let limits = &mut policy.limits;
            (limits.runs_per_item, limits.bot_rounds, limits.ci_fixes) = (5, 2, 2);
        }
        policy
    }
}
