//! What waits and notices share: named routes, retries, and records that are kept as documents.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Engine, Timestamp,
    ports::{Document, PortError, PortResult, Revision, Route},
};

/// The seconds to wait after each failure. One failure more than this is the last.
const BACK_OFF: [u64; 9] = [2, 5, 15, 30, 60, 120, 300, 900, 1800];
const PAGE: usize = 200;

/// An engine's routes.
#[derive(Clone, Default)]
pub struct Routes {
    /// Each route, by its name in lower case.
    pub by_name: BTreeMap<String, Arc<dyn Route>>,
    /// The name of the one that gets notices.
    pub notify: Option<String>,
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.by_name.keys();
        f.debug_struct("Routes").field("by_name", &names).field("notify", &self.notify).finish()
    }
}

/// When a message is next sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub at: Timestamp,
    pub failures: usize,
}

impl Attempt {
    pub fn first(at: Timestamp) -> Self {
        Self { at, failures: 0 }
    }

    /// The attempt that follows this one's failure, unless it was the tenth.
    pub fn next(self, now: Timestamp) -> Option<Self> {
        let pause = Duration::from_secs(*BACK_OFF.get(self.failures)?);
        Some(Self { at: now + pause, failures: self.failures + 1 })
    }
}

/// A record, with the revision that it was read at.
#[derive(Clone, Debug)]
pub(crate) struct Stored<T> {
    pub value: T,
    pub revision: Revision,
}

impl<T: DeserializeOwned> Stored<T> {
    fn parse(kind: &str, Document { key, body, revision }: Document) -> Option<Self> {
        // One damaged record must not hold up the others.
        let warn = |error: &_| tracing::warn!("skipped the stored {kind} {key}: {error}");
        serde_json::from_str(&body).inspect_err(warn).ok().map(|value| Self { value, revision })
    }
}

impl Engine {
    /// Makes one attempt, and gives the route's answer.
    pub(crate) async fn send(
        &self,
        route: &str,
        message: &serde_json::Value,
        patience: Duration,
    ) -> PortResult<String> {
        let Some(port) = self.routes().by_name.get(route) else {
            return Err(PortError::misconfigured(format!("the config has no [route.{route}]")));
        };
        let result = tokio::select! {
            biased;
            result = port.deliver(message) => result,
            () = self.ports().clock.sleep(patience) => {
                Err(PortError::transient(format!("it took over {} s", patience.as_secs())))
            }
        };
        result.map_err(|PortError { kind, message }| PortError {
            kind,
            message: format!("the route {route} failed: {}", self.redact(&message)),
        })
    }

    pub(crate) async fn record<T: DeserializeOwned>(
        &self,
        kind: &str,
        key: &str,
    ) -> PortResult<Option<Stored<T>>> {
        Ok(self.ports().store.document(kind, key).await?.and_then(|it| Stored::parse(kind, it)))
    }

    /// The records that were written since `seen`, oldest first. On success it moves past them.
    pub(crate) async fn records<T: DeserializeOwned>(
        &self,
        kind: &str,
        seen: &mut Revision,
    ) -> PortResult<Vec<Stored<T>>> {
        let (mut records, mut after) = (Vec::new(), *seen);
        loop {
            let page = self.ports().store.documents(kind, after, PAGE).await?;
            let is_last = page.len() < PAGE;
            after = page.last().map_or(after, |last| last.revision);
            records.extend(page.into_iter().filter_map(|it| Stored::parse(kind, it)));
            if is_last {
                *seen = after;
                return Ok(records);
            }
        }
    }
}

/// Text that Slack shows as it is, so that a title cannot mention a channel or forge a link.
pub(crate) fn for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
