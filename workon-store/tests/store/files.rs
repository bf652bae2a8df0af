//! Where a store lives, and what else may be found there.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use workon_core::ports::{ErrorKind::*, History, Revision, Store};
use workon_store::SqlStore;

use crate::{Place, alias, assert_fails, item, save};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_store_is_private_under_any_name() {
    let place = Place::new();
    let folder = place.folder.path().join("né w?mode=ro#%41");
    let store = SqlStore::open(folder.join(":memory:")).await.unwrap();
    store.set_value("key", Some("value")).await.unwrap();

    let files = || fs::read_dir(&folder).unwrap().map(|file| mode(&file.unwrap().path()));
    assert_eq!(mode(&folder), 0o700);
    assert_eq!(files().collect::<Vec<_>>(), [0o600; 3]);
    store.close().await;
    assert_eq!(files().count(), 1);
    assert_fails(store.value("key").await, Transient, "is closed");
    store.close().await;
}

#[tokio::test]
async fn what_is_not_a_usable_store_is_refused_untouched() {
    let (text, foreign, newer, cut) = (Place::new(), Place::new(), Place::new(), Place::new());
    fs::write(&text.path, "Dear diary, ".repeat(100)).unwrap();
    foreign.sql("CREATE TABLE recipes (name TEXT)").await;
    newer.open().await.close().await;
    newer.sql("UPDATE workon_format SET version = 999").await;
    cut.open().await.close().await;
    fs::write(&cut.path, &fs::read(&cut.path).unwrap()[..6000]).unwrap();

    for (place, says) in [
        (text, "is damaged or is not a database"),
        (foreign, "is another program's database"),
        (newer, "has format 999"),
        (cut, "Restore it from a backup"),
    ] {
        let before = fs::read(&place.path).unwrap();
        let opened = SqlStore::open(&place.path).await;
        assert_fails(opened.clone(), Misconfigured, says);
        assert_fails(opened, Misconfigured, place.path.to_str().unwrap());
        assert!(fs::read(&place.path).unwrap() == before, "{says}");
    }
}

#[tokio::test]
async fn a_path_that_cannot_be_written_is_named() {
    let place = Place::new();
    fs::write(&place.path, "").unwrap();
    let shut = place.folder.path().join("shut");
    fs::create_dir(&shut).unwrap();
    fs::set_permissions(&shut, fs::Permissions::from_mode(0o000)).unwrap();

    let mut paths = vec![place.path.join("store.db"), place.folder.path().to_owned()];
    // No folder is shut to root.
    paths.extend(fs::read_dir(&shut).is_err().then(|| shut.join("store.db")));
    for path in paths {
        assert_fails(SqlStore::open(path).await, Misconfigured, "its owner and permissions");
    }
    fs::set_permissions(&shut, fs::Permissions::from_mode(0o700)).unwrap();
}

#[tokio::test]
async fn a_check_finds_damage_that_opening_does_not() {
    let place = Place::new();
    let store = place.open().await;
    store.set_value("key", Some(&"x".repeat(50_000))).await.unwrap();
    assert_eq!(store.check().await.unwrap(), []);
    store.close().await;
    let mut bytes = fs::read(&place.path).unwrap();
    let end = bytes.len();
    bytes[end - 20_000..].fill(0xff);
    fs::write(&place.path, bytes).unwrap();

    let store = place.open().await;
    assert_fails(store.check().await, Misconfigured, "is damaged");
    assert_fails(store.value("key").await, Misconfigured, "is damaged");
}

#[tokio::test]
async fn an_unreadable_item_is_named_and_hides_no_other() {
    let place = Place::new();
    let store = place.open().await;
    for number in 1..=4 {
        save(&store, &item(number), &History::default()).await.unwrap();
    }
    place.sql("UPDATE items SET body = '{' WHERE id IN ('eng-1', 'eng-2')").await;

    assert_fails(store.get(item(1).id()).await, Refused, "holds item eng-1 in a form");
    assert_fails(store.find(&alias(2)).await, Refused, "holds item eng-2 in a form");
    for (limit, expected) in [(0, vec![]), (1, vec![item(3)]), (3, vec![item(3), item(4)])] {
        let records = store.changed(Revision(0), limit).await.unwrap();
        assert_eq!(records.into_iter().map(|record| record.item).collect::<Vec<_>>(), expected);
    }
    assert_eq!(store.check().await.unwrap().len(), 2);
}
