//! How throughput and the idle quota change with the number of nodes. It needs Postgres installed.

#![allow(clippy::print_stdout, reason = "the table is its result")]

use std::{
    path::Path,
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use workon_benches::{Result, Served, Table, binary};
use workon_sim::{
    Job,
    http::Service,
    postgres::{PASSWORD, Postgres},
};

const TICKETS: usize = 24;
const SLOTS: usize = 2;
const AGENT_SECONDS: u64 = 8;
/// Long enough for nodes to join, and for the looks that follow a new pull request to end.
const SETTLE: Duration = Duration::from_secs(5);
/// A whole number of polls.
const IDLE: Duration = Duration::from_secs(12);

struct Node(Child);

impl Drop for Node {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn main() -> Result {
    let binary = binary()?;
    let mut table = Table::new(&[
        "nodes",
        "tickets a minute",
        "against one node",
        "GitHub requests a poll, idle",
        "Linear requests a poll, idle",
    ]);
    let mut alone = None;
    for nodes in [1, 4] {
        let (took, idle) = measure(&binary, nodes)?;
        let rate = TICKETS as f64 * 60.0 / took.as_secs_f64();
        let gain = rate / *alone.get_or_insert(rate);
        let [github, linear] =
            idle.map(|count| format!("{:.1}", count as f64 / IDLE.as_secs_f64()));
        table.row(&[&nodes, &format!("{rate:.1}"), &format!("{gain:.2}x"), &github, &linear]);
    }
    println!(
        "{TICKETS} tickets, {SLOTS} agents a node, {AGENT_SECONDS} s an agent run.\n\n{table}"
    );
    Ok(())
}

/// The time from the first claim until every ticket is in review, and the requests made when idle.
fn measure(binary: &Path, nodes: usize) -> Result<(Duration, [u64; 2])> {
    let postgres = Postgres::start()?;
    let url = postgres.url();
    let agent = format!(r#"cat >task.json; sleep {AGENT_SECONDS}; echo '{{"status":"done"}}'"#);
    let served = Served::start(&format!(
        r#"[store]
        url = {url:?}
        [agent]
        kind = "command"
        command = ["sh", "-c", {agent:?}]
        sandbox = false
        max_parallel = {SLOTS}
        [review]
        label = ""
        invite = []
        [serve]
        listen = "127.0.0.1:0"
        poll = "1s"
        [[repo]]
        slug = "acme/shop"
        teams = ["ENG"]
        max_open_prs = {TICKETS}
        max_builds = {TICKETS}"#
    ))?;
    let world = &served.world;
    world.repo().ci(|_| vec![Job::passed("test")]).require_checks(&["test"]);
    let start = |nth| {
        let mut serve = served.command(binary);
        serve.env("WORKON_HOME", served.home().join(format!("node-{nth}")));
        serve.env("PGPASSWORD", PASSWORD).arg("serve").stderr(Stdio::null()).spawn().map(Node)
    };
    let _nodes = (0..nodes).map(start).collect::<std::io::Result<Vec<_>>>()?;
    sleep(SETTLE);

    let tickets: Vec<_> =
        (0..TICKETS).map(|_| world.ticket("Add a line").label("workon")).collect();
    let began = until("a claim", || tickets.iter().any(|it| it.state() != "Todo"))?;
    let ended = until("the pull requests", || tickets.iter().all(|it| it.state() == "In Review"))?;

    sleep(SETTLE);
    let traffic = served.server.traffic();
    traffic.reset();
    sleep(IDLE);
    let requests = |service| traffic.counts(service).requests;
    let github = requests(Service::Rest) + requests(Service::GraphQl);
    Ok((ended - began, [github, requests(Service::Linear)]))
}

fn until(what: &str, is_so: impl Fn() -> bool) -> Result<Instant> {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_so() {
        if Instant::now() > deadline {
            return Err(
                format!("gave up waiting for {what}; does the binary have Postgres?").into()
            );
        }
        sleep(Duration::from_millis(50));
    }
    Ok(Instant::now())
}
