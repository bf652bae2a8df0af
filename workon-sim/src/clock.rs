//! Time that a test controls.

use std::time::Duration;

use async_trait::async_trait;
use tokio::{sync::watch, time::Instant};
use workon_core::{Timestamp, ports::Clock};

/// Tokio's time, plus whatever has been [skipped](Self::advance).
///
/// Under `#[tokio::test(start_paused = true)]` it stands still while any task can run, and then
/// jumps to the end of the shortest sleep. On any other runtime it runs at the real pace.
#[derive(Clone, Debug)]
pub struct SimClock {
    origin: Instant,
    /// The time at `origin`, which each skip moves forward.
    start: watch::Sender<Timestamp>,
}

impl SimClock {
    /// A clock that shows `start` now. Make it inside the runtime that will use it.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { origin: Instant::now(), start: watch::Sender::new(start) }
    }

    /// Skips ahead at once, ending every sleep that falls due.
    pub fn advance(&self, by: Duration) {
        self.start.send_modify(|start| *start = later(*start, by));
    }
}

#[async_trait]
impl Clock for SimClock {
    fn now(&self) -> Timestamp {
        later(*self.start.borrow(), self.origin.elapsed())
    }

    async fn sleep(&self, duration: Duration) {
        let mut skips = self.start.subscribe();
        let until = later(self.now(), duration);
        tokio::task::yield_now().await;
        while let Some(left) = (until - self.now()).to_std().ok().filter(|left| !left.is_zero()) {
            let _ = tokio::time::timeout(left, skips.changed()).await;
        }
    }
}

/// Adds without overflowing, since "for ever" is often spelled `Duration::MAX`.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    let sum = chrono::TimeDelta::from_std(by).ok().and_then(|by| time.checked_add_signed(by));
    sum.unwrap_or(Timestamp::MAX_UTC)
}
