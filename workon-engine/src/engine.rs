//! The engine, and its events and ticks: one look and at most one step.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{Stream, StreamExt as _, stream};
use tokio_util::sync::CancellationToken;
use workon_core::{
    Look, Settings, Timestamp, Trigger,
    event::Event,
    id::Owner,
    item::Alias,
    outcome::ResultLine,
    policy::Policy,
    ports::{PortResult, Ports},
    report::Marked,
    target::Target,
};

use crate::{
    Refusal, Routes, agents::UnderWay, documents::Reach, health::Credentials, lease::locked,
    spares::Shelf,
};

/// How many items [`Engine::tick_all`] looks at together.
const CONCURRENT_LOOKS: usize = 8;

/// Takes tickets to merged pull requests, through the ports that it is given.
///
/// Its state is in the store, so clones and other processes that share its store work as one.
#[derive(Clone)]
pub struct Engine {
    pub(crate) ports: Arc<Ports>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) routes: Arc<Routes>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) shutdown: CancellationToken,
}

type Parts = (Arc<Ports>, Arc<Settings>, Arc<Routes>);

/// What an engine's clones have in common, besides the store.
#[derive(Default)]
pub(crate) struct Shared {
    /// What it was last reconfigured with.
    newest: Mutex<Option<Parts>>,
    pub under_way: UnderWay,
    pub credentials: Credentials,
    pub shelf: Shelf,
    /// How often this process has stored each kind of mark.
    pub marked: Mutex<BTreeMap<Marked, u64>>,
}

impl Engine {
    /// An engine with these settings. A [`Policy`] alone gets the built-in prompts.
    pub fn new(ports: Ports, settings: impl Into<Settings>) -> Self {
        let mut settings = settings.into();
        settings.dialects = ports.dialects.clone();
        let (ports, settings) = (Arc::new(ports), Arc::new(settings));
        let (routes, shared, shutdown) = Default::default();
        Self { ports, settings, routes, shared, shutdown }
    }

    /// Delivers waits' outcomes and notices through these routes.
    pub fn with_routes(self, routes: Routes) -> Self {
        Self { routes: Arc::new(routes), ..self }
    }

    /// Has [`current`](Self::current) give this one's ports, settings and routes from now on.
    pub(crate) fn become_like(&self, Self { ports, settings, routes, .. }: Self) {
        *locked(&self.shared.newest) = Some((ports, settings, routes));
    }

    /// This engine as it was last reconfigured.
    pub(crate) fn current(&self) -> Self {
        match locked(&self.shared.newest).clone() {
            Some((ports, settings, routes)) => Self { ports, settings, routes, ..self.clone() },
            None => self.clone(),
        }
    }

    /// Its ports, as they were before any [`reconfigure`](crate::Operator::reconfigure).
    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    /// What the user had decided by then.
    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    /// Makes every call on this engine and its clones end its agent, keep its work and return.
    pub fn shut_down(&self) {
        self.shutdown.cancel();
    }

    /// Returns once [`shut_down`](Self::shut_down) has been called.
    pub async fn shutting_down(&self) {
        self.shutdown.cancelled().await;
    }

    /// Handles one event. It gives one result line, or two after a reroute.
    ///
    /// It waits for nothing but the item's lease, its own agent and short retries.
    pub async fn handle(&self, event: &Event) -> Vec<ResultLine> {
        let (name, trigger) =
            (Alias::TicketKey(event.ticket.clone()), Trigger::Event(event.clone()));
        let lines = self.visit(name, &trigger, &CancellationToken::new()).await;
        self.send_notices(self.notifies()).await;
        lines
    }

    /// Takes one look at a tracked item, and at most one step.
    pub async fn tick(&self, target: &Target, look: &Look) -> Result<ResultLine, Refusal> {
        let name = self.tracked(target).await?.item.lookup();
        let line = self.look(name, Trigger::Tick(look.clone())).await;
        self.send_notices(!look.dry_run && self.notifies()).await;
        Ok(line)
    }

    /// Ticks every tracked item, several at a time, giving each line as it is ready.
    pub async fn tick_all<'a>(
        &'a self,
        look: &'a Look,
    ) -> PortResult<impl Stream<Item = ResultLine> + 'a> {
        let names = self.all_items(Reach::Recent, |record| record.item.lookup()).await?;
        if !look.dry_run && self.policy().owner.is_some() {
            let now = self.now().to_rfc3339();
            self.ports.store.set_value(&self.own("ticked"), Some(&now)).await?;
        }
        let afterwards = async {
            if !look.dry_run {
                self.send_notices(true).await;
                self.tidy_if_due().await;
            }
        };
        Ok(stream::iter(names)
            .map(|name| self.look(name, Trigger::Tick(look.clone())))
            .buffer_unordered(CONCURRENT_LOOKS)
            .chain(stream::once(afterwards).filter_map(|()| async { None })))
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    pub(crate) async fn sleep(&self, time: Duration) {
        self.ports.clock.sleep(time).await;
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.settings.redactor.redact(text).into_owned()
    }

    pub(crate) fn owner(&self) -> &str {
        self.policy().owner.as_ref().map_or("", Owner::as_str)
    }

    /// The name in the store of something that each owner has one of.
    pub(crate) fn own(&self, name: &str) -> String {
        format!("{name}/{}", self.owner())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("policy", self.policy()).finish_non_exhaustive()
    }
}
