//! A simulated GitHub, Linear and coding agent for testing workon.
