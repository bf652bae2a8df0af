//! Items' logs, agent runs and marks.

use futures::{StreamExt as _, TryStreamExt as _};
use workon_core::{
    Timestamp,
    id::ItemId,
    log::LogEntry,
    ports::{RunRecord, Usage},
    report::Mark,
};

use crate::{
    connection::AnyConnection,
    fault::Result,
    sql::{decode, encode, for_rows, int, numbers, or_skip},
};

/// How many of an item's log entries are kept. The oldest make way.
pub const MAX_LOG_ENTRIES: usize = 10_000;

macro_rules! runs_where {
    ($condition:literal) => {
        concat!(
            "SELECT item, task, ended_ns, usd, input_tokens, output_tokens, estimated FROM runs WHERE ",
            $condition,
            " ORDER BY ended_ns, seq"
        )
    };
}

pub(super) const LOG: &str = "SELECT body FROM log WHERE item = $1 ORDER BY seq";
pub(super) const MARKS: &str = "SELECT body FROM marks WHERE at_ns >= $1 ORDER BY at_ns, seq";
pub(super) const RUNS: &str = runs_where!("ended_ns >= $1");
pub(super) const RUNS_OF_ITEM: &str = runs_where!("ended_ns >= $1 AND item = $2");

pub(crate) async fn log(db: &mut AnyConnection, item: ItemId) -> Result<Vec<LogEntry>> {
    let rows: Vec<String> = sqlx::query_scalar(LOG).bind(item.as_str()).fetch_all(db).await?;
    let entries = rows.iter().map(|json| decode(json, format_args!("a log entry of item {item}")));
    Ok(entries.filter_map(or_skip).collect())
}

pub(crate) async fn add_log(db: &mut AnyConnection, item: &ItemId, log: &[LogEntry]) -> Result<()> {
    if log.is_empty() {
        return Ok(());
    }
    let item = item.as_str();
    let last = sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM log WHERE item = $1");
    let last: i64 = last.bind(item).fetch_one(&mut *db).await?;
    let entries = log.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let rows: Vec<_> = (last + 1..).zip(entries).collect();
    let insert = "INSERT INTO log (item, seq, body) VALUES {rows}";
    for_rows::<_, 3>(db, insert, &rows, |query, (seq, json)| query.bind(item).bind(seq).bind(json))
        .await?;
    let trim = sqlx::query("DELETE FROM log WHERE item = $1 AND seq <= $2");
    trim.bind(item).bind(last + int(log.len()) - int(MAX_LOG_ENTRIES)).execute(db).await?;
    Ok(())
}

type RunRow = (String, String, i64, Option<f64>, i64, i64, i64);

pub(crate) async fn runs(
    db: &mut AnyConnection,
    item: Option<ItemId>,
    since: Timestamp,
) -> Result<Vec<RunRecord>> {
    let query = match &item {
        Some(item) => sqlx::query_as(RUNS_OF_ITEM).bind(nanos(since)).bind(item.as_str()),
        None => sqlx::query_as(RUNS).bind(nanos(since)),
    };
    // Spending limits rest on these, so none is skipped.
    let run = |(item, task, ended, usd, input, output, estimated): RunRow| {
        let (input_tokens, output_tokens) = (input.cast_unsigned(), output.cast_unsigned());
        Ok(RunRecord::builder()
            .task(decode(&task, format_args!("an agent run of item {item}"))?)
            .item(ItemId::new(item))
            .at(Timestamp::from_timestamp_nanos(ended))
            .usage(
                Usage::builder()
                    .maybe_usd(usd)
                    .input_tokens(input_tokens)
                    .output_tokens(output_tokens)
                    .estimated(estimated != 0)
                    .build(),
            )
            .build())
    };
    query.fetch(db).map(|row| run(row?)).try_collect().await
}

pub(crate) async fn add_runs(db: &mut AnyConnection, runs: &[RunRecord]) -> Result<()> {
    for run in runs {
        sqlx::query(
            "INSERT INTO runs (seq, item, task, ended_ns, usd, input_tokens, output_tokens, estimated)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        )
        .bind(numbers(db, "runs", 1).await?.start)
        .bind(run.item.as_str())
        .bind(encode(&run.task)?)
        .bind(nanos(run.at))
        .bind(run.usage.usd)
        .bind(run.usage.input_tokens.cast_signed())
        .bind(run.usage.output_tokens.cast_signed())
        .bind(i64::from(run.usage.estimated))
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

pub(crate) async fn marks(db: &mut AnyConnection, since: Timestamp) -> Result<Vec<Mark>> {
    let rows: Vec<String> = sqlx::query_scalar(MARKS).bind(nanos(since)).fetch_all(db).await?;
    Ok(rows.iter().map(|json| decode(json, "a mark of the report")).filter_map(or_skip).collect())
}

pub(crate) async fn add_marks(db: &mut AnyConnection, marks: &[Mark]) -> Result<()> {
    for mark in marks {
        sqlx::query("INSERT INTO marks (seq, at_ns, body) VALUES ($1, $2, $3)")
            .bind(numbers(db, "marks", 1).await?.start)
            .bind(nanos(mark.at))
            .bind(encode(mark)?)
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

/// Times before 1677 or after 2262 become the first or last that fits.
fn nanos(time: Timestamp) -> i64 {
    time.timestamp_nanos_opt().unwrap_or(if time.timestamp() < 0 { i64::MIN } else { i64::MAX })
}
