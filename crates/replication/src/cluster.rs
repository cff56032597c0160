//! What a broker needs of its cluster.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, Placement};
use clattering_records::Offset;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::{LocalBroker, ShardLeaders};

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

/// The other nodes, and the replication among them.
pub trait Cluster: Send + Sync {
    /// Tells the store which replicator each partition writes through.
    fn placement(&self) -> Placement;
    /// Follows the leader and the replicas of each shard.
    fn leaders(&self) -> watch::Receiver<Arc<ShardLeaders>>;
    /// Returns the host at which the other nodes reach this one.
    fn own_host(&self) -> String;
    /// Starts to replicate. The future ends once this node votes in a cluster that has enough nodes.
    fn join(&self, broker: LocalBroker) -> BoxFuture<'_, ()>;
    /// Offers to lead, and waits until this node has caught up. A new node also waits until it leads
    /// its share. One that is returning gets its share later, when its clients have reconnected.
    fn catch_up(&self, is_returning: bool) -> BoxFuture<'_, ()>;
    /// Moves the start of a partition that this node leads, on every replica.
    fn trim<'a>(
        &'a self,
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), ClusterError>>;
    /// Gives `request` to the [`LocalBroker`] of another node. A request that waits on purpose gets
    /// `extra_time` on top of the usual time limit.
    fn ask(
        &self,
        node: i32,
        request: Bytes,
        extra_time: Duration,
    ) -> BoxFuture<'_, Result<Bytes, ClusterError>>;
    /// Has `node` lead a shard whenever it can. If that is this node, it stops waiting for its clients.
    fn prefer(&self, shard: usize, node: i32) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// Takes a node that has stopped out of the cluster.
    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), ClusterError>>;
    /// Passes on all that this node leads, as far as others can take it.
    fn hand_over(&self) -> BoxFuture<'_, ()>;
    /// Ends replication at once. The future ends once no file is touched any more.
    fn stop(&self) -> BoxFuture<'_, ()>;
}
