//! Everything that a person or the agent reads.

pub mod markdown;
pub mod naming;
