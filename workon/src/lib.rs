//! Take a Linear ticket to a merged GitHub pull request with a coding agent.
//!
//! [`Workon`] wires the [`Engine`] to GitHub, Linear, git, an agent and a SQLite store, from the
//! same config file and environment variables as the `workon` command.
//!
//! ```no_run
//! use workon::{WatchOptions, Workon};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let workon = Workon::from_env().await?;
//! let ticket = "ENG-12".parse()?;
//! workon.engine().watch(&ticket, WatchOptions::default()).await?;
//! let ending = workon.driver().run(&ticket).await?;
//! println!("{ending}");
//! # Ok(())
//! # }
//! ```
//!
//! | to | use |
//! |---|---|
//! | handle one event from your own dispatcher | [`Engine::handle`] |
//! | drive one item until it ends | [`Driver::run`] |
//! | drive everything, unattended | [`Driver::serve`] |
//! | be woken when CI ends | [`Workon::waits`] |
//! | replace the tracker, the agent or any other part | [`Builder`] and [`ports`] |
//! | add a forge or a tracker beside GitHub and Linear | [`services`] |
//! | leave out what you do not use | [`adapters`], without the default features |
//! | share the work between machines | `store.url`, with the feature `postgres` |
//! | take webhooks in your own axum app | `server::routes`, with the feature `server` |

pub mod adapters;
#[cfg(feature = "builder")]
mod builder;
#[cfg(feature = "builder")]
pub mod config;
#[cfg(feature = "builder")]
pub mod discover;
#[cfg(feature = "builder")]
pub mod doctor;
#[cfg(feature = "builder")]
mod error;
#[cfg(feature = "builder")]
pub mod import;
#[cfg(feature = "builder")]
pub mod init;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "builder")]
mod node;
#[cfg(feature = "builder")]
mod reload;
#[cfg(feature = "builder")]
mod review_bots;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "builder")]
pub mod services;
#[cfg(feature = "builder")]
mod transcripts;

#[cfg(feature = "builder")]
pub use builder::{Builder, Workon};
#[cfg(feature = "builder")]
pub use error::Error;
#[cfg(feature = "builder")]
pub use transcripts::{EntryKind, TranscriptEntry, TranscriptFile, Transcripts};
pub use workon_core::{
    Look, Notice, Settings, Timestamp, event, facts, id, item, log, outcome, policy, ports, redact,
    report, target,
};
pub use workon_engine::{
    Driver, Engine, Feeds, Freed, Inspector, IssueTracker, Operator, Refusal, Routes, RunEnd,
    Skipped, Spending, Stats, Trouble, WatchOptions, Watching, project, wait,
};
#[cfg(feature = "http")]
pub use workon_http::{Settings as HttpSettings, SystemClock};
#[cfg(feature = "builder")]
pub use workon_store::{Copied, PostgresUrl};
