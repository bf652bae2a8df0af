//! The rules, state machine and handlers of workon, and the ports that they need. No I/O.
//!
//! [`step`] is the state machine of one item, and [`plan::Plan`] decides when to look at which.
//! `workon-engine` carries both out through the [`ports`]. Most programs use the `workon` crate,
//! which supplies the real adapters.

/// Shows a unit variant by the name that it has in JSON.
macro_rules! display_as_serialized {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

pub mod agent;
mod answered;
mod branch;
mod decide;
pub mod dialect;
pub mod effect;
pub mod event;
pub mod facts;
#[cfg(test)]
mod fixture;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handlers;
pub mod id;
pub mod item;
mod job;
mod known_bots;
pub mod log;
mod look;
pub mod markdown;
mod notice;
pub mod outcome;
pub mod plan;
pub mod policy;
pub mod ports;
pub mod project;
pub mod redact;
pub mod report;
pub mod rules;
pub mod spares;
mod step;
pub mod target;
pub mod text;
pub mod wait;

pub use look::{Keep, Look, Machine, Settings, Trigger};
pub use notice::{Attempt, Notice};
pub use step::{Input, Interruption, Next, Transition, step};

/// An instant. All of workon's times are in UTC.
pub type Timestamp = chrono::DateTime<chrono::Utc>;

/// Property tests are quick, and the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Text made of these pieces, which finds a parser's corners sooner than random text does.
#[cfg(test)]
fn text_of(pieces: &'static [&'static str]) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::{collection::vec, sample::select, strategy::Strategy as _};
    vec(select(pieces), 0..40).prop_map(|pieces| pieces.concat())
}
