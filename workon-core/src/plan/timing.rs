//! When things are due: the beat of a feed, and lanes of timers.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Timestamp,
    ports::{ErrorKind, PortResult},
};

/// When a feed is next polled. Polls keep a fixed beat, however long each takes.
#[derive(Debug, Default)]
pub(super) struct Beat {
    next: Option<Timestamp>,
    started: Option<Timestamp>,
    pub limited_until: Option<Timestamp>,
    under_way: bool,
    pub has_run: bool,
    /// Whether a call has failed since the last good poll, which holds back the feed's other calls.
    pub is_failing: bool,
}

impl Beat {
    pub fn next_due(&self) -> Option<Timestamp> {
        (!self.under_way).then(|| self.next.max(self.limited_until).unwrap_or(Timestamp::MIN_UTC))
    }

    /// Whether a poll is due. If so, it counts as under way.
    pub fn start(&mut self, now: Timestamp, every: Duration) -> bool {
        let Some(due) = self.next_due().filter(|due| *due <= now) else { return false };
        self.next = Some(if due + every > now { due + every } else { now + every });
        (self.started, self.under_way) = (Some(now), true);
        true
    }

    pub fn hurry(&mut self, at: Timestamp) {
        self.next = self.next.min(Some(at));
    }

    pub fn put_off(&mut self, until: Timestamp) {
        self.next = Some(until);
    }

    /// Like `hurry`, but no sooner than `gap` after the last poll.
    pub fn hurry_gently(&mut self, at: Timestamp, gap: Duration) {
        self.hurry(self.started.map_or(at, |started| at.max(started + gap)));
    }

    /// Takes in the result of a poll.
    pub fn finish<T>(&mut self, result: PortResult<T>) -> Option<T> {
        (self.under_way, self.has_run, self.is_failing) = (false, true, false);
        self.check(result)
    }

    /// Takes in the result of any other call of the feed.
    pub fn check<T>(&mut self, result: PortResult<T>) -> Option<T> {
        self.is_failing |= result.is_err();
        self.obey_limit(result)
    }

    /// The same for a call whose failure holds back nothing else, unless it met a rate limit.
    pub fn obey_limit<T>(&mut self, result: PortResult<T>) -> Option<T> {
        if let Err(ErrorKind::Limited(until)) = result.as_ref().map_err(|error| error.kind) {
            self.limited_until = Some(until);
        }
        result.ok()
    }
}

/// Whether something is in the urgent lane, and when it is due.
pub(super) type LanePlace = Option<(bool, Timestamp)>;

/// Timers in two lanes, so that a backlog in the one delays nothing in the other.
#[derive(Debug, Default)]
pub(super) struct Lanes<K>([BTreeSet<(Timestamp, K)>; 2]);

impl<K: Clone + Ord> Lanes<K> {
    pub fn shift(&mut self, key: &K, from: LanePlace, to: LanePlace) {
        if let Some((urgent, at)) = from.filter(|_| from != to) {
            self.0[usize::from(urgent)].remove(&(at, key.clone()));
        }
        if let Some((urgent, at)) = to.filter(|_| from != to) {
            self.0[usize::from(urgent)].insert((at, key.clone()));
        }
    }

    /// The first timer of each lane that is `open`, the urgent one's first.
    pub fn firsts(&self, open: impl Fn(bool) -> bool) -> impl Iterator<Item = &(Timestamp, K)> {
        let open = [true, false].into_iter().filter(move |urgent| open(*urgent));
        open.filter_map(|urgent| self.0[usize::from(urgent)].first())
    }

    pub fn due(&self, open: impl Fn(bool) -> bool, now: Timestamp) -> Option<K> {
        self.firsts(open).find(|(at, _)| *at <= now).map(|(_, key)| key.clone())
    }
}
