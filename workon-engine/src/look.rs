//! Giving a look at an item to the executor: the item's lease, its record, and the result lines.

use std::time::Duration;

use futures::{TryFutureExt as _, future::BoxFuture};
use tokio_util::sync::CancellationToken;
use workon_core::{
    Input, Keep, Machine, Next, Settings, Timestamp, Transition, Trigger,
    item::{Alias, Item},
    outcome::{Noop, Outcome, Report, ResultLine},
    ports::{Fence, History, Observer, PortError, PortResult, Progress, Record, Revision},
    step,
};

use crate::{
    Engine, Refusal,
    executor::{About, Executor, Heeds, Step, Subject, Unfinished},
    lease::{HEARTBEAT, Keeper, LEASE, locked},
};

const LEASE_RETRY: Duration = Duration::from_millis(100);

/// A look that is under way.
struct Looking<'e> {
    settings: &'e Settings,
    observer: &'e dyn Observer,
    trigger: &'e Trigger,
    name: &'e Alias,
    /// `None` only while it takes a step, and so after a panic in one.
    machine: Option<Machine<'e>>,
    stored: Option<Record>,
}

enum Looked {
    Lines(Vec<ResultLine>),
    /// The item with this name is to be looked at instead.
    Redirect(Alias),
}

impl Engine {
    /// The last result line of a look that nothing interrupts.
    pub(crate) async fn look(&self, name: Alias, trigger: Trigger) -> ResultLine {
        self.look_until(name, trigger, &CancellationToken::new()).await
    }

    pub(crate) async fn look_until(
        &self,
        name: Alias,
        trigger: Trigger,
        interrupt: &CancellationToken,
    ) -> ResultLine {
        let unknown = Item::new(&name);
        let line = self.visit(name, &trigger, interrupt).await.pop();
        line.unwrap_or_else(|| trigger.line(&unknown, Outcome::Error.because("it gave no result")))
    }

    /// Looks at the item with this name, which need not exist yet.
    ///
    /// It is boxed, since it holds several items and would make each caller's future as large.
    pub(crate) fn visit<'a>(
        &'a self,
        name: Alias,
        trigger: &'a Trigger,
        interrupt: &'a CancellationToken,
    ) -> BoxFuture<'a, Vec<ResultLine>> {
        Box::pin(async move { self.current().execute(name, trigger, interrupt).await })
    }

    async fn execute(
        &self,
        mut name: Alias,
        trigger: &Trigger,
        interrupt: &CancellationToken,
    ) -> Vec<ResultLine> {
        loop {
            let (keeper, stored) = match self.open(&name, trigger).await {
                Ok(Ok(opened)) => opened,
                Ok(Err(line)) => return vec![line],
                Err(error) => {
                    let report = Outcome::Error.because(self.redact(&error.to_string()));
                    return vec![trigger.line(&Item::new(&name), report)];
                }
            };
            let settings = self.settings.for_item(stored.as_ref().map(|it| &it.item));
            let observer = &*self.ports.observer;
            let mut look = Looking {
                settings: &settings,
                observer,
                trigger,
                name: &name,
                machine: None,
                stored,
            };
            let ending = Box::pin(look.executor(&keeper).run(&mut look, interrupt)).await;
            keeper.release().await;
            match ending {
                Ok(Looked::Lines(lines)) => return lines,
                // Only an item that is not stored yet is redirected, and only to one that is.
                Ok(Looked::Redirect(known)) => name = known,
                Err(unfinished) => return self.failed(&name, trigger, unfinished),
            }
        }
    }

    /// The lines of a look whose end could not be stored.
    fn failed(
        &self,
        name: &Alias,
        trigger: &Trigger,
        Unfinished { why, end }: Unfinished<Looked>,
    ) -> Vec<ResultLine> {
        let mut lines = if let Some(Looked::Lines(lines)) = end { lines } else { Vec::new() };
        let note = self.redact(&why.to_string());
        let report = Outcome::Error.because(note).until(self.now() + 30 * HEARTBEAT);
        match lines.last_mut() {
            Some(last) => last.report = report,
            None => lines.push(trigger.line(&Item::new(name), report)),
        }
        lines
    }

    /// Takes the item's lease and reads it, or says why there is nothing to do.
    async fn open(
        &self,
        name: &Alias,
        trigger: &Trigger,
    ) -> PortResult<Result<(Keeper<'_>, Option<Record>), ResultLine>> {
        let store = &self.ports.store;
        loop {
            let (item, control) = store.find(name).await?.map(|it| (it.item, it.control)).unzip();
            let item = item.unwrap_or_else(|| Item::new(name));
            let killed = self.is_killed().await?.then(|| Refusal::KillSwitch.to_string());
            let refusal =
                trigger.refusal(&item, control.as_ref(), killed.as_deref(), self.policy());
            if let Some(report) =
                refusal.or_else(|| self.shutdown.is_cancelled().then(|| trigger.shut_down()))
            {
                return Ok(Err(trigger.line(&item, report)));
            }
            let kind = if matches!(trigger, Trigger::Listen) { "listen" } else { "item" };
            let stop = control.and_then(|it| it.stop_reason()).filter(|_| trigger.heeds_stops());
            let report: Report = match self.claim(&format!("{kind}/{}", item.id()), LEASE).await? {
                Some(keeper) => {
                    let stored = store.get(item.id()).await;
                    if stored.is_err() {
                        keeper.release().await;
                    }
                    return Ok(Ok((keeper, stored?)));
                }
                None if let Some(why) = stop => Noop::Stopped.because(why),
                None if matches!(
                    trigger,
                    Trigger::Tick(_) | Trigger::SetAside | Trigger::Tidy | Trigger::Stopped
                ) =>
                {
                    Noop::Busy.because("another process holds it").until(self.now() + 5 * HEARTBEAT)
                }
                None => {
                    self.sleep(LEASE_RETRY).await;
                    continue;
                }
            };
            return Ok(Err(trigger.line(&item, report)));
        }
    }
}

