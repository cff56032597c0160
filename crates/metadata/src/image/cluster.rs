//! This part of an image has a cluster's nodes and shards.

use std::collections::BTreeMap;

use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

use crate::{Image, METADATA_SHARD, Registration, Shard, ShardState, Topic};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ClusterImage {
    pub nodes: RedBlackTreeMapSync<i32, Registration>,
    pub draining: RedBlackTreeSetSync<i32>,
    /// The data shards are numbered from 1, without gaps.
    pub shards: RedBlackTreeMapSync<usize, Shard>,
    pub states: RedBlackTreeMapSync<usize, ShardState>,
    pub balanced_at: u64,
    pub deleted_epoch: i32,
    /// Each shard will have so many partitions of users' topics once all have moved.
    sizes: RedBlackTreeMapSync<usize, i64>,
    moving: i64,
}

impl ClusterImage {
    /// Adds a topic's partitions to the counts, or with a `sign` of -1 takes them off.
    pub fn count(&mut self, topic: &Topic, sign: i64) {
        let mut added = BTreeMap::<_, i64>::new();
        for (_, partition) in topic.placement.iter() {
            *added.entry(partition.destination()).or_default() += sign;
            self.moving += sign * i64::from(partition.moving.is_some());
        }
        for (shard, added) in added.into_iter().filter(|_| !topic.is_internal()) {
            match self.sizes.get(&shard).unwrap_or(&0) + added {
                0 => _ = self.sizes.remove_mut(&shard),
                size => self.sizes.insert_mut(shard, size),
            }
        }
    }
}

impl Image {
    /// Returns the nodes of a cluster, in the order of their ids.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (i32, &Registration)> {
        self.cluster.nodes.iter().map(|(id, registration)| (*id, registration))
    }

    pub fn node(&self, id: i32) -> Option<&Registration> {
        self.cluster.nodes.get(&id)
    }

    /// Returns the number of brokers that can be given a new partition.
    pub(crate) fn broker_count(&self) -> usize {
        self.nodes().filter(|(id, _)| !self.is_draining(*id)).count().max(1)
    }

    /// Returns the lowest feature level that a node has registered, or 0 if none has registered.
    pub fn feature_level(&self) -> u32 {
        self.nodes().map(|(_, it)| it.feature_level).min().unwrap_or(0)
    }

    pub fn is_draining(&self, node: i32) -> bool {
        self.cluster.draining.contains(&node)
    }

    /// Returns whether the shards, and the shard of each partition, are written down.
    pub fn has_placement(&self) -> bool {
        !self.cluster.shards.is_empty()
    }

    /// Returns the data shards with their numbers.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (usize, &Shard)> {
        self.cluster.shards.iter().map(|(number, shard)| (*number, shard))
    }

    pub fn shard(&self, number: usize) -> Option<&Shard> {
        self.cluster.shards.get(&number)
    }

    /// Returns `None` until the shard has had a leader.
    pub fn shard_state(&self, number: usize) -> Option<&ShardState> {
        self.cluster.states.get(&number)
    }

    /// Returns whether a data shard's voters are the nodes that should hold it, and no other node does.
    pub fn has_settled(&self, number: usize) -> bool {
        self.shard(number).zip(self.shard_state(number)).is_some_and(|(shard, state)| {
            shard.leaving.is_empty() && shard.nodes().all(|it| state.replicas.contains(&it))
        })
    }

    /// Returns the number of partitions that are on their way to another shard.
    pub fn moving_count(&self) -> i64 {
        self.cluster.moving
    }

    /// Returns whether a node belongs to the cluster. It may not have registered yet.
    pub(crate) fn is_member(&self, node: i32) -> bool {
        let members = self.shard_state(METADATA_SHARD);
        self.node(node).is_some() || members.is_some_and(|it| it.replicas.contains(&node))
    }

    /// Returns whether a node has registered, and was last reported to keep up with the metadata.
    pub(crate) fn is_available(&self, node: i32) -> bool {
        let members = self.shard_state(METADATA_SHARD);
        self.node(node).is_some() && members.is_some_and(|it| it.in_sync.contains(&node))
    }

    /// Returns whether a live node has joined the cluster, but has not registered yet.
    pub(crate) fn awaits_registration(&self) -> bool {
        let members = self.shard_state(METADATA_SHARD);
        members.is_some_and(|it| it.in_sync.iter().any(|&node| self.node(node).is_none()))
    }

    pub(crate) fn shard_size(&self, number: usize) -> i64 {
        self.cluster.sizes.get(&number).copied().unwrap_or(0)
    }

    /// Returns a number that rises whenever an automatic shard is added, or its nodes change.
    pub(crate) fn shard_versions(&self) -> u64 {
        let automatic = self.shards().filter(|(_, it)| !it.is_manual);
        automatic.map(|(_, it)| u64::from(it.version) + 1).sum()
    }

    pub(crate) fn deleted_epoch(&self) -> i32 {
        self.cluster.deleted_epoch
    }

    pub(crate) fn balanced_at(&self) -> u64 {
        self.cluster.balanced_at
    }
}
