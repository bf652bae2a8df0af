//! Carrying out a [`Board`]'s jobs.

use std::{sync::PoisonError, time::Duration};

use futures::{StreamExt as _, channel::mpsc};
use serde::{Deserialize, Serialize};

use super::{
    KIND, MAX_LIVE, Outcome, Reason, WaitId, Waits,
    board::{Board, Done, Job},
    judge::{Judgement, Question, Seen, red},
    record::{Chore, State, Wait},
};
use crate::{
    Timestamp,
    facts::{Signal, Snapshot},
    id::Owner,
    ports::{PortResult, Revision},
    rules::ci,
};

/// How soon a wait that another process stored is noticed.
const STORE_POLL: Duration = Duration::from_secs(1);
/// How long a route gets to take an outcome.
const PATIENCE: Duration = Duration::from_secs(60);

/// What the daemon tells those who register, whose config may not be its own.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub routes: Vec<String>,
    pub full: bool,
}

/// What one run of [`Waits::serve`] remembers.
struct Desk {
    board: Board,
    seen: Revision,
    /// These wait here until the store's changes have been taken in.
    done: Vec<Done>,
    offered: Option<Offer>,
}

impl Waits {
    /// Watches the waits and delivers their outcomes, until the engine shuts down.
    ///
    /// No failure ends it. All that it knows is in the store, so another process can take over.
    pub async fn serve(&self) {
        let ((orders, jobs), (results, done)) = (mpsc::unbounded(), mpsc::unbounded());
        let work = jobs.for_each_concurrent(None, |job| async {
            _ = results.unbounded_send(self.carry_out(job).await);
        });
        tokio::select! {
            biased;
            () = self.engine.shutting_down() => {}
            () = self.plan(orders, done) => {}
            () = work => {}
        }
    }

    /// Tells [`serve`](Self::serve) of a webhook. One that is lost is made up for by a poll.
    pub fn signal(&self, signal: &Signal) {
        let (signals, bell) = &*self.signals;
        signals.lock().unwrap_or_else(PoisonError::into_inner).push(signal.clone());
        bell.notify_one();
    }

    async fn plan(&self, orders: mpsc::UnboundedSender<Job>, done: mpsc::UnboundedReceiver<Done>) {
        let board = Board::new(self.poll);
        let mut desk = Desk { board, seen: Revision::default(), done: Vec::new(), offered: None };
        let (mut done, mut failure) = (done.ready_chunks(100), None);
        loop {
            let mut nap = STORE_POLL;
            let may_act = self.catch_up(&mut desk).await;
            if may_act == Ok(true) {
                desk.board
                    .jobs(self.now())
                    .into_iter()
                    .for_each(|it| _ = orders.unbounded_send(it));
                let due = desk.board.next_due().map(|due| (due - self.now()).to_std());
                nap = due.map_or(nap, |left| left.unwrap_or_default().min(nap));
            }
            if let Some(error) = may_act.as_ref().err().filter(|it| failure.as_ref() != Some(*it)) {
                tracing::warn!("the waits are delayed: {error}");
            }
            failure = may_act.err();
            tokio::select! {
                biased;
                Some(finished) = done.next() => desk.done.extend(finished),
                () = self.signals.1.notified() => {}
                () = self.engine.ports().clock.sleep(nap) => {}
            }
        }
    }

    /// Tells the board what has happened. `false` if there is nothing that may be done.
    async fn catch_up(&self, desk: &mut Desk) -> PortResult<bool> {
        let signals =
            std::mem::take(&mut *self.signals.0.lock().unwrap_or_else(PoisonError::into_inner));
        let changed = self.engine.records::<Wait>(KIND, &mut desk.seen).await?;
        let ours = changed.into_iter().map(|it| it.value).filter(|wait| self.is_ours(wait));
        ours.for_each(|wait| desk.board.update(wait));
        signals.iter().for_each(|signal| desk.board.signal(signal, self.now()));
        desk.done.drain(..).for_each(|done| desk.board.learn(done, self.now()));

        let routes = self.engine.routes().by_name.keys().cloned().collect();
        let offer = Some(Offer { routes, full: desk.board.live() >= MAX_LIVE });
        if desk.offered != offer {
            let json = serde_json::json!(offer).to_string();
            self.engine.ports().store.set_value(&self.offer_key(), Some(&json)).await?;
            desk.offered = offer;
        }
        Ok(desk.board.next_due().is_some() && !self.engine.is_killed().await?)
    }

