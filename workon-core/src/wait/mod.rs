//! Durable waits for a pull request's CI or merge queue.
//!
//! A wait is [registered](Waits::register) by anyone, watched by [`Waits::serve`], and ends
//! once. Its [`Verdict`] is stored, and then delivered to a [`Route`](crate::ports::Route).
//!
//! ```text
//! waiting ──> ended, delivery due ──> resumed
//!    │              │       └───────> skipped ──> cleared
//!    └── cancel ────┴───────────────> withdrawn
//! ```

mod board;
mod foreground;
mod judge;
mod list;
mod record;
mod register;
mod repo;
mod serve;
#[cfg(test)]
mod tests;
mod verdict;

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use list::{Fired, Listed, Live, Pending};
pub use record::{InvalidSource, Source, WaitId};
pub use register::{Receipt, Request};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Notify;
pub use verdict::{Outcome, Reason, Verdict};

use self::record::Wait;
use crate::{
    Engine, Timestamp,
    delivery::Stored,
    facts::Signal,
    ports::{DocumentWrite, Expect, ForgeFeed, PortError, PortResult},
};

/// How long a wait lasts unless its caller says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_hours(6);
/// The longest that a wait may last.
pub const MAX_TIMEOUT: Duration = Duration::from_hours(7 * 24);
/// How many characters a summary may have.
pub const MAX_SUMMARY: usize = 200;
/// Once an owner has this many live waits, more are refused.
pub const MAX_LIVE: usize = 5000;

/// The kind of the documents that hold waits.
const KIND: &str = "wait";

/// The waits of an engine's owner. Clones share their state.
#[derive(Clone)]
pub struct Waits {
    engine: Engine,
    feed: Arc<dyn ForgeFeed>,
    poll: Duration,
    signals: Arc<(Mutex<Vec<Signal>>, Notify)>,
}

/// Why a request about a wait was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// The request is wrong, and would be again.
    #[error("{0}")]
    Validation(String),
    /// Nothing would deliver the outcome.
    #[error("{0}")]
    RouteUnavailable(String),
    /// The store failed or is full, or the forge could not be asked. A retry may succeed.
    #[error("{0}")]
    Registry(String),
}

impl Refused {
    /// Its name for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Validation(_) => "validation",
            Self::RouteUnavailable(_) => "route-unavailable",
            Self::Registry(_) => "registry-error",
        }
    }

    /// The refusal of a value that could not be read.
    pub fn invalid(error: impl fmt::Display) -> Self {
        Self::Validation(error.to_string())
    }
}

impl From<PortError> for Refused {
    fn from(error: PortError) -> Self {
        Self::Registry(error.message)
    }
}

/// An answer for a program: `ok`, and then the value's fields, or `code` and `message`.
pub fn reply(answer: &Result<impl Serialize, Refused>) -> serde_json::Value {
    #[derive(Serialize)]
    struct Accepted<T> {
        ok: bool,
        #[serde(flatten)]
        value: T,
    }
    match answer {
        Ok(value) => json!(Accepted { ok: true, value }),
        Err(why) => json!({ "ok": false, "code": why.code(), "message": why.to_string() }),
    }
}

impl Waits {
    /// Waits that use this engine's store, forge and routes, and ask this feed this often.
    pub fn new(engine: Engine, feed: Arc<dyn ForgeFeed>, poll: Duration) -> Self {
        Self { engine, feed, poll, signals: Arc::default() }
    }

    fn now(&self) -> Timestamp {
        self.engine.ports().clock.now()
    }

    fn is_ours(&self, wait: &Wait) -> bool {
        self.engine.policy().owner.as_ref() == Some(&wait.owner)
    }

    async fn find(&self, id: &WaitId) -> PortResult<Option<Stored<Wait>>> {
        // It can move from the first key to the second, and never back.
        for key in [id.live_key(), id.as_str()] {
            let found = self.engine.record::<Wait>(KIND, key).await?;
            if let Some(found) = found.filter(|it| it.value.id == *id && self.is_ours(&it.value)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Creates, changes or removes a wait. `false` if someone else has written it meanwhile.
    async fn replace(&self, old: Option<&Stored<Wait>>, new: Option<&Wait>) -> PortResult<bool> {
        let removal = old.map(|old| DocumentWrite {
            key: old.value.key().into(),
            body: None,
            expect: Expect::At(old.revision),
        });
        let write = new.map(|new| DocumentWrite {
            key: new.key().into(),
            body: Some(json!(new).to_string()),
            expect: if old.is_some() { Expect::Any } else { Expect::Absent },
        });
        let writes: Vec<_> = removal.into_iter().chain(write).collect();
        self.engine.ports().store.put_documents(KIND, &writes).await
    }

    /// Changes a stored wait, starting again whenever another process gets in between.
    async fn change(&self, id: &WaitId, change: impl Fn(&mut Wait)) -> PortResult<Option<Wait>> {
        while let Some(old) = self.find(id).await? {
            let mut new = old.value.clone();
            change(&mut new);
            if new == old.value || self.replace(Some(&old), Some(&new)).await? {
                return Ok(Some(new));
            }
        }
        Ok(None)
    }
}

impl fmt::Debug for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waits").field("poll", &self.poll).finish_non_exhaustive()
    }
}
