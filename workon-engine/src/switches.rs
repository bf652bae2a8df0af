//! Starting, stopping and resuming items, and noticing a stop.

use workon_core::{
    Look, Trigger,
    id::{ItemId, TicketKey},
    item::{Alias, Choices, Sentence, Status, Switch},
    outcome::{Outcome, ResultLine},
    ports::{ErrorKind, PortResult, Record},
    target::Target,
};

use crate::{Engine, Refusal, lease::HEARTBEAT};

pub(crate) const KILL_SWITCH: &str = "kill-switch";

/// How to start tracking an item.
#[derive(Clone, Debug, Default)]
pub struct WatchOptions {
    /// Change the pull request even if another account opened it.
    pub fix: bool,
    /// A person named it, which resumes it and lifts the kill switch.
    pub by_person: bool,
    /// Its profile, and whether a plan comes first.
    pub choices: Choices,
}

/// An item that is now tracked.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Watching {
    /// What names it from now on.
    pub target: Target,
    /// Where it stands.
    pub status: Status,
    /// Whether naming it lifted the kill switch.
    pub lifted_kill_switch: bool,
}

impl Engine {
    /// Starts tracking a ticket or a pull request, for ticks to drive. It takes no step.
    pub async fn watch(&self, target: &Target, options: WatchOptions) -> Result<Watching, Refusal> {
        self.start(target, None, options).await
    }

    pub(crate) async fn start(
        &self,
        target: &Target,
        sentence: Option<Sentence>,
        options: WatchOptions,
    ) -> Result<Watching, Refusal> {
        let store = &self.ports.store;
        let lifted_kill_switch = options.by_person && self.is_killed().await?;
        if lifted_kill_switch {
            store.set_value(KILL_SWITCH, None).await?;
        }
        let known = self.find(target).await?;
        if let Some((_, Record { item, control, .. })) = &known {
            if control.forgotten {
                store.switch(Some(item.id()), &Switch::Remember).await?;
            } else if options.by_person && control.stopped.is_some() {
                store.switch(Some(item.id()), &Switch::Resume).await?;
            }
        }
        // A driver may hold the lease of an item that is under way, and there is nothing to change.
        let has_choices = options.choices != Choices::default();
        if (has_choices || known.as_ref().is_none_or(|it| !it.1.item.is_under_way()))
            && let Err(refusal) = match (&known, sentence) {
                (Some((target, _)), _) => self.track(target, &options.choices).await,
                (None, Some(it)) => {
                    self.must(target.into(), Trigger::Sentence(it, options.choices)).await
                }
                (None, None) => self.track_new(target, &options.choices).await,
            }
        {
            if lifted_kill_switch {
                store.set_value(KILL_SWITCH, Some("")).await?;
            }
            return Err(refusal);
        }
        let mut record = self.tracked(target).await?;
        if options.fix && !record.control.may_fix {
            store.switch(Some(record.item.id()), &Switch::AllowFixes).await?;
            record.control.may_fix = true;
        }
        Ok(Watching { target: target.clone(), status: record.into(), lifted_kill_switch })
    }

    async fn track(&self, target: &Target, choices: &Choices) -> Result<(), Refusal> {
        let track =
            Trigger::Track { target: target.clone(), named: true, choices: choices.clone() };
        self.must(Alias::from(target), track).await
    }

    /// A number is tracked as what it was taken for, unless the forge says that it is the other.
    async fn track_new(&self, target: &Target, choices: &Choices) -> Result<(), Refusal> {
        let readings = target.readings(self.policy());
        let [likely, other] = &readings[..] else { return self.track(target, choices).await };
        let Err(refusal) = self.track(likely, choices).await else { return Ok(()) };
        let is_absent = async |target: &Target| {
            let read = match target {
                Target::Pr(pr) => self.ports.forge.snapshot(pr).await.map(drop),
                Target::Ticket(key) => self.ports.tracker.ticket(key, None).await.map(drop),
            };
            read.is_err_and(|error| error.kind == ErrorKind::NotFound)
        };
        let is_failure = matches!(&refusal, Refusal::Declined(it) if it.outcome == Outcome::Error);
        match likely.numbered() {
            Some(at) if is_failure && is_absent(likely).await => {
                self.ports.forge.repo(&at.repo).await?;
                match is_absent(other).await {
                    true => Err(Refusal::NoSuchNumber(at)),
                    false => self.track(other, choices).await,
                }
            }
            _ => Err(refusal),
        }
    }

