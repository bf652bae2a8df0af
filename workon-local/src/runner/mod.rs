//! Runs programs that workon does not trust: without its secrets, confined, and never for ever.

mod environment;
mod guard;
mod lines;
mod process;
mod settings;

use std::{
    ffi::OsString,
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use workon_core::{
    ports::{Clock, PortError, PortResult},
    redact::Redactor,
};

pub(crate) use self::{
    environment::{Environment, is_among, names_secret},
    process::{Exit, Heard, Stream},
};
use self::{
    guard::{Guard, Records},
    process::Process,
};
use crate::sandbox::{self, Access, Protection, Sandbox};
pub use settings::{AgentKind, AgentSettings};

/// What the agent and the shell have in common: settings, environment and confinement.
///
/// Clones are cheap. Hand one to [`LocalAgent`](crate::LocalAgent) and one to
/// [`LocalShell`](crate::LocalShell).
#[derive(Clone)]
pub struct Runner {
    pub(crate) home: Arc<Path>,
    pub(crate) settings: Arc<AgentSettings>,
    pub(crate) env: Arc<Environment>,
    pub(crate) redactor: Redactor,
    pub(crate) clock: Arc<dyn Clock>,
}

/// One program to run in a worktree.
#[derive(Default)]
pub(crate) struct Job {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub stdin: Vec<u8>,
    /// Variables on top of the allow-list.
    pub env: Vec<(OsString, OsString)>,
    /// Where its confinement differs from the usual.
    pub access: Vec<(PathBuf, Access)>,
}

impl Runner {
    /// Takes workon's home and the whole environment, such as [`std::env::vars_os`]. Does no I/O.
    ///
    /// The redactor should already know workon's own secrets: a variable that holds one is never
    /// passed on. It learns the keys that are passed on here, so make one runner for a redactor.
    pub fn new(
        home: &Path,
        settings: AgentSettings,
        env: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        redactor: Redactor,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let vars = env.into_iter().map(|(name, value)| (name.into(), value.into()));
        let env = Environment::new(vars, &settings.env, &redactor);
        Self {
            home: home.into(),
            settings: Arc::new(settings),
            env: Arc::new(env),
            redactor,
            clock,
        }
    }

    /// What confinement gives here, or `None` if it is off. Fails if this system has none.
    pub fn protection(&self) -> PortResult<Option<Protection>> {
        let AgentSettings { sandbox, unix_sockets, .. } = *self.settings;
        sandbox.then(|| sandbox::protection(unix_sockets)).transpose()
    }

    /// Runs the job to its end, giving each line of its output to `hear`, not yet redacted.
    pub(crate) async fn run(
        &self,
        worktree: &Path,
        job: Job,
        hear: impl FnMut(Stream, &str) -> Heard,
    ) -> PortResult<Exit> {
        self.protection()?;
        if !worktree.is_dir() {
            return Err(PortError::not_found(format!("no worktree at {}", worktree.display())));
        }
        let cannot_start = failed(format!("start {}", job.program.display()));
        let sandbox = self.sandbox(worktree, &job).await.map_err(failed("set up the sandbox"))?;
        let guard =
            Guard::start(&Records::of(&self.home, worktree), &self.env).map_err(&cannot_start)?;
        let process = Process::start(worktree, &job, &self.env, sandbox.as_ref(), guard)
            .map_err(&cannot_start)?;
        let exit = process.supervise(&job.stdin, self.settings.timeout, &*self.clock, hear).await;
        // An error would say that it never ran, and no budget would count it.
        Ok(exit.unwrap_or_else(|error| Exit::Lost(error.kind())))
    }

    /// Ends whatever any workon process has running in the worktree.
    pub(crate) async fn end_strays(&self, worktree: &Path) -> PortResult<()> {
        Guard::end_all(&Records::of(&self.home, worktree), &self.env)
            .await
            .map_err(failed(format!("end what is still running in {}", worktree.display())))
    }

    async fn sandbox(&self, worktree: &Path, job: &Job) -> io::Result<Option<Sandbox>> {
        if !self.settings.sandbox {
            return Ok(None);
        }
        let (runner, mut own) = (self.clone(), job.access.clone());
        own.push((worktree.to_owned(), Access::Write));
        let prepare = move || Sandbox::prepare(&runner, &own);
        tokio::task::spawn_blocking(prepare).await?.map(Some)
    }
}

/// Makes a folder, and any that are missing above it, for this user alone.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Words an I/O error as "could not ...".
pub(crate) fn failed(what: impl std::fmt::Display) -> impl Fn(io::Error) -> PortError {
    move |error| {
        let message = format!("could not {what}: {error}");
        match error.kind() {
            io::ErrorKind::InvalidData
            | io::ErrorKind::InvalidInput
            | io::ErrorKind::PermissionDenied => PortError::misconfigured(message),
            _ => PortError::transient(message),
        }
    }
}
