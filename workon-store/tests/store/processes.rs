//! Several processes on one store. The test binary runs itself to play the others.

use std::{
    env,
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use workon_core::ports::{History, Revision, Store};
use workon_store::SqlStore;

use crate::{HOUR, Place, item, save};

const PATH: &str = "WORKON_TEST_STORE";
const TURNS: usize = 10;

/// Starts one of the ignored tests below, which waits until its stdin is closed.
fn start(role: &str, place: &Place) -> Child {
    Command::new(env::current_exe().unwrap())
        .args(["--exact", &format!("processes::{role}"), "--ignored", "--nocapture"])
        .env(PATH, &place.path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn wait_for_stdin() {
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

#[tokio::test]
#[ignore = "a part that another test starts"]
async fn holder() {
    let Some(path) = env::var_os(PATH) else { return };
    let store = SqlStore::open(path).await.unwrap();
    save(&store, &item(1), &History::default()).await.unwrap();
    let lease = store.claim("slot:1", HOUR).await.unwrap().unwrap();
    println!("epoch {}", lease.epoch);
    wait_for_stdin();
}

#[tokio::test]
#[ignore = "a part that another test starts"]
async fn counter() {
    let Some(path) = env::var_os(PATH) else { return };
    wait_for_stdin();
    let store = SqlStore::open(path).await.unwrap();
    let mut turns = 0;
    while turns < TURNS {
        let Some(lease) = store.claim("count", HOUR).await.unwrap() else { continue };
        let count = store.changed(Revision(0), usize::MAX).await.unwrap().len();
        save(&store, &item(count), &History::default()).await.unwrap();
        store.release(&lease).await.unwrap();
        turns += 1;
    }
    store.close().await;
}

#[tokio::test]
async fn processes_create_one_store_and_take_turns_under_a_claim() {
    let place = Place::new();
    let mut children: Vec<_> = (0..6).map(|_| start("counter", &place)).collect();
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    for child in children {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    let records = place.open().await.changed(Revision(0), usize::MAX).await.unwrap();
    assert_eq!(records.len(), 6 * TURNS);
}

#[tokio::test]
async fn a_killed_holder_keeps_its_saves_and_loses_its_claims_at_once() {
    for reaped in [false, true] {
        let place = Place::new();
        let mut child = start("holder", &place);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let epoch = lines.find_map(|line| line.unwrap().split_once("epoch ")?.1.parse().ok());
        let store = place.open().await;
        assert_eq!(store.claim("slot:1", HOUR).await.unwrap(), None);
        assert_eq!(store.held("slot:").await.unwrap(), 1);

        child.kill().unwrap();
        let leave_a_zombie = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), leave_a_zombie).unwrap();
        if reaped {
            child.wait().unwrap();
        }

        assert_eq!(store.held("slot:").await.unwrap(), 0);
        assert!(store.claim("slot:1", HOUR).await.unwrap().unwrap().epoch > epoch.unwrap());
        assert!(store.get(item(1).id()).await.unwrap().is_some());
        child.wait().unwrap();
    }
}
