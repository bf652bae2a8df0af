//! Git, coding agents and shell commands for workon.
