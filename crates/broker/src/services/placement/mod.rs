//! Keeps a cluster's replicas where the metadata wants them.
//!
//! Each shard's leader reports its state to the metadata (`reports`). The leader of the metadata shard is
//! the controller: it decides what must move (`controller`), and takes partitions from one shard to
//! another (`moves`). It keeps all its progress in the metadata, so the next leader can go on.

mod controller;
mod moves;
mod reports;

use std::sync::Arc;

use clattering_metadata::{METADATA_SHARD, placement};
use clattering_records::Offset;
use clattering_replication::{Cluster, LeaderAndIsr};
use tokio::time::timeout;

use super::metadata::MetadataWriter;
use super::peers::Peers;
use super::share_partitions::SharePartitions;
use crate::runtime::Environment;
use crate::storage::Catalog;

/// A new node waits at most this long for its share, because moving data can take hours.
const BALANCE_WAIT_IN_LEASES: u32 = 3;

pub(crate) struct Placement {
    pub(super) env: Arc<Environment>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) peers: Arc<Peers>,
    pub(super) metadata: Arc<MetadataWriter>,
    pub(super) share_partitions: Arc<SharePartitions>,
}

impl Placement {
    pub(super) fn start(self: &Arc<Self>, cluster: &dyn Cluster) {
        self.env.tasks.spawn_background(self.clone().report(cluster.held_shards()));
        self.env.tasks.spawn_background(self.clone().control());
    }

    /// Waits a short while until this node has its share, and the preferred leaders have taken over.
    pub(crate) async fn wait_until_balanced(&self) {
        let is_balanced = |_: &Offset| {
            let topics = self.catalog.topics();
            let (image, leaders) = (&topics.image, &topics.leaders);
            let is_away = |node: &i32| !leaders.of_metadata().in_sync.contains(node);
            let is_led_well = |it: &Arc<LeaderAndIsr>| {
                it.leader.is_some()
                    && it
                        .replicas
                        .first()
                        .is_some_and(|first| is_away(first) || it.leader == Some(*first))
                    && it.replicas.iter().all(|node| it.in_sync.contains(node) || is_away(node))
            };
            let has_preferred_leader = |number| {
                let preferred = image.shard(number).and_then(|it| it.nodes().next());
                let leadership = leaders.of_shard(number).filter(|it| is_led_well(it));
                let reported = image.shard_state(number).map(|it| it.leader);
                leadership.is_some_and(|it| {
                    preferred.is_none_or(|node| it.leader == Some(node) && reported == it.leader)
                })
            };
            let is_listed = image
                .shard_state(METADATA_SHARD)
                .is_some_and(|it| it.in_sync.contains(&self.env.id.0));
            (0..=leaders.data_shards()).all(has_preferred_leader)
                && (!image.has_placement() || (is_listed && placement::is_balanced(image)))
        };
        let time_limit = self.env.settings.cluster_lease * BALANCE_WAIT_IN_LEASES;
        let _ = timeout(time_limit, self.catalog.applied.subscribe().wait_for(is_balanced)).await;
    }
}
