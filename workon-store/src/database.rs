//! The one connection, and the task that runs calls on it in the order that they were made.
//!
//! No caller holds the connection. So one that is dropped, or just not polled for a while, can
//! neither leave a transaction open nor hold up another caller.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use sqlx::{AnyConnection, Connection};
use tokio::sync::{mpsc, oneshot};
use workon_core::ports::{PortError, PortResult};

use crate::{
    LOCK_WAIT,
    fault::{Fault, Result},
    format,
    sql::finish,
    sqlite::{self, Outlasts},
};

/// Work on the connection, such as `move |db| table::read(db, key).boxed()`.
pub(crate) trait Work<T>:
    for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Result<T>> + Send + 'static
{
}

impl<T, F> Work<T> for F where
    F: for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Result<T>> + Send + 'static
{
}

type Job = Box<dyn for<'s> FnOnce(&'s mut Session) -> BoxFuture<'s, ()> + Send>;

enum Request {
    Run(Job),
    /// The sender is dropped once the connection is closed.
    Close(oneshot::Sender<()>),
}

/// A handle on the task.
#[derive(Clone, Debug)]
pub(crate) struct Database {
    path: Arc<Path>,
    requests: mpsc::UnboundedSender<Request>,
}

impl Database {
    pub(crate) async fn open(path: PathBuf) -> PortResult<Self> {
        let (requests, queue) = mpsc::unbounded_channel();
        let (opened, outcome) = oneshot::channel();
        let database = Self { path: path.into(), requests };
        tokio::spawn(serve(database.path.clone(), opened, queue));
        database.answer(outcome).await?;
        Ok(database)
    }

    /// Finishes the calls made so far, and closes the connection.
    pub(crate) async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        self.requests.send(Request::Close(closing)).ok();
        closed.await.ok();
    }

    pub(crate) async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> PortResult<T> {
        self.run(move |session| work(&mut session.db)).await
    }

    /// Does the work in a transaction, which is rolled back if it fails.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        outlasts: Outlasts,
        work: impl Work<T>,
    ) -> PortResult<T> {
        let asked = Instant::now();
        self.run(move |session| session.write(asked, outlasts, work).boxed()).await
    }

    /// Runs a job in its turn: whole, or not at all if its caller has gone by then.
    pub(crate) async fn run<T, F>(&self, job: F) -> PortResult<T>
    where
        T: Send + 'static,
        F: for<'s> FnOnce(&'s mut Session) -> BoxFuture<'s, Result<T>> + Send + 'static,
    {
        let (reply, outcome) = oneshot::channel();
        let job: Job = Box::new(move |session| {
            Box::pin(async move {
                if !reply.is_closed() {
                    reply.send(job(session).await).ok();
                }
            })
        });
        self.requests.send(Request::Run(job)).ok();
        self.answer(outcome).await
    }

    pub(crate) fn error(&self, fault: &Fault) -> PortError {
        fault.at(&self.path)
    }

    async fn answer<T>(&self, outcome: oneshot::Receiver<Result<T>>) -> PortResult<T> {
        outcome.await.unwrap_or(Err(Fault::Closed)).map_err(|fault| self.error(&fault))
    }
}

/// What the task owns.
pub(crate) struct Session {
    db: AnyConnection,
    /// When a write last gave up waiting for another process.
    gave_up: Option<Instant>,
}

impl Session {
    pub(crate) async fn write<T>(
        &mut self,
        asked: Instant,
        outlasts: Outlasts,
        work: impl Work<T>,
    ) -> Result<T> {
        // Writes that queued behind one that gave up have done their waiting too.
        if self.gave_up.is_some_and(|when| when > asked + LOCK_WAIT / 2) {
            return Err(Fault::Locked);
        }
        if let Err(fault) = sqlite::begin(&mut self.db, outlasts).await {
            self.gave_up = matches!(fault, Fault::Locked).then(Instant::now);
            return Err(fault);
        }
        // A newer workon may have upgraded the store since this one opened it.
        let outcome = match format::known_version(&mut self.db).await {
            Ok(_) => work(&mut self.db).await,
            Err(fault) => Err(fault),
        };
        finish(&mut self.db, outcome).await
    }
}

async fn serve(
    path: Arc<Path>,
    opened: oneshot::Sender<Result<()>>,
    mut queue: mpsc::UnboundedReceiver<Request>,
) {
    let mut session = match connect(&path).await {
        Ok(db) => Session { db, gave_up: None },
        Err(fault) => return drop(opened.send(Err(fault))),
    };
    opened.send(Ok(())).ok();
    let _closing = loop {
        match queue.recv().await {
            Some(Request::Run(job)) => job(&mut session).await,
            Some(Request::Close(closing)) => break Some(closing),
            None => break None,
        }
    };
    // Whatever was committed is in the write-ahead log, even if this fails.
    session.db.close().await.ok();
}

async fn connect(path: &Path) -> Result<AnyConnection> {
    let mut db = sqlite::connect(path).await?;
    if let Err(fault) = format::prepare(&mut db).await {
        db.close().await.ok();
        return Err(fault);
    }
    Ok(db)
}
