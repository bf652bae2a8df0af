//! Whose look is next.

use std::collections::{BTreeSet, HashMap};

use super::entry::Entry;
use crate::{Timestamp, id::ItemId, item::Wait, ports::Revision};

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// These go first, so that a backlog of timers delays no answer to a reviewer.
    changed: BTreeSet<(Timestamp, ItemId)>,
    timers: BTreeSet<(Timestamp, ItemId)>,
    /// Work on open pull requests before new tickets, then longest waiting first.
    for_slot: BTreeSet<((bool, Revision), ItemId)>,
}

/// Whom to call for `room` free places. Those who are on their way there keep theirs.
pub(super) fn first_in_line<'a>(
    line: impl Iterator<Item = &'a ItemId>,
    room: usize,
    entries: &HashMap<ItemId, Entry>,
    now: Timestamp,
) -> Vec<ItemId> {
    line.filter_map(|id| Some((id, &entries.get(id)?.pending)))
        .filter(|(_, it)| it.retry <= Some(now))
        .take(room)
        .filter(|(_, it)| !it.called && it.look.is_none() && it.not_called_before <= Some(now))
        .map(|(id, _)| id.clone())
        .collect()
}

impl Queue {
    pub fn place(&mut self, id: &ItemId, entry: &mut Entry) {
        let next = entry.next_look();
        let before = std::mem::replace(&mut entry.pending.queued, next);
        if before != next {
            if let Some((urgent, at)) = before {
                self.lane(urgent).remove(&(at, id.clone()));
            }
            if let Some((urgent, at)) = next {
                self.lane(urgent).insert((at, id.clone()));
            }
        }

        let waits = entry.is_active() && entry.wait == Wait::AgentSlot;
        let rank = &mut entry.pending.queued_for_slot;
        if waits && rank.is_none() {
            self.for_slot.insert((*rank.insert((entry.pr.is_none(), entry.revision)), id.clone()));
        } else if let Some(rank) = rank.take_if(|_| !waits) {
            self.for_slot.remove(&(rank, id.clone()));
        }
    }

    pub fn next(&self, now: Timestamp) -> Option<ItemId> {
        let mut firsts = self.changed.first().into_iter().chain(self.timers.first());
        firsts.find(|(at, _)| *at <= now).map(|(_, id)| id.clone())
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.changed.first().into_iter().chain(self.timers.first()).map(|(at, _)| *at).min()
    }

    pub fn for_slot(&self) -> impl Iterator<Item = &ItemId> {
        self.for_slot.iter().map(|(_, id)| id)
    }

    fn lane(&mut self, urgent: bool) -> &mut BTreeSet<(Timestamp, ItemId)> {
        if urgent { &mut self.changed } else { &mut self.timers }
    }
}
