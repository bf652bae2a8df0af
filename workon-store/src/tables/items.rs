//! Items, their controls and their aliases.

use std::{collections::BTreeSet, time::SystemTime};

use futures::{TryStreamExt, future::ready};
use workon_core::{
    Timestamp,
    id::{ItemId, Owner, RepoId},
    item::{Control, Item, Switch},
    ports::{RECENT_ITEMS, Record, Revision},
};

use crate::{
    connection::AnyConnection,
    fault::{Fault, Result},
    sql::{decode, encode, for_rows, int, numbers, or_skip, readable_page},
};

/// The id, the revision, the item and the control.
type Row = (String, i64, String, String);

macro_rules! records {
    ($rest:literal) => {
        concat!(
            "SELECT items.id, controls.revision, items.body, controls.body
             FROM items JOIN controls ON controls.item = items.id ",
            $rest
        )
    };
}

pub(crate) const GET: &str = records!("WHERE items.id = $1");
pub(crate) const FIND: &str = records!("JOIN aliases ON aliases.item = items.id WHERE alias = $1");
pub(super) const CHANGED: &str = records!("WHERE revision > $1 ORDER BY revision LIMIT $2");
/// Each part reads `controls_by_finish` or one end of `controls_by_revision`, and never what is left out
/// or what another page has of the unfinished items.
/// For a plain `UNION`, `max` or `ORDER BY revision`, SQLite would go through all of the second.
pub(super) const CHANGED_LATELY: &str = records!(
    "WHERE revision IN (
        SELECT DISTINCT revision + 0 FROM (
            SELECT revision FROM (
                SELECT revision FROM controls WHERE finished_s = 9223372036854775807 AND revision > $1
                ORDER BY revision LIMIT $2
            ) AS unfinished
            UNION ALL SELECT revision FROM controls WHERE finished_s > $3 AND finished_s < 9223372036854775807
            UNION ALL SELECT revision FROM (
                SELECT revision FROM controls WHERE finished_s <= $3 ORDER BY finished_s DESC LIMIT $4
            ) AS recent
            UNION ALL SELECT revision FROM (
                SELECT revision FROM controls ORDER BY revision DESC LIMIT 1
            ) AS newest
        ) AS wanted WHERE revision + 0 > $1 ORDER BY 1 LIMIT $2
    ) ORDER BY revision"
);
pub(super) const BUILDING: &str = records!("WHERE building = $1");

/// The record that [`GET`] or [`FIND`] selects.
pub(crate) async fn one(
    db: &mut AnyConnection,
    query: &'static str,
    name: String,
) -> Result<Option<Record>> {
    sqlx::query_as(query).bind(name).fetch_optional(db).await?.map(record).transpose()
}

pub(crate) async fn changed(
    db: &mut AnyConnection,
    after: Revision,
    limit: usize,
) -> Result<Vec<Record>> {
    readable_page(db, CHANGED, (int(after.0), limit, &[]), |row: Row| (row.1, record(row))).await
}

pub(crate) async fn changed_lately(
    db: &mut AnyConnection,
    after: Revision,
    limit: usize,
    now: Timestamp,
) -> Result<Vec<Record>> {
    let page = (int(after.0), limit, &[now.timestamp(), int(RECENT_ITEMS)][..]);
    readable_page(db, CHANGED_LATELY, page, |row: Row| (row.1, record(row))).await
}

pub(crate) async fn building(db: &mut AnyConnection, repo: RepoId) -> Result<Vec<Record>> {
    let rows = sqlx::query_as(BUILDING).bind(repo.as_str()).fetch_all(db).await?;
    Ok(rows.into_iter().map(record).filter_map(or_skip).collect())
}

/// Why each record that cannot be read cannot.
pub(crate) async fn unreadable(db: &mut AnyConnection) -> Result<Vec<Fault>> {
    let rows = sqlx::query_as(records!("ORDER BY items.id")).fetch(db);
    Ok(rows.try_filter_map(|row| ready(Ok(record(row).err()))).try_collect().await?)
}

pub(crate) async fn control(db: &mut AnyConnection, item: ItemId) -> Result<Option<Control>> {
    let query = sqlx::query_scalar("SELECT body FROM controls WHERE item = $1");
    let json: Option<String> = query.bind(item.as_str()).fetch_optional(db).await?;
    json.map(|json| decode_control(item.as_str(), &json)).transpose()
}

