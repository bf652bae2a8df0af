//! Benchmarks of workon.
