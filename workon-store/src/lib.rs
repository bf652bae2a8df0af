//! The SQL store of workon.
