//! Live progress.

use crate::log::LogEntry;

/// Hears what the engine does, as it does it. It must not block.
pub trait Observer: Send + Sync {
    /// Something happened to `item`, which is a ticket id or `owner/repo#12`.
    fn progress(&self, item: &str, progress: Progress<'_>);
}

/// One piece of progress. Secrets are already redacted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// An entry was added to the item's history.
    Logged(&'a LogEntry),
    /// The agent is doing this, such as `Edit src/cart.rs`.
    Agent(&'a str),
}

/// Hears nothing.
impl Observer for () {
    fn progress(&self, _: &str, _: Progress<'_>) {}
}
