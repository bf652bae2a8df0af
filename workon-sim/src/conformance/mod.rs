//! Checks that your own port keeps its contract. Each panics, as a test does, at the first breach.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> workon_core::ports::PortResult<()> {
//! # let my_store = workon_sim::World::new().store().clone();
//! workon_sim::conformance::store(&my_store).await
//! # }
//! ```

mod store;
mod tracker;

pub use store::store;
pub use tracker::tracker;
