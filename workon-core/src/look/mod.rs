//! One look at an item: all that the state machine holds while it lasts.
//!
//! Handlers are plain functions of a [`Machine`]. One that needs something from outside
//! [asks](Machine::ask) for it. The first time, that ends the step with an effect. When the answer
//! has come, the handler is called again from its start, and this time gets the answer. So a handler
//! reads first and changes the item last, or changes it in ways that may be repeated.

pub(crate) mod answers;
pub(crate) mod commands;
pub(crate) mod escalate;
pub(crate) mod key;
pub(crate) mod observe;
pub(crate) mod outbox;
pub(crate) mod post;
pub(crate) mod read;
mod review;
pub(crate) mod session;
pub(crate) mod ticket;
pub(crate) mod told;
mod trigger;
pub(crate) mod trust;
pub(crate) mod waiting;
pub(crate) mod worktree;

use std::{sync::Arc, time::Duration};

use self::read::Reads;
pub use self::trigger::{Look, Settings, Trigger};
use crate::{
    Timestamp,
    answered::Answered,
    decide::{Learned, Observation, Step},
    dialect::ForgeDialect,
    effect::{CommandFailure, Effect, Request},
    event::EventType,
    facts::{Repo, Role},
    id::{Digest, Owner, Sha, WriteKey},
    item::{Alias, Attention, Cause, Control, Draft, Item, Pr, Record, WaitsFor, Write},
    log::{LogEntry, LogKind},
    outcome::Report,
    policy::{Policy, RepoPolicy},
    ports::{History, PortError, PortResult, TaskKind},
    rules::{lag::TIME_TO_APPEAR, triage::RerunRecord},
    text::{self, naming::Naming, prompt::Brief},
};

/// An item, and how far one look at it has come. See [`step`](crate::step).
pub struct Machine<'s> {
    pub(crate) settings: &'s Settings,
    pub(crate) policy: &'s Policy,
    pub(crate) trigger: &'s Trigger,
    pub(crate) item: Item,
    pub(crate) control: Control,
    pub(crate) is_stored: bool,
    /// The time of the step that is being taken.
    pub(crate) now: Timestamp,
    pub(crate) phase: Phase,
    pub(crate) history: History,
    pub(crate) reads: Reads,
    pub(crate) observation: Option<Arc<Observation>>,
    pub(crate) progress: LookProgress,
    /// The effect that is being carried out.
    pub(crate) pending: Option<Awaited>,
    /// The pause before the next effect.
    pub(crate) delay: Duration,
    pauses: Option<Pauses>,
    pub(crate) answers: Answered,
    done: Vec<Once>,
}

/// What a look has done and found so far.
#[derive(Debug, Default)]
pub(crate) struct LookProgress {
    /// Whether the checks that leave no trace are behind it. Until then nothing is stored.
    pub admitted: bool,
    /// Whether it has run the agent or raised a block, either of which is a tick's one step.
    pub stepped: bool,
    pub pushed: bool,
    /// Whether it has changed anything on the forge or the tracker.
    pub wrote: bool,
    pub head_is_new: bool,
    /// The type that its result line has, if not its trigger's.
    pub label: Option<EventType>,
    /// The note of the `rerouted` line that comes before it.
    pub rerouted: Option<String>,
    /// The step that was decided on, and why.
    pub step: Option<Step>,
    pub why: String,
    /// Whether its step has put anything in the outbox.
    pub owes: bool,
    /// Whether one of those puts the merge on hold.
    pub holds: bool,
    /// Whether it has sent any reply from there.
    pub replied: bool,
    /// Whether it reads the ticket even though a feed says that it has not changed.
    pub wants_ticket: bool,
    /// Whether the ticket was available when the look began, and had been since before its pull request ended.
    pub was_left_available: bool,
    /// Whether it has brought the plan comment up to date.
    pub planned: bool,
    /// Whether it stores nothing, not even that it looked.
    pub leaves_no_trace: bool,
    pub learned: Learned,
    /// What to report, and wait for, if no step is left.
    pub fallback: Option<(WaitsFor, Report)>,
    /// The report of what an earlier look had left unfinished.
    pub finished: Option<Report>,
    /// While it has an agent slot, the dollars that were left for the day.
    pub slot: Option<Option<f64>>,
    /// What the job that has just begun is to ask the agent.
    pub brief: Option<Brief>,
    /// The run that is under way, with the draft that it goes on from.
    pub running: Option<(TaskKind, Option<Draft>)>,
    /// Whether the base is merged in because it has been mended.
    pub follows_base: bool,
    /// The writes from the outbox that a service has refused.
    pub refused: Vec<(Write, PortError)>,
    pub has_backed_off: bool,
    /// Whether the tracker has failed to show its progress.
    pub cannot_show: bool,
    pub logged: Vec<String>,
    pub keep: Keep,
}

