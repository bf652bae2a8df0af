//! Carrying on from the items that each format of the store has held.
//!
//! A story is played up to a moment, and its item is swapped for the one that an earlier version
//! stored at that moment. The rest must go as it does without the swap.
//!
//! The samples hold the simulator's ids of commits and comments, so these stories need those to
//! stay as they are.

mod moments;

use sqlx::{AssertSqlSafe, ConnectOptions as _, Executor as _, sqlite::SqliteConnectOptions};
use workon::{Driver, Feeds};
use workon_core::{id::ItemId, item::Item, ports::Store as _};
use workon_store::{FORMAT_VERSION, SqlStore};

use self::moments::{reach, rest};
use crate::harness::*;

const STORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../workon-store");

/// The name of each moment, with the item's JSON.
fn samples(format: i64) -> Vec<(String, String)> {
    let file = format!("{STORE}/tests/samples/items/{format:04}.txt");
    let lines = std::fs::read_to_string(file).expect("each format has samples");
    let lines = lines.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(moment, json)| (moment.into(), json.into())).collect()
}

/// Puts the samples in a store of their format, and gives what today's version reads from it.
async fn upgraded(format: i64) -> Result<Vec<(String, Item)>, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("store.db");
    let mut db =
        SqliteConnectOptions::new().filename(&path).create_if_missing(true).connect().await?;
    let migrations = std::fs::read_dir(format!("{STORE}/migrations"))?;
    let mut migrations =
        migrations.map(|it| Ok(it?.path())).collect::<std::io::Result<Vec<_>>>()?;
    migrations.sort();
    for migration in migrations.iter().take(format.try_into()?) {
        db.execute(AssertSqlSafe(std::fs::read_to_string(migration)?)).await?;
    }
    for (moment, json) in samples(format) {
        let insert = sqlx::query("INSERT INTO items (id, body) VALUES ($1, $2)");
        insert.bind(moment).bind(json).execute(&mut db).await?;
    }
    let control = r#"{"owner":"","resumes":0,"adoptions":0,"may_fix":false}"#;
    let controls =
        sqlx::query("INSERT INTO controls (item, revision, body) SELECT id, 1, $1 FROM items");
    controls.bind(control).execute(&mut db).await?;
    sqlx::query("UPDATE workon_format SET version = $1").bind(format).execute(&mut db).await?;

    let (store, mut items) = (SqlStore::open(&path).await?, Vec::new());
    for (moment, _) in samples(format) {
        let record = store.get(&ItemId::new(&moment)).await?.ok_or("it is lost")?;
        items.push((moment, record.item));
    }
    Ok(items)
}

async fn swap(s: &Story, item: &Item) {
    let store = s.world.store();
    let lease = store.claim("swap", minutes(1)).await.expect("it works").expect("it is free");
    let owner = only(store.records()).control.owner;
    _ = store.save(&lease, item, &owner, &Default::default()).await.expect("it is the same item");
}

/// Plays the rest of the story, and gives all that people saw or paid for in the whole of it.
async fn finish(moment: &str, s: &Story) -> String {
    rest(s).await;
    match moment {
        "parked" => drop(s.ticket.comment("ana", "The short way.")),
        "rerun" => drop(s.pr().check(Job::failed("test", FLAKE))),
        "requeued" => drop(s.pr().evict([Job::failed("test", FLAKE)])),
        _ => {}
    }
    rest(s).await;
    let blocked = only(s.engine().statuses().await.expect("the store works")).blocked;
    if s.pr().state() == workon_core::facts::PrState::Open && !s.pr().facts().queued {
        s.pr().merge();
    }
    rest(s).await;

    let posts: Vec<_> = s.repo.prs().iter().map(|pr| pr.our_posts().len()).collect();
    let resolved = s.pr().threads().iter().filter(|it| it.is_resolved()).count();
    let calls = s.world.gate().calls();
    let enqueued = calls.iter().filter(|it| it.is(Port::Forge, "enqueue")).count();
    let told: Vec<String> =
        s.ticket.our_comments().iter().map(|it| it.chars().take(12).collect()).collect();
    format!(
        "runs {:?}, pushes {}, reruns {}, posts {posts:?}, resolved {resolved}, enqueued \
         {enqueued}, blocked {blocked:?}, worktrees {}\n    {:?} {told:?}",
        s.world.agent().kinds(),
        s.repo.pushes().len(),
        s.repo.reruns().len(),
        s.world.worktrees().len(),
        s.ticket.history(),
    )
}

#[tokio::test]
async fn work_carries_on_from_every_moment_of_every_format() {
    let mut items = Vec::new();
    for format in 1..=FORMAT_VERSION {
        items.push((format, upgraded(format).await.unwrap()));
    }
    tokio::time::pause();
    let mut ends = String::new();
    for (moment, _) in samples(FORMAT_VERSION) {
        let expected = finish(&moment, &Box::pin(reach(&moment)).await).await;
        for (format, items) in &items {
            for (_, item) in items.iter().filter(|(name, _)| *name == moment) {
                let s = Box::pin(reach(&moment)).await;
                swap(&s, item).await;
                assert_eq!(finish(&moment, &s).await, expected, "{moment}, format {format}");
            }
        }
        ends += &format!("{moment}: {expected}\n");
    }
    insta::assert_snapshot!(ends);
}

#[tokio::test(start_paused = true)]
async fn a_ticket_comment_in_the_second_of_an_older_pull_requests_start_is_no_feedback() {
    let s = Story::new();
    s.wait(std::time::Duration::from_millis(300));
    s.ticket.comment("ana", "Codes are case-insensitive.");
    s.repo.open_pr("feat/codes");
    let file = serde_json::json!({
        "ticketId": "ENG-1", "repoSlug": "acme/shop", "prNumber": 1, "phase": "watch",
        "branchName": "feat/codes", "baseBranch": "main", "worktreePath": "/home/ana/codes",
    });
    import(&s, &file.to_string()).await;
    rest(&s).await;
    assert_eq!(s.world.agent().kinds(), []);

    s.ticket.comment("ana", "Trim the code too.");
    rest(&s).await;
    assert_eq!(s.world.agent().kinds().len(), 1);
}

#[tokio::test(start_paused = true)]
#[ignore = "prints the samples of a new format; run it with --ignored --nocapture"]
async fn print_samples() {
    for (moment, _) in samples(2) {
        let item = only(Box::pin(reach(&moment)).await.world.store().records()).item;
        println!("{moment} {}", serde_json::to_string(&item).unwrap());
    }
}

async fn import(s: &Story, file: &str) {
    let handover = workon::import::parse(file.as_bytes()).expect("the file is valid");
    s.engine().operator().import(handover).await.expect("it is new");
}

/// Has the ticket's project park it.
async fn park(s: &Story) {
    s.world.project("Checkout").include(&s.ticket, None);
    s.engine().projects().add(&["Checkout"]).await.expect("there is such a project");
    let process = s.world.process();
    let feeds = Feeds { forge: process.forge_feed(), tracker: Some(process.tracker_feed()) };
    let driver = Driver::new(Engine::new(process.ports(), s.policy.clone()), feeds, minutes(1));
    _ = tokio::time::timeout(minutes(2), driver.serve()).await;
    process.kill();
    assert_eq!(s.ticket.state(), "Backlog");
}
