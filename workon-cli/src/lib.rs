//! The workon command.
