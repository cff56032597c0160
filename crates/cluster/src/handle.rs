//! The cluster as the broker on this node sees it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, Replicator};
use clattering_metadata::Image;
use clattering_records::{LeaderEpoch, Offset};
use clattering_replication::{
    Cluster, ClusterError, HeldShards, LocalBroker, METADATA_SHARD, ReplicaLag,
};
use futures_util::TryFutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::copier::Source;
use crate::error::Error;
use crate::format::{Command, PartitionId, PeerRequest, ShardRequest};
use crate::node::Node;
use crate::raft_driver::wait_to_lead;
use crate::shard::{lags, voters};
use crate::storage::Disk;
use crate::{hand_over, peer_server, proposer};

/// Each request to another broker takes a connection. Further requests wait for their turn.
const MAX_BROKER_REQUESTS: usize = 96;
const TIMEOUT_IN_LEASES: u32 = 5;

pub(crate) struct Handle {
    node: Arc<Node>,
    broker_requests: Semaphore,
}

impl Handle {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, broker_requests: Semaphore::new(MAX_BROKER_REQUESTS) }
    }

    /// Sends `request` to a shard's `leader`, which may be this node.
    async fn tell(&self, leader: i32, request: PeerRequest) -> Result<(), Error> {
        let node = &self.node;
        if leader == node.id {
            return peer_server::respond(node, request, Bytes::new()).await.map(drop);
        }
        node.peers.ask(&node.member(leader)?, &request, node.peers.lease * TIMEOUT_IN_LEASES).await
    }
}

impl Cluster for Handle {
    fn founding_shards(&self) -> usize {
        self.node.cluster.shards - 1
    }

    fn directory_id(&self) -> u64 {
        self.node.raft_id
    }

    fn hold_shards(&self, image: &Image, end: Offset) -> bool {
        self.node.hold_shards(image, end)
    }

    fn replicator(&self, shard: usize) -> Option<Arc<dyn Replicator>> {
        Some(self.node.shard(shard).ok()?)
    }

    fn held_shards(&self) -> watch::Receiver<Arc<HeldShards>> {
        self.node.held.subscribe()
    }

    fn is_keeping_up(&self, shard: usize) -> bool {
        self.node.shard(shard).is_ok_and(|shard| shard.is_keeping_up())
    }

    fn own_host(&self) -> String {
        self.node.peers.addresses[&self.node.id].host.clone()
    }

