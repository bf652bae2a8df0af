//! The GitHub adapter of workon.
