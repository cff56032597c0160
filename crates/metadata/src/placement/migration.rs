//! Writes down the placement with which a cluster begins.
//!
//! Until then every node holds each of the shards that the cluster was founded with, and a formula
//! gives each partition's shard. Nodes of feature level 1 know nothing else.

use super::{Draft, MIN_REPLICAS};
use crate::{
    Change, FEATURE_LEVEL, Image, METADATA_SHARD, Replica, Shard, ShardState, Topic, unplaced_shard,
};

/// Returns the first placement if there is none, and every registered node can read it. `members` is the
/// state of the metadata shard. No partition changes its shard, and none loses a copy that it has.
pub fn write_down(image: &Image, data_shards: usize, members: ShardState) -> Vec<Change> {
    if image.has_placement() || image.feature_level() < FEATURE_LEVEL {
        return Vec::new();
    }
    let mut nodes = members.replicas.clone();
    nodes.extend(image.nodes().map(|(id, _)| id));
    nodes.sort_unstable();
    nodes.dedup();
    let copies = if image.topics().len() == 0 { 0 } else { image.nodes().len() };
    let (factor, mut draft) = (copies.max(MIN_REPLICAS), Draft::new(image));
    for number in 1..=data_shards {
        let in_turn = nodes.iter().cycle().skip(number).take(nodes.len());
        let mut replicas = Vec::from_iter(in_turn.map(|&node| Replica { node, since: 0 }));
        let leaving = replicas.split_off(factor.min(replicas.len()));
        let shard =
            Shard { replicas, leaving, factor, is_manual: false, version: 0, founders: Vec::new() };
        draft.apply(Change::Shard { number, shard });
    }
    for topic in image.topics() {
        let mut topic = Topic::clone(topic);
        topic.placement.factor = factor;
        for index in 0..topic.partitions {
            topic.placement.push(unplaced_shard(topic.id, index, data_shards));
        }
        draft.apply(Change::Topic(topic));
    }
    draft.apply(Change::ShardState { number: METADATA_SHARD, state: members });
    draft.apply(Change::BalancedAt(draft.image.shard_versions()));
    draft.into_changes()
}
