//! A simulated GitHub, Linear, git and coding agent, for testing workon and what embeds it.
//!
//! A [`World`] is one model of everything outside workon. A test plays the people in it through
//! small handles, gives the code under test the world's ports, and asks the handles what happened.
//!
//! ```
//! use workon_core::facts::Conclusion;
//! use workon_sim::{Job, World};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let world = World::new();
//! let pr = world.repo().open_pr("feat/codes");
//! let thread = pr.thread("ana", "This can overflow.");
//! pr.check(Job::failed("test", "error[E0308]: mismatched types"));
//!
//! let forge = world.ports().forge;
//! let snapshot = forge.snapshot(&pr.pr_ref()).await?;
//! assert_eq!(snapshot.checks.all[0].conclusion, Some(Conclusion::Failure));
//!
//! forge.resolve(&pr.pr_ref(), &thread.id()).await?;
//! assert!(thread.is_resolved());
//! # Ok(())
//! # }
//! ```
//!
//! People are named by login. One that ends in `[bot]` is a bot, and [`GHOST`] is a deleted
//! account. A handle panics when a story asks for the impossible, such as merging a conflict.

mod clock;
pub mod conformance;
mod faults;
#[cfg(feature = "http")]
mod free_port;
mod gate;
#[cfg(feature = "http")]
pub mod gitea;
pub mod history;
#[cfg(feature = "http")]
pub mod http;
pub mod invariants;
#[cfg(feature = "http")]
pub mod live;
mod memory;
#[cfg(feature = "http")]
pub mod model;
#[cfg(feature = "http")]
pub mod postgres;
mod process;
mod script;
mod state;
mod story;
mod world;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use clock::SimClock;
pub use gate::{Call, Fault, Gate, Port};
pub use memory::{MemoryQueue, MemoryStore};
pub use process::{Crashed, Process};
pub use script::{ScriptedAgent, ScriptedShell, Turn, Worktree};
pub use state::{Build, FeedKind, Job, PushRecord, RerunRecord};
pub use story::{
    IssueHandle, PostHandle, PrBuilder, PrHandle, ProjectHandle, RepoHandle, SessionLog,
    ThreadHandle, TicketHandle,
};
pub use world::World;

/// The account that workon acts as, on the forge and in the tracker.
pub const ROBOT: &str = "robot";
/// Stands for a deleted account.
pub const GHOST: &str = "ghost";
/// The author of a commit that a workflow makes, which is no bot's account.
pub const WORKFLOW: &str = "github-actions";
/// The Codex review bot.
pub const CODEX: &str = "chatgpt-codex-connector[bot]";
/// The CodeRabbit review bot.
pub const CODERABBIT: &str = "coderabbitai[bot]";
/// The Copilot review bot.
pub const COPILOT: &str = "copilot-pull-request-reviewer[bot]";

/// Ignores poisoning, so that a failed assertion is the only panic that a test reports.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Parses a name that a story gave.
#[track_caller]
fn name<T: std::str::FromStr<Err = workon_core::id::InvalidId>>(text: &str) -> T {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}
