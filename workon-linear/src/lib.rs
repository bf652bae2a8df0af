//! The Linear adapter of workon.
