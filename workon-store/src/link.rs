//! The connection to a database, which is made anew whenever a server has broken it.

use std::{
    fmt,
    path::PathBuf,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use tokio::time::timeout;

use crate::{
    LOCK_WAIT, PostgresUrl,
    connection::AnyConnection,
    dialect::{self, Outlasts},
    fault::{Fault, Result},
    format,
    postgres::CONNECT_TIMEOUT,
    sql::finish,
    sqlite,
};

/// How long a server may take over one call, since a broken network gives no answer at all.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The same for an upgrade, which may have to read and write every item.
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// For this long after a failed attempt to connect, calls fail without another.
const RECONNECT_AFTER: Duration = Duration::from_millis(250);
/// A connection that has lain idle for this long is tried before it is trusted.
const STALE_AFTER: Duration = Duration::from_secs(2);

/// Work on the connection, such as `move |db| table::read(db, key).boxed()`.
pub(crate) trait Queries<T>:
    for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Result<T>> + Send + 'static
{
}

impl<T, F> Queries<T> for F where
    F: for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Result<T>> + Send + 'static
{
}

/// Where a store is.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    File(PathBuf),
    Server(PostgresUrl),
}

impl Place {
    /// A new connection to a store that is up to date.
    pub(crate) async fn connect(&self) -> Result<AnyConnection> {
        let mut db = match self {
            Self::File(path) => sqlite::connect(path).await?,
            Self::Server(url) => within(CONNECT_TIMEOUT, url.connect()).await?,
        };
        if let Err(fault) = self.prepare(&mut db).await {
            self.close(db).await;
            return Err(fault);
        }
        Ok(db)
    }

    async fn prepare(&self, db: &mut AnyConnection) -> Result<()> {
        if self.in_time(CALL_TIMEOUT, format::is_outdated(db)).await? {
            self.in_time(UPGRADE_TIMEOUT, format::upgrade(db)).await?;
        }
        Ok(())
    }

    /// Whatever was committed is safe, even if this fails.
    pub(crate) async fn close(&self, db: AnyConnection) {
        self.in_time(CALL_TIMEOUT, async { Ok(db.close().await?) }).await.ok();
    }

    async fn in_time<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match self {
            Self::File(_) => call.await,
            Self::Server(_) => within(limit, call).await,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Server(url) => url.fmt(f),
        }
    }
}

pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Fault::Unreachable(format!("no answer in {} s", limit.as_secs()));
    timeout(limit, call).await.map_err(silence)?
}

/// What a store's task owns.
pub(crate) struct Link {
    place: Place,
    /// The connection, and when it was last used.
    idle: Option<(AnyConnection, Instant)>,
    /// Why the last attempt to connect failed, and when.
    down: Option<(String, Instant)>,
    /// When a write last gave up waiting for another process.
    gave_up: Option<Instant>,
}

impl Link {
    pub(crate) fn new(place: Place) -> Self {
        Self { place, idle: None, down: None, gave_up: None }
    }

    pub(crate) async fn read<T>(&mut self, work: impl Queries<T>) -> Result<T> {
        let mut db = self.take().await?;
        let outcome = self.place.in_time(CALL_TIMEOUT, work(&mut db)).await;
        // After a server's failure, nobody knows what state the connection is in.
        let is_broken = matches!(self.place, Place::Server(_))
            && outcome.as_ref().is_err_and(Fault::is_transient);
        self.idle = (!is_broken).then(|| (db, Instant::now()));
        outcome
    }

    /// Does the work in a transaction, which is rolled back if it fails.
    pub(crate) async fn write<T: Send + 'static>(
        &mut self,
        asked: Instant,
        outlasts: Outlasts,
        work: impl Queries<T>,
    ) -> Result<T> {
        // Writes that queued behind one that gave up have done their waiting too.
        if self.gave_up.is_some_and(|when| when > asked + LOCK_WAIT / 2) {
            return Err(Fault::Locked);
        }
        let written = self.read(move |db| {
            Box::pin(async move {
                dialect::begin(db, outlasts).await?;
                // A newer workon may have upgraded the store since this one opened it.
                let outcome = match format::known_version(db).await {
                    Ok(_) => work(db).await,
                    Err(fault) => Err(fault),
                };
                finish(db, outcome).await
            })
        });
        let outcome = written.await;
        self.gave_up = matches!(outcome, Err(Fault::Locked)).then(Instant::now);
        outcome
    }

    pub(crate) async fn close(self) {
        if let Some((db, _)) = self.idle {
            self.place.close(db).await;
        }
    }

    async fn take(&mut self) -> Result<AnyConnection> {
        if let Some((mut db, used)) = self.idle.take() {
            let is_sound = matches!(self.place, Place::File(_))
                || used.elapsed() < STALE_AFTER
                || within(CONNECT_TIMEOUT, async { Ok(db.ping().await?) }).await.is_ok();
            if is_sound {
                return Ok(db);
            }
        }
        if let Some((why, _)) = self.down.as_ref().filter(|(_, at)| at.elapsed() < RECONNECT_AFTER)
        {
            return Err(Fault::Unreachable(why.clone()));
        }
        let connected = self.place.connect().await;
        if let Err(Fault::Unreachable(why)) = &connected {
            self.down = Some((why.clone(), Instant::now()));
        }
        connected
    }
}