    /// Starts tracking a ticket that intake found, unless it is under way already.
    pub(crate) async fn take_in(&self, ticket: TicketKey) -> Result<(), Refusal> {
        let (name, target) = (Alias::TicketKey(ticket.clone()), Target::Ticket(ticket));
        match self.ports.store.find(&name).await? {
            Some(known) if known.control.forgotten => Err(Refusal::NotTracked(target)),
            Some(known) if !known.item.is_torn_down() => Ok(()),
            _ => {
                self.must(
                    name,
                    Trigger::Track { target, named: false, choices: Choices::default() },
                )
                .await
            }
        }
    }

    /// Stops one item, ending its agent and keeping everything.
    pub async fn stop(&self, target: &Target) -> Result<Status, Refusal> {
        let Record { item, control, .. } = self.tracked(target).await?;
        let status = self.flip(target, &Switch::Stop("an operator stopped it".into())).await?;
        // A look that is under way holds the lease, and logs its own early end.
        if control.stopped.is_none() {
            self.look(item.lookup(), Trigger::Stopped).await;
        }
        Ok(status)
    }

    /// Lets one item carry on, with its budgets restored. The kill switch stays as it is.
    pub async fn resume(&self, target: &Target) -> Result<Status, Refusal> {
        self.flip(target, &Switch::Resume).await
    }

    pub(crate) async fn is_killed(&self) -> PortResult<bool> {
        Ok(self.ports.store.value(KILL_SWITCH).await?.is_some())
    }

    /// Takes over another owner's item, without the agent's earlier context, and ticks it.
    pub async fn adopt(&self, target: &Target) -> Result<ResultLine, Refusal> {
        let record = self.tracked(target).await?;
        let owner = self.policy().owner.clone().ok_or(Refusal::NoOwner)?;
        self.check_stop(Some(record.item.id())).await?;
        if record.control.owner != owner {
            self.ports.store.switch(Some(record.item.id()), &Switch::Adopt(owner)).await?;
        }
        self.tick(target, &Look::default()).await
    }

    pub(crate) async fn tracked(&self, target: &Target) -> Result<Record, Refusal> {
        let record = self.find(target).await?.map(|(_, record)| record);
        record.filter(|it| !it.control.forgotten).ok_or_else(|| Refusal::NotTracked(target.clone()))
    }

    /// The item that a target stands for, and the reading by which it does.
    async fn find(&self, target: &Target) -> PortResult<Option<(Target, Record)>> {
        for reading in target.readings(self.policy()) {
            if let Some(record) = self.ports.store.find(&Alias::from(&reading)).await? {
                return Ok(Some((reading, record)));
            }
        }
        Ok(None)
    }

    /// Refuses if the kill switch is set, or this item is stopped.
    pub(crate) async fn check_stop(&self, item: Option<&ItemId>) -> Result<(), Refusal> {
        if self.is_killed().await? {
            return Err(Refusal::KillSwitch);
        }
        let Some(item) = item else { return Ok(()) };
        let stopped = self.ports.store.control(item).await?.and_then(|control| control.stopped);
        stopped.map_or(Ok(()), |reason| Err(Refusal::Stopped(reason)))
    }

    /// Returns once the engine shuts down, the kill switch is set, or this item is stopped.
    pub(crate) async fn stopped(&self, item: Option<&ItemId>) -> Refusal {
        let stopped = async {
            loop {
                self.sleep(HEARTBEAT).await;
                match self.check_stop(item).await {
                    // A store that is busy for a moment is no reason to end a paid-for run.
                    Ok(()) | Err(Refusal::Port(_)) => {}
                    Err(stop) => return stop,
                }
            }
        };
        self.shutdown.run_until_cancelled(stopped).await.unwrap_or(Refusal::ShuttingDown)
    }

    /// Does work that is no item's, unless or until workon is stopped.
    pub(crate) async fn unless_stopped<T, E: Into<Refusal>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Refusal> {
        self.check_stop(None).await?;
        tokio::select! {
            biased;
            result = Box::pin(work), if !self.shutdown.is_cancelled() => result.map_err(Into::into),
            stop = self.stopped(None) => Err(stop),
        }
    }

    /// Takes a look that must act.
    pub(crate) async fn must(&self, name: Alias, trigger: Trigger) -> Result<(), Refusal> {
        let report = self.look(name, trigger).await.report;
        if report.outcome == Outcome::Acted { Ok(()) } else { Err(Refusal::Declined(report)) }
    }

    pub(crate) async fn flip(&self, target: &Target, switch: &Switch) -> Result<Status, Refusal> {
        let record = self.tracked(target).await?;
        self.ports.store.switch(Some(record.item.id()), switch).await?;
        self.status(target).await
    }
}
