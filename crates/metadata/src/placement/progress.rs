//! Reports how far the moves have come, whether shards change their nodes or partitions their shard.

use crate::{Image, Topic};

/// A partition is on its way from one list of nodes to another. Most lists overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionMove {
    pub index: i32,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
    /// A user has asked for this reassignment, and may cancel it.
    pub is_requested: bool,
}

/// Returns the moving partitions of a topic, in the order of their indexes.
pub fn moves<'a>(image: &'a Image, topic: &'a Topic) -> impl Iterator<Item = PartitionMove> + 'a {
    topic.placement.iter().filter_map(|(index, partition)| {
        let state = image.shard_state(partition.shard)?;
        if partition.moving.is_none() && image.has_settled(partition.shard) {
            return None;
        }
        Some(PartitionMove {
            index,
            from: state.replicas.clone(),
            to: image.shard(partition.destination())?.nodes().collect(),
            is_requested: partition.moving.is_some_and(|it| it.is_requested),
        })
    })
}

/// Returns whether a draining node has left every shard. Empty shards count too, because they need a
/// majority as soon as they get a partition.
pub fn is_drained(image: &Image, node: i32) -> bool {
    image.is_draining(node) && image.shards().all(|(_, shard)| shard.held_by(node).is_none())
}
