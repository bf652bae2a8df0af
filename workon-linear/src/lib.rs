//! The Linear adapter of workon.

mod queries;

pub use queries::{QUERIES, SCHEMA};
