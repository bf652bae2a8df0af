//! Checks that your own port keeps its contract. Each panics, as a test does, at the first breach.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> workon_core::ports::PortResult<()> {
//! # let world = workon_sim::World::new();
//! # let (my_store, my_forge, people) = (world.store().clone(), world.ports().forge, world.repo());
//! use workon_sim::conformance;
//!
//! conformance::store(&my_store).await?;
//! conformance::forge(&*my_forge, &people).await
//! # }
//! ```
//!
//! | port | always | where the service can do that |
//! |---|---|---|
//! | `Forge` | [`forge()`] | [`thread_resolution`], [`merge_queue`] |
//! | `Ci` | [`ci()`] | [`ci_jobs`] |
//! | `ForgeFeed` | [`forge_feed()`] | |
//! | `Tracker` | [`tracker()`] | [`sessions()`] |
//! | `TrackerFeed` | [`tracker_feed()`] | |
//! | `Issues` | those two, on an [`IssueTracker`](workon_engine::IssueTracker) that is made from it | |
//! | `Projects` | [`projects()`] | |
//! | `Git` | [`git()`] | |
//! | `Agent` | [`agent`] | |
//! | `Shell` | [`shell`] | [`shell_processes`] |
//! | `Store`, `JobQueue`, `Route`, `Clock` | [`store()`], [`queue()`], [`route()`], [`clock()`] | |
//!
//! A port cannot do all that people do, such as submit a review. A suite asks [`ForgePeople`] or
//! [`TrackerPeople`] for that. Implement them with a second account, and the same suites run
//! against a real server. The suites write, so give them a scratch repository and a scratch team.

mod ci;
mod clock;
mod forge;
mod forge_feed;
mod git;
mod people;
mod programs;
mod projects;
mod queue;
mod route;
mod sessions;
mod store;
mod tracker;
mod tracker_feed;

use std::time::Duration;

pub use ci::{ci, ci_jobs};
pub use clock::clock;
pub use forge::{forge, merge_queue, thread_resolution};
pub use forge_feed::forge_feed;
pub use git::git;
pub use people::{ForgePeople, TrackerPeople};
pub use programs::{FAILING_COMMAND, WRITING_COMMAND, agent, shell, shell_processes};
pub use projects::projects;
pub use queue::queue;
pub use route::route;
pub use sessions::sessions;
pub use store::store;
pub use tracker::tracker;
pub use tracker_feed::tracker_feed;
use workon_core::ports::{ErrorKind, PortResult};

/// How a call failed, if it did.
fn failure<T>(result: PortResult<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind)
}

/// Waits, for up to a minute, for something that another task or process does.
async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    for _ in 0..3000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never saw that {what}");
}
