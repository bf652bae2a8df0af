//! Keeping a worktree ready for the next item of each repository that was worked in lately.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::{Value, json};
use workon_core::{
    Timestamp,
    effect::{CheckedOut, Commands},
    facts::Repo,
    id::{Digest, NodeId, RepoId, Sha},
    policy::RepoPolicy,
    ports::{Checkout, PortError, PortResult, RepoRef, Workspace},
    spares::{Spares, Upkeep},
    text,
};

use crate::{
    Engine, Refusal,
    lease::{HEARTBEAT, LEASE, locked},
};

/// The spares, of which only the process that keeps them has any ready.
#[derive(Default)]
pub(crate) struct Shelf {
    spares: Mutex<Spares>,
    /// What the store has of them.
    stored: Mutex<Value>,
    moving: Mutex<HashMap<RepoId, Arc<tokio::sync::Mutex<()>>>>,
}

impl Shelf {
    /// Held while a repository's spare that is ready changes hands, or follows its base.
    fn moving(&self, repo: &Repo) -> Arc<tokio::sync::Mutex<()>> {
        locked(&self.moving).entry(repo.id.clone()).or_default().clone()
    }
}

impl Engine {
    /// Checks out a commit for an item, in a spare if the item has no worktree and one is ready.
    pub(crate) async fn check_out(&self, at: &Workspace, commit: &Sha) -> PortResult<CheckedOut> {
        let (git, installed) = (&self.ports.git, self.take_spare(at).await?);
        let Checkout { is_new, parked, .. } = self.clean_checkout(at, commit).await?;
        let (is_new, left_out) = (is_new || installed.is_some(), git.left_out(at).await?);
        Ok(CheckedOut { path: git.path(at), is_new, installed, parked, left_out })
    }

    /// Keeps up to `most` spares until the engine shuts down. Of several daemons, one does.
    pub(crate) async fn keep_spares(&self, most: usize, poll: &Mutex<Duration>) {
        let name = self.spares_name();
        loop {
            // The driver's own loop reports a store that fails.
            if let Ok(Some(keeper)) = self.claim(&name, LEASE).await {
                let tend = self.shutdown.run_until_cancelled(self.tend(&name, most, poll));
                _ = keeper.hold(async { tend.await.unwrap_or(Ok(())) }).await;
                *self.spares() = Spares::default();
            }
            if self.shutdown.run_until_cancelled(self.sleep(LEASE / 4)).await.is_none() {
                return;
            }
        }
    }

    /// Removes the spares that were last needed before then, unless a daemon keeps them. Gives their names.
    pub(crate) async fn remove_idle_spares(&self, before: Timestamp) -> PortResult<Vec<String>> {
        let name = self.spares_name();
        let Some(keeper) = self.claim(&name, LEASE).await? else { return Ok(Vec::new()) };
        let remove = async {
            let mut spares = self.value::<Spares>(&name).await?.unwrap_or_default();
            let mut removed = Vec::new();
            for (repo, settings) in spares.idle_since(before, self.policy()) {
                self.remove_spare(&repo, settings.as_ref()).await?;
                spares.forget(&repo.id);
                self.set_value(&name, &spares).await?;
                removed.push(format!("the spare of {}", repo.slug));
            }
            Ok(removed)
        };
        keeper.hold(remove).await.map_err(Refusal::into_port_error)
    }

