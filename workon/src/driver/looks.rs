//! A look on its way through a fleet: a job to the chosen node, and a document in answer.
//!
//! Nothing here has to be exact. A look that is lost is sent again, one that is repeated finds
//! nothing to do, and the item's lease keeps two from running together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt as _,
    future::{BoxFuture, Shared, join_all},
};
use serde::{Deserialize, Serialize};
use workon_core::{
    Engine, Look,
    id::{ItemId, NodeId},
    outcome::{Noop, Report, ResultLine},
    ports::{DocumentWrite, Expect, JobHandler, JobQueue, PortResult, Revision},
    watch::{Finding, Order},
};

use super::Driver;

/// How many looks a node takes at once besides those that run an agent.
const SPARE_LOOKS: usize = 8;
/// The pause between two checks for an answer grows from the one to the other.
const QUICKEST: Duration = Duration::from_millis(20);
const SLOWEST: Duration = Duration::from_millis(250);
/// How often to check that an answer can still come.
const DOUBT_EVERY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);
const MAX_ANSWERS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
struct Job {
    item: ItemId,
    look: Look,
}

/// A job that this node has begun.
struct Taken {
    job: Job,
    task: Shared<BoxFuture<'static, ()>>,
}

impl Driver {
    /// Carries an order out here, unless it is a look for which the plan has chosen a node.
    pub(super) async fn carry_out(&self, order: Order) -> Finding {
        let Self { engine, feeds, queue, .. } = self;
        let (Order::Look { item, look: look @ Look { node: Some(node), .. }, .. }, Some(queue)) =
            (&order, queue)
        else {
            return order.carry_out(engine, feeds).await;
        };
        let mut job = Job { item: item.clone(), look: look.clone() };
        job.look.ticket_unchanged &= feeds.tracker.is_some();
        let key = uuid::Uuid::new_v4().to_string();
        let answer = tokio::select! {
            () = pass_on_interrupt(engine, look, &key) => None,
            answer = send(engine, &**queue, node, &key, &job) => answer,
        };
        let report = answer.unwrap_or_else(|| {
            let lost = Noop::Busy.because(format!("node {node} gave no answer"));
            lost.until(engine.ports().clock.now() + RETRY)
        });
        let ticket_id = Some(item.to_string());
        let line = ResultLine { ticket_id, event_type: None, event_ts: None, report, pr: None };
        Finding::Looked { item: job.item, line }
    }
}

/// Asks the node to end a look that is interrupted. It returns only if this node shuts down.
async fn pass_on_interrupt(engine: &Engine, look: &Look, key: &str) {
    look.interrupt.cancelled().await;
    // A poller that is only stopping leaves the other nodes' agents running.
    while engine.shutting_down().now_or_never().is_none()
        && put_answers(engine, [(interruption(key), Some(String::new()))]).await.is_err()
    {
        engine.ports().clock.sleep(RETRY).await;
    }
    engine.shutting_down().await;
}

async fn send(
    engine: &Engine,
    queue: &dyn JobQueue,
    node: &NodeId,
    key: &str,
    job: &Job,
) -> Option<Report> {
    let clock = &engine.ports().clock;
    queue.add(node, key, serde_json::json!(job).to_string()).await.ok()?;
    let (mut pause, mut trusted_until) = (QUICKEST, clock.now() + DOUBT_EVERY);
    loop {
        clock.sleep(pause).await;
        pause = SLOWEST.min(pause * 5 / 4);
        let mut is_over = false;
        if clock.now() >= trusted_until {
            is_over = has_ended(engine, queue, node, key).await.unwrap_or(false);
            trusted_until = clock.now() + DOUBT_EVERY;
        }
        // Read last, since a job ends only after its answer is stored.
        if let Ok(Some(answer)) = engine.ports().store.document(&answers(engine), key).await {
            put_answers(engine, [(key.to_owned(), None), (interruption(key), None)]).await.ok();
            return serde_json::from_str(&answer.body).ok();
        }
        if is_over {
            return None;
        }
    }
}

