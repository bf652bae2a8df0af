//! Ends all that a run started, even after workon has been killed.
//!
//! A guard is a small shell script that leads the run's process group and waits on a pipe from
//! workon. The system closes that pipe however workon ends, so one mechanism serves a normal end,
//! a timeout, a dropped future and `SIGKILL`.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::{Child, Command};
use uuid::Uuid;
use workon_core::id::Digest;

use super::{Environment, private_folder};
use crate::sandbox::resolve;

/// The variable that marks a run's processes, including those that leave its group.
const MARK: &str = "WORKON_RUN";

/// The runs that may still be alive in one worktree: an empty file for each, outside the worktree.
pub(super) struct Records {
    folder: PathBuf,
    prefix: String,
}

impl Records {
    pub fn of(home: &Path, worktree: &Path) -> Self {
        let worktree = Digest::of([resolve(worktree).as_os_str().as_encoded_bytes()]);
        Self { folder: resolve(home).join("running"), prefix: format!("{worktree}.") }
    }

    fn file(&self, run: Uuid) -> PathBuf {
        self.folder.join(format!("{}{run}", self.prefix))
    }

    fn runs(&self) -> io::Result<Vec<Uuid>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            files => files?.collect::<io::Result<_>>()?,
        };
        let run = |name: OsString| name.to_str()?.strip_prefix(&self.prefix)?.parse().ok();
        Ok(files.iter().filter_map(|file| run(file.file_name())).collect())
    }
}

/// Watches over one run. Dropping it ends the run.
pub(super) struct Guard {
    child: Child,
    run: Uuid,
}

impl Guard {
    /// Starts the guard of a new run, and leaves a record of the run.
    pub fn start(records: &Records, env: &Environment) -> io::Result<Self> {
        let run = Uuid::new_v4();
        let guard = Self::of(run, records, env)?;
        private_folder(&records.folder)?;
        fs::write(records.file(run), "")?;
        Ok(guard)
    }

    /// Ends every run that has a record.
    pub async fn end_all(records: &Records, env: &Environment) -> io::Result<()> {
        for run in records.runs()? {
            // The run's own guard may be at work too, and takes the first for part of the run.
            if !(Self::of(run, records, env)?.end().await?
                || Self::of(run, records, env)?.end().await?)
            {
                return Err(io::Error::other(format!(
                    "end the processes that have {MARK}={run} in their environment, and delete {}",
                    records.file(run).display()
                )));
            }
        }
        Ok(())
    }

    /// Makes what the command starts a part of the run.
    pub fn enlist(&self, command: &mut Command) {
        let group = self.child.id().and_then(|id| id.try_into().ok());
        command.env(MARK, self.run.to_string()).process_group(group.unwrap_or(0));
    }

    /// Ends the run, and tells whether all of it is known to be gone.
    pub async fn end(&mut self) -> io::Result<bool> {
        drop(self.child.stdin.take());
        Ok(self.child.wait().await?.success())
    }

    fn of(run: Uuid, records: &Records, env: &Environment) -> io::Result<Self> {
        // The system's tools come first: others on PATH may be anything.
        let path = ["/usr/bin".into(), "/bin".into()].into_iter().chain(env.search_path());
        let child = Command::new("/bin/sh")
            .args(["-c", r#"eval "$GUARD""#, "workon-guard"])
            .arg(records.file(run))
            .env_clear()
            .env("GUARD", include_str!("guard.sh"))
            .env("PATH", std::env::join_paths(path).map_err(io::Error::other)?)
            .env(MARK, run.to_string())
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { child, run })
    }
}
