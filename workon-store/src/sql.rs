//! What the tables share: JSON, numbering and statements about many rows.

use std::{collections::BTreeSet, fmt::Display, ops::RangeFrom, sync::Mutex};

use futures::TryStreamExt as _;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Any, AssertSqlSafe, Executor, any::AnyArguments};

use crate::{
    connection::AnyConnection,
    fault::{Fault, Result},
};

/// The largest item, log entry or value that is stored.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// Binding by name takes time in the square of a statement's parameters.
const ROWS_PER_STATEMENT: usize = 50;

pub(crate) type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

/// Ends a transaction: commits a success, and rolls back anything else.
pub(crate) async fn finish<T>(db: &mut AnyConnection, outcome: Result<T>) -> Result<T> {
    let outcome = match outcome {
        Ok(value) => db.execute("COMMIT").await.map(|_| value).map_err(Fault::from),
        failed => failed,
    };
    if outcome.is_err() {
        // Some failures have rolled it back already.
        db.execute("ROLLBACK").await.ok();
    }
    outcome
}

/// Takes `count` numbers from a sequence, and returns where they start.
pub(crate) async fn numbers(
    db: &mut AnyConnection,
    sequence: &str,
    count: usize,
) -> Result<RangeFrom<i64>> {
    let last: i64 =
        sqlx::query_scalar("UPDATE counters SET last = last + $2 WHERE name = $1 RETURNING last")
            .bind(sequence)
            .bind(int(count))
            .fetch_one(db)
            .await?;
    Ok(last - int(count) + 1..)
}

/// Runs `statement` for all the rows, with `{rows}` in it standing for a list of tuples.
pub(crate) async fn for_rows<R, const COLUMNS: usize>(
    db: &mut AnyConnection,
    statement: &'static str,
    rows: &[R],
    bind: impl for<'q> Fn(Query<'q>, &R) -> Query<'q>,
) -> Result<()> {
    for chunk in rows.chunks(ROWS_PER_STATEMENT) {
        let tuple = |row: usize| {
            let places = (1..=COLUMNS).map(|column| format!("${}", row * COLUMNS + column));
            format!("({})", places.collect::<Vec<_>>().join(", "))
        };
        let tuples = (0..chunk.len()).map(tuple).collect::<Vec<_>>().join(", ");
        let query = sqlx::query(AssertSqlSafe(statement.replace("{rows}", &tuples)));
        chunk.iter().fold(query, &bind).execute(&mut *db).await?;
    }
    Ok(())
}

/// A count or a place as a column holds it. What is too large becomes the largest there is.
pub(crate) fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn within_limit(text: String) -> Result<String> {
    if text.len() > MAX_TEXT_BYTES { Err(Fault::TooLarge(text.len())) } else { Ok(text) }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    within_limit(serde_json::to_string(value).map_err(Fault::Unwritable)?)
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str, what: impl Display) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Fault::Unreadable { what: what.to_string(), cause })
}

/// Leaves an unreadable row out of a list, so that it does not hide the others.
pub(crate) fn or_skip<T>(row: Result<T>) -> Option<T> {
    // Lists are read every second, and one warning is enough.
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    row.inspect_err(|fault| {
        if WARNED.lock().is_ok_and(|mut warned| warned.insert(fault.to_string())) {
            tracing::warn!("the store {fault}");
        }
    })
    .ok()
}

/// Up to `limit` readable rows of a query that takes a revision to start after, and a limit.
pub(crate) async fn readable_page<R, T>(
    db: &mut AnyConnection,
    query: &'static str,
    (mut after, limit, more): (i64, usize, &[i64]),
    parse: impl Fn(R) -> (i64, Result<T>),
) -> Result<Vec<T>>
where
    R: for<'r> sqlx::FromRow<'r, sqlx::any::AnyRow> + Send + Unpin,
{
    let mut page = Vec::new();
    loop {
        let wanted = limit - page.len();
        let query = sqlx::query_as(query).bind(after).bind(int(wanted));
        let mut rows = more.iter().fold(query, |query, it| query.bind(*it)).fetch(&mut *db);
        let mut count = 0;
        // Each row is parsed while the database reads the next ones.
        while let Some((revision, row)) = rows.try_next().await?.map(&parse) {
            (after, count) = (revision, count + 1);
            page.extend(or_skip(row));
        }
        if count < wanted || page.len() == limit {
            return Ok(page);
        }
    }
}