async fn has_ended(
    engine: &Engine,
    queue: &dyn JobQueue,
    node: &NodeId,
    key: &str,
) -> PortResult<bool> {
    if !engine.is_alive(node).await? {
        queue.withdraw(key).await?;
        return Ok(true);
    }
    Ok(!queue.has(key).await?)
}

/// Takes the looks that are sent to this node, until the engine shuts down and they have ended.
pub(super) async fn take(engine: &Engine, queue: &dyn JobQueue) {
    let Some(node) = engine.node() else { return };
    // Each look is a task of its own, so that a queue which loses its connection ends no agent.
    let running = Arc::new(Mutex::new(HashMap::<String, Taken>::new()));
    let handler: JobHandler = Arc::new({
        let (engine, running) = (engine.clone(), running.clone());
        move |key, text| {
            let mut running = running.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(taken) = running.get(&key) {
                return taken.task.clone().boxed();
            }
            let Ok(job) = serde_json::from_str::<Job>(&text) else { return async {}.boxed() };
            running.retain(|_, taken| taken.task.clone().now_or_never().is_none());
            // An earlier poller may have sent it, and then this one cannot ask for its end by key.
            let earlier =
                running.values().filter(|it| job.look.supersedes && it.job.item == job.item);
            earlier.for_each(|taken| taken.job.look.interrupt.cancel());
            let task = tokio::spawn(answer(engine.clone(), key.clone(), job.clone()));
            let task = task.map(drop).boxed().shared();
            running.insert(key, Taken { job, task: task.clone() });
            task.boxed()
        }
    });
    let at_once = engine.policy().max_parallel + SPARE_LOOKS;
    while engine.shutting_down().now_or_never().is_none() {
        let stopping = engine.clone();
        let stop = async move { stopping.shutting_down().await };
        if let Err(error) = queue.work(node, at_once, handler.clone(), stop.boxed()).await {
            // The node's heartbeat meets the same failure, and reports it.
            tracing::debug!("{error}");
            engine.ports().clock.sleep(RETRY).await;
        }
    }
    let running = std::mem::take(&mut *running.lock().unwrap_or_else(PoisonError::into_inner));
    join_all(running.into_values().map(|taken| taken.task)).await;
}

async fn answer(engine: Engine, key: String, Job { item, look }: Job) {
    let heed = async {
        let (ports, kind, name) = (engine.ports(), answers(&engine), interruption(&key));
        while !look.interrupt.is_cancelled() {
            ports.clock.sleep(RETRY).await;
            if let Ok(Some(_)) = ports.store.document(&kind, &name).await {
                look.interrupt.cancel();
            }
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = engine.look_as_sent(&item, &look) => result,
        never = heed => never,
    };
    if let Ok(report) = result {
        put_answers(&engine, [(key, Some(serde_json::json!(report).to_string()))]).await.ok();
    }
}

/// Removes the answers to what earlier pollers asked.
pub(super) async fn forget_answers(engine: &Engine) {
    let (store, kind) = (&engine.ports().store, answers(engine));
    if let Ok(old) = store.documents(&kind, Revision::default(), MAX_ANSWERS).await {
        put_answers(engine, old.into_iter().map(|answer| (answer.key, None))).await.ok();
    }
}

async fn put_answers(
    engine: &Engine,
    changes: impl IntoIterator<Item = (String, Option<String>)>,
) -> PortResult<bool> {
    let write = |(key, body)| DocumentWrite { key, body, expect: Expect::Any };
    let writes: Vec<_> = changes.into_iter().map(write).collect();
    engine.ports().store.put_documents(&answers(engine), &writes).await
}

/// The key under which the poller asks a node to end a look.
fn interruption(key: &str) -> String {
    format!("end/{key}")
}

fn answers(engine: &Engine) -> String {
    engine.scoped("answers")
}
