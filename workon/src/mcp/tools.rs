//! Each tool: its arguments, what a model is told of it, and what it does.

use std::time::Duration;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};
use workon_core::{
    id::{PrNumber, PrRef},
    target::Target,
};
use workon_engine::{
    Refusal, WatchOptions,
    wait::{DEFAULT_TIMEOUT, Request, WaitId},
};

use super::Tool;
use crate::Workon;

/// Lists are cut to this many, which keeps a result within what a client shows its model.
const MOST: usize = 50;

type Answer = Result<Value, Refusal>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Register {
    /// The GitHub repository, as owner/name.
    repo: String,
    /// The pull request's number.
    pr: u64,
    /// The pushed head commit. Copy it from `git rev-parse HEAD`; never write it from memory.
    head_sha: String,
    /// Your next step, for a reader who remembers nothing. One line of at most 200 characters.
    summary: String,
    /// `checks` (the default) waits for CI. `merge-queue` waits for a queued pull request.
    #[schemars(extend("enum" = ["checks", "merge-queue", null]))]
    source: Option<String>,
    /// How long to wait. The default is 21600, and the most is 604800.
    timeout_seconds: Option<u64>,
    /// Which configured route wakes you. Leave it out unless a refusal lists several.
    route: Option<String>,
}

impl Tool for Register {
    const NAME: &str = "wait_register";
    const DESCRIPTION: &str = "Get woken when a pull request's CI finishes, or when it leaves the \
        merge queue. Use it after a push or an enqueue, in place of sleeping or polling. It returns \
        at once. If `ok` is true, end your turn: an external_event will bring your summary and one \
        outcome of success, failure, cancelled, no-ci, evicted, merged, closed, superseded or \
        expired. If `ok` is false, nothing will wake you, so do not say that you are waiting. A \
        wait is for one commit: register again after each push or rerun. Repeating a live wait is \
        harmless. Green CI is not permission to merge.";
    const READ_ONLY: bool = false;

