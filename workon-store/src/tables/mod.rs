//! The statements, a module for each group of tables. Writes expect to be in a transaction.

pub(crate) mod claims;
pub(crate) mod documents;
pub(crate) mod history;
pub(crate) mod inbox;
pub(crate) mod items;
pub(crate) mod values;

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use sqlx::{AssertSqlSafe, ConnectOptions as _, Row, sqlite::SqliteConnectOptions};

    use super::*;

    #[tokio::test]
    async fn frequent_reads_neither_scan_nor_sort() {
        let folder = tempfile::tempdir().unwrap();
        let mut db = crate::sqlite::connect(&folder.path().join("store.db")).await.unwrap();
        crate::format::upgrade(&mut db).await.unwrap();
        for query in [
            items::GET,
            items::FIND,
            items::CHANGED,
            items::BUILDING,
            history::LOG,
            history::MARKS,
            history::RUNS,
            history::RUNS_OF_ITEM,
            claims::UNEXPIRED,
            documents::GET,
            documents::PAGE,
            inbox::PAGE,
            values::GET,
        ] {
            let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {query}")));
            let plan = explain.bind(0).bind(0).bind(0).fetch_all(&mut db).await.unwrap();
            assert!(!plan.is_empty());
            for step in plan.iter().map(|row| row.get::<String, _>("detail")) {
                assert!(step.starts_with("SEARCH"), "{query}: {step}");
            }
        }
    }

    #[tokio::test]
    async fn a_page_of_recent_items_costs_the_same_among_ten_times_as_many() {
        let (few, many) = (steps_for_a_page(1_000).await, steps_for_a_page(10_000).await);
        assert!(few > 0 && many < few + few / 10, "{few} steps became {many}");
    }

    /// How many instructions SQLite runs, where every other item is finished.
    async fn steps_for_a_page(items: i64) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        crate::format::upgrade(&mut crate::sqlite::connect(&path).await.unwrap()).await.unwrap();
        let mut db = SqliteConnectOptions::new().filename(path).connect().await.unwrap();
        let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
            INSERT INTO items (id, body) SELECT i, '' FROM n;
            INSERT INTO controls (item, revision, body, finished_s)
            SELECT id, id, '', iif(id % 2, id, 9223372036854775807) FROM items";
        sqlx::query(fill).bind(items).execute(&mut db).await.unwrap();

        let steps = Arc::new(AtomicUsize::new(0));
        let counter = steps.clone();
        let count = move || counter.fetch_add(1, Ordering::Relaxed) < usize::MAX;
        db.lock_handle().await.unwrap().set_progress_handler(1, count);
        let page = sqlx::query(items::CHANGED_LATELY).bind(0).bind(200).bind(items).bind(100);
        assert_eq!(page.fetch_all(&mut db).await.unwrap().len(), 200);
        steps.load(Ordering::Relaxed)
    }
}
