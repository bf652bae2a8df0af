//! The real time.

use std::time::Duration;

use async_trait::async_trait;
use workon_core::{Timestamp, ports::Clock};

/// The machine's clock. Its sleeps need a tokio runtime.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        chrono::Utc::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
