//! Whose look is next.

use std::collections::{BTreeSet, HashMap};

use super::{entry::Entry, timing::Lanes};
use crate::{Timestamp, id::ItemId, item::WaitsFor, ports::Revision};

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// Changes are urgent, so that a backlog of timers delays no answer to a reviewer.
    pub looks: Lanes<ItemId>,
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
    line.filter_map(|id| Some((id, &entries.get(id)?.unstored)))
        .filter(|(_, it)| it.retry <= Some(now))
        .take(room)
        .filter(|(_, it)| !it.called && it.look.is_none() && it.not_called_before <= Some(now))
        .map(|(id, _)| id.clone())
        .collect()
}

impl Queue {
    pub fn place(&mut self, id: &ItemId, entry: &mut Entry) {
        let next = entry.next_look();
        self.looks.shift(id, std::mem::replace(&mut entry.unstored.queued, next), next);

        let waits = entry.is_active() && entry.wait == WaitsFor::AgentSlot;
        let rank = &mut entry.unstored.queued_for_slot;
        if waits && rank.is_none() {
            self.for_slot.insert((*rank.insert((entry.pr.is_none(), entry.revision)), id.clone()));
        } else if let Some(rank) = rank.take_if(|_| !waits) {
            self.for_slot.remove(&(rank, id.clone()));
        }
    }

    pub fn for_slot(&self) -> impl Iterator<Item = &ItemId> {
        self.for_slot.iter().map(|(_, id)| id)
    }
}
