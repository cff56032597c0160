//! Who leads each shard. A shard is a set of partitions that are replicated together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_metadata::{
    Image, METADATA_SHARD, PartitionPlacement, ShardState, Topic, unplaced_shard,
};
use clattering_records::{LeaderEpoch, TopicId};
use uuid::Uuid;

/// The id that Kafka reserves for its metadata log.
pub const METADATA_TOPIC_ID: TopicId = TopicId(Uuid::from_u128(1));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderAndIsr {
    pub leader: Option<i32>,
    pub epoch: LeaderEpoch,
    /// The preferred leader comes first. A node that is still being sent a copy is not listed.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl LeaderAndIsr {
    /// Returns the form in which the metadata stores this, if there is a leader.
    pub fn to_state(&self) -> Option<ShardState> {
        let (replicas, in_sync) = (self.replicas.clone(), self.in_sync.clone());
        Some(ShardState { leader: self.leader?, epoch: self.epoch.0, replicas, in_sync })
    }

    fn leaderless(replicas: Vec<i32>) -> Self {
        Self { leader: None, epoch: LeaderEpoch(0), replicas, in_sync: Vec::new() }
    }
}

/// This is what a node knows of a shard from its own replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldShard {
    pub leadership: Arc<LeaderAndIsr>,
    /// As the leader, this node has made the replicas of this version of the shard its only members.
    pub reached_version: Option<u32>,
}

/// These are the shards that a node holds, by their numbers. The metadata shard is always among them.
pub type HeldShards = BTreeMap<usize, HeldShard>;

/// The leader and the replicas of every shard.
#[derive(Debug, PartialEq, Eq)]
pub struct ShardLeaders {
    shards: Vec<Arc<LeaderAndIsr>>,
    live: BTreeSet<i32>,
}

impl ShardLeaders {
    /// Describes a broker without a cluster, which leads every partition from its creation on.
    pub fn alone(node: i32) -> Self {
        let (replicas, in_sync) = (vec![node], vec![node]);
        let only = LeaderAndIsr { leader: Some(node), epoch: LeaderEpoch(0), replicas, in_sync };
        Self { shards: vec![Arc::new(only)], live: [node].into() }
    }

    /// Combines what the node `own` knows from its replicas with what the leaders have reported in the
    /// metadata. The cluster was founded with `founding_shards` data shards.
    pub fn new(own: i32, held: &HeldShards, image: &Image, founding_shards: usize) -> Self {
        let combine = |number| {
            let local = held.get(&number).map(|it| &it.leadership);
            let reported = image.shard_state(number).filter(|reported| {
                local.is_none_or(|it| !it.replicas.contains(&own) || it.epoch.0 < reported.epoch)
            });
            match (reported, local.filter(|it| !it.replicas.is_empty())) {
                (Some(ShardState { leader, epoch, replicas, in_sync }), _) => {
                    Arc::new(LeaderAndIsr {
                        leader: Some(*leader).filter(|&it| it != own),
                        epoch: LeaderEpoch(*epoch),
                        replicas: replicas.clone(),
                        in_sync: in_sync.clone(),
                    })
                }
                (None, Some(local)) => local.clone(),
                (None, None) => {
                    let nodes = image.shard(number).into_iter().flat_map(|it| it.nodes());
                    Arc::new(LeaderAndIsr::leaderless(nodes.collect()))
                }
            }
        };
        let shards = Vec::from_iter((0..=founding_shards.max(image.shards().len())).map(combine));
        // A report goes on naming a leader for as long as its shard cannot elect another.
        let leaders = held.keys().filter_map(|&number| shards.get(number)?.leader);
        let live = leaders.chain(shards[METADATA_SHARD].in_sync.iter().copied()).collect();
        Self { shards, live }
    }

    pub fn data_shards(&self) -> usize {
        self.shards.len() - 1
    }

    pub fn of_shard(&self, number: usize) -> Option<&Arc<LeaderAndIsr>> {
        self.shards.get(number)
    }

    pub fn of_metadata(&self) -> &Arc<LeaderAndIsr> {
        &self.shards[METADATA_SHARD]
    }

    /// Returns where a partition is, also if the metadata has no placement.
    pub fn placement(&self, topic: &Topic, index: i32) -> PartitionPlacement {
        let unplaced =
            || PartitionPlacement::new(unplaced_shard(topic.id, index, self.data_shards()));
        topic.placement.of(index).copied().unwrap_or_else(unplaced)
    }

    pub fn of_partition(&self, topic: &Topic, index: i32) -> Arc<LeaderAndIsr> {
        let placement = self.placement(topic, index);
        let Some(shard) = self.of_shard(placement.shard) else {
            return Arc::new(LeaderAndIsr::leaderless(Vec::new()));
        };
        let epoch = shard.epoch.0 + placement.epoch_offset;
        let (leader, epoch) = match placement.freeze() {
            Some(freeze) => (None, freeze.epoch),
            // This node has not heard yet of the leader that has adopted the partition.
            None if epoch < placement.first_epoch => (None, placement.first_epoch - 1),
            None if epoch == shard.epoch.0 => return shard.clone(),
            None => (shard.leader, epoch),
        };
        Arc::new(LeaderAndIsr { leader, epoch: LeaderEpoch(epoch), ..LeaderAndIsr::clone(shard) })
    }

    pub fn is_live(&self, node: i32) -> bool {
        self.live.contains(&node)
    }
}
