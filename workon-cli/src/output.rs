//! Results go to stdout, and everything else to stderr.
//!
//! A reader that has gone away, as `head` does, is no reason to stop halfway through a step.

use std::{
    fmt::Display,
    io::{self, Write as _},
};

use serde::Serialize;
use tracing_subscriber::{
    filter::Targets, layer::SubscriberExt as _, util::SubscriberInitExt as _,
};

pub fn print(result: impl Display) {
    _ = writeln!(io::stdout().lock(), "{result}");
}

pub fn say(diagnostic: impl Display) {
    _ = writeln!(io::stderr().lock(), "{diagnostic}");
}

/// Prints JSON on one line.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string(value).map(print)
}

/// Prints JSON for a person and a program alike.
pub fn json(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string_pretty(value).map(print)
}

/// Shows the warnings of workon's own crates, which keep secrets out of them.
pub fn log_warnings() {
    let format =
        tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).without_time();
    tracing_subscriber::registry()
        .with(format)
        .with(Targets::new().with_target("workon", tracing::Level::WARN))
        .init();
}
