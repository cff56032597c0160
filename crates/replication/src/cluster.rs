//! What a broker needs of its cluster.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, Replicator};
use clattering_metadata::Image;
use clattering_records::{LeaderEpoch, Offset};
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::{HeldShards, LocalBroker};

/// Why a cluster did not do what its broker asked. Each variant displays as a message for an operator.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("there is no node {0}")]
    UnknownNode(i32),
    /// Nothing was done, and the call may succeed after an election.
    #[error("the cluster has no leader just now")]
    NoLeader,
    /// A node has refused the call, or has not finished it. The call may yet take effect.
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

/// How far one replica of a shard is behind.
pub struct ReplicaLag {
    pub shard: usize,
    pub node: i32,
    /// The replica has yet to store this many of the shard's committed Raft entries.
    pub entries: u64,
}

/// The other nodes, and the replication among them.
pub trait Cluster: Send + Sync {
    /// Returns the number of data shards that the cluster was founded with.
    fn founding_shards(&self) -> usize;
    /// Returns the id that this node's data directory drew when it joined.
    fn directory_id(&self) -> u64;
    /// Opens and closes shards as `image` says, and returns whether it did either. A shard starts once
    /// the broker has applied the metadata log up to `end`, and so has opened its partitions.
    fn hold_shards(&self, image: &Image, end: Offset) -> bool;
    /// Returns what a shard's partitions write through, if this node holds the shard.
    fn replicator(&self, shard: usize) -> Option<Arc<dyn Replicator>>;
    /// Follows the leader and the replicas of each shard that this node holds.
    fn held_shards(&self) -> watch::Receiver<Arc<HeldShards>>;
    /// Says whether this node, as a follower of `shard`, has applied all that the leader had committed
    /// a moment ago.
    fn is_keeping_up(&self, shard: usize) -> bool;
    /// Returns the host at which the other nodes reach this one.
    fn own_host(&self) -> String;
    /// Starts to replicate. The future ends once this node votes in a cluster that has enough nodes.
    fn join(&self, broker: LocalBroker) -> BoxFuture<'_, ()>;
    /// Offers to lead, and waits until this node has caught up. A node that is returning is given shards
    /// to lead only later, when its clients have reconnected.
    fn catch_up(&self, is_returning: bool) -> BoxFuture<'_, ()>;
    /// Moves the start of a partition that this node leads, on every replica.
    fn trim<'a>(
        &'a self,
        shard: usize,
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), ClusterError>>;
    /// Brings `partitions` up to where they end on `leader`, the leader of their `shard`, and syncs them.
    fn copy(
        &self,
        shard: usize,
        leader: i32,
        partitions: Vec<Arc<Partition>>,
        is_throttled: bool,
    ) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// Returns the lag of each replica of the shards that this node leads.
    fn replica_lags(&self) -> Vec<ReplicaLag>;
    /// Returns how many bytes of partitions this node has copied from other nodes since its start.
    fn copied_bytes(&self) -> u64;
    /// On the leader of `shard`, makes sure that neither it nor a later leader appends to these frozen
    /// partitions. Returns the shard's epoch.
    fn seal<'a>(
        &'a self,
        shard: usize,
        partitions: &'a [Arc<Partition>],
    ) -> BoxFuture<'a, Result<LeaderEpoch, ClusterError>>;
    /// On the leader of `shard`, makes sure that each replica has these offsets of the partitions that
    /// are moving to it, before that replica applies anything later. Returns the shard's epoch.
    fn adopt(
        &self,
        shard: usize,
        partitions: Vec<(Arc<Partition>, Range<Offset>)>,
    ) -> BoxFuture<'_, Result<LeaderEpoch, ClusterError>>;
    /// Gives `request` to the [`LocalBroker`] of another node. A request that waits on purpose gets
    /// `extra_time` on top of the usual time limit.
    fn ask(
        &self,
        node: i32,
        request: Bytes,
        extra_time: Duration,
    ) -> BoxFuture<'_, Result<Bytes, ClusterError>>;
    /// Tells a shard's `leader` that `node`, one of its replicas, is to lead whenever it can. If that is
    /// this node, it stops waiting for its clients.
    fn prefer(
        &self,
        shard: usize,
        leader: i32,
        node: i32,
    ) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// On the leader of `shard`, starts to hand it over, even if the preferred leader is still waiting
    /// for its clients to reconnect.
    fn hand_to_preferred_leader(&self, shard: usize) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// Takes a node that has stopped out of the cluster.
    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// Passes on all that this node leads, as far as others can take it.
    fn hand_over(&self) -> BoxFuture<'_, ()>;
    /// Ends replication at once. The future ends once no file is touched any more.
    fn stop(&self) -> BoxFuture<'_, ()>;
}
