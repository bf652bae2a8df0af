//! The rules, state machine and handlers of workon, over ports. No I/O.

pub mod event;
pub mod facts;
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

/// An instant. All of workon's times are in UTC.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