    fn join(&self, broker: LocalBroker) -> BoxFuture<'_, ()> {
        self.node.spawn_tasks(&broker);
        Box::pin(self.node.join())
    }

    fn catch_up(&self, is_returning: bool) -> BoxFuture<'_, ()> {
        Box::pin(self.node.catch_up(is_returning))
    }

    fn trim<'a>(
        &'a self,
        shard: usize,
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), ClusterError>> {
        boxed(async move {
            let shard = self.node.shard(shard)?;
            let (metadata_end, id) = (shard.metadata_end()?, PartitionId::of(partition));
            let trim = Command::Trim { metadata_end, partition: id, before: before.0 };
            proposer::propose(&shard, &shard.raft()?, trim.proposal()).await?;
            // A partition that has been sealed meanwhile takes its earlier start to its next shard.
            let has_stayed = partition.is_in(shard.number) && !partition.is_frozen();
            if has_stayed { Ok(()) } else { Err(Error::NoLeader) }
        })
    }

    fn copy(
        &self,
        shard: usize,
        leader: i32,
        partitions: Vec<Arc<Partition>>,
        is_throttled: bool,
    ) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(async move {
            let source = Source { node: self.node.member(leader)?, shard, is_throttled };
            hand_over::copy(&self.node, source, &partitions).await
        })
    }

    fn replica_lags(&self) -> Vec<ReplicaLag> {
        let mut all = Vec::new();
        for shard in self.node.shards() {
            let metrics = shard.metrics().filter(|it| shard.has_lease(it));
            let lag = |(node, entries)| ReplicaLag { shard: shard.number, node, entries };
            all.extend(metrics.iter().flat_map(lags).map(lag));
        }
        all
    }

    fn copied_bytes(&self) -> u64 {
        self.node.metadata.copier.copied_bytes.load(Ordering::Relaxed)
    }

    fn seal<'a>(
        &'a self,
        shard: usize,
        partitions: &'a [Arc<Partition>],
    ) -> BoxFuture<'a, Result<LeaderEpoch, ClusterError>> {
        boxed(async move { hand_over::seal(&*self.node.shard(shard)?, partitions).await })
    }

    fn adopt(
        &self,
        shard: usize,
        partitions: Vec<(Arc<Partition>, Range<Offset>)>,
    ) -> BoxFuture<'_, Result<LeaderEpoch, ClusterError>> {
        boxed(async move { hand_over::adopt(&*self.node.shard(shard)?, partitions).await })
    }

    fn ask(
        &self,
        node: i32,
        request: Bytes,
        extra_time: Duration,
    ) -> BoxFuture<'_, Result<Bytes, ClusterError>> {
        boxed(async move {
            let (peers, member) = (&self.node.peers, self.node.member(node)?);
            let time_limit = peers.lease * TIMEOUT_IN_LEASES;
            let _permit = timeout(time_limit, self.broker_requests.acquire()).await?;
            let (tail, time_limit) = ([request], time_limit + extra_time);
            let leads =
                |held: &HeldShards| held.values().any(|it| it.leadership.leader == Some(node));
            let is_live =
                |held: &HeldShards| held[&METADATA_SHARD].leadership.in_sync.contains(&node);
            let has_gone = async {
                tokio::select! {
                    biased;
                    () = ceases(self.held_shards(), leads) => {}
                    () = ceases(self.held_shards(), is_live) => {}
                }
                sleep(peers.lease / 4).await;
            };
            tokio::select! {
                response = peers.call::<()>(&member, &PeerRequest::Broker, &tail, time_limit) => Ok(response?.1),
                () = has_gone => Err(Error::LeaderChanged),
            }
        })
    }

    fn prefer(
        &self,
        shard: usize,
        leader: i32,
        node: i32,
    ) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(async move {
            if node == self.node.id {
                self.node.reconnect_wait.cancel();
            }
            let request = PeerRequest::Shard {
                number: shard,
                to: None,
                request: ShardRequest::SetPreferredLeader { node },
            };
            self.tell(leader, request).await
        })
    }

    fn hand_to_preferred_leader(&self, shard: usize) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(async move {
            let (node, shard) = (&*self.node, self.node.shard(shard)?);
            let metrics = shard.metrics().filter(|it| shard.has_lease(it)).ok_or(Error::NoLease)?;
            let preferred = shard.leader_and_isr(node.id).replicas.first().copied();
            let found = voters(&metrics).into_iter().find(|(_, it)| Some(it.node) == preferred);
            if let Some((successor, _)) = found.filter(|(id, _)| *id != metrics.id)
                && wait_to_lead(node, &shard, &metrics, successor).await.is_some()
            {
                shard.hand_to(successor);
            }
            Ok(())
        })
    }

    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(async move {
            let leader = self.node.metadata.leader_and_isr(self.node.id).leader;
            self.tell(leader.ok_or(Error::NoLeader)?, PeerRequest::Remove { node }).await
        })
    }

    fn hand_over(&self) -> BoxFuture<'_, ()> {
        let node = &self.node;
        node.may_lead.store(false, Ordering::Relaxed);
        let all =
            join_all(node.shards().into_iter().map(|it| async move { node.hand_over(&it).await }));
        Box::pin(async { _ = timeout(node.peers.lease * 2, all).await })
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let Disk { stopped, work, .. } = &self.node.disk;
        stopped.cancel();
        work.close();
        Box::pin(work.wait())
    }
}

/// Waits until `condition` has held, and then no longer does.
async fn ceases(
    mut held: watch::Receiver<Arc<HeldShards>>,
    condition: impl Fn(&HeldShards) -> bool,
) {
    let _ = held.wait_for(|it| condition(it)).await;
    let _ = held.wait_for(|it| !condition(it)).await;
}

fn boxed<'a, T>(
    work: impl Future<Output = Result<T, Error>> + Send + 'a,
) -> BoxFuture<'a, Result<T, ClusterError>> {
    Box::pin(work.map_err(ClusterError::from))
}
