//! A lock between processes, which the system frees when its last holder dies.

use std::{
    fs::{self, File, TryLockError},
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use workon_core::ports::{PortError, PortResult};

use super::files::At;

const POLL: Duration = Duration::from_millis(15);

/// An exclusive lock on a file.
///
/// The gits that run under it hold it too. So whoever gets it knows that none of them is alive,
/// and that any `.lock` file of theirs is stale.
pub(super) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    pub async fn take(path: &Path, patience: Duration) -> PortResult<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all).at(path)?;
        let file = File::options().read(true).append(true).create(true).open(path).at(path)?;
        let wait = async {
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(()),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
                    Err(TryLockError::Error(error)) => return Err(error).at(path),
                }
            }
        };
        tokio::time::timeout(patience, wait).await.map_err(|_| {
            let path = path.display();
            PortError::transient(format!("another process has held {path} for {patience:?}"))
        })??;
        Ok(Self { file, path: path.to_owned() })
    }

    /// The locked file, filled with `input`. A child that has it as its stdin shares the lock.
    pub fn as_stdin(&self, input: &[u8]) -> PortResult<Stdio> {
        let fill = |mut file: File| {
            file.set_len(0)?;
            file.write_all(input)?;
            file.rewind()?;
            Ok(file.into())
        };
        self.file.try_clone().and_then(fill).at(&self.path)
    }
}
