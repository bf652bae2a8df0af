//! The repository's own commands.

use std::path::Path;

use async_trait::async_trait;

use super::PortResult;

/// Runs `setup`, `verify` and `teardown` commands, which run code that the agent wrote.
#[async_trait]
pub trait Shell: Send + Sync {
    /// Runs one shell command in a worktree, without workon's secrets.
    ///
    /// A command that fails or times out is a [`ShellOutput`], not an error. Dropping the future
    /// ends the command and all that it started.
    async fn run(&self, worktree: &Path, command: &str) -> PortResult<ShellOutput>;

    /// Ends any agent or command that a former driver left running in this worktree.
    async fn end_strays(&self, worktree: &Path) -> PortResult<()>;
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellOutput {
    /// Whether it exited with 0.
    pub success: bool,
    /// Its stdout and stderr together. If long, whole lines from the start and the end.
    pub output: String,
}
