//! Who leads each shard. A shard is a set of partitions that are replicated together.

use std::sync::Arc;

use clattering_records::{LeaderEpoch, TopicId};
use uuid::Uuid;

/// The id that Kafka reserves for its metadata log.
pub const METADATA_TOPIC_ID: TopicId = TopicId(Uuid::from_u128(1));
/// This shard holds the metadata log and nothing else.
pub const METADATA_SHARD: usize = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderAndIsr {
    pub leader: Option<i32>,
    pub epoch: LeaderEpoch,
    /// The preferred leader comes first.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

/// The leader and the replicas of each shard, indexed by the shard's number.
#[derive(Debug, PartialEq, Eq)]
pub struct ShardLeaders(pub Vec<Arc<LeaderAndIsr>>);

impl ShardLeaders {
    /// Describes a broker without a cluster, which leads every partition from its creation on.
    pub fn alone(node: i32) -> Self {
        let (replicas, in_sync) = (vec![node], vec![node]);
        Self(vec![Arc::new(LeaderAndIsr {
            leader: Some(node),
            epoch: LeaderEpoch(0),
            replicas,
            in_sync,
        })])
    }

    pub fn lead(&self, topic: TopicId, index: i32) -> &Arc<LeaderAndIsr> {
        &self.0[shard_of(topic, index, self.0.len())]
    }

    pub fn of_metadata(&self) -> &LeaderAndIsr {
        &self.0[METADATA_SHARD]
    }

    pub fn is_live(&self, node: i32) -> bool {
        self.of_metadata().in_sync.contains(&node)
            || self.0.iter().any(|it| it.leader == Some(node))
    }
}

/// A topic's partitions take the data shards in turn. This is part of the stored format.
pub fn shard_of(topic: TopicId, index: i32, shards: usize) -> usize {
    if topic == METADATA_TOPIC_ID || shards == 1 {
        return METADATA_SHARD;
    }
    let first = u64::from(topic.0.as_u128() as u32);
    1 + ((first + index as u64) % (shards as u64 - 1)) as usize
}
