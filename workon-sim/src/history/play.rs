//! Playing a history against whatever drives the engine.

use std::{
    iter,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use workon_core::{
    Look,
    event::{Event, EventKind, PrEvent},
    facts::PrState,
    policy::Policy,
    ports::{Clock, Ports, Store},
    target::Target,
};
use workon_engine::Engine;

use super::{
    Delivery, History, Steering, Step,
    cast::{BETWEEN_DEEDS, Cast},
    programs,
    setting::PATIENCE,
};
use crate::{
    Call, Fault, Port, Process, World,
    invariants::{End, Invariant, Violation, Witness},
    lock,
};

/// No history has this much to do, so a driver that is still busy never stops.
const MAX_ROUNDS: usize = 100;
/// One look may only end a job and the next only start a wait, so rest is three idle ones.
const IDLE: usize = 3;
/// The last rest is longer, since a person is told of a hold only after an hour.
const IDLE_FOR_AN_HOUR: usize = 5;
/// No call takes this long, so one that does never returns.
const HANG: Duration = Duration::from_secs(3600);
/// How long a running process may take to notice the kill switch.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

/// What makes an engine look, in one process. Each method is dropped when the process dies.
#[async_trait]
pub trait Driver: Send + Sync + 'static {
    /// Hears of an event.
    async fn deliver(&self, event: &Event);

    /// Looks at a ticket that it tracks, unprompted.
    async fn look(&self, ticket: &Target);

    /// Runs beside the history for as long as the process lives, as a daemon does.
    async fn run(&self) {}
}

/// Drives as `workon event` and `workon tick` do, but also notices a reopening, as a feed would.
#[async_trait]
impl Driver for Engine {
    async fn deliver(&self, event: &Event) {
        self.handle(event).await;
    }

    async fn look(&self, ticket: &Target) {
        let mut look = Look::default();
        look.revive = true;
        // A refusal changes nothing, and the next look tries again.
        _ = self.tick(ticket, &look).await;
    }
}

/// What a history left behind.
pub struct Played {
    /// The world, with every process ended.
    pub world: World,
    witness: Witness,
}

impl Played {
    /// Fails with the first breach of any invariant.
    pub fn check(&self) -> Result<(), Violation> {
        Invariant::ALL.into_iter().try_for_each(|invariant| self.holds(invariant))
    }

    /// Fails with the first breach of this invariant.
    pub fn holds(&self, invariant: Invariant) -> Result<(), Violation> {
        self.witness.check(&self.world, invariant)
    }

    /// What people see now that it is over.
    pub fn end(&self) -> End {
        self.witness.end(&self.world)
    }
}

impl History {
    /// Plays it in a new world. `start` makes a process's driver, at first and after each crash.
    ///
    /// Call it in a runtime whose time is paused.
    pub async fn play<D: Driver>(&self, start: impl Fn(&Process, Policy) -> D) -> Played {
        let (world, policy) = (self.setting.world(), self.setting.policy());
        let witness = Witness::attach(&world, self.setting);
        let cast = Arc::new(Mutex::new(Cast::new(&world, self.setting, witness.clone())));
        programs::install(&cast);
        self.setting.quirks.begin_to_lag(&world);
        let ready = lock(&cast).event(EventKind::TicketReady(None));
        let (running, stopped_at) = ([None, None], None);
        let mut stage = Stage { world, cast, witness, ready, policy, start, running, stopped_at };
        for step in &self.steps {
            stage.take(step).await;
        }
        stage.set_kill_switch(false).await;
        stage.rest(IDLE_FOR_AN_HOUR).await;
        stage.world.kill();
        stage.witness.close(&stage.world);
        Played { world: stage.world, witness: stage.witness }
    }
}

struct Stage<S, D> {
    world: World,
    cast: Arc<Mutex<Cast>>,
    witness: Witness,
    ready: Event,
    policy: Policy,
    start: S,
    running: [Option<(Process, Arc<D>)>; 2],
    /// While the kill switch is set, how many writes there had been by then.
    stopped_at: Option<usize>,
}

