//! Carries out workon's state machine and its plan, through the ports.
//!
//! An [`Engine`] takes one look at a time: it steps an item's machine, stores the item and carries
//! out each effect. A [`Driver`] decides when, by carrying out the orders of a plan. Every decision
//! is in `workon-core`. Most programs use the `workon` crate, which supplies the real adapters.

mod agents;
mod briefing;
mod commands;
mod documents;
mod driver;
mod engine;
mod error;
mod executor;
mod health;
mod inspect;
mod issues;
mod lease;
mod look;
mod operator;
mod outbox;
mod perform;
mod progress;
pub mod project;
mod report;
mod sentence;
mod spares;
mod switches;
mod tidy;
pub mod wait;

pub use agents::Spending;
pub use driver::{Driver, Feeds, RunEnd, Stats};
pub use engine::Engine;
pub use error::Refusal;
pub use health::Trouble;
pub use inspect::Inspector;
pub use issues::IssueTracker;
pub use operator::Operator;
pub use outbox::Routes;
pub use switches::{WatchOptions, Watching};
pub use tidy::Freed;
pub use workon_core::plan::Skipped;
