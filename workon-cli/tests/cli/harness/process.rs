//! The binary while it runs, and what it left.

use std::{
    fmt, fs,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::comes_true;

/// A running command. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a command has printed, and how it ended.
pub struct Output {
    /// `None` if a signal ended it, or it is still running.
    pub code: Option<i32>,
    /// Its results.
    pub stdout: String,
    /// Its progress and diagnostics.
    pub stderr: String,
}

impl Running {
    /// Starts it with nothing on stdin.
    pub fn start(command: &mut Command) -> Self {
        Self::with_stdin(command, Stdio::null())
    }

    /// Starts it with this stdin. For a pipe, see [`stdin`](Self::stdin).
    pub fn with_stdin(command: &mut Command, stdin: impl Into<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Takes its piped stdin.
    pub fn stdin(&mut self) -> std::process::ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Output { code, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// Waits until something is so, and shows the output if the command ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut is_so: impl FnMut() -> bool) {
        comes_true(|| self.has_ended() || is_so());
        assert!(is_so(), "gave up waiting for {what}\n{}", self.output());
    }

    /// Waits for a whole line with this text, on either stream, and gives what follows the text.
    #[track_caller]
    pub fn await_line(&mut self, text: &str) -> String {
        let find = |running: &mut Self| {
            let Output { stdout, stderr, .. } = running.output();
            let rest = |it: String| Some(it.split_once(text)?.1.split_once('\n')?.0.to_owned());
            rest(stderr).or_else(|| rest(stdout))
        };
        comes_true(|| self.has_ended() || find(self).is_some());
        let Some(rest) = find(self) else { panic!("no line has {text:?}\n{}", self.output()) };
        rest
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(comes_true(|| self.has_ended()), "it did not end\n{}", self.output());
        self.output()
    }

    /// Presses Ctrl-C, and waits for it to end.
    #[track_caller]
    pub fn interrupt(self) -> Output {
        self.end_with(Signal::INT)
    }

    /// Kills it with no warning.
    #[track_caller]
    pub fn kill(self) -> Output {
        self.end_with(Signal::KILL)
    }

    /// Sends it a signal, and waits for it to end.
    #[track_caller]
    pub fn end_with(mut self, signal: Signal) -> Output {
        assert!(!self.has_ended(), "it had ended already\n{}", self.output());
        self.signal(signal);
        self.wait()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Output {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).wait()
    }

    /// Asserts that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self}");
        self
    }

    /// Its stdout, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let Ok(value) = serde_json::from_str(&self.stdout) else { panic!("not JSON\n{self}") };
        value
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            text.lines().try_for_each(|line| writeln!(f, "{name}: {line}"))?;
        }
        self.code.map_or(Ok(()), |code| writeln!(f, "exit: {code}"))
    }
}
