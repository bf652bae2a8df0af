//! Runs one git process.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::OnceCell,
};
use workon_core::{
    id::Sha,
    ports::{PortError, PortResult},
    redact::Redactor,
};

use super::{
    environment::{self, Environment},
    lock::Lock,
};

/// The mode of a submodule's entry, in a tree or in the index.
pub(super) const SUBMODULE: &str = "160000";
const OLDEST: (u32, u32) = (2, 39);
const MAX_OUTPUT: u64 = 1 << 30;
const MAX_REASON_CHARS: usize = 2000;

/// What all git processes share.
pub(super) struct Runner {
    pub environment: Environment,
    pub redactor: Redactor,
    pub timeout: Duration,
    version: OnceCell<(u32, u32)>,
}

impl Runner {
    pub fn new(caller: Environment, redactor: Redactor) -> Self {
        Self {
            environment: environment::for_git(caller),
            redactor,
            timeout: Duration::from_secs(30 * 60),
            version: OnceCell::new(),
        }
    }

    /// Prepares `git <words>`, split at spaces. Outside text goes through [`Call::arg`].
    pub fn call(&self, dir: &Path, words: &'static str) -> Call<'_> {
        Call {
            runner: self,
            dir: dir.to_owned(),
            name: words.split(' ').next().unwrap_or_default(),
            args: words.split(' ').map(OsString::from).collect(),
            environment: self.environment.clone(),
            input: Vec::new(),
            lock: None,
            filters: None,
            low_priority: false,
        }
    }

    pub async fn version(&self) -> PortResult<(u32, u32)> {
        let ask = || async {
            let output = self.call(Path::new("/"), "version").spawn().await?;
            let text = String::from_utf8_lossy(&output.stdout);
            let mut numbers = text.split([' ', '.', '\n']).filter_map(|word| word.parse().ok());
            let version = numbers.next().zip(numbers.next());
            version
                .filter(|version| *version >= OLDEST)
                .ok_or_else(|| unusable(&format!("found {:?}", text.trim())))
        };
        self.version.get_or_try_init(ask).await.copied()
    }
}

fn unusable(problem: &str) -> PortError {
    let (major, minor) = OLDEST;
    PortError::misconfigured(format!("workon needs git {major}.{minor} or later, but {problem}"))
        .with_remedy("Install it and put it on PATH.")
}

/// The user's filters as they are run in one worktree, once git has been asked for them.
pub(super) type Filters = OnceCell<Vec<(String, String)>>;

/// A git process to run.
pub(super) struct Call<'a> {
    runner: &'a Runner,
    dir: PathBuf,
    name: &'static str,
    args: Vec<OsString>,
    environment: Environment,
    input: Vec<u8>,
    lock: Option<&'a Lock>,
    filters: Option<&'a Filters>,
    low_priority: bool,
}

