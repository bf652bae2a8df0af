//! Keeping the disk's use bounded.

use std::time::Duration;

use serde::Serialize;
use workon_core::{
    Timestamp, Trigger,
    outcome::Outcome,
    ports::{PortResult, Record},
};

use crate::{Engine, documents::Reach};

/// A worktree that no change has used for this long is removed without being asked.
const IDLE: Duration = Duration::from_hours(7 * 24);
pub(crate) const TIDY_EVERY: Duration = Duration::from_hours(1);

/// What [`collect_garbage`](crate::Operator::collect_garbage) did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Freed {
    /// The items whose worktrees were removed, and the spares, by name.
    pub worktrees: Vec<String>,
    /// The items whose worktrees stay, each with why.
    pub kept: Vec<(String, String)>,
    /// How much of the package caches was removed.
    pub cache_bytes: u64,
}

impl Engine {
    /// Tidies once an hour on each machine. A failure is only a warning.
    pub(crate) async fn tidy_if_due(&self) {
        let node = self.settings.node.as_ref().map_or("", |node| node.as_str());
        let (name, now) = (format!("tidied/{node}"), self.now());
        let tidy = async {
            let last: Option<Timestamp> = self.value(&name).await?;
            if last.is_none_or(|at| now >= at + TIDY_EVERY) && !self.is_killed().await? {
                self.set_value(&name, now).await?;
                self.tidy(now - IDLE).await?;
            }
            PortResult::Ok(())
        };
        if let Err(error) = tidy.await {
            tracing::warn!("could not tidy up: {error}");
        }
    }

    pub(crate) async fn tidy(&self, unused_since: Timestamp) -> PortResult<Freed> {
        let (engine, mut freed) = (self.current(), Freed::default());
        let idle = |Record { item, .. }| {
            let since = item.idle_worktree(self.settings.node.as_ref())?;
            (since <= unused_since).then(|| (item.name(), item.lookup()))
        };
        for (name, alias) in self.all_items(Reach::Recent, idle).await?.into_iter().flatten() {
            let report = engine.look(alias, Trigger::Tidy).await.report;
            match report.outcome {
                Outcome::Acted => freed.worktrees.push(name),
                _ => freed.kept.push((name, report.note)),
            }
        }
        freed.worktrees.extend(engine.remove_idle_spares(unused_since).await?);
        Ok(Freed { cache_bytes: engine.ports.shell.tidy().await?, ..freed })
    }
}