    async fn call(self, workon: &Workon) -> Answer {
        let repo = self.repo.parse().map_err(Refusal::invalid)?;
        let pr = PrRef { repo, number: PrNumber(self.pr) };
        let mut request = Request::new(pr, self.head_sha, self.summary);
        let source = self.source.map(|it| it.parse()).transpose().map_err(Refusal::invalid)?;
        request.source = source.unwrap_or_default();
        request.timeout = self.timeout_seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        request.route = self.route;
        Ok(json!(workon.waits().register(&request).await?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    /// Only the waits on a pull request with this number.
    pr: Option<u64>,
}

impl Tool for List {
    const NAME: &str = "wait_list";
    const DESCRIPTION: &str = "List the newest 50 waits, live and ended, with their ids. `state` \
        is `waiting` or the outcome. Do not call it in a loop: a wait wakes you by itself.";
    const READ_ONLY: bool = true;

    async fn call(self, workon: &Workon) -> Answer {
        let mut waits = workon.waits().list().await?;
        waits.retain(|wait| self.pr.is_none_or(|pr| wait.pr == PrNumber(pr)));
        Ok(json!({ "waits": last(&waits), "total": waits.len() }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cancel {
    /// The id that wait_register, wait_list or wait_pending gave.
    wait_id: String,
}

impl Tool for Cancel {
    const NAME: &str = "wait_cancel";
    const DESCRIPTION: &str = "Cancel a wait, so that it wakes nobody. It does not cancel CI. Also \
        use it to clear a wait from wait_pending's `fired` list once you have acted on it.";
    const READ_ONLY: bool = false;

    async fn call(self, workon: &Workon) -> Answer {
        Ok(json!(workon.waits().cancel(&WaitId::new(&self.wait_id)).await?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pending {}

impl Tool for Pending {
    const NAME: &str = "wait_pending";
    const DESCRIPTION: &str = "Find out what earlier conversations left behind; call it when one \
        starts. `live` waits are still watched, so do not register them again; `stale` ones are \
        over four hours old. `fired` waits ended and nobody went on: each has its outcome in \
        `state`, the intended next step in `summary`, and the pull request's state and head now. \
        Act on those that are yours and still apply, then clear them with wait_cancel.";
    const READ_ONLY: bool = true;

    async fn call(self, workon: &Workon) -> Answer {
        let pending = workon.waits().pending().await?;
        let (live, fired) = (&pending.live, &pending.fired);
        Ok(json!({ "live": last(live), "fired": last(fired), "total": live.len() + fired.len() }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Status {
    /// A ticket id such as ENG-12, owner/repo#12, or the URL of either. Leave it out for all.
    target: Option<String>,
}

impl Tool for Status {
    const NAME: &str = "status";
    const DESCRIPTION: &str = "Show where the tickets and pull requests that workon drives stand: \
        each one's stage, whether it is blocked or stopped, what it is waiting on and what it has \
        cost. It gives at most 50, from workon's own records, and does not list waits.";
    const READ_ONLY: bool = true;

    async fn call(self, workon: &Workon) -> Answer {
        let engine = workon.engine();
        let items = match self.target {
            Some(text) => vec![engine.status(&target(workon, &text)?).await?],
            None => engine.statuses().await?,
        };
        let killed = engine.inspect().is_killed().await?;
        Ok(json!({ "items": last(&items), "total": items.len(), "kill_switch": killed }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Watch {
    /// A ticket id such as ENG-12, owner/repo#12, or the URL of either.
    target: String,
    /// Let workon change a pull request that another account opened. Only if the user says so.
    #[serde(default)]
    fix: bool,
}

impl Tool for Watch {
    const NAME: &str = "watch";
    const DESCRIPTION: &str = "Hand a ticket or a pull request over to workon, whose own agent \
        then implements it, answers reviews, fixes CI and pushes until it is merged. That spends \
        money, so use it only when the user asks, and stop pushing to that branch yourself. To \
        merely hear how CI ends, use wait_register. If `driven` is false, tell the user to start \
        `workon serve`. It never resumes what a person has stopped.";
    const READ_ONLY: bool = false;

    async fn call(self, workon: &Workon) -> Answer {
        let (engine, options) =
            (workon.engine(), WatchOptions { fix: self.fix, ..WatchOptions::default() });
        if engine.inspect().is_killed().await? {
            return Err(Refusal::invalid("a person has stopped all of workon; ask them about it"));
        }
        let item = engine.watch(&target(workon, &self.target)?, options).await?.status;
        Ok(json!({ "driven": engine.inspect().is_driven(&item.owner).await?, "item": item }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tell {
    /// A ticket id such as ENG-12, owner/repo#12, or the URL of either.
    target: String,
    /// The user's own words.
    text: String,
}

impl Tool for Tell {
    const NAME: &str = "tell";
    const DESCRIPTION: &str = "Pass the user's words on to an item that workon drives: feedback \
        on its change, or the answer to its question. They count as the operator's comment, so \
        `go ahead` or `lgtm` can approve a merge. Send only what the user asks you to send.";
    const READ_ONLY: bool = false;

    async fn call(self, workon: &Workon) -> Answer {
        let engine = workon.engine();
        let item = engine.operator().tell(&target(workon, &self.target)?, &self.text).await?;
        Ok(json!({ "driven": engine.inspect().is_driven(&item.owner).await?, "item": item }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Queue {}

impl Tool for Queue {
    const NAME: &str = "project_queue";
    const DESCRIPTION: &str = "Show the queue of the Linear projects that workon tracks: the first \
        50 tickets whose blockers are done, in the order in which workon will start them. `heldBy` \
        says why one must wait for room. It is as of the last scan, and starts nothing. workon \
        takes these tickets itself, so do not work on one unless the user asks.";
    const READ_ONLY: bool = true;

    async fn call(self, workon: &Workon) -> Answer {
        let queue = workon.engine().projects().queue().await?;
        Ok(json!({ "queue": queue[..queue.len().min(MOST)], "total": queue.len() }))
    }
}

fn target(workon: &Workon, text: &str) -> Result<Target, Refusal> {
    workon.target(text).map_err(Refusal::invalid)
}

fn last<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(MOST)..]
}
