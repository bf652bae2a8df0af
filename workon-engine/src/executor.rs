//! The executor: it steps a machine under a lease, stores what that asks it to, and carries out effects.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt as _;
use tokio_util::sync::CancellationToken;
use workon_core::{
    Input, Interruption, Keep, Timestamp,
    effect::Effect,
    facts::Snapshot,
    id::ItemId,
    item::Item,
    ports::{ErrorKind, History, Meter, PortError, PortResult},
};

use crate::{Engine, Refusal, lease::Keeper};

/// How long a locked store or a full disk is waited for, before a paid-for run is given up.
const SAVE_PATIENCE: Duration = Duration::from_secs(5 * 60);
const SAVE_RETRY: Duration = Duration::from_secs(2);

/// One of core's machines, with its place in the store: a look at an item, or a milestone's review.
pub(crate) trait Subject: Send + Sync {
    type End: Send;

    /// Takes a step, and adds to `unsaved` what is to be stored with it.
    fn step(&mut self, input: Input, now: Timestamp, unsaved: &mut History) -> Step<Self::End>;

    fn about(&self) -> PortResult<About<'_>>;

    fn needs_slot(&self) -> bool;

    /// Stores it, and takes out of `unsaved` what has gone with it.
    ///
    /// A stop can drop the future at any point. The next step then says whether to try again.
    fn store(
        &mut self,
        keeper: &Keeper<'_>,
        unsaved: &mut History,
    ) -> impl Future<Output = Result<(), Refusal>> + Send;
}

pub(crate) enum Step<End> {
    Perform { keep: Keep, effect: Box<Effect>, after: Duration },
    End(Keep, End),
}

/// Why a subject could not be taken to a stored end, with the end that it reached if it did.
pub(crate) struct Unfinished<End> {
    pub why: Refusal,
    pub end: Option<End>,
}

/// What an effect is carried out for.
#[derive(Clone, Copy)]
pub(crate) enum About<'a> {
    Item(&'a Item),
    Review { id: &'a ItemId, project: &'a str },
}

impl<'a> About<'a> {
    pub fn id(self) -> &'a ItemId {
        match self {
            Self::Item(item) => item.id(),
            Self::Review { id, .. } => id,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Item(item) => item.name(),
            Self::Review { project, .. } => project.into(),
        }
    }

    pub fn item(self) -> Option<&'a Item> {
        if let Self::Item(item) = self { Some(item) } else { None }
    }
}

/// What ends the work early, besides a lost lease.
#[derive(Clone)]
pub(crate) enum Heeds {
    Nothing,
    /// A shutdown, the kill switch, and the stop of this item if there is one.
    Stops(Option<ItemId>),
}

pub(crate) struct Executor<'e> {
    pub engine: &'e Engine,
    pub keeper: &'e Keeper<'e>,
    heeds: Heeds,
    unsaved: History,
    /// The meter of the agent run that is under way.
    pub meter: Option<Meter>,
    /// Whether a run has got through, which ends a pause once its work is stored.
    pub got_through: bool,
    /// A claim that is held until the subject is next stored.
    pub lock: Option<Keeper<'e>>,
    /// The answer to its first read of the pull request, until anything changes or time passes.
    pub read_ahead: Option<Arc<Snapshot>>,
}

impl<'e> Executor<'e> {
    pub fn new(keeper: &'e Keeper<'e>, heeds: Heeds) -> Self {
        let (unsaved, meter, got_through, lock, read_ahead) = Default::default();
        Self { engine: keeper.engine, keeper, heeds, unsaved, meter, got_through, lock, read_ahead }
    }

    /// Steps the subject to its end. Dropping the future is as safe as a crash.
    pub async fn run<S: Subject>(
        mut self,
        subject: &mut S,
        interrupt: &CancellationToken,
    ) -> Result<S::End, Unfinished<S::End>> {
        let result = match self.until_it_ends(subject, interrupt).await {
            Ok((keep, end)) => match self.save(subject, keep).await {
                Ok(()) => Ok(end),
                Err(why) => Err(Unfinished { why, end: Some(end) }),
            },
            Err(why) => Err(Unfinished { why, end: None }),
        };
        // What was paid for is recorded even if the subject is no longer this driver's to store.
        for run in &self.unsaved.runs {
            self.engine.record_run(run).await;
        }
        _ = self.after_saving().await;
        result
    }

