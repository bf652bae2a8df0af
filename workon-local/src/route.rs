//! A route that is a command.

use std::{ffi::OsString, io, process::Stdio, time::Duration};

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    process::{Child, Command},
};
use workon_core::ports::{MAX_ANSWER_BYTES, PortError, PortResult, Route};

use crate::Runner;

/// How long its output may stay open after it has exited, held by something that it started.
const GRACE: Duration = Duration::from_millis(200);

/// Runs a command with each message on its stdin. Exit 0 accepts it.
///
/// The command is the user's own, so it is not confined, and gets every variable but those that
/// hold workon's secrets. What it leaves running after it exits is left alone.
pub struct CommandRoute {
    command: Vec<String>,
    vars: Vec<(OsString, OsString)>,
}

impl CommandRoute {
    /// A program and its arguments, with the runner's environment. Does no I/O.
    pub fn new(command: Vec<String>, runner: &Runner) -> Self {
        Self { command, vars: runner.env.named("*") }
    }

    fn start(&self) -> io::Result<Group> {
        let (program, args) = self.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.vars.clone()).process_group(0);
        // Programs repeat their arguments in their errors, and those may be secret.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().map(Group)
    }
}

#[async_trait]
impl Route for CommandRoute {
    async fn deliver(&self, message: &serde_json::Value) -> PortResult<String> {
        let failed = |error| PortError::misconfigured(format!("its command cannot run: {error}"));
        let mut group = self.start().map_err(failed)?;
        let (stdin, stdout) = (group.0.stdin.take(), group.0.stdout.take());
        let mut answer = Vec::new();
        // A command that reads nothing, or closes its output, is judged by its exit alone.
        let tell = async { stdin?.write_all(format!("{message}\n").as_bytes()).await.ok() };
        let hear = async {
            let mut kept = stdout?.take(MAX_ANSWER_BYTES as u64);
            while kept.read_buf(&mut answer).await.ok()? > 0 {}
            tokio::io::copy(kept.get_mut(), &mut tokio::io::sink()).await.ok()
        };
        let linger = async {
            _ = group.0.wait().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(tell, hear) } => {}
            () = linger => {}
        }
        match group.0.wait().await.map_err(failed)? {
            status if status.success() => Ok(String::from_utf8_lossy(&answer).into_owned()),
            status => Err(PortError::transient(format!("its command ended with {status}"))),
        }
    }
}

/// Ends a command that is given up on, with all that it started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child that has exited has no id.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
