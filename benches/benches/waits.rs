//! What 1,000 pending waits cost, and how soon the end of one is delivered.
//!
//! The daemon runs in this process with the default settings, the GitHub adapter and SQLite,
//! against the simulator on loopback. The two cases run side by side, for about two minutes.

#![allow(clippy::print_stdout, reason = "the table is its result")]

use std::{collections::HashMap, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{
    net::TcpListener,
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use workon::{
    Workon,
    config::{Config, Environment},
    ports::{PortResult, Route},
    wait::Request,
};
use workon_benches::{Result, Served, Table, millis};
use workon_sim::{Job, PrHandle, http::GITHUB_TOKEN};

const WAITS: usize = 1000;
/// So many end, evenly spread. It shares no factor with the window, so each meets another phase.
const ENDING: u32 = 53;
/// A whole number of polls in both cases.
const WINDOW: Duration = Duration::from_secs(100);
const SECRET: &str = "a-webhook-secret";

/// Notes when each pull request's outcome arrives.
struct Stopwatch(mpsc::UnboundedSender<(Option<u64>, Instant)>);

#[async_trait]
impl Route for Stopwatch {
    async fn deliver(&self, message: &Value) -> PortResult<String> {
        _ = self.0.send((message["pr"].as_u64(), Instant::now()));
        Ok(String::new())
    }
}

fn main() -> Result {
    let case = |webhooks| {
        let served = Served::start("")?;
        served.runtime.block_on(measure(&served, webhooks))
    };
    let cases = [false, true].map(|webhooks| std::thread::spawn(move || case(webhooks)));
    let mut table = Table::new(&[
        "1,000 pending waits",
        "requests an hour",
        "points an hour",
        "more requests for each that ends",
        "noticed on average",
        "at worst",
    ]);
    for (name, case) in ["polling", "with webhooks"].into_iter().zip(cases) {
        let [requests, points, each, mean, worst] =
            case.join().map_err(|_| "a case panicked")??;
        table.row(&[&name, &requests, &points, &each, &mean, &worst]);
    }
    print!("{table}");
    Ok(())
}

async fn measure(served: &Served, webhooks: bool) -> Result<[String; 5]> {
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    let prs = start(served, Stopwatch(sender), webhooks).await?;
    let traffic = served.server.traffic();
    // The window's ends fall between two polls.
    sleep(Duration::from_secs(15)).await;
    traffic.reset();

    let (began, mut ended) = (Instant::now(), HashMap::new());
    for (nth, pr) in (0..ENDING).zip(prs.iter().step_by(WAITS / ENDING as usize)) {
        sleep_until(began + WINDOW * nth / ENDING).await;
        ended.insert(Some(pr.number().0), Instant::now());
        pr.check(Job::passed("test"));
    }
    sleep_until(began + WINDOW).await;
    let in_window = traffic.exchanges();
    let mut delays = Vec::new();
    while !ended.is_empty() {
        let (pr, at) = timeout(WINDOW, arrivals.recv()).await?.ok_or("the daemon ended")?;
        delays.push(at - ended.remove(&pr).ok_or("a wait fired early, or twice")?);
    }

    let is_read = |name: &str| name.contains("Snapshot");
    let reads = traffic.exchanges().iter().filter(|it| is_read(&it.name)).count();
    let standing = in_window.iter().filter(|it| !is_read(&it.name));
    let hourly = |count: u64| (count * 3600 / WINDOW.as_secs()).to_string();
    Ok([
        hourly(standing.clone().count() as u64),
        hourly(standing.map(|it| it.cost).sum()),
        format!("{:.1}", reads as f64 / f64::from(ENDING)),
        millis(delays.iter().sum::<Duration>() / ENDING),
        millis(delays.into_iter().max().unwrap_or_default()),
    ])
}

/// Starts a daemon, and registers a wait on each of the pull requests that it gives.
async fn start(served: &Served, route: Stopwatch, webhooks: bool) -> Result<Vec<PrHandle>> {
    let home = served.home().to_str().ok_or("the temp folder's name is not UTF-8")?;
    let vars = [("HOME", home), ("GH_TOKEN", GITHUB_TOKEN), ("GITHUB_WEBHOOK_SECRET", SECRET)];
    let environment = Environment::from_pairs(vars);
    let config = Config::load(Some(&served.home().join("config.toml")), &environment)?;
    let workon = Workon::builder(config, environment).route("bench", route).build().await?;
    let driver = workon.driver().clone();
    tokio::spawn(async move { driver.serve().await });
    while !workon.driver().stats().ready {
        sleep(Duration::from_millis(10)).await;
    }

    let repo = served.world.repo();
    repo.ci(|_| vec![Job::running("test")]).require_checks(&["test"]);
    let prs: Vec<_> = (0..WAITS).map(|nth| repo.open_pr(&format!("feat/{nth}"))).collect();
    for pr in &prs {
        workon.waits().register(&Request::new(pr.pr_ref(), pr.head().as_str(), "Merge.")).await?;
    }
    if webhooks {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/webhooks/github", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, workon::server::routes(&workon)).into_future());
        served.server.send_github_webhooks(&url, SECRET);
        // Any check's webhook shows the daemon that they arrive.
        repo.open_pr("feat/unwatched");
    }
    Ok(prs)
}
