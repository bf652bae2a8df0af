//! The algorithms on a directed graph of numbered nodes. None recurses.

/// A graph, with its cycles found and its nodes in dependency order.
#[derive(Debug)]
pub(super) struct Dag {
    /// For each node, those that wait for it.
    next: Vec<Vec<usize>>,
    /// The strongly connected components. No edge leads to an earlier one.
    groups: Vec<Vec<usize>>,
    group_of: Vec<usize>,
}

impl Dag {
    /// Finds the components as Kosaraju does.
    pub fn new(nodes: usize, edges: &[(usize, usize)]) -> Self {
        let (mut next, mut previous) = (vec![Vec::new(); nodes], vec![Vec::new(); nodes]);
        for &(from, to) in edges {
            next[from].push(to);
            previous[to].push(from);
        }
        let (mut finished, mut seen) = (Vec::with_capacity(nodes), vec![false; nodes]);
        (0..nodes).for_each(|root| walk(&next, root, &mut seen, &mut finished));

        let (mut groups, mut group_of) = (Vec::new(), vec![0; nodes]);
        seen.fill(false);
        for root in finished.into_iter().rev() {
            let mut group = Vec::new();
            walk(&previous, root, &mut seen, &mut group);
            group.iter().for_each(|&node| group_of[node] = groups.len());
            groups.extend((!group.is_empty()).then_some(group));
        }
        Self { next, groups, group_of }
    }

    pub fn is_in_cycle(&self, node: usize) -> bool {
        self.groups[self.group_of[node]].len() > 1 || self.next[node].contains(&node)
    }

    pub fn cycles(&self) -> impl Iterator<Item = &[usize]> {
        self.groups.iter().filter(|group| self.is_in_cycle(group[0])).map(Vec::as_slice)
    }

    /// How many of the nodes that count can be reached from each source, which must be in no cycle.
    ///
    /// One pass serves 128 sources, a bit each, so that many sources above one long chain stay cheap.
    pub fn reach(&self, sources: &[usize], counts: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut reached = vec![0; sources.len()];
        let busy: Vec<_> =
            (0..sources.len()).filter(|&at| !self.next[sources[at]].is_empty()).collect();
        for batch in busy.chunks(u128::BITS as usize) {
            let mut from = vec![0_u128; self.groups.len()];
            for (bit, &at) in batch.iter().enumerate() {
                self.next[sources[at]].iter().for_each(|&to| from[self.group_of[to]] |= 1 << bit);
            }
            // Digit `n` holds bit `n` of every source's count.
            let mut digits = [0_u128; usize::BITS as usize];
            for (at, group) in self.groups.iter().enumerate() {
                let bits = from[at];
                for &node in group.iter().filter(|_| bits != 0) {
                    self.next[node].iter().for_each(|&to| from[self.group_of[to]] |= bits);
                    let (mut carry, mut digit) = (if counts(node) { bits } else { 0 }, 0);
                    while carry != 0 {
                        (digits[digit], carry) = (digits[digit] ^ carry, digits[digit] & carry);
                        digit += 1;
                    }
                }
            }
            for (bit, &at) in batch.iter().enumerate() {
                let binary = digits.iter().rev().map(|digit| usize::from(digit >> bit & 1 == 1));
                reached[at] = binary.fold(0, |count, digit| count << 1 | digit);
            }
        }
        reached
    }

    /// For each node, the longest path to it: how many nodes come before it, and the last of them.
    pub fn longest_paths(&self) -> Vec<(usize, Option<usize>)> {
        let mut paths = vec![(0, None); self.groups.len()];
        for (at, group) in self.groups.iter().enumerate() {
            let length = paths[at].0 + 1;
            for &node in group {
                for to in self.next[node].iter().map(|&to| self.group_of[to]) {
                    if to != at && paths[to].0 < length {
                        paths[to] = (length, Some(node));
                    }
                }
            }
        }
        self.group_of.iter().map(|&group| paths[group]).collect()
    }
}

/// Adds what is unseen and can be reached from `root`, each node after all that it leads to.
fn walk(edges: &[Vec<usize>], root: usize, seen: &mut [bool], finished: &mut Vec<usize>) {
    if std::mem::replace(&mut seen[root], true) {
        return;
    }
    let mut path = vec![(root, edges[root].iter())];
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&&to| !seen[to]) {
            Some(&to) => {
                seen[to] = true;
                path.push((to, edges[to].iter()));
            }
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn reachable(edges: &[(usize, usize)], from: usize) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), vec![from]);
        while let Some(node) = open.pop() {
            let next = edges.iter().filter(|edge| edge.0 == node).map(|edge| edge.1);
            open.extend(next.filter(|&to| found.insert(to)));
        }
        found
    }

    #[test]
    fn many_sources_above_a_long_chain_need_no_deep_stack() {
        let (sources, nodes) = (Vec::from_iter(0..300), 100_000);
        let edges: Vec<_> = (0..nodes - 1).map(|node| (node, 300.max(node + 1))).collect();
        let dag = Dag::new(nodes, &edges);
        assert_eq!(dag.reach(&sources, |_| true), [nodes - 300; 300]);
        assert_eq!(dag.longest_paths()[nodes - 1], (nodes - 300, Some(nodes - 2)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn cycles_and_counts_agree_with_a_plain_search(edges in vec((0..20_usize, 0..20_usize), 0..40)) {
            let dag = Dag::new(20, &edges);
            for node in 0..20 {
                prop_assert_eq!(dag.is_in_cycle(node), reachable(&edges, node).contains(&node));
            }
            let sources: Vec<_> = (0..20).filter(|&node| !dag.is_in_cycle(node)).collect();
            let expected = sources.iter().map(|&node| reachable(&edges, node).range(..15).count());
            prop_assert_eq!(dag.reach(&sources, |node| node < 15), Vec::from_iter(expected));
        }
    }
}
