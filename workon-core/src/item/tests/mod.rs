//! Tables for what is remembered.

mod budget;
mod state;
mod watermark;
