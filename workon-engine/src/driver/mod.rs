//! The driver: the one loop that carries out a plan's orders, for items, waits and projects.

mod fleet;
mod orders;
mod remote;
mod running;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use workon_core::{
    facts::Signal,
    item::{Stage, Status},
    log::PrStatus,
    ports::{ForgeFeed, JobQueue, PortResult, TrackerFeed},
    report::Marked,
    target::Target,
};

use self::running::Running;
use crate::{
    Engine, Refusal,
    lease::{HEARTBEAT, locked},
    tidy::TIDY_EVERY,
};

/// The change feeds that a driver polls.
#[derive(Clone)]
pub struct Feeds {
    /// Pull requests.
    pub forge: Arc<dyn ForgeFeed>,
    /// Tickets. Without it there is no intake, and a ticket is read with every look.
    pub tracker: Option<Arc<dyn TrackerFeed>>,
}

/// Decides when the engine looks at which item. Clones share their state.
#[derive(Clone)]
pub struct Driver {
    engine: Engine,
    feeds: Feeds,
    queue: Option<Arc<dyn JobQueue>>,
    spares: Option<usize>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    poll: Mutex<Duration>,
    signalled: Notify,
    stats: Mutex<Stats>,
    /// What has failed, with the failure that was last warned of.
    failing: Mutex<HashMap<String, String>>,
}

/// How a driver is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether it is running and its first poll is done.
    pub ready: bool,
    /// Whether it is a node of a fleet that leaves the polling to another.
    pub follows: bool,
    /// Why it cannot use its store, while it cannot. It takes no step meanwhile.
    pub store_failure: Option<String>,
    /// The services that refuse its credential.
    pub refused_by: Vec<String>,
    /// How often each thing that the report counts has happened in this process.
    pub marked: BTreeMap<Marked, u64>,
    /// How many items are in each condition.
    pub items: BTreeMap<&'static str, usize>,
    /// How many looks ended in each result.
    pub looks: BTreeMap<String, u64>,
}

/// How [`Driver::run`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunEnd {
    /// The pull request was merged.
    Merged,
    /// The pull request was closed without merging.
    Closed,
    /// The ticket was only a question, and has its answer.
    Answered,
    /// It cannot go on until a person acts, for this reason.
    Halted(String),
    /// The engine was shut down. Running it again carries on.
    Interrupted,
}

impl fmt::Display for RunEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merged => f.write_str("merged"),
            Self::Answered => f.write_str("answered on the ticket"),
            Self::Closed => f.write_str("closed without merging"),
            Self::Halted(why) => write!(f, "halted: {why}"),
            Self::Interrupted => f.write_str("interrupted; the same command carries on"),
        }
    }
}

impl Driver {
    /// A driver that polls these feeds this often.
    pub fn new(engine: Engine, feeds: Feeds, poll: Duration) -> Self {
        let shared = Arc::new(Shared { poll: Mutex::new(poll), ..Shared::default() });
        Self { engine, feeds, queue: None, spares: None, shared }
    }

    /// Has [`serve`](Self::serve) keep a [spare worktree](workon_core::spares) for up to `most` repositories.
    #[must_use]
    pub fn with_spares(self, most: usize) -> Self {
        Self { spares: Some(most), ..self }
    }

    /// Polls this often from when its engine is next [reconfigured](crate::Operator::reconfigure).
    pub fn set_poll(&self, poll: Duration) {
        *locked(&self.shared.poll) = poll;
    }

    /// The engine that it drives.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Drives its owner's items, waits and projects, and starts labelled tickets, until
    /// [`Engine::shut_down`].
    ///
    /// No failure ends it: what cannot be reached is tried again.
    pub async fn serve(&self) {
        let engine = &self.engine;
        let drive = async {
            match engine.settings.node.as_ref().zip(self.queue.as_ref()) {
                Some((node, queue)) => self.serve_as_node(node, &**queue).await,
                None => self.lead().await,
            }
        };
        let tidy = async {
            while engine.shutdown.run_until_cancelled(engine.sleep(TIDY_EVERY / 4)).await.is_some()
            {
                engine.shutdown.run_until_cancelled(engine.tidy_if_due()).await;
            }
        };
        let spares = self.spares.map(|most| Box::pin(engine.keep_spares(most, &self.shared.poll)));
        tokio::join!(drive, Box::pin(tidy), futures::future::OptionFuture::from(spares));
    }

