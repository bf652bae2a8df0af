//! Questions about many pull requests at once: what each is for, and how many a poll may ask.

use std::collections::{HashSet, VecDeque};

use super::groups::GroupId;
use crate::{
    facts::{CheckCounts, LastChange, Mergeability, Outline},
    id::{PrNumber, PrRef, RepoId},
    ports::OUTLINE_BATCH,
};

pub(super) type PrKey = (RepoId, PrNumber);

/// One call of a [`ForgeFeed`](crate::ports::ForgeFeed).
#[derive(Debug)]
pub struct Batch {
    /// The pull requests, of which there is at least one.
    pub prs: Vec<PrRef>,
    pub(super) keys: Vec<PrKey>,
    pub(super) group: GroupId,
    pub(super) topic: Topic,
}

/// What a [`Batch`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the fact of that name")]
pub enum Question {
    LastChanges,
    Mergeability,
    Outlines,
    CheckCounts,
}

/// What the feed said of each pull request in a [`Batch`], in order.
#[derive(Debug)]
#[expect(missing_docs, reason = "each answers the question of that name")]
pub enum Answers {
    LastChanges(Vec<Option<LastChange>>),
    Mergeability(Vec<Option<Mergeability>>),
    Outlines(Vec<Option<Outline>>),
    CheckCounts(Vec<Option<CheckCounts>>),
}

impl Batch {
    /// What it asks for.
    pub fn question(&self) -> Question {
        self.topic.limits().question
    }

    /// What a person would call the pull requests that it is among.
    pub fn subject(&self) -> String {
        match (&self.group, self.prs.first()) {
            (GroupId::Alone(_), Some(pr)) => pr.repo.to_string(),
            _ => "pull requests".into(),
        }
    }
}

/// Why pull requests are asked about, the most pressing reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    /// No list tells of their changes.
    Unlisted,
    /// A webhook says that their base moved.
    BaseHints,
    /// A webhook or an outline says that their waits may be over.
    WaitHints,
    /// Their checks are running, which moves no timestamp.
    Checks,
    Waits,
    /// Waits in repositories whose webhooks arrive.
    HookedWaits,
    /// Their base moved.
    Conflicts,
    /// It is their turn to show where their base is, and whether a list left a change out.
    Round,
    /// They wait for a +1, which moves no timestamp.
    GoAheads,
    /// Anything may have changed.
    Sweep,
}

pub(super) struct BatchLimits {
    question: Question,
    /// The most pull requests in a batch.
    pub size: usize,
    /// The most batches in a poll of ten seconds. What does not fit takes turns.
    pub share: usize,
    /// The most batches that are under way at once.
    at_once: usize,
}

impl Topic {
    pub const HINTS: [Self; 2] = [Self::BaseHints, Self::WaitHints];

    pub fn limits(self) -> BatchLimits {
        use Question::*;
        let (question, size, share, at_once) = match self {
            Self::Unlisted => (LastChanges, OUTLINE_BATCH, 6, 6),
            Self::BaseHints | Self::Round => (LastChanges, OUTLINE_BATCH, 1, 1),
            Self::WaitHints | Self::HookedWaits => (CheckCounts, OUTLINE_BATCH, 1, 2),
            Self::Waits => (CheckCounts, OUTLINE_BATCH, 3, 3),
            Self::Conflicts => (Mergeability, 50, 3, 3),
            Self::Checks | Self::GoAheads => (Outlines, 20, 3, 3),
            Self::Sweep => (Outlines, OUTLINE_BATCH, usize::MAX, 2),
        };
        BatchLimits { question, size, share, at_once }
    }
}

/// The pull requests that wait to be asked about for one reason.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    queue: VecDeque<PrKey>,
    queued: HashSet<PrKey>,
    /// Those that go first when it is next opened.
    put_off: Vec<PrKey>,
    /// How many more batches may go before then.
    allowed: usize,
    under_way: usize,
    is_failing: bool,
}

impl Backlog {
    pub fn add(&mut self, key: PrKey) {
        if self.queued.insert(key.clone()) {
            self.queue.push_back(key);
        }
    }

    pub fn put_off(&mut self, key: PrKey) {
        self.put_off.push(key);
    }

    pub fn open(&mut self, batches: usize) {
        self.allowed = batches;
        for key in self.put_off.drain(..).rev() {
            if self.queued.insert(key.clone()) {
                self.queue.push_front(key);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.is_empty() && self.under_way == 0
    }

    /// The next batch, if one may go. Those that are no longer `wanted` are dropped.
    pub fn take(
        &mut self,
        limits: &BatchLimits,
        wanted: impl FnMut(&PrKey) -> bool,
    ) -> Option<Vec<PrKey>> {
        if self.allowed == 0 || self.under_way >= if self.is_failing { 1 } else { limits.at_once } {
            return None;
        }
        let waiting = std::iter::from_fn(|| self.queue.pop_front());
        let waiting = waiting.inspect(|key| _ = self.queued.remove(key));
        let mut keys: Vec<_> = waiting.filter(wanted).take(limits.size).collect();
        if keys.is_empty() {
            return None;
        }
        (self.allowed, self.under_way) = (self.allowed - 1, self.under_way + 1);
        keys.sort();
        Some(keys)
    }

    /// After a failure nothing more goes until it is next opened, and then one batch at first.
    pub fn finish(&mut self, is_answered: bool) {
        self.under_way = self.under_way.saturating_sub(1);
        self.is_failing = !is_answered;
        self.allowed *= usize::from(is_answered);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: BatchLimits =
        BatchLimits { question: Question::Outlines, size: 2, share: 2, at_once: 2 };

    fn key(number: u64) -> PrKey {
        (RepoId::new("shop"), PrNumber(number))
    }

    /// Queues five, and gives the batches that one poll sends.
    fn poll(backlog: &mut Backlog) -> Vec<Vec<u64>> {
        (1..=5).for_each(|number| backlog.add(key(number)));
        backlog.open(LIMITS.share);
        let batches = std::iter::from_fn(|| backlog.take(&LIMITS, |_| true));
        batches.map(|keys| keys.iter().map(|(_, number)| number.0).collect()).collect()
    }

    #[test]
    fn what_does_not_fit_in_a_poll_goes_first_in_the_next() {
        let mut backlog = Backlog::default();
        for expected in [[[1, 2], [3, 4]], [[1, 5], [2, 3]], [[1, 4], [2, 3]], [[1, 5], [2, 3]]] {
            assert_eq!(poll(&mut backlog), expected);
            expected.iter().for_each(|_| backlog.finish(true));
        }
    }

    #[test]
    fn after_a_failure_one_batch_tries_the_way() {
        let mut backlog = Backlog::default();
        poll(&mut backlog).iter().for_each(|_| backlog.finish(false));
        assert_eq!(poll(&mut backlog).len(), 1);
        backlog.finish(true);
        assert!(backlog.take(&LIMITS, |_| true).is_some());
    }
}
