//! Whole projects, worked through in dependency order.
//!
//! A [`Portfolio`] is the stored graph and a [`Load`] the running work. [`schedule`] is a pure
//! function from the two to [`WorkOrder`]s, which the engine or an embedder carries out. [`queue`]
//! and [`statuses`] show the same decisions to people.

pub(crate) mod capacity;
mod dag;
mod draw;
mod graph;
mod load;
mod portfolio;
mod review;
mod scan;
mod schedule;
mod status;
mod streak;

pub use draw::{dot, mermaid};
pub use graph::MilestoneGate;
pub use load::Load;
pub use portfolio::{Index, Injection, Portfolio, UnknownProject};
pub use review::{MilestoneReview, ReviewNext, ReviewTransition};
pub use scan::Scan;
pub(crate) use scan::Sweep;
pub use schedule::{Carried, WorkOrder, schedule};
pub use status::{
    MilestoneStatus, ProjectStatus, Queued, TicketStanding, TicketStatus, queue, statuses,
};
pub use streak::Streaks;
