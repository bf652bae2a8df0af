//! The ways in which tools of this kind are known to fail, each named after its kind.

mod ci;
mod logs;
mod reviews;
mod services;
mod work;
