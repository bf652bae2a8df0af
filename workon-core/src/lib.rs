//! The rules, state machine and handlers of workon, over ports. No I/O.
//!
//! An [`Engine`] is made from [`Ports`](ports::Ports) and a [`Policy`](policy::Policy). Whatever
//! makes it look, it goes the same way: observe, decide, act, record. Most programs get one from
//! the `workon` crate, which supplies the real adapters.

mod change;
mod decide;
mod engine;
pub mod event;
pub mod facts;
mod handlers;
pub mod id;
pub mod item;
pub mod log;
pub mod outcome;
pub mod policy;
pub mod ports;
pub mod redact;
pub mod rules;
pub mod target;
pub mod text;
mod write;

pub use engine::{Engine, Look, Refusal, WatchOptions, Watching};

/// An instant. All of workon's times are in UTC.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
