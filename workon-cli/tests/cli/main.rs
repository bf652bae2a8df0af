//! The real `workon` binary, against the simulator on loopback.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

pub mod harness;
mod run;
