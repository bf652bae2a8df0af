//! A SQLite file: opening it, sharing it, and making sense of its errors.

use std::{
    fs::{DirBuilder, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::Mutex,
    time::{Duration, Instant},
};

use sqlx::{AssertSqlSafe, Executor, error::DatabaseError};

use crate::{
    connection::AnyConnection,
    dialect::is_sqlite,
    fault::{Fault, Result},
};

/// How long a write waits for another process to finish its own.
pub const LOCK_WAIT: Duration = Duration::from_secs(10);

/// Connects to the file, which is created empty if it is missing. Nothing is written to it.
pub(crate) async fn connect(path: &Path) -> Result<AnyConnection> {
    let mut db = open(path).await?;
    // Without `fullfsync`, macOS leaves a commit in the drive's cache.
    // The first process to connect reads all of a log that was left, so the log is kept short.
    let settings = format!(
        "PRAGMA busy_timeout = {}; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8388608; \
         PRAGMA wal_autocheckpoint = 256",
        LOCK_WAIT.as_millis()
    );
    db.execute(AssertSqlSafe(settings)).await?;
    Ok(db)
}

#[cfg(feature = "sqlite")]
async fn open(path: &Path) -> Result<AnyConnection> {
    create_private(path)?;
    // SQLite's thread can then hand over a whole page of items without waiting for the reader.
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(path).row_buffer_size(256);
    Ok(AnyConnection::open(options).await?)
}

#[cfg(not(feature = "sqlite"))]
async fn open(_: &Path) -> Result<AnyConnection> {
    Err(Fault::Unsupported("sqlite"))
}

/// SQLite gives its other files the mode of this one.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops all of this process's locks on it, so no thread may connect meanwhile.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Turns on the write-ahead log, with which readers and the writer never wait for each other.
pub(crate) async fn share(db: &mut AnyConnection) -> Result<()> {
    if !is_sqlite(db) {
        return Ok(());
    }
    let began = Instant::now();
    loop {
        // Of several processes that do this at once, all but one fail without waiting.
        match db.execute("PRAGMA journal_mode = WAL").await.map_err(Fault::from) {
            Err(Fault::Locked) if began.elapsed() < LOCK_WAIT => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            done => return done.map(drop),
        }
    }
}

/// Reads every page and index, and fails on the first that is damaged.
pub(crate) async fn check_integrity(db: &mut AnyConnection) -> Result<()> {
    if !is_sqlite(db) {
        return Ok(());
    }
    let finding: String = sqlx::query_scalar("PRAGMA integrity_check(1)").fetch_one(db).await?;
    if finding == "ok" { Ok(()) } else { Err(Fault::Damaged(finding)) }
}

/// Sorts an error by its result code, as listed at <https://sqlite.org/rescode.html>.
pub(crate) fn fault(error: &dyn DatabaseError) -> Fault {
    let extended: u32 = error.code().and_then(|code| code.parse().ok()).unwrap_or_default();
    let message = error.message().to_owned();
    match extended & 0xff {
        5 | 6 | 15 => Fault::Locked,
        3 | 8 | 14 => Fault::Inaccessible(message),
        // 1 is a statement that does not fit the tables, which only damage to them can cause.
        1 | 11 | 26 => Fault::Damaged(message),
        13 => Fault::Full,
        _ => Fault::Failed(message),
    }
}
