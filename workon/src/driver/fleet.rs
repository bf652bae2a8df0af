//! One node of a fleet: it takes the looks that it is sent, and polls whenever it is elected.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use workon_core::{
    Membership,
    ports::{JobQueue, PortResult, Revision},
};

use super::{Driver, STORE_POLL, looks};

const TIDY_EVERY: Duration = Duration::from_secs(5);

impl Driver {
    /// Shares the work of [`serve`](Self::serve) with the other nodes that use this queue.
    ///
    /// Its engine must be [on a node](workon_core::Engine::on_node).
    #[must_use]
    pub fn with_queue(self, queue: Arc<dyn JobQueue>) -> Self {
        Self { queue: Some(queue), ..self }
    }

    pub(super) async fn serve_as_node(&self, queue: &dyn JobQueue) {
        let (mut member, elected) = (Membership::default(), watch::Sender::new(false));
        let chores = async {
            tokio::select! {
                () = self.engine.shutting_down() => {}
                () = self.attend(queue, &mut member, &elected) => {}
            }
        };
        tokio::join!(
            chores,
            self.tidy(),
            self.poll_while(&elected),
            looks::take(&self.engine, queue)
        );
        self.stats_mut().ready = false;
        self.engine.leave_fleet(member).await;
    }

    async fn attend(
        &self,
        queue: &dyn JobQueue,
        member: &mut Membership,
        elected: &watch::Sender<bool>,
    ) {
        let (clock, mut prepared) = (&self.engine.ports().clock, false);
        loop {
            // A node that cannot reach the queue must not look as if it took work.
            let reached =
                if prepared { queue.has("").await.map(drop) } else { queue.prepare().await };
            prepared |= reached.is_ok();
            let outcome = self.engine.attend_fleet(member, reached).await;
            let polls = member.polls(clock.now());
            elected.send_replace(polls);
            self.report(outcome, polls);
            clock.sleep(STORE_POLL).await;
        }
    }

    fn report(&self, outcome: PortResult<()>, polls: bool) {
        let mut stats = self.stats_mut();
        let failure = outcome.err().map(|error| error.message);
        if let Some(failure) = failure.as_ref().filter(|_| stats.store_failure.is_none()) {
            tracing::error!("{failure}");
        }
        stats.ready |= failure.is_none() && !polls;
        (stats.store_failure, stats.follows) = (failure, !polls);
        if !polls {
            // Or else a sum over the nodes would count each item twice.
            stats.items.clear();
        }
    }

    async fn poll_while(&self, elected: &watch::Sender<bool>) {
        let mut elected = elected.subscribe();
        let mut becomes = async |wanted| drop(elected.wait_for(|is| *is == wanted).await);
        loop {
            tokio::select! {
                biased;
                () = self.engine.shutting_down() => return,
                () = becomes(true) => {}
            }
            looks::forget_answers(&self.engine).await;
            // Dropping the loop is safe: the looks that it has sent go on without it.
            tokio::select! {
                biased;
                () = becomes(false) => {}
                () = self.lead() => return,
            }
        }
    }

    async fn tidy(&self) {
        let mut seen = Revision::default();
        loop {
            tokio::select! {
                biased;
                () = self.engine.shutting_down() => return,
                () = self.engine.ports().clock.sleep(TIDY_EVERY) => {}
            }
            if let Err(error) = self.engine.tidy(&mut seen).await {
                tracing::debug!("could not tidy up: {error}");
            }
        }
    }
}