    pub(crate) fn spares(&self) -> MutexGuard<'_, Spares> {
        locked(&self.shared.shelf.spares)
    }

    async fn take_spare(&self, at: &Workspace) -> PortResult<Option<Digest>> {
        let ready = || self.spares().ready(&at.repo.id, self.policy());
        if ready().is_none() {
            return Ok(None);
        }
        let lock = self.shared.shelf.moving(&at.repo);
        let _moving = match lock.try_lock() {
            Ok(guard) => guard,
            // An item that has a worktree does not wait for the spare.
            Err(_) if self.ports.git.is_intact(at).await? => return Ok(None),
            Err(_) => lock.lock().await,
        };
        let (installed, spare) = (ready(), self.spare_of(&at.repo));
        if installed.is_none() || !self.ports.git.take_spare(at, &spare).await? {
            return Ok(None);
        }
        self.spares().withdraw(&at.repo.id, self.now());
        Ok(installed)
    }

    async fn tend(&self, name: &str, most: usize, poll: &Mutex<Duration>) -> Result<(), Refusal> {
        let earlier = self.value::<Spares>(name).await?.unwrap_or_default();
        *locked(&self.shared.shelf.stored) = json!(earlier);
        self.spares().inherit(earlier);
        loop {
            let (engine, poll) = (self.current(), *locked(poll));
            let upkeep = self.spares().next(engine.policy(), most, poll, self.now());
            // Before the upkeep, so that no crash leaves a spare that nobody knows of.
            self.store_spares().await?;
            let (done, repo) = match &upkeep {
                Some(_) if self.is_killed().await? => continue,
                Some(Upkeep::Prepare(repo, settings)) => {
                    (engine.prepare(repo, settings).await, repo)
                }
                Some(Upkeep::Remove(repo, settings)) => {
                    (engine.remove_spare(repo, settings.as_ref()).await, repo)
                }
                None => {
                    self.sleep(HEARTBEAT).await;
                    continue;
                }
            };
            if let Err(error) = done {
                tracing::info!("could not see to the spare worktree of {}: {error}", repo.slug);
            }
        }
    }

    async fn store_spares(&self) -> PortResult<()> {
        let (current, stored) = (json!(*self.spares()), &self.shared.shelf.stored);
        if current != *locked(stored) {
            self.set_value(&self.spares_name(), &current).await?;
            *locked(stored) = current;
        }
        Ok(())
    }

    async fn prepare(&self, repo: &Repo, settings: &RepoPolicy) -> PortResult<()> {
        let (git, at) = (&self.ports.git, self.spare_of(repo));
        let base = settings.base.as_ref().unwrap_or(&repo.default_branch);
        let tip = git.fetch(repo, std::slice::from_ref(base)).await?.pop().flatten();
        let tip = tip.ok_or_else(|| PortError::not_found(format!("it has no branch {base}")))?;
        let is_there = self.spares().is_at(&repo.id, &tip, self.policy());
        if is_there && git.is_intact(&at).await? {
            return Ok(());
        }
        let note =
            |installed| self.spares().prepared(&repo.id, tip.clone(), &settings.setup, installed);

        // An item does well to wait for a checkout that changes a few files, but not for `setup`.
        let moving = self.shared.shelf.moving(repo).lock_owned().await;
        let installed = self.spares().ready(&repo.id, self.policy());
        let moving = installed.is_some().then_some(moving);
        self.clean_checkout(&at, &tip).await?;
        if installed.is_some() && installed == Some(git.dependencies(&at).await?) {
            note(installed);
            return Ok(());
        }
        self.spares().withdraw(&repo.id, self.now());
        drop(moving);
        // After a crash, it must not pass for ready.
        self.store_spares().await?;

        let setup = Commands { is_base_setup: true, ..commands(repo, settings, &settings.setup) };
        let (ran, installed) = self.install(&at, &setup, None).await?;
        note(installed);
        if let Some(why) = ran.failure.map(|it| text::command_failed("setup", &it)) {
            tracing::warn!("{} has no spare worktree: {why}", repo.slug);
        }
        Ok(())
    }

    async fn remove_spare(&self, repo: &Repo, settings: Option<&RepoPolicy>) -> PortResult<()> {
        let (git, at) = (&self.ports.git, self.spare_of(repo));
        let moving = self.shared.shelf.moving(repo).lock_owned().await;
        self.spares().withdraw(&repo.id, self.now());
        drop(moving);
        self.store_spares().await?;
        self.ports.shell.end_strays(&git.path(&at)).await?;
        if let Some(settings) = settings
            && git.is_intact(&at).await?
        {
            self.run_commands(&at, &commands(repo, settings, &settings.teardown)).await?;
        }
        git.remove(&at).await?;
        self.spares().forget(&repo.id);
        Ok(())
    }

    pub(crate) async fn clean_checkout(
        &self,
        at: &Workspace,
        commit: &Sha,
    ) -> PortResult<Checkout> {
        self.ports.shell.end_strays(&self.ports.git.path(at)).await?;
        self.ports.git.checkout(at, commit).await
    }

    fn spare_of(&self, repo: &Repo) -> Workspace {
        Workspace::spare(repo.clone(), &self.spares_name())
    }

    /// Each owner has its own spares, on each node of a fleet.
    fn spares_name(&self) -> String {
        self.own(&format!("spares/{}", self.settings.node.as_ref().map_or("", NodeId::as_str)))
    }
}

fn commands(repo: &Repo, settings: &RepoPolicy, lines: &[String]) -> Commands {
    let repo = RepoRef { id: repo.id.clone(), slug: settings.slug.clone() };
    Commands { lines: lines.to_vec(), repo, is_base_setup: false }
}
