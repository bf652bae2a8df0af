//! Everything that a person or the agent reads.