impl<'a> Call<'a> {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.into(), value.as_ref().to_owned());
        self
    }

    pub fn config(mut self, key: &str, value: &str) -> Self {
        environment::configure(&mut self.environment, key, value);
        self
    }

    pub fn within(mut self, dir: &Path) -> Self {
        dir.clone_into(&mut self.dir);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Makes the process keep the lock for as long as it lives, even if workon is killed.
    pub fn holding(mut self, lock: &'a Lock) -> Self {
        self.lock = Some(lock);
        self
    }

    /// Makes the user's filters start outside the folder, whose files they could otherwise run.
    pub fn distrusting(mut self, filters: &'a Filters) -> Self {
        self.filters = Some(filters);
        self
    }

    pub fn low_priority(self, low_priority: bool) -> Self {
        Self { low_priority, ..self }
    }

    /// Runs it, whatever its exit code.
    pub async fn output(mut self) -> PortResult<Output> {
        self.runner.version().await?;
        if let Some(filters) = self.filters {
            for (key, command) in filters.get_or_try_init(|| self.moved_filters()).await? {
                self = self.config(key, command);
            }
        }
        self.spawn().await
    }

    /// `./clean.sh` would be the worktree's file, and so might what `python -m` or `npx` loads.
    async fn moved_filters(&self) -> PortResult<Vec<(String, String)>> {
        let list = r"config -z --get-regexp ^filter\..*\.(clean|smudge|process)$";
        let list =
            Call { environment: self.environment.clone(), ..self.runner.call(&self.dir, list) };
        let output = list.spawn().await?;
        output.answer()?;
        let settings = fields(&output.stdout).map(String::from_utf8_lossy).filter_map(|setting| {
            let (key, command) = setting.split_once('\n')?;
            // Git LFS needs the worktree, and runs nothing from it.
            let stays = command.is_empty() || command.starts_with("git-lfs ");
            let leave = if stays { "" } else { r#"GIT_WORK_TREE="$PWD"; cd / || exit; "# };
            Some((key.to_owned(), format!("{leave}{command}")))
        });
        Ok(settings.collect())
    }

    /// Runs it, and gives what it printed if it succeeded.
    pub async fn run(self) -> PortResult<Vec<u8>> {
        let output = self.output().await?;
        if output.code == Some(0) { Ok(output.stdout) } else { Err(output.error()) }
    }

    pub async fn text(self) -> PortResult<String> {
        Ok(String::from_utf8_lossy(&self.run().await?).into_owned())
    }

    /// Runs a command that prints one object id.
    pub async fn id(self) -> PortResult<Sha> {
        object_id(&self.run().await?)
    }

    async fn spawn(self) -> PortResult<Output> {
        let Self { runner, name, .. } = self;
        tracing::debug!(args = ?self.args, dir = ?self.dir, "git");
        let stdin = match self.lock {
            Some(lock) => lock.as_stdin(&self.input)?,
            None => Stdio::piped(),
        };
        let mut command = Command::new("git");
        command.args(&self.args).current_dir(&self.dir).env_clear().envs(&self.environment);
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let broken = |error: io::Error| PortError::transient(format!("git {name}: {error}"));
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied if self.dir.is_dir() => {
                unusable(&format!("could not run it ({error})"))
            }
            _ => broken(error),
        })?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        if self.low_priority {
            crate::runner::lower_priority(&child);
        }

        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A git that stops reading says why itself.
                let _ = stdin.write_all(&self.input).await;
            }
            Ok(())
        };
        let finish = async {
            let ((), stdout, stderr) = tokio::try_join!(feed, drain(stdout), drain(stderr))?;
            Ok((child.wait().await?, stdout, stderr))
        };
        let Ok(finished) = tokio::time::timeout(runner.timeout, finish).await else {
            return Err(PortError::transient(format!(
                "git {name} did not finish within {:?}, and was stopped",
                runner.timeout
            )));
        };
        let (status, stdout, stderr) = finished.map_err(broken)?;
        group.0 = None;
        let stderr = runner.redactor.redact(&String::from_utf8_lossy(&stderr)).into_owned();
        Ok(Output { name, code: status.code(), stdout, stderr })
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await? as u64 == MAX_OUTPUT
    {
        return Err(io::Error::other("its output is over the limit of 1 GiB"));
    }
    Ok(bytes)
}

/// Kills an unfinished git and its children when dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// How a git process ended.
pub(super) struct Output {
    name: &'static str,
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    /// Already redacted.
    pub stderr: String,
}

impl Output {
    /// The failure, in git's words.
    pub fn error(&self) -> PortError {
        PortError::transient(format!("git {} failed: {}", self.name, excerpt(&self.stderr)))
    }

    /// The answer of a command that exits with 0 for yes and 1 for no.
    pub fn answer(&self) -> PortResult<bool> {
        match self.code {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(self.error()),
        }
    }
}

/// The end of a redacted text, where git puts the cause.
pub(super) fn excerpt(text: &str) -> &str {
    let start = text.char_indices().nth_back(MAX_REASON_CHARS).map_or(0, |(at, _)| at);
    text[start..].trim()
}

/// Reads the id of a commit, tree or blob from git's output.
pub(super) fn object_id(bytes: &[u8]) -> PortResult<Sha> {
    let id = String::from_utf8_lossy(bytes).parse();
    id.map_err(|error| PortError::transient(format!("unexpected output from git: {error}")))
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == 0).map(|field| field.strip_suffix(&[0]).unwrap_or(field))
}

/// Splits `<words>\t<path>`, the shape in which git lists a tree or an index.
pub(super) fn words_and_path(field: &[u8]) -> Option<([&str; 3], &[u8])> {
    let (words, path) = field.split_at(field.iter().position(|byte| *byte == b'\t')?);
    let words: Vec<_> = str::from_utf8(words).ok()?.split(' ').collect();
    Some((words.try_into().ok()?, &path[1..]))
}
