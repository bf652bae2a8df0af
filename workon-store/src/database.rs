//! The task that runs calls on the one connection, in the order that they were made.
//!
//! No caller holds the connection. So one that is dropped, or just not polled for a while, can
//! neither leave a transaction open nor hold up another caller.

use std::{sync::Arc, time::Instant};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::{mpsc, oneshot};
use workon_core::ports::{PortError, PortResult};

use crate::{
    dialect::Outlasts,
    fault::{Fault, Result},
    link::{Link, Place, Queries},
};

type Job = Box<dyn for<'l> FnOnce(&'l mut Link) -> BoxFuture<'l, ()> + Send>;

enum Request {
    Run(Job),
    /// The sender is dropped once the connection is closed.
    Close(oneshot::Sender<()>),
}

/// A handle on the task.
#[derive(Clone, Debug)]
pub(crate) struct Database {
    pub(crate) place: Arc<Place>,
    requests: mpsc::UnboundedSender<Request>,
}

impl Database {
    /// Starts the task, which connects for its first call.
    pub(crate) fn new(place: Place) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(serve(Link::new(place.clone()), queue));
        Self { place: place.into(), requests }
    }

    /// Connects, unless it is connected.
    pub(crate) async fn reach(&self) -> PortResult<()> {
        self.read(|_| async { Ok(()) }.boxed()).await
    }

    /// Finishes the calls made so far, and closes the connection.
    pub(crate) async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        self.requests.send(Request::Close(closing)).ok();
        closed.await.ok();
    }

    pub(crate) async fn read<T: Send + 'static>(&self, work: impl Queries<T>) -> PortResult<T> {
        self.run(move |link| link.read(work).boxed()).await
    }

    /// Does the work in a transaction, which is rolled back if it fails.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        outlasts: Outlasts,
        work: impl Queries<T>,
    ) -> PortResult<T> {
        let asked = Instant::now();
        self.run(move |link| link.write(asked, outlasts, work).boxed()).await
    }

    /// Runs a job in its turn: whole, or not at all if its caller has gone by then.
    pub(crate) async fn run<T, F>(&self, job: F) -> PortResult<T>
    where
        T: Send + 'static,
        F: for<'l> FnOnce(&'l mut Link) -> BoxFuture<'l, Result<T>> + Send + 'static,
    {
        let (reply, outcome) = oneshot::channel();
        let job: Job = Box::new(move |link| {
            Box::pin(async move {
                if !reply.is_closed() {
                    reply.send(job(link).await).ok();
                }
            })
        });
        self.requests.send(Request::Run(job)).ok();
        outcome.await.unwrap_or(Err(Fault::Closed)).map_err(|fault| self.error(&fault))
    }

    pub(crate) fn error(&self, fault: &Fault) -> PortError {
        fault.at(&self.place)
    }
}

async fn serve(mut link: Link, mut queue: mpsc::UnboundedReceiver<Request>) {
    let _closing = loop {
        match queue.recv().await {
            Some(Request::Run(job)) => job(&mut link).await,
            Some(Request::Close(closing)) => break Some(closing),
            None => break None,
        }
    };
    link.close().await;
}
