//! Take a Linear ticket to a merged GitHub pull request with a coding agent.

pub mod config;
