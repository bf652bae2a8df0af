//! How the agent and the repository's commands are run.

use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// The part of the `[agent]` table that says what to run, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentSettings {
    /// Which agent. `None` is the first of Claude Code and Codex that is on `PATH`.
    pub kind: Option<AgentKind>,
    /// A program and its first arguments. For Claude Code and Codex it replaces the usual program.
    ///
    /// A relative path starts from workon's current folder, never from a worktree.
    pub command: Vec<String>,
    /// The model, for Claude Code and Codex.
    pub model: Option<String>,
    /// How long one agent run, or one shell command, may take.
    pub timeout: Duration,
    /// Further variables to pass through, by name.
    pub env: Vec<String>,
    /// Whether the operating system confines the agent and the commands.
    pub sandbox: bool,
    /// Whether confinement lets them use other programs' Unix sockets, and before Linux 7.1 any.
    pub unix_sockets: bool,
    /// Further paths that confinement hides, such as a file of variables.
    pub hidden: Vec<PathBuf>,
    /// Further paths that confinement leaves readable, such as a toolchain in the user's home.
    pub readable: Vec<PathBuf>,
    /// Further paths that confinement leaves writable, such as a `command` agent's own state.
    pub writable: Vec<PathBuf>,
}

impl Default for AgentSettings {
    /// Any agent, 45 minutes, confined.
    fn default() -> Self {
        Self {
            kind: None,
            command: Vec::new(),
            model: None,
            timeout: Duration::from_mins(45),
            env: Vec::new(),
            sandbox: true,
            unix_sockets: false,
            hidden: Vec::new(),
            readable: Vec::new(),
            writable: Vec::new(),
        }
    }
}

/// The agents that workon can drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Any program that reads a task on stdin and prints a verdict.
    Command,
}

impl fmt::Display for AgentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
