//! Time.

use std::time::Duration;

use async_trait::async_trait;

use crate::Timestamp;

/// Tells the time and waits.
#[async_trait]
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;

    /// Returns once that long has passed. Several sleeps may be under way at once.
    async fn sleep(&self, duration: Duration);
}
