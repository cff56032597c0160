//! Opens the partitions that the metadata gives to this node, and removes those that it takes away.

use std::sync::Arc;

use clattering_log::{Assignment, Partition, PartitionName, Role, Store};
use clattering_metadata::{Image, PartitionPlacement, Settings, Topic};
use clattering_protocol::Quoted;
use clattering_records::{LeaderEpoch, Offset};
use clattering_replication::{Cluster, ShardLeaders};

pub(super) struct Replicas<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub cluster: Option<&'a dyn Cluster>,
}

impl Replicas<'_> {
    /// Returns whether the node now holds other shards than before.
    pub(super) fn hold_shards(&self, image: &Image, end: Offset) -> bool {
        self.cluster.is_some_and(|cluster| cluster.hold_shards(image, end))
    }

    pub(super) fn leaders(&self, image: &Image) -> Arc<ShardLeaders> {
        let own = self.settings.node_id;
        let Some(cluster) = self.cluster else { return Arc::new(ShardLeaders::alone(own)) };
        let held = cluster.held_shards().borrow().clone();
        Arc::new(ShardLeaders::new(own, &held, image, cluster.founding_shards()))
    }

    /// Returns the log of each partition of each topic, if this node holds it. This call blocks.
    pub(super) fn open(
        &self,
        image: &Image,
        leaders: &ShardLeaders,
        topics: &[&Arc<Topic>],
    ) -> Vec<Vec<Option<Arc<Partition>>>> {
        let holds = |shard| {
            image.shard(shard).is_some_and(|it| it.held_by(self.settings.node_id).is_some())
        };
        let held_shards = Vec::from_iter((0..=leaders.data_shards()).map(holds));
        let is_held = |topic: &Topic, index| {
            let holds = |shard| held_shards.get(shard) == Some(&true);
            topic.placement.of(index).is_none_or(|it| holds(it.shard) || holds(it.destination()))
        };
        let mut wanted = Vec::new();
        for topic in topics {
            let role = if topic.is_internal() { Role::Coordinator } else { Role::Data };
            for index in 0..topic.partitions {
                let name = PartitionName { name: &topic.name, topic: topic.id, index, role };
                if is_held(topic, index) {
                    wanted.push(name);
                } else if let Err(cause) = self.store.remove_replica(name) {
                    let name = Quoted(&topic.name);
                    tracing::warn!(
                        "partition {index} of {name} has moved, but its files stay: {cause}"
                    );
                }
            }
        }
        let mut logs = self.store.open_partitions(&wanted).into_iter();
        let mut take = |topic: &Topic, index| {
            let log = is_held(topic, index).then(|| logs.next())??;
            self.assign(&log, leaders.placement(topic, index));
            Some(log)
        };
        topics
            .iter()
            .map(|topic| (0..topic.partitions).map(|index| take(topic, index)).collect())
            .collect()
    }

    pub(super) fn assign(&self, log: &Partition, placement: PartitionPlacement) {
        if let Some(cluster) = self.cluster {
            log.assign(Assignment {
                shard: placement.shard,
                replicator: cluster.replicator(placement.shard),
                epoch_offset: placement.epoch_offset,
                first_epoch: LeaderEpoch(placement.first_epoch),
                moving_to: placement.moving.map(|it| it.to),
                is_frozen: placement.freeze().is_some(),
            });
        }
    }
}
