//! These functions decide which nodes hold each shard, and which shard holds each partition.
//!
//! A cluster has two automatic shards for each node and each replication factor that is in use. So a
//! node holds a bounded number of shards, however large the cluster is. A manual assignment gets a
//! shard of its own list of nodes.
//!
//! Nothing moves unless the nodes change, or a user asks for it. `shards` then moves whole shards
//! between nodes, and `partitions` moves partitions between shards until each topic is spread evenly.

mod draft;
mod epochs;
mod leaders;
mod migration;
mod partitions;
mod progress;
mod requests;
mod shards;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::draft::Draft;
pub use self::migration::write_down;
pub use self::progress::{PartitionMove, is_drained, moves};
pub use self::requests::{
    Reassignment, Reassignments, drain, reassignment, set_replication_factor,
};
use crate::{Change, Image};

/// A majority of fewer replicas could not survive the loss of one.
pub const MIN_REPLICAS: usize = 3;

/// Adds what follows for the placement from the creation and the deletion of topics in `changes`.
pub fn complete(image: &Image, changes: &mut Vec<Change>) {
    if image.has_placement() {
        partitions::place_new_partitions(image, changes);
        epochs::keep_rising(image, changes);
    }
}

/// Returns the next changes towards a balanced cluster in which the draining, the removed and the
/// `lost` nodes hold nothing. It returns none while it has to wait for earlier changes.
pub fn balance(image: &Image, lost: &BTreeSet<i32>) -> Vec<Change> {
    let mut draft = Draft::new(image);
    if image.has_placement() {
        draft.replace_replicas(lost);
        if is_steady(&draft.image) {
            draft.balance_shards();
        }
        if is_steady(&draft.image) && draft.image.balanced_at() != draft.image.shard_versions() {
            draft.balance_partitions();
        }
    }
    draft.into_changes()
}

/// Returns whether every automatic shard has reached its replicas, and all of those are live. Moves for
/// the sake of balance wait for that, so that they never compete with a repair. They also wait for the
/// nodes that are starting, so that data does not move twice.
fn is_steady(image: &Image) -> bool {
    !image.awaits_registration()
        && image.shards().filter(|(_, shard)| !shard.is_manual).all(|(number, shard)| {
            image.has_settled(number) && shard.nodes().all(|it| image.is_available(it))
        })
}

/// Returns whether [`balance`] has nothing left to do, and every shard has reached its replicas.
pub fn is_balanced(image: &Image) -> bool {
    is_steady(image) && image.moving_count() == 0 && balance(image, &BTreeSet::new()).is_empty()
}

/// These are the numbers of partitions that a node holds, is being sent, and is giving up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeShare {
    /// This includes the outgoing partitions, but not the incoming ones.
    pub held: usize,
    pub incoming: usize,
    pub outgoing: usize,
}

/// Returns the share of each node that holds a partition or is being sent one.
pub fn node_shares(image: &Image) -> BTreeMap<i32, NodeShare> {
    let mut routes = BTreeMap::<_, usize>::new();
    for (_, partition) in image.topics().flat_map(|topic| topic.placement.iter()) {
        *routes.entry((partition.shard, partition.destination())).or_default() += 1;
    }
    let mut shares = BTreeMap::<_, NodeShare>::new();
    for ((from, to), count) in routes {
        let Some((source, target)) = image.shard(from).zip(image.shard(to)) else { continue };
        let voters = image.shard_state(from).map(|it| it.replicas.iter().copied().collect());
        let mut holders: BTreeSet<_> = voters.unwrap_or_else(|| source.nodes().collect());
        holders.extend(source.leaving.iter().map(|it| it.node));
        for &node in &holders {
            let share = shares.entry(node).or_default();
            share.held += count;
            share.outgoing += if target.has_replica_on(node) { 0 } else { count };
        }
        for node in target.nodes().filter(|it| !holders.contains(it)) {
            shares.entry(node).or_default().incoming += count;
        }
    }
    shares
}
