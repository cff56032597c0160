//! Decides which of a shard's replicas is its preferred leader.

use std::collections::{BTreeMap, VecDeque};

use super::Draft;

impl Draft {
    /// Reorders the replicas of `shards` until the nodes lead as equal numbers of them as they can.
    pub(super) fn balance_leaders(&mut self, shards: &[usize]) {
        let mut lists = BTreeMap::from_iter(shards.iter().map(|&it| (it, self.nodes_of(it))));
        while let Some(steps) = find_chain(&lists) {
            for (shard, leader) in steps {
                let nodes = lists.entry(shard).or_default();
                let place = nodes.iter().position(|&it| it == leader).unwrap_or(0);
                nodes.rotate_left(place);
            }
        }
        lists.iter().for_each(|(&number, nodes)| self.move_shard(number, nodes));
    }
}

/// Finds shards and their new leaders, so that one node leads a shard fewer, and a node that led at
/// least two fewer leads one more. The two may share no shard, so nodes in between pass one along.
fn find_chain(lists: &BTreeMap<usize, Vec<i32>>) -> Option<Vec<(usize, i32)>> {
    let mut led = BTreeMap::<i32, Vec<usize>>::new();
    for (&shard, nodes) in lists {
        led.entry(*nodes.first()?).or_default().push(shard);
    }
    let count = |node| led.get(&node).map_or(0, Vec::len);
    led.keys().find_map(|&start| {
        // Each node that the search has reached would take this shard from this node.
        let (mut reached, mut queue) = (BTreeMap::from([(start, None)]), VecDeque::from([start]));
        while let Some(mut node) = queue.pop_front() {
            if count(node) + 2 <= count(start) {
                let mut steps = Vec::new();
                while let Some((shard, from)) = reached[&node] {
                    steps.push((shard, node));
                    node = from;
                }
                return Some(steps);
            }
            for &shard in led.get(&node).into_iter().flatten() {
                for &next in &lists[&shard] {
                    reached.entry(next).or_insert_with(|| {
                        queue.push_back(next);
                        Some((shard, node))
                    });
                }
            }
        }
        None
    })
}