pub(crate) async fn save(db: &mut AnyConnection, item: &Item, owner: Owner) -> Result<()> {
    set_aliases(db, item).await?;
    sqlx::query(
        "INSERT INTO items (id, building, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET building = excluded.building, body = excluded.body",
    )
    .bind(item.id().as_str())
    .bind(item.building_in().map(RepoId::as_str))
    .bind(encode(item)?)
    .execute(&mut *db)
    .await?;
    sqlx::query(
        "INSERT INTO controls (item, revision, body, finished_s) VALUES ($1, $2, $3, $4)
         ON CONFLICT (item) DO UPDATE
         SET revision = excluded.revision, finished_s = excluded.finished_s",
    )
    .bind(item.id().as_str())
    .bind(numbers(db, "records", 1).await?.start)
    .bind(encode(&Control::new(owner))?)
    .bind(item.finished_at().map_or(i64::MAX, |at| at.timestamp()))
    .execute(db)
    .await?;
    Ok(())
}

async fn set_aliases(db: &mut AnyConnection, item: &Item) -> Result<()> {
    let id = item.id().as_str();
    let stored = sqlx::query_scalar("SELECT alias FROM aliases WHERE item = $1");
    let stored: Vec<String> = stored.bind(id).fetch_all(&mut *db).await?;
    let stored: BTreeSet<_> = stored.into_iter().collect();
    let wanted: BTreeSet<_> = item.aliases().map(|alias| alias.to_string()).collect();
    for alias in stored.difference(&wanted) {
        sqlx::query("DELETE FROM aliases WHERE alias = $1").bind(alias).execute(&mut *db).await?;
    }
    for alias in wanted.difference(&stored) {
        let owner = sqlx::query_scalar("SELECT item FROM aliases WHERE alias = $1");
        if let Some(owner) = owner.bind(alias).fetch_optional(&mut *db).await? {
            return Err(Fault::AliasTaken { alias: alias.clone(), owner, item: id.to_owned() });
        }
        let insert = sqlx::query("INSERT INTO aliases (alias, item) VALUES ($1, $2)");
        insert.bind(alias).bind(id).execute(&mut *db).await?;
    }
    Ok(())
}

pub(crate) async fn switch(
    db: &mut AnyConnection,
    item: Option<ItemId>,
    switch: Switch,
) -> Result<()> {
    let controls: Vec<(String, Control)> = match item {
        Some(item) => {
            let found = control(db, item.clone()).await?;
            found.map(|control| (item.to_string(), control)).into_iter().collect()
        }
        None => {
            let all = "SELECT item, body, finished_s FROM controls ORDER BY revision";
            let all: Vec<(String, String, i64)> = sqlx::query_as(all).fetch_all(&mut *db).await?;
            let now = Timestamp::from(SystemTime::now()).timestamp();
            // An item that cannot be read is not driven, and must not keep the others running.
            let readable = |(item, json, finished): (String, String, i64)| {
                let control = or_skip(decode_control(&item, &json))?;
                (finished > now || control.stopped.is_some()).then_some((item, control))
            };
            all.into_iter().filter_map(readable).collect()
        }
    };
    let revisions = numbers(db, "records", controls.len()).await?;
    let rows = controls.into_iter().zip(revisions).map(|((item, mut control), revision)| {
        control.apply(&switch);
        Ok((item, revision, encode(&control)?))
    });
    for_rows::<_, 3>(
        db,
        "INSERT INTO controls (item, revision, body) VALUES {rows}
         ON CONFLICT (item) DO UPDATE SET revision = excluded.revision, body = excluded.body",
        &rows.collect::<Result<Vec<_>>>()?,
        |query, (item, revision, json)| query.bind(item).bind(revision).bind(json),
    )
    .await
}

fn record((id, revision, item, control): Row) -> Result<Record> {
    Ok(Record::builder()
        .item(decode(&item, format_args!("item {id}"))?)
        .control(decode_control(&id, &control)?)
        .revision(Revision(revision.cast_unsigned()))
        .build())
}

fn decode_control(item: &str, json: &str) -> Result<Control> {
    decode(json, format_args!("the switches of item {item}"))
}
