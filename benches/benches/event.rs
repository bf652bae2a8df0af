//! `workon event` with nothing to do, beside the three `gh` calls that read the same facts.
//!
//! Run `cargo bench -p workon-benches --bench event`. It takes `gh` from `GH_BIN`, or from `PATH`.

#![allow(clippy::print_stdout, reason = "the figures are the result")]

use std::{env, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use workon::facts::Reaction;
use workon_benches::{Result, Served, Table, binary, median, millis, timed};
use workon_sim::{Job, PrHandle, ROBOT, http::Service};

/// How many comments the pull request has, and how many times each side is timed.
const SIZES: [(usize, usize); 4] = [(10, 41), (100, 21), (1_000, 9), (10_000, 3)];
const LEAST_RATIO: f64 = 10.0;

fn main() -> Result {
    let gh = which::which(env::var_os("GH_BIN").unwrap_or("gh".into()))
        .map_err(|_| "gh was not found; put the GitHub CLI on PATH, or name it in GH_BIN")?;
    let bench = Bench { workon: binary()?, gh, served: Served::start("")? };
    for service in [Service::Rest, Service::GraphQl] {
        bench.served.server.traffic().set_quota(service, u32::MAX.into());
    }

    let mut table =
        Table::new(&["comments", "`workon event`", "requests", "`gh` x 3", "requests", "ratio"]);
    let mut rows = Vec::new();
    for (comments, rounds) in SIZES {
        let (ours, theirs) = bench.compare(comments, rounds)?;
        let ratio = median(&theirs.times).div_duration_f64(median(&ours.times));
        table.row(&[
            &comments,
            &millis(median(&ours.times)),
            &ours.requests,
            &millis(median(&theirs.times)),
            &theirs.requests,
            &format!("{ratio:.1}"),
        ]);
        rows.push((ours.requests, ratio));
    }
    println!("{table}");
    match rows[0] {
        (1, ratio) if ratio >= LEAST_RATIO => Ok(()),
        _ => Err(format!("the first row must have 1 request and a ratio of {LEAST_RATIO}").into()),
    }
}

struct Bench {
    workon: PathBuf,
    gh: PathBuf,
    served: Served,
}

#[derive(Default)]
struct Side {
    times: Vec<Duration>,
    /// The most that one event took.
    requests: usize,
}

impl Bench {
    /// The two sides take turns, so that whatever else the machine is doing slows both.
    fn compare(&self, comments: usize, rounds: usize) -> Result<(Side, Side)> {
        let ticket = self.served.world.ticket("Add discount codes").key().to_string();
        let pr = self.answered_pr(comments);
        // Untimed: the first event starts tracking the ticket.
        self.event(&ticket, &pr, 0)?;
        self.gh_calls(&pr)?;

        let (mut ours, mut theirs) = (Side::default(), Side::default());
        for round in 1..=rounds {
            self.measure(&mut ours, || self.event(&ticket, &pr, round))?;
            self.measure(&mut theirs, || self.gh_calls(&pr))?;
        }
        Ok((ours, theirs))
    }

    fn measure(&self, side: &mut Side, run: impl FnOnce() -> Result<Duration>) -> Result {
        let traffic = self.served.server.traffic();
        traffic.reset();
        side.times.push(run()?);
        side.requests = side.requests.max(traffic.exchanges().len());
        Ok(())
    }

    /// Of each five comments, three are at the top level and two are a thread.
    fn answered_pr(&self, comments: usize) -> PrHandle {
        let pr = self.served.world.repo().open_pr(&format!("feat/codes-{comments}"));
        pr.check(Job::passed("test"));
        for _ in 0..comments / 5 {
            for _ in 0..3 {
                pr.comment("ana", "Could this be shorter?").react(ROBOT, Reaction::ThumbsUp);
            }
            let reply = "<!-- workon-event-reply -->\nIt saturates now.\n\nDone.";
            pr.thread("bo", "This can overflow.").reply(ROBOT, reply);
        }
        pr
    }

    /// Each round's event has its own time, so that each is recorded as the last one handled.
    fn event(&self, ticket: &str, pr: &PrHandle, round: usize) -> Result<Duration> {
        let ts = format!("2027-01-04T09:15:00.{round:03}Z");
        let event = json!({ "type": "pr-comment", "ticketId": ticket, "ts": ts, "payload": {
            "repoSlug": "acme/shop", "prNumber": pr.number(), "commentId": 1,
            "commentKind": "issue", "author": "ana", "createdAt": ts,
        }});
        let mut command = self.served.command(&self.workon);
        let (took, line) = timed(command.args(["event", ticket, &event.to_string()]))?;
        match serde_json::from_str::<Value>(&line)?["result"] == "noop:nothing-actionable" {
            true => Ok(took),
            false => Err(format!("the event had something to do: {line}").into()),
        }
    }

    fn gh_calls(&self, pr: &PrHandle) -> Result<Duration> {
        let number = pr.number();
        let calls = [
            format!("pr view {number} --repo acme/shop --json state,mergedAt,closedAt"),
            format!("api repos/acme/shop/issues/{number}/comments --paginate"),
            format!("api repos/acme/shop/pulls/{number}/comments --paginate"),
        ];
        calls.iter().map(|call| self.gh_call(call)).sum()
    }

    /// `gh` speaks plain HTTP only to this host name, which the server answers for as a proxy.
    fn gh_call(&self, call: &str) -> Result<Duration> {
        let (mut command, url) = (self.served.command(&self.gh), self.served.server.github_url());
        command.args(call.split(' ')).envs([
            ("GH_HOST", "github.localhost"),
            ("http_proxy", &url),
            ("https_proxy", &url),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("GH_TELEMETRY", "false"),
            ("DO_NOT_TRACK", "1"),
        ]);
        Ok(timed(&mut command)?.0)
    }
}