impl<D: Driver, S: Fn(&Process, Policy) -> D> Stage<S, D> {
    async fn take(&mut self, step: &Step) {
        let gate = self.world.gate();
        match *step {
            Step::Do(deed, delivery) => {
                self.world.clock().sleep(BETWEEN_DEEDS).await;
                let event = lock(&self.cast).perform(deed);
                self.send(event, delivery).await;
            }
            Step::Meanwhile(deed) => lock(&self.cast).meanwhile.push(deed),
            Step::Agent(behaviour, runs) => {
                lock(&self.cast).behaviours.extend(iter::repeat_n(behaviour, runs));
            }
            Step::Wait(minutes, delivery) => {
                self.world.clock().sleep(Duration::from_secs(60 * minutes)).await;
                let event = lock(&self.cast).pr_event(PrEvent::CiFailure);
                self.send(event.filter(|_| Witness::is_red(&self.world)), delivery).await;
            }
            Step::Tick => self.tick().await,
            Step::Flush => {
                let late = std::mem::take(&mut lock(&self.cast).late);
                for event in late.into_iter().rev() {
                    self.send(Some(event), Delivery::Once).await;
                }
            }
            Step::Rest => self.rest(IDLE).await,
            Step::Fault(after, ref fault) => gate.at(gate.count() + after, self.in_time(fault)),
            Step::WriteFault(port, after, ref fault) => {
                let mut writes = 0..;
                let due =
                    move |it: &Call| it.port == port && it.write && writes.next() == Some(after);
                gate.once(due, self.in_time(fault));
            }
            Step::Outage(port, calls) => {
                (0..calls).for_each(|_| gate.once(move |it| it.port == port, Fault::FailBefore));
            }
            Step::Throttle(seconds) => {
                self.world.repo().throttle_replies(Duration::from_secs(seconds));
            }
            Step::KillSwitch(on) => self.set_kill_switch(on).await,
            Step::Steer(how) => self.steer(how).await,
            Step::DeleteStore => self.lose_store().await,
            Step::NewMachine => {
                self.lose_store().await;
                self.world.forget();
                self.witness.excuse_work();
            }
        }
    }

    /// The operator's own calls pass no gate, so that no fault keeps a switch from moving.
    fn operator(&self) -> Engine {
        let ports = Ports { store: Arc::new(self.world.store().clone()), ..self.world.ports() };
        Engine::new(ports, self.policy.clone())
    }

    async fn set_kill_switch(&mut self, on: bool) {
        if on == self.stopped_at.is_some() {
            return;
        }
        let engine = self.operator();
        if let Some(writes) = self.stopped_at.take() {
            if self.witness.writes() > writes {
                self.witness.note_endless("it went on under the kill switch".into());
            }
            engine.operator().resume_all().await.expect("a store in memory works");
        } else {
            engine.operator().stop_all().await.expect("a store in memory works");
            self.world.clock().sleep(TIME_TO_STOP).await;
            self.stopped_at = Some(self.witness.writes());
        }
    }

    async fn steer(&mut self, how: Steering) {
        self.world.clock().sleep(BETWEEN_DEEDS).await;
        let (process, ticket) = (self.world.process(), self.world.tickets().remove(0));
        let target = Target::Ticket(ticket.key());
        match how {
            Steering::Stop if !ticket.sessions().is_empty() => drop(ticket.press_stop("ana")),
            Steering::Stop => drop(ticket.comment("ana", "workon stop")),
            Steering::Resume => drop(ticket.comment("ana", "workon resume")),
            Steering::HandBack => _ = self.operator().resume(&target).await,
            Steering::Take => {
                let take = async {
                    if Engine::new(process.ports(), self.policy.clone())
                        .operator()
                        .take(&target)
                        .await
                        .is_ok()
                    {
                        self.witness.note_take_over(&self.world);
                        self.world
                            .worktrees()
                            .iter()
                            .for_each(|it| it.write("by-hand.txt", "Ana's"));
                    }
                };
                self.attend(&process, take).await;
            }
        }
        if matches!(how, Steering::Resume | Steering::HandBack) {
            self.witness.note_resume();
        }
    }