    /// Tells the subject of whatever interrupts its effects. After a failure it may ask for more.
    async fn until_it_ends<S: Subject>(
        &mut self,
        subject: &mut S,
        interrupt: &CancellationToken,
    ) -> Result<(Keep, S::End), Refusal> {
        let (engine, keeper, heeds) = (self.engine, self.keeper, self.heeds.clone());
        let (mut input, mut has_panicked) = (Input::Start, false);
        loop {
            let stopped = async {
                match &heeds {
                    Heeds::Stops(item) => engine.stopped(item.as_ref()).await,
                    Heeds::Nothing => std::future::pending().await,
                }
            };
            let work = keeper.keep(surviving(Box::pin(self.drive(subject, input))).map(Ok));
            let why = tokio::select! {
                biased;
                result = work => match result {
                    Ok(Ok(Ok(ending))) => return Ok(ending),
                    Err(why) | Ok(Ok(Err(why))) => why.into_interruption(),
                    Ok(Err(bug)) if has_panicked => return Err(bug.into()),
                    Ok(Err(bug)) => {
                        has_panicked = true;
                        bug.into()
                    }
                },
                why = stopped => why.into_interruption(),
                () = interrupt.cancelled() => Interruption::Stopped("it was interrupted".into()),
            };
            let goes_on = matches!(why, Interruption::Failed(_));
            input = Input::Interrupted(why, self.meter.take().map(|meter| meter.read()));
            if !goes_on {
                return match subject.step(input, engine.now(), &mut self.unsaved) {
                    Step::End(keep, end) => Ok((keep, end)),
                    Step::Perform { .. } => Err(Refusal::LeaseLost),
                };
            }
        }
    }

    async fn drive<S: Subject>(
        &mut self,
        subject: &mut S,
        mut input: Input,
    ) -> Result<(Keep, S::End), Refusal> {
        let (engine, keeper) = (self.engine, self.keeper);
        loop {
            let (keep, effect, after) = match subject.step(input, engine.now(), &mut self.unsaved) {
                Step::End(keep, end) => return Ok((keep, end)),
                Step::Perform { keep, effect, after } => (keep, effect, after),
            };
            if !subject.needs_slot() {
                keeper.free_slot().await;
            }
            self.save(subject, keep).await?;
            self.read_ahead.take_if(|_| !after.is_zero() || effect.change().is_some());
            if !after.is_zero() {
                engine.sleep(after).await;
            }
            // Just before anything is changed, this must still be the driver, and not stopped.
            if effect.change().is_some() {
                if let Heeds::Stops(item) = &self.heeds {
                    keeper.patiently(|| engine.check_stop(item.as_ref())).await?;
                }
                keeper.patiently(|| keeper.renew()).await?;
            }
            let (about, asked) = (subject.about()?, std::mem::discriminant(&*effect));
            let answer = match self.perform(*effect, about).await {
                Ok(answer) => Ok(answer),
                Err(Refusal::Port(error)) => Err(error),
                Err(interruption) => return Err(interruption),
            };
            engine.note_credential((about.id(), asked), &answer);
            input = Input::Answer(answer);
        }
    }

    async fn save(&mut self, subject: &mut impl Subject, keep: Keep) -> Result<(), Refusal> {
        let deadline = self.engine.now() + SAVE_PATIENCE;
        while keep != Keep::No
            && let Err(why) = subject.store(self.keeper, &mut self.unsaved).await
        {
            let may_pass =
                matches!(&why, Refusal::Port(error) if error.kind == ErrorKind::Transient);
            if keep != Keep::Patiently || !may_pass || self.engine.now() >= deadline {
                return Err(why);
            }
            self.engine.sleep(SAVE_RETRY).await;
        }
        self.after_saving().await
    }

    async fn after_saving(&mut self) -> Result<(), Refusal> {
        if std::mem::take(&mut self.got_through) {
            self.engine.end_pause().await?;
        }
        if let Some(lock) = self.lock.take() {
            lock.release().await;
        }
        Ok(())
    }
}

/// Turns a panic into an error, so that a bug in one step ends that step and nothing else.
pub(crate) async fn surviving<T>(work: impl Future<Output = T>) -> PortResult<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str);
        let said = said.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        PortError::transient(format!("workon met a bug of its own: {said}"))
    })
}