/// Whether the item must be stored before the next effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// It need not be.
    #[default]
    No,
    /// It must.
    Yes,
    /// It holds an agent's paid-for work, so a store that fails is worth waiting for.
    Patiently,
}

/// Where a look is. Each step goes on from here.
#[derive(Clone, Debug)]
pub(crate) enum Phase {
    /// Finding out which item and which pull request the trigger is about.
    Begin,
    Observe,
    /// Hearing the ticket and people's answers, and sending what is owed.
    Prepare,
    Decide,
    Act(Step),
    /// Getting the first change for a claimed ticket onto a branch.
    Implement,
    /// Opening the pull request of a branch that is pushed.
    OpenPr,
    /// Taking the job that is stored through its stages.
    Job,
    /// Ending that job without its push.
    GiveUp(Setback),
    Rerun(Vec<RerunRecord>, Digest),
    /// Reading everything once more, and merging this head if nothing has changed.
    Merge(Sha),
    /// Seeing the stage that a request for review has led to.
    Asked(String),
    /// Sending what the step has put in the outbox.
    Send(Report),
    /// Showing in the ticket's session what the item has come to wait for.
    Show(Report, Box<Attention>),
    /// Telling a person of a failure: the report if that works, and if it does not.
    Failing(Report, Report),
}

/// Why a job cannot go on.
#[derive(Clone, Debug)]
pub(crate) enum Setback {
    NeedsHuman(String),
    Unavailable {
        reason: String,
        retry_at: Option<Timestamp>,
    },
    AgentFailed(String),
    /// The run was ended for passing what was left of a spending limit.
    OverBudget,
    VerifyFails(CommandFailure, u32),
    /// The screen still objects after this many repairs.
    Screened(u32),
    /// The remote still refuses what it holds, in these words.
    Declined(String, u32),
    MergeAborted(String),
    /// The branch or its pull request has moved on.
    Stale(String),
}

/// Something that is done once in a phase, however often its handler is called.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Once {
    RereadPr,
    RereadTicket,
    Reobserve,
    /// What the phase begins with.
    Start,
    Mark(Cause),
    Move(Role),
    PutBack,
    Resend(WriteKey),
    Told(WriteKey),
    FindThread(WriteKey),
    BeforeResolving,
    BeforeWithdrawing,
    AfterRefusal,
}

#[derive(Clone, Debug)]
pub(crate) struct Awaited {
    pub effect: Effect,
    /// If it is being repeated, the pauses in between.
    pub pauses: Option<Pauses>,
    /// Whether it has been sent again after its answer was lost.
    pub is_resent: bool,
}

/// Pauses that grow, for asking a service again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pauses {
    next: Duration,
    until: Timestamp,
}

impl Pauses {
    pub fn until(until: Timestamp) -> Self {
        Self { next: Duration::from_millis(250), until }
    }

    /// The next pause, unless the time is up.
    pub fn next(&mut self, now: Timestamp) -> Option<Duration> {
        let left = (self.until - now).to_std().ok().filter(|left| !left.is_zero())?;
        let pause = self.next.min(left);
        self.next = Duration::from_secs(2).min(self.next * 2);
        Some(pause)
    }
}

/// What a handler gives, unless it must [`Halt`].
pub(crate) type Flow<T> = Result<T, Halt>;

#[derive(Debug)]
pub(crate) enum Halt {
    /// It needs this effect.
    Ask(Box<Effect>),
    /// It has moved the look on to another phase.
    Moved,
    Failed(PortError),
    /// What looked new turned out to be the item with this name.
    Elsewhere(Alias),
}

impl From<PortError> for Halt {
    fn from(error: PortError) -> Self {
        Self::Failed(error)
    }
}

/// Separates a failure that the caller can deal with from those that it cannot.
pub(crate) fn catch<T>(
    flow: Flow<T>,
    expected: impl Fn(&PortError) -> bool,
) -> Flow<PortResult<T>> {
    match flow {
        Err(Halt::Failed(error)) if expected(&error) => Ok(Err(error)),
        flow => flow.map(Ok),
    }
}

impl<'s> Machine<'s> {
    /// A machine for the item with this name, given what the store has of it.
    pub fn new(
        settings: &'s Settings,
        trigger: &'s Trigger,
        name: &Alias,
        stored: Option<Record>,
    ) -> Self {
        let is_stored = stored.is_some();
        let owner = || settings.policy.owner.clone().unwrap_or(Owner::new(""));
        let (item, control) = match stored {
            Some(Record { item, control, .. }) => (item, control),
            None => (Item::new(name), Control::new(owner())),
        };
        Self {
            settings,
            policy: &settings.policy,
            trigger,
            reads: Reads::expecting(&item, trigger),
            item,
            control,
            is_stored,
            now: Timestamp::MIN_UTC,
            phase: Phase::Begin,
            history: History::default(),
            observation: None,
            progress: LookProgress::default(),
            pending: None,
            delay: Duration::ZERO,
            pauses: None,
            answers: Answered::default(),
            done: Vec::new(),
        }
    }

