//! The adapter against small mocks of GitHub on loopback.

#![allow(clippy::unwrap_used)]

mod app;
mod ci;
mod feed;
mod fixtures;
mod forge;
mod mock;
mod snapshot;
