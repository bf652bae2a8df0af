//! Pure rules: facts and policy in, a judgement out.

pub(crate) mod answers;
pub(crate) mod approval;
pub(crate) mod base;
pub(crate) mod bots;
pub(crate) mod capacity;
pub mod ci;
pub mod ci_log;
pub(crate) mod engagement;
pub(crate) mod feedback;
pub mod gates;
pub(crate) mod go_ahead;
pub(crate) mod posts;
pub(crate) mod queue;
pub(crate) mod review;
pub(crate) mod reviewers;
pub(crate) mod roles;
pub(crate) mod routing;
pub mod scope;
pub mod stage;
#[cfg(test)]
mod tests;
pub(crate) mod trailers;
pub(crate) mod triage;