    /// The item as it is now.
    pub fn item(&self) -> &Item {
        &self.item
    }

    /// What operators had told its driver when the look began.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Whether the agent slot that it was granted is still of use.
    pub fn needs_slot(&self) -> bool {
        self.progress.slot.is_some()
    }

    /// The answer to a request, or the halt that asks for it.
    pub(crate) fn ask<R: Request>(&self, request: R) -> Flow<R::Answer> {
        Ok(self.answers.ask(request).map_err(Halt::Ask)??)
    }

    pub(crate) fn forget(&mut self, which: impl Fn(&Effect) -> bool) {
        self.answers.retain(|effect, _| !which(effect));
    }

    /// Whether this is the first time in this phase.
    pub(crate) fn once(&mut self, what: Once) -> bool {
        let is_first = !self.has_done(&what);
        self.done.extend(is_first.then_some(what));
        is_first
    }

    pub(crate) fn has_done(&self, what: &Once) -> bool {
        self.done.contains(what)
    }

    /// Has the next effect wait a little, unless this phase has waited long enough for a write to show.
    pub(crate) fn pause(&mut self) -> bool {
        let pause =
            self.pauses.get_or_insert(Pauses::until(self.now + TIME_TO_APPEAR)).next(self.now);
        self.delay = pause.unwrap_or_default();
        pause.is_some()
    }

    /// Moves on to a phase, in which everything that changes or can be outdated is asked for anew.
    pub(crate) fn enter(&mut self, phase: Phase) {
        self.answers.retain(|effect, answer| {
            let is_fleeting = match effect {
                // A step goes by what its decision fetched.
                Effect::Fetch(_) => !matches!(phase, Phase::Act(_)),
                _ => matches!(
                    effect,
                    Effect::AgentTurn(_) | Effect::WithMarkers(_) | Effect::ScreenWorktree(_)
                ),
            };
            answer.is_ok() && effect.change().is_none() && !is_fleeting
        });
        self.done.clear();
        (self.phase, self.pauses) = (phase, None);
    }

    /// The same, as a handler's last word.
    pub(crate) fn goto<T>(&mut self, phase: Phase) -> Flow<T> {
        self.enter(phase);
        Err(Halt::Moved)
    }

    /// Adds to the item's history, unless this look has said the same before.
    pub(crate) fn log(&mut self, kind: LogKind, message: impl AsRef<str>) {
        let message = self.line(message.as_ref());
        if !self.progress.logged.contains(&message) {
            self.progress.logged.push(message.clone());
            self.log_again(kind, message);
        }
    }

    pub(crate) fn log_again(&mut self, kind: LogKind, message: impl AsRef<str>) {
        let (ticket, pr) = (self.item.ticket.as_ref(), self.item.life.pr());
        self.history.log.push(LogEntry {
            at: self.now,
            kind,
            ticket_url: ticket.and_then(|ticket| ticket.url.clone()),
            pr_url: pr.map(|pr| pr.url.clone()),
            ticket_role: ticket.and_then(|ticket| ticket.role),
            pr_state: pr.map(|pr| pr.status),
            message: self.line(message.as_ref()),
        });
    }

    /// Anyone's text, made fit for a note, a status or the log.
    pub(crate) fn line(&self, text: &str) -> String {
        self.settings.line(text)
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.settings.redactor.redact(text).into_owned()
    }

    pub(crate) fn pr(&self) -> PortResult<&Pr> {
        self.item.life.pr().ok_or_else(|| PortError::not_found("there is no PR yet"))
    }

    pub(crate) fn repo(&self) -> PortResult<Repo> {
        self.item.life.repo().cloned().ok_or_else(unknown_repo)
    }

    pub(crate) fn forge_dialect(&self) -> ForgeDialect {
        self.item.repo_slug().map(|repo| self.settings.dialects.forge(repo)).unwrap_or_default()
    }

    /// For text that a tracker reads, if the item has a ticket or a sentence.
    pub(crate) fn naming(&self) -> Option<Naming> {
        let key = self.item.ticket.as_ref().map(|it| it.key.clone());
        let key = key.or_else(|| self.item.sentence().map(|it| it.key()));
        key.map(|key| Naming::new(&key, &self.settings.dialects))
    }

    pub(crate) fn repo_policy(&self) -> PortResult<RepoPolicy> {
        self.item.repo_policy(self.policy).ok_or_else(|| match self.item.repo_slug() {
            Some(slug) => PortError::misconfigured(text::unlisted(slug)),
            None => unknown_repo(),
        })
    }

    /// The observation that the step was decided on.
    pub(crate) fn seen(&self) -> PortResult<Arc<Observation>> {
        self.observation.clone().ok_or_else(|| PortError::not_found("there is no PR yet"))
    }
}

fn unknown_repo() -> PortError {
    PortError::not_found("its repository is not known yet")
}
