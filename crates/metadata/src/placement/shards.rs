//! Decides which nodes hold each shard.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Draft, MIN_REPLICAS};
use crate::Shard;

/// With two, a node's shards can pass to different nodes when it stops.
const SHARDS_PER_NODE: usize = 2;

impl Draft {
    /// Replaces the replicas on draining, removed and `lost` nodes, and adds those that a shard lacks.
    /// A replica stays if no live node can take its place, unless its node has been removed.
    pub(super) fn replace_replicas(&mut self, lost: &BTreeSet<i32>) {
        let mut candidates = self.usable_nodes();
        candidates.retain(|&it| self.image.is_available(it) && !lost.contains(&it));
        let before = self.image.clone();
        let must_go = |it| !before.is_member(it) || before.is_draining(it) || lost.contains(&it);
        let mut used = None;
        // A shard needs its founders until it has had a leader.
        let has_started = |(number, shard): &(usize, &Shard)| {
            shard.founders.is_empty() || before.shard_state(*number).is_some()
        };
        for (number, shard) in before.shards().filter(has_started) {
            let (going, mut nodes): (Vec<_>, _) = shard.nodes().partition(|&it| must_go(it));
            if going.is_empty() && nodes.len() >= shard.factor {
                continue;
            }
            // A node that was replaced a moment ago still has its copy.
            let holders = Vec::from_iter(shard.leaving.iter().map(|it| it.node));
            let holders = Vec::from_iter(holders.into_iter().filter(|it| candidates.contains(it)));
            let peers = self.automatic_shards(shard.factor);
            self.top_up(&mut nodes, shard.factor, &holders, &peers);
            self.top_up(&mut nodes, shard.factor, &candidates, &peers);
            let is_used = used.get_or_insert_with(|| self.used_shards()).contains(&number);
            let least = if is_used { shard.factor } else { MIN_REPLICAS };
            let others = going.into_iter().chain(shard.leaving.iter().map(|it| it.node));
            let staying = others.filter(|&it| before.is_member(it) && !nodes.contains(&it));
            let staying = Vec::from_iter(staying.take(least.saturating_sub(nodes.len())));
            nodes.extend(staying);
            let is_same = nodes.len() == shard.replicas.len()
                && nodes.iter().all(|&it| shard.has_replica_on(it));
            if !is_same && !nodes.is_empty() {
                self.move_shard(number, &nodes);
            }
        }
    }

    /// Gives each replication factor its number of automatic shards, and spreads them over the live
    /// nodes.
    pub(super) fn balance_shards(&mut self) {
        let mut nodes = self.usable_nodes();
        nodes.retain(|&it| self.image.is_available(it));
        let automatic = self.image.shards().filter(|(_, it)| !it.is_manual);
        for factor in BTreeSet::from_iter(automatic.map(|(_, it)| it.factor)) {
            let started = self.automatic_shards(factor);
            let shards = self.add_automatic_shards(factor, &nodes);
            while let Some((number, replicas)) = self.best_swap(&started, &shards, &nodes) {
                self.move_shard(number, &replicas);
            }
            self.balance_leaders(&shards);
        }
    }

    /// Creates the automatic shards that `nodes` lack, and returns all that have this factor.
    pub(super) fn add_automatic_shards(&mut self, factor: usize, nodes: &[i32]) -> Vec<usize> {
        let mut shards = self.automatic_shards(factor);
        while shards.len() < nodes.len() * SHARDS_PER_NODE {
            let mut replicas = Vec::new();
            self.top_up(&mut replicas, factor, nodes, &shards);
            let led = |node| shards.iter().filter(|&&it| self.nodes_of(it)[0] == node).count();
            let leader = (0..replicas.len()).min_by_key(|&place| led(replicas[place]));
            replicas.rotate_left(leader.unwrap_or(0));
            shards.push(self.create_shard(&replicas, factor, false));
        }
        shards
    }

    /// Finds the one of the `movable` shards in which the replacement of one node gains most, and returns
    /// its new nodes. More racks count for more than an even number of `all` shards on each node.
    fn best_swap(
        &self,
        movable: &[usize],
        all: &[usize],
        nodes: &[i32],
    ) -> Option<(usize, Vec<i32>)> {
        let loads = self.loads(all);
        let load = |node| loads.get(&node).map_or(0, |&it| it as i64);
        let mut best = None;
        for &number in movable {
            let replicas = self.nodes_of(number);
            for (place, &from) in replicas.iter().enumerate() {
                for &to in nodes.iter().filter(|it| !replicas.contains(it)) {
                    let mut next = replicas.clone();
                    next[place] = to;
                    let racks =
                        self.rack_mates(from, &replicas) as i64 - self.rack_mates(to, &next) as i64;
                    let gain = (racks, load(from) - load(to) - 1);
                    // Among equals, it is best to keep the leader, and to change a shard only once.
                    let is_changing = self.image.shard(number).map(|it| it.leaving.len());
                    let rank = (gain, Reverse(is_changing), place);
                    if gain > (0, 0) && best.as_ref().is_none_or(|(most, _)| rank > *most) {
                        best = Some((rank, (number, next)));
                    }
                }
            }
        }
        best.map(|(_, swap)| swap)
    }
}
