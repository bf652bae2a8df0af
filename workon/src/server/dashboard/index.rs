//! A line for each item and a sum for each day, kept up to date from what changed in the store.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate, NaiveTime, TimeDelta};
use workon_core::{
    Timestamp,
    event::EventType,
    id::ItemId,
    item::{CheckState, Detail, Party, Status},
    ports::{PortResult, RECENT_ITEMS, Record, Revision, Usage},
};
use workon_engine::Engine;

use super::words::{self, Mood};

/// How many days of spending are kept, today included.
pub(super) const DAYS: u64 = 14;
/// How long after its end a run may be stored.
const LATE: TimeDelta = TimeDelta::hours(1);

#[derive(Default)]
pub(super) struct Index {
    seen: Revision,
    /// Shorter ids come first, which puts ENG-9 before ENG-10.
    rows: BTreeMap<(usize, ItemId), Row>,
    /// By day in UTC.
    pub spend: BTreeMap<NaiveDate, Usage>,
    /// The revision and the time that `spend` is as of.
    summed: (Revision, Timestamp),
}

/// What the overview shows of an item.
pub(super) struct Row {
    pub status: Status,
    pub party: Party,
    work: Option<EventType>,
    pub revision: Revision,
    /// The state of its worst check, and how many are in that state.
    pub checks: Option<(CheckState, usize)>,
    pub feedback: usize,
    /// What a search looks in, in lower case.
    haystack: String,
}

impl Index {
    pub async fn catch_up(&mut self, engine: &Engine) -> PortResult<()> {
        let (store, now) = (&engine.ports().store, engine.ports().clock.now());
        let take = |record: Record| {
            let place = (record.item.id().as_str().len(), record.item.id().clone());
            let revision = record.revision;
            _ = match record.control.forgotten {
                true => self.rows.remove(&place),
                false => self.rows.insert(place, Row::new(record.into(), revision)),
            };
        };
        let before = self.seen;
        engine.inspect().changes(&mut self.seen, take).await?;
        if self.seen != before {
            self.drop_old_rows();
        }
        let statuses: Vec<_> = self.rows.values_mut().map(|row| &mut row.status).collect();
        engine.inspect().mark_orphans(statuses).await?;

        let first = now.date_naive() - Days::new(DAYS - 1);
        // A milestone's review changes no item.
        if self.summed.0 != self.seen || now > self.summed.1 + TimeDelta::minutes(1) {
            let from = (self.summed.1 - LATE).date_naive().max(first);
            let runs = store.runs(None, from.and_time(NaiveTime::MIN).and_utc()).await?;
            self.spend.retain(|day, _| (first..from).contains(day));
            for run in runs {
                *self.spend.entry(run.at.date_naive()).or_default() += run.usage;
            }
            self.summed = (self.seen, now);
        }
        Ok(())
    }

    fn drop_old_rows(&mut self) {
        let is_over = |row: &Row| row.party == Party::Nobody && row.status.worktree.is_none();
        let mut over: Vec<_> =
            self.rows.values().filter(|row| is_over(row)).map(|row| row.revision).collect();
        over.sort_unstable();
        if let Some(newest_old) = over.iter().rev().nth(RECENT_ITEMS) {
            self.rows.retain(|_, row| !is_over(row) || row.revision > *newest_old);
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &Row> {
        self.rows.values()
    }
}

impl Row {
    pub fn mood(&self) -> Mood {
        Mood::of(&self.status, self.party)
    }

    pub fn waiting(&self) -> &str {
        words::waiting(&self.status, self.party, self.work)
    }

    /// Whether it has all of these lower-case words.
    pub fn matches(&self, words: &[&str]) -> bool {
        words.iter().all(|word| self.haystack.contains(word))
    }

    pub fn new(
        Detail { status, party, work, last_look, question, .. }: Detail,
        revision: Revision,
    ) -> Self {
        let all = last_look.as_ref().map_or(&[][..], |last_look| &last_look.checks);
        let count = |state| all.iter().filter(|check| check.state == state).count();
        let checks = all.first().map(|worst| (worst.state, count(worst.state)));
        let haystack = [
            &status.name,
            status.title.as_deref().unwrap_or_default(),
            &words::pr(&status),
            &words::spaced(&status.stage),
            status.owner.as_str(),
            question.as_deref().unwrap_or_default(),
            words::waiting(&status, party, work),
            Mood::of(&status, party).label(&status),
        ];
        let haystack = haystack.join("\n").to_lowercase();
        let feedback = last_look.map_or(0, |it| it.feedback.len() + it.more_feedback);
        Self { status, party, work, revision, checks, feedback, haystack }
    }
}