impl Looking<'_> {
    fn executor<'e>(&self, keeper: &'e Keeper<'e>) -> Executor<'e> {
        let stored = self.stored.as_ref();
        let id = stored.map_or_else(|| self.name.first_id(), |it| it.item.id().clone());
        // The look at a stopped item only tears it down, which its stop must not end.
        let stoppable = stored.is_none_or(|it| it.control.stopped.is_none()).then_some(id);
        let heeds =
            if self.trigger.heeds_stops() { Heeds::Stops(stoppable) } else { Heeds::Nothing };
        let mut executor = Executor::new(keeper, heeds);
        if let Some((then, read)) = self.trigger.tick().and_then(|look| look.read_ahead.as_ref())
            && stored.is_some_and(|it| it.revision == *then)
        {
            executor.read_ahead = Some(read.clone());
        }
        executor
    }
}

impl Subject for Looking<'_> {
    type End = Looked;

    fn step(&mut self, input: Input, now: Timestamp, unsaved: &mut History) -> Step<Self::End> {
        let machine = self.machine.take().unwrap_or_else(|| {
            Machine::new(self.settings, self.trigger, self.name, self.stored.clone())
        });
        let Transition { machine, keep, history, next, .. } = step(machine, input, now);
        for entry in history.log.iter().filter(|_| !self.trigger.is_dry_run()) {
            self.observer.progress(&machine.item().name(), Progress::Logged(entry));
        }
        unsaved.log.extend(history.log);
        unsaved.runs.extend(history.runs);
        unsaved.marks.extend(history.marks);
        self.machine = Some(machine);
        match next {
            Next::Perform { effect, after } => Step::Perform { keep, effect, after },
            Next::Redirect(name) => Step::End(Keep::No, Looked::Redirect(name)),
            Next::Done(lines) => Step::End(keep, Looked::Lines(lines)),
        }
    }

    fn about(&self) -> PortResult<About<'_>> {
        let about = self.machine.as_ref().map(|machine| About::Item(machine.item()));
        about.ok_or_else(|| PortError::transient("the look has not begun"))
    }

    fn needs_slot(&self) -> bool {
        self.machine.as_ref().is_some_and(Machine::needs_slot)
    }

    async fn store(&mut self, keeper: &Keeper<'_>, unsaved: &mut History) -> Result<(), Refusal> {
        let Self { machine: Some(machine), stored, .. } = self else { return Ok(()) };
        let (store, item, control) =
            (&keeper.engine.ports.store, machine.item(), machine.control());
        let before = stored.as_ref().map(|it| &it.item).filter(|_| *unsaved == History::default());
        if before == Some(item) {
            return Ok(());
        }
        let is_light = before.is_some_and(|before| item.differs_only_by_event(before));
        let saving = || match is_light {
            true => store.save_lightly(&keeper.lease, item, &control.owner),
            false => store.save(&keeper.lease, item, &control.owner, unsaved),
        };
        if keeper.patiently(|| saving().err_into()).await? == Fence::Lost {
            return Err(Refusal::LeaseLost);
        }
        for mark in std::mem::take(unsaved).marks {
            *locked(&keeper.engine.shared.marked).entry(mark.what).or_default() += 1;
        }
        let (item, control) = (item.clone(), control.clone());
        *stored = Some(Record { item, control, revision: Revision::default() });
        Ok(())
    }
}
