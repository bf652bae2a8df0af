//! Which node of a fleet takes which look.

use std::collections::HashMap;

use super::{Plan, SPARE_LOOKS};
use crate::{
    Timestamp,
    id::{ItemId, NodeId},
};

/// A live node of a fleet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its name.
    pub id: NodeId,
    /// How many agents it may run. 0 once its daemon has stopped.
    pub slots: usize,
    /// How many it is running.
    pub busy: usize,
}

/// Empty on a machine that works alone.
#[derive(Debug, Default)]
pub(super) struct Nodes {
    alive: Vec<Node>,
    /// Where the looks go that are under way, or have been called for a slot.
    bound: HashMap<ItemId, NodeId>,
}

impl Nodes {
    pub fn is_fleet(&self) -> bool {
        !self.alive.is_empty()
    }

    /// Its own node, or else the one that called it, or else the one with the most room.
    pub fn assign(&mut self, item: &ItemId, home: Option<&NodeId>) -> Option<NodeId> {
        let called = self.bound.remove(item);
        let room = |node: &&Node| {
            let looks = self.bound.values().filter(|it| **it == node.id).count();
            (node.slots > 0, node.slots.cast_signed() - node.busy.max(looks).cast_signed())
        };
        let preferred = self.place(home).or(self.place(called.as_ref()));
        let node = preferred.map(|at| &self.alive[at]).or(self.alive.iter().max_by_key(room))?;
        let node = node.id.clone();
        self.bound.insert(item.clone(), node.clone());
        Some(node)
    }

    pub fn looked(&mut self, item: &ItemId) {
        self.bound.remove(item);
    }

    fn slots(&self) -> Option<usize> {
        self.alive.iter().map(|node| node.slots).reduce(usize::saturating_add)
    }

    fn place(&self, node: Option<&NodeId>) -> Option<usize> {
        self.alive.iter().position(|it| Some(&it.id) == node)
    }
}

impl Plan {
    /// Takes in which nodes are alive. From then on each look names the node that should take it.
    pub fn set_nodes(&mut self, alive: Vec<Node>) {
        self.nodes.alive = alive;
        self.projects.has_slots(self.nodes.slots());
    }

    pub(super) fn may_look(&self) -> bool {
        self.looking < self.nodes.slots().unwrap_or(self.policy.max_parallel) + SPARE_LOOKS
    }

    /// The first in line for each free slot. An item waits for its own node while that is alive.
    pub(super) fn call_to_nodes(&mut self, now: Timestamp) -> Vec<ItemId> {
        let line: Vec<_> = self.line_for_slots().cloned().collect();
        let Self { nodes, entries, .. } = self;
        nodes.bound.retain(|id, _| {
            entries.get(id).is_some_and(|it| it.unstored.called || it.unstored.look.is_some())
        });
        let line = || line.iter().filter_map(|id| Some((id, entries.get(id)?)));
        let mut free: Vec<_> =
            nodes.alive.iter().map(|node| node.slots.saturating_sub(node.busy)).collect();
        for (id, _) in line().filter(|(_, entry)| entry.unstored.called) {
            if let Some(at) = nodes.place(nodes.bound.get(id)) {
                free[at] = free[at].saturating_sub(1);
            }
        }

        let mut called = Vec::new();
        for (id, entry) in line() {
            let roomiest = (0..free.len()).filter(|at| free[*at] > 0).max_by_key(|at| free[*at]);
            let Some(roomiest) = roomiest else { break };
            let (at, unstored) =
                (nodes.place(entry.home.as_ref()).unwrap_or(roomiest), &entry.unstored);
            let ready = !unstored.called && unstored.look.is_none();
            if ready && unstored.not_called_before <= Some(now) && free[at] > 0 {
                free[at] -= 1;
                nodes.bound.insert(id.clone(), nodes.alive[at].id.clone());
                called.push(id.clone());
            }
        }
        called
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(nodes: &[(&str, usize, usize)]) -> Nodes {
        let node = |&(id, slots, busy): &(&str, _, _)| Node { id: NodeId::new(id), slots, busy };
        Nodes { alive: nodes.iter().map(node).collect(), ..Nodes::default() }
    }

    #[test]
    fn an_item_goes_home_or_else_where_there_is_most_room() {
        for (case, nodes, home, expected) in [
            ("one machine", &[][..], None, None),
            ("a new item", &[("a", 3, 1), ("b", 3, 2)], None, Some("a")),
            ("its node is full", &[("a", 3, 0), ("b", 3, 3)], Some("b"), Some("b")),
            ("its node is restarting", &[("a", 3, 0), ("b", 0, 0)], Some("b"), Some("b")),
            ("its node is dead", &[("a", 3, 3)], Some("b"), Some("a")),
            ("a node is stopping", &[("a", 1, 2), ("b", 0, 0)], None, Some("a")),
        ] {
            let node = fleet(nodes).assign(&ItemId::new("eng-1"), home.map(NodeId::new).as_ref());
            assert_eq!(node, expected.map(NodeId::new), "{case}");
        }
    }

    #[test]
    fn a_burst_fills_every_slot_once() {
        let mut nodes = fleet(&[("a", 1, 0), ("b", 3, 0), ("c", 2, 0)]);
        let places = (0..6).filter_map(|n| nodes.assign(&ItemId::new(n.to_string()), None));
        let mut places: Vec<_> = places.map(|node| node.to_string()).collect();
        places.sort();
        assert_eq!(places.concat(), "abbbcc");
    }
}
