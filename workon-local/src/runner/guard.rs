//! Ends all that a run started, even after workon has been killed.
//!
//! A guard is a small shell script that leads the run's process group and waits on a pipe from
//! workon. The system closes that pipe however workon ends, so one mechanism serves a normal end,
//! a timeout, a dropped future and `SIGKILL`.

use std::{fs, io, path::Path, process::Stdio};

use tokio::process::{Child, Command};
use uuid::Uuid;

use super::{Environment, private_folder};

/// The variable that marks a run's processes, including those that leave its group.
const MARK: &str = "WORKON_RUN";

/// Watches over one run. Dropping it ends the run.
pub(super) struct Guard {
    child: Child,
    run: Uuid,
}

impl Guard {
    /// Starts the guard of a new run, and leaves a record of the run in the folder.
    pub fn start(records: &Path, env: &Environment) -> io::Result<Self> {
        let run = Uuid::new_v4();
        let guard = Self::of(run, records, env)?;
        private_folder(records)?;
        fs::write(records.join(run.to_string()), "")?;
        Ok(guard)
    }

    /// Ends every run that has a record in the folder.
    pub async fn end_all(records: &Path, env: &Environment) -> io::Result<()> {
        let entries = match fs::read_dir(records) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        for run in entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            // The run's own guard may be at work too, and takes this one for part of the run.
            if !(Self::of(run, records, env)?.end().await?
                || Self::of(run, records, env)?.end().await?)
            {
                return Err(io::Error::other(format!(
                    "end the processes that have {MARK}={run} in their environment, and delete {}",
                    records.display()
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

    fn of(run: Uuid, records: &Path, env: &Environment) -> io::Result<Self> {
        // The system's tools come first: others on PATH may be anything.
        let path = ["/usr/bin".into(), "/bin".into()].into_iter().chain(env.search_path());
        let child = Command::new("/bin/sh")
            .args(["-c", r#"eval "$GUARD""#, "workon-guard"])
            .arg(std::path::absolute(records)?.join(run.to_string()))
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
