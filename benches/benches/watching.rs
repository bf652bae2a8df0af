//! What watching costs, beside a plain poller.
//!
//! `cargo bench -p workon-benches --bench watching`
//!
//! Requests, quota and delay come from the real driver and the real adapters, which talk HTTP to
//! the simulator for an hour of virtual time. Memory and CPU come from a real `workon serve` on
//! SQLite, in real time. `PRS=100,1000` picks the sizes.

#![allow(clippy::print_stdout, reason = "its output is its purpose")]

#[path = "watching/hour.rs"]
mod hour;
#[path = "watching/process.rs"]
mod process;
#[path = "watching/site.rs"]
mod site;

use std::{env, path::Path, sync::Barrier, thread};

use hour::Cost;
use process::Load;
use site::Site;
use workon_benches::{Result, Table, binary};

/// GitHub allows this many REST requests an hour, and as many GraphQL points.
const QUOTA: u64 = 5_000;

struct Cell {
    prs: usize,
    repos: usize,
    /// Idle, and then busy.
    costs: [Cost; 2],
    loads: [Load; 2],
    poller: Cost,
}

fn main() -> Result<()> {
    let sizes = env::var("PRS").unwrap_or_else(|_| "100,1000,10000".into());
    let sizes = sizes.split(',').map(|size| Ok(size.trim().parse()?));
    let sizes = sizes.collect::<Result<Vec<usize>>>()?;
    let shapes: Vec<_> = sizes.iter().flat_map(|&prs| [(prs, 1), (prs, 20)]).collect();
    let (binary, together) = (&binary()?, &Barrier::new(shapes.len()));
    let cells = thread::scope(|scope| {
        let start = |&(prs, repos)| scope.spawn(move || measure(prs, repos, binary, together));
        let threads: Vec<_> = shapes.iter().map(start).collect();
        threads.into_iter().map(|it| it.join().expect("a cell ran")).collect::<Result<Vec<_>>>()
    })?;

    let mut table = Table::new(&[
        "PRs",
        "repos",
        "load",
        "GitHub requests/h",
        "REST quota/h",
        "GraphQL points/h",
        "Linear requests/h",
        "delay, mean / worst",
        "peak memory",
        "CPU",
        "poller requests/h",
        "poller points/h",
        "poller delay",
    ]);
    cells.iter().for_each(|cell| add_rows(&mut table, cell));
    println!("{table}\n† Over GitHub's {QUOTA} an hour, which is lifted here to show the demand.");
    Ok(())
}

/// The real processes run together, so that no other phase competes with them for the machine.
fn measure(prs: usize, repos: usize, binary: &Path, together: &Barrier) -> Result<Cell> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("a runtime can be made");
    let site = runtime.block_on(Site::new(prs, repos));
    together.wait();
    let measured =
        site.and_then(|site| Ok((runtime.block_on(process::measure(&site, binary))?, site)));
    together.wait();
    let (loads, site) = measured?;
    let (costs, poller) = runtime.block_on(hour::measure(&site))?;
    Ok(Cell { prs, repos, costs, loads, poller })
}

fn add_rows(table: &mut Table, Cell { prs, repos, costs, loads, poller }: &Cell) {
    let quota = |spent: u64| format!("{spent}{}", if spent > QUOTA { " †" } else { "" });
    for ((name, cost), load) in ["idle", "busy"].iter().zip(costs).zip(loads) {
        table.row(&[
            prs,
            repos,
            name,
            &cost.requests,
            &quota(cost.rest),
            &quota(cost.points),
            &cost.linear,
            &format!("{:.1} / {:.1} s", cost.mean_delay, cost.worst_delay),
            &format!("{:.0} MB", load.peak_mb),
            &format!("{:.1}%", load.cpu_percent),
            &poller.requests,
            &quota(poller.points),
            &format!("{:.1} s", poller.mean_delay),
        ]);
    }
}