    /// workon looks for a write for 15 seconds, so one that lands late must show within them.
    fn in_time(&self, fault: &Fault) -> Fault {
        let latest = Duration::from_secs(14).saturating_sub(self.world.state().lag(Port::Forge));
        match *fault {
            Fault::LandLate(delay) => Fault::LandLate(delay.min(latest)),
            _ => fault.clone(),
        }
    }

    /// With no store, nothing tells of a write that no read shows yet, so this takes a while.
    async fn lose_store(&mut self) {
        self.world.kill();
        self.stopped_at = None;
        lock(&self.cast).hand_back();
        self.world.clock().sleep(Duration::from_secs(20)).await;
        self.world.store().wipe();
        self.witness.excuse_budgets();
    }

    async fn send(&mut self, event: Option<Event>, delivery: Delivery) {
        let Some(event) = event else { return };
        if matches!(delivery, Delivery::Late | Delivery::Twice) {
            lock(&self.cast).late.push(event.clone());
        }
        match delivery {
            Delivery::Lost | Delivery::Late => {}
            Delivery::Once | Delivery::Twice => {
                let (process, driver) = self.driver(0);
                self.attend(&process, driver.deliver(&event)).await;
            }
            Delivery::Raced => {
                let ((one, first), (other, second)) = (self.driver(0), self.driver(1));
                let ticket = Target::Ticket(event.ticket.clone());
                tokio::join!(
                    self.attend(&one, first.deliver(&event)),
                    self.attend(&other, async {
                        second.look(&ticket).await;
                        second.deliver(&event).await;
                    }),
                );
            }
        }
    }

    /// No tick finds a ticket that the store has never heard of, so that takes an event.
    async fn tick(&mut self) {
        if !self.is_tracked() {
            let event = {
                let cast = lock(&self.cast);
                let ended = cast.pr().is_some_and(|pr| pr.state() != PrState::Open);
                // `ticket-ready` would ask for the ticket anew.
                match ended || Witness::is_withdrawn(&self.world) {
                    true => cast.pr_event(PrEvent::ConvergenceCheck),
                    false => Some(self.ready.clone()),
                }
            };
            return self.send(event, Delivery::Once).await;
        }
        let (process, driver) = self.driver(0);
        self.attend(&process, driver.look(&Target::Ticket(self.ready.ticket.clone()))).await;
    }

    async fn rest(&mut self, idle_looks: usize) {
        let (mut idle, mut before) = (0, self.activity());
        for _ in 0..MAX_ROUNDS {
            // A lease that could not be released turns ticks away until it lapses.
            let is_held_back = self.stopped_at.is_some() || Witness::is_withdrawn(&self.world);
            let looks = (self.is_tracked() || is_held_back)
                && self.world.store().held("item/").await == Ok(0);
            self.tick().await;
            self.world.clock().sleep(PATIENCE).await;
            let now = self.activity();
            idle = if std::mem::replace(&mut before, now) == now && looks { idle + 1 } else { 0 };
            if idle == idle_looks {
                return;
            }
        }
        self.witness.note_endless(format!("it was still busy after {MAX_ROUNDS} ticks"));
    }

    fn is_tracked(&self) -> bool {
        !self.world.store().records().is_empty()
    }

    fn activity(&self) -> usize {
        self.witness.work_done() + self.world.gate().struck().len()
    }

    async fn attend(&self, process: &Process, call: impl Future<Output = ()>) {
        if tokio::time::timeout(HANG, process.run(call)).await.is_err() {
            self.witness.note_endless("a call had not returned after an hour".into());
            process.kill();
        }
    }

    fn driver(&mut self, nth: usize) -> (Process, Arc<D>) {
        self.running[nth].take_if(|(process, _)| process.is_dead());
        let started = self.running[nth].get_or_insert_with(|| {
            let process = self.world.process();
            let driver = Arc::new((self.start)(&process, self.policy.clone()));
            let started = (process.clone(), driver.clone());
            tokio::spawn(async move { process.run(driver.run()).await });
            started
        });
        started.clone()
    }
}
