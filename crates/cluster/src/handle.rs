//! The cluster as the broker on this node sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, Placement, Replicator};
use clattering_records::Offset;
use clattering_replication::{
    Cluster, ClusterError, LocalBroker, METADATA_SHARD, ShardLeaders, shard_of,
};
use futures_util::TryFutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::format::{Command, PartitionId, PeerRequest, ShardRequest};
use crate::node::Node;
use crate::storage::Disk;
use crate::{leader, peer_server};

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

    /// Sends `request` to a shard's leader, which may be this node.
    async fn tell_leader(&self, shard: usize, request: PeerRequest) -> Result<(), Error> {
        let node = &self.node;
        let leader = node.shards[shard].leader_and_isr(node.id).leader.ok_or(Error::NoLeader)?;
        if leader == node.id {
            return peer_server::respond(node, request, Bytes::new()).await.map(drop);
        }
        node.peers.ask(&node.member(leader)?, &request, node.peers.lease * TIMEOUT_IN_LEASES).await
    }
}

impl Cluster for Handle {
    fn placement(&self) -> Placement {
        let shards = self.node.shards.clone();
        Arc::new(move |topic, index| {
            shards[shard_of(topic, index, shards.len())].clone() as Arc<dyn Replicator>
        })
    }

    fn leaders(&self) -> watch::Receiver<Arc<ShardLeaders>> {
        self.node.leaders.subscribe()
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
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), ClusterError>> {
        let (id, shards) = (PartitionId::of(partition), &self.node.shards);
        let shard = &shards[shard_of(id.topic(), id.1, shards.len())];
        boxed(async move {
            let metadata_end = shard.broker()?.metadata_log.view().high_watermark.0;
            let trim = Command::Trim { metadata_end, partition: id, before: before.0 };
            leader::propose(shard, &shard.raft()?, trim.proposal()).await.map(drop)
        })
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
            let mut leaders = self.leaders();
            let has_gone = async {
                let was_leader =
                    |leaders: &ShardLeaders| leaders.0.iter().any(|it| it.leader == Some(node));
                let _ = leaders.wait_for(|leaders| was_leader(leaders)).await;
                let _ = leaders.wait_for(|leaders| !was_leader(leaders)).await;
                sleep(peers.lease / 4).await;
            };
            tokio::select! {
                response = peers.call::<()>(&member, &PeerRequest::Broker, &tail, time_limit) => Ok(response?.1),
                () = has_gone => Err(Error::LeaderChanged),
            }
        })
    }

    fn prefer(&self, shard: usize, node: i32) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(async move {
            if !self.node.shards[shard].leader_and_isr(self.node.id).replicas.contains(&node) {
                return Err(Error::UnknownNode(node));
            }
            if node == self.node.id {
                self.node.reconnect_wait.cancel();
            }
            let request = PeerRequest::Shard {
                number: shard,
                to: None,
                request: ShardRequest::SetPreferredLeader { node },
            };
            self.tell_leader(shard, request).await
        })
    }

    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), ClusterError>> {
        boxed(self.tell_leader(METADATA_SHARD, PeerRequest::Remove { node }))
    }

    fn hand_over(&self) -> BoxFuture<'_, ()> {
        let node = &self.node;
        node.may_lead.store(false, Ordering::Relaxed);
        let all = join_all(node.shards.iter().map(|shard| node.hand_over(shard)));
        Box::pin(async { _ = timeout(node.peers.lease * 2, all).await })
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let Disk { stopped, work, .. } = &self.node.disk;
        stopped.cancel();
        work.close();
        Box::pin(work.wait())
    }
}

fn boxed<'a, T>(
    work: impl Future<Output = Result<T, Error>> + Send + 'a,
) -> BoxFuture<'a, Result<T, ClusterError>> {
    Box::pin(work.map_err(ClusterError::from))
}