    /// The loop of a daemon that works alone, or polls for its fleet.
    async fn lead(&self) {
        let serve = async {
            let mut running = Running::new(self, None);
            loop {
                running.catch_up_and_publish().await;
                if !running.work().await {
                    break;
                }
            }
            locked(&self.shared.stats).ready = false;
            running.wind_down().await;
        };
        self.sending_notices(Box::pin(serve)).await;
    }

    /// Drives one tracked item until its pull request ends, or it is halted or stopped.
    ///
    /// An escalation does not end it, since a person's answer lets the item go on.
    pub async fn run(&self, target: &Target) -> Result<RunEnd, Refusal> {
        let Status { id, owner, skipped, .. } = self.engine.status(target).await?;
        if skipped {
            return Err(Refusal::NotTracked(target.clone()));
        }
        if self.engine.policy().owner.as_ref() != Some(&owner) {
            return Err(Refusal::OtherOwner(target.clone(), owner));
        }
        let run = async {
            let mut running = Running::new(self, Some(id));
            let end = loop {
                match self.end_of(target, &mut running).await {
                    Ok(None) if running.work().await => {}
                    end => break end.map(|end| end.unwrap_or(RunEnd::Interrupted)),
                }
            };
            running.wind_down().await;
            end
        };
        self.sending_notices(Box::pin(run)).await
    }

    /// Stores a webhook's signals, and wakes [`serve`](Self::serve). Answer the webhook after this.
    pub async fn deliver(&self, signals: &[Signal]) -> PortResult<()> {
        if !signals.is_empty() {
            self.engine.ports().store.enqueue(signals).await?;
            self.shared.signalled.notify_one();
        }
        Ok(())
    }

    /// How it is doing.
    pub fn stats(&self) -> Stats {
        let marked = locked(&self.engine.shared.marked).clone();
        Stats { marked, ..locked(&self.shared.stats).clone() }
    }

    async fn end_of(
        &self,
        target: &Target,
        running: &mut Running<'_>,
    ) -> Result<Option<RunEnd>, Refusal> {
        running.catch_up().await?;
        if let Some(note) = running.halted.take() {
            return Ok(Some(RunEnd::Halted(note)));
        }
        let status = self.engine.status(target).await?;
        let halted = || RunEnd::Halted(format!("it waits for {}", status.waiting_on));
        Ok(match (status.stage, status.pr_state) {
            (Stage::Done, Some(PrStatus::Shipped)) => Some(RunEnd::Merged),
            _ if status.answered && running.is_up_to_date() => Some(RunEnd::Answered),
            (Stage::Done, None) => Some(halted()),
            // It may have been reopened since, which only a poll can tell.
            (Stage::Done, _) => running.is_up_to_date().then_some(RunEnd::Closed),
            _ => status.stopped.then(halted),
        })
    }

    /// Runs `work`, and sends notices as they fall due meanwhile and once more at its end.
    async fn sending_notices<T>(&self, work: impl Future<Output = T>) -> T {
        let over = CancellationToken::new();
        let send = async {
            let mut is_last = false;
            while !is_last {
                is_last = over.run_until_cancelled(self.engine.sleep(HEARTBEAT)).await.is_none();
                _ = self.noting("send a notification", self.engine.send_due_notices().await);
            }
        };
        let work = async {
            let _over = over.drop_guard_ref();
            work.await
        };
        tokio::join!(work, send).0
    }

    /// Notes whether the store works, and reports a failure that is new.
    fn note_store(&self, result: &PortResult<()>) -> MutexGuard<'_, Stats> {
        let (mut stats, failure) = (locked(&self.shared.stats), result.as_ref().err());
        if let Some(failure) = failure.filter(|_| stats.store_failure.is_none()) {
            tracing::error!("{failure}");
        }
        stats.store_failure = failure.map(ToString::to_string);
        stats
    }

    /// Like [`noting`](Self::noting) for a poll, which also shows whether the credential works.
    fn polling<T>(&self, what: &str, result: PortResult<T>) -> PortResult<T> {
        self.engine.note_credential(what, &result);
        self.noting(what, result)
    }

    /// Warns that something could not be done, unless it failed in the same way the last time.
    fn noting<T, E: fmt::Display>(&self, what: &str, result: Result<T, E>) -> Result<T, E> {
        let mut failing = locked(&self.shared.failing);
        match result.as_ref().map_err(ToString::to_string) {
            Ok(_) => _ = failing.remove(what),
            Err(why) if failing.insert(what.into(), why.clone()).as_ref() == Some(&why) => {}
            Err(why) => tracing::warn!("could not {what}: {why}"),
        }
        result
    }
}