    pub(super) async fn offer(&self) -> PortResult<Option<Offer>> {
        let json = self.engine.ports().store.value(&self.offer_key()).await?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    fn offer_key(&self) -> String {
        format!("waits/{}", self.engine.policy().owner.as_ref().map_or("", Owner::as_str))
    }

    async fn carry_out(&self, job: Job) -> Done {
        match job {
            Job::Tally { repo, slug, prs, is_poll } => {
                Done::Tally { repo, is_poll, result: self.feed.tallies(&slug, &prs).await }
            }
            Job::Chore(chore, id) => {
                let result = match chore {
                    Chore::Read => self.read(&id).await,
                    Chore::Deliver => self.deliver(&id).await,
                    Chore::Forget => self.forget(&id).await,
                };
                Done::Chore(chore, id, result)
            }
        }
    }

    async fn read(&self, id: &WaitId) -> PortResult<bool> {
        let Some(stored) = self.find(id).await? else { return Ok(false) };
        let (Wait { pr, question, state, .. }, now) = (&stored.value, self.now());
        let State::Waiting(seen) = state else { return Ok(true) };
        let snapshot = match self.engine.ports().forge.snapshot(pr).await {
            Ok(snapshot) => snapshot,
            Err(error) if now < question.deadline || error.is_outage() => return Err(error),
            Err(_) => return Ok(self.change(id, |wait| wait.unreadable(now)).await?.is_some()),
        };
        // Judged as of before the read, so that a slow answer lets no timer pass unseen.
        let judgement = self.judge(question, &snapshot, Some(seen), now).await?;
        // If it was given more time meanwhile, it is read again by the new deadline.
        let judge = |wait: &mut Wait| {
            let expired =
                matches!(&judgement, Judgement::Over(it) if it.outcome == Outcome::Expired);
            if !expired || wait.question.deadline <= now {
                wait.judged(judgement.clone(), self.now());
            }
        };
        Ok(self.change(id, judge).await?.is_some())
    }

    /// Judges a snapshot, and for an eviction finds out what failed in the merge group.
    pub(super) async fn judge(
        &self,
        question: &Question,
        snapshot: &Snapshot,
        before: Option<&Seen>,
        now: Timestamp,
    ) -> PortResult<Judgement> {
        let policy = &self.engine.policy().ci;
        let judgement = question.judge(snapshot, before, policy, now);
        let dropped =
            matches!(&judgement, Judgement::Over(it) if it.reason == Some(Reason::Dropped));
        let group = snapshot.last_removal().and_then(|(_, removal)| removal.group.as_ref());
        let Some(group) = group.filter(|_| dropped) else { return Ok(judgement) };
        match self.engine.ports().ci.checks(&snapshot.repo.slug, group).await {
            Ok(checks) => {
                let verdict = red(Outcome::Evicted, &ci::failed(&checks, policy), vec![]);
                Ok(Judgement::Over(verdict.because(Reason::Dropped)))
            }
            Err(error) if error.is_outage() => Err(error),
            // The merge group may be gone, and the eviction stands.
            Err(_) => Ok(judgement),
        }
    }

    async fn deliver(&self, id: &WaitId) -> PortResult<bool> {
        let store = &self.engine.ports().store;
        let Some(lease) = store.claim(&format!("{KIND}/{id}"), 2 * PATIENCE).await? else {
            return Ok(true);
        };
        let result = self.deliver_claimed(id).await;
        self.engine.release(&lease).await;
        result
    }

    async fn deliver_claimed(&self, id: &WaitId) -> PortResult<bool> {
        let Some(wait) = self.find(id).await?.map(|it| it.value) else { return Ok(false) };
        let Some(message) = wait.message().filter(|_| wait.next().1 <= self.now()) else {
            return Ok(true);
        };
        let answer = self.engine.send(&wait.route, &message, PATIENCE).await;
        let answer = answer.inspect_err(|error| tracing::warn!("the wait {id}: {error}")).ok();
        let answer = answer.as_deref().map(|answer| self.engine.redact(answer));
        Ok(self.change(id, |wait| wait.delivered(answer.as_deref(), self.now())).await?.is_some())
    }

    async fn forget(&self, id: &WaitId) -> PortResult<bool> {
        let Some(stored) = self.find(id).await? else { return Ok(false) };
        Ok(!self.replace(Some(&stored), None).await?)
    }
}
