//! An operator's commands, beyond those that every program needs.

use std::time::Duration;

use workon_core::{
    Settings, Timestamp, Trigger,
    id::RepoSlug,
    item::{Alias, Handover, Item, Sentence, Status, Switch},
    ports::{PortResult, Ports, Record},
    target::Target,
};

use crate::{
    Engine, Freed, Refusal, Routes, WatchOptions, Watching, agents::PAUSE, switches::KILL_SWITCH,
};

/// The most that one item can be told: how often, and how much at a time.
pub(crate) const MAX_TOLD: usize = 100;
pub(crate) const MAX_TOLD_BYTES: usize = 16 << 10;

/// What the person who runs workon can do by hand. See [`Engine::operator`].
#[derive(Clone, Copy, Debug)]
pub struct Operator<'e>(&'e Engine);

impl Engine {
    /// The kill switch, messages, take-overs, upkeep and new settings.
    pub fn operator(&self) -> Operator<'_> {
        Operator(self)
    }
}

impl Operator<'_> {
    /// Like [`Engine::watch`], for work that has no ticket, only these words. Asking again finds the same item.
    ///
    /// It goes to `repo`, or else to the policy's only repository, or else to its default one.
    pub async fn watch_prompt(
        self,
        text: &str,
        repo: Option<RepoSlug>,
        options: WatchOptions,
    ) -> Result<Watching, Refusal> {
        let sentence =
            Sentence::new(&self.0.redact(text), repo, self.0.policy()).map_err(Refusal::invalid)?;
        self.0.start(&Target::Ticket(sentence.key()), Some(sentence), options).await
    }

    /// Stops an item and readies its [worktree](Status::worktree) for a person, with the agent's
    /// latest work. [`Engine::resume`] then takes whatever is there as the work.
    pub async fn take(self, target: &Target) -> Result<Status, Refusal> {
        let Record { item, .. } = self.0.tracked(target).await?;
        self.ensure_here(&item)?;
        if !item.is_torn_down() {
            self.0.flip(target, &Switch::Stop("a person took it over".into())).await?;
        }
        self.0.must(item.lookup(), Trigger::Take).await?;
        self.0.status(target).await
    }

    /// Passes on the operator's words, as a comment of theirs would be: feedback, an answer or a go-ahead.
    pub async fn tell(self, target: &Target, text: &str) -> Result<Status, Refusal> {
        let Record { item, control, .. } = self.0.tracked(target).await?;
        let text = self.0.redact(text.trim_start_matches('\u{feff}').trim()).replace("\r\n", "\n");
        match text.len() {
            _ if item.is_over() => Err(Refusal::Over(target.clone())),
            _ if control.told.len() >= MAX_TOLD => Err(Refusal::ToldTooOften),
            1..=MAX_TOLD_BYTES => {
                // Its time is also its name.
                let after_last = control.told.last().map(|(at, _)| *at + Duration::from_millis(1));
                self.0
                    .flip(
                        target,
                        &Switch::Tell(self.0.now().max(after_last.unwrap_or_default()), text),
                    )
                    .await
            }
            _ => Err(Refusal::BadMessage),
        }
    }

    /// Stops every item and sets the kill switch, under which no process takes any step.
    pub async fn stop_all(self) -> PortResult<()> {
        self.0.ports.store.set_value(KILL_SWITCH, Some("")).await?;
        self.0.ports.store.switch(None, &Switch::StopAll).await
    }

    /// Undoes [`stop_all`](Self::stop_all), and ends any pause of agent work or of intake.
    ///
    /// It restores no budget, and an item that was stopped on its own stays so.
    pub async fn resume_all(self) -> PortResult<()> {
        self.0.ports.store.switch(None, &Switch::ResumeAll).await?;
        self.0.ports.store.set_value(PAUSE, None).await?;
        self.0.ports.store.set_value(KILL_SWITCH, None).await
    }

    /// Starts tracking a ticket from its state file. A ticket that is tracked already is refused.
    pub async fn import(self, handover: Handover) -> Result<(), Refusal> {
        let name = Alias::TicketKey(handover.ticket.clone());
        self.0.must(name, Trigger::Import(Box::new(handover))).await
    }

    /// Removes each worktree here that is not in use and holds nothing unpushed, and caches beyond their limit.
    ///
    /// `serve` and `tick` do this by themselves, to worktrees that have been idle for a week.
    pub async fn collect_garbage(self) -> PortResult<Freed> {
        self.0.tidy(Timestamp::MAX_UTC).await
    }

    /// Stops tracking an item, and removes its worktree. [`Engine::watch`] takes it up again.
    ///
    /// With work that was never pushed it is refused, unless by `force`. That work is then parked.
    pub async fn forget(self, target: &Target, force: bool) -> Result<(), Refusal> {
        let Record { item, .. } = self.0.tracked(target).await?;
        if force {
            // This ends its agent, and so frees its lease.
            let stop = Switch::Stop("it is being forgotten".into());
            self.0.ports.store.switch(Some(item.id()), &stop).await?;
        } else if let Some(report) = item.refusal_to_forget() {
            return Err(Refusal::Declined(report));
        } else {
            self.ensure_here(&item)?;
        }
        self.0.must(item.lookup(), Trigger::Forget { force }).await
    }

    /// Has the engine and its clones take every later look with these. Those under way go on.
    ///
    /// The store, the clock and the owner must stay the same.
    pub fn reconfigure(self, ports: Ports, settings: impl Into<Settings>, routes: Routes) {
        self.0.become_like(Engine::new(ports, settings).with_routes(routes));
    }

    /// Refuses an item whose worktree is on another node.
    fn ensure_here(&self, item: &Item) -> Result<(), Refusal> {
        let elsewhere = item.node().filter(|it| Some(*it) != self.0.settings.node.as_ref());
        elsewhere.map_or(Ok(()), |node| Err(Refusal::OnOtherNode(node.clone())))
    }
}
