//! What the world looks like: the values that ports return and rules read.

mod changes;
mod checks;
mod conversation;
mod pr;
mod project;
mod tally;
mod ticket;
mod timeline;

pub use changes::*;
pub use checks::*;
pub use conversation::*;
pub use pr::*;
pub use project::*;
pub use tally::*;
pub use ticket::*;
pub use timeline::*;
