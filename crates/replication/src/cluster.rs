//! What a broker needs of its cluster.

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{Partition, Placement};
use clattering_records::Offset;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::{LocalBroker, ShardLeaders};

/// The other nodes, and the replication among them. A failure is a message for an operator.
pub trait Cluster: Send + Sync {
    /// Tells the store which replicator each partition writes through.
    fn placement(&self) -> Placement;
    fn leaders(&self) -> watch::Receiver<Arc<ShardLeaders>>;
    /// The host at which the other nodes reach this one.
    fn own_host(&self) -> String;
    /// Starts to replicate. The result waits until this node is a member of a whole cluster.
    fn join(&self, broker: LocalBroker) -> BoxFuture<'_, ()>;
    /// Offers to lead, and waits until this node has caught up. A new node also waits until it leads
    /// its share. One that is returning gets its share later, when its clients have reconnected.
    fn catch_up(&self, is_returning: bool) -> BoxFuture<'_, ()>;
    /// Moves the start of a partition that this node leads, on every replica.
    fn trim<'a>(
        &'a self,
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), String>>;
    /// Gives `request` to the [`LocalBroker`] of another node.
    fn ask(&self, node: i32, request: Bytes) -> BoxFuture<'_, Result<Bytes, String>>;
    /// Has `node` lead a shard whenever it can. If that is this node, it stops waiting for its clients.
    fn prefer(&self, shard: usize, node: i32) -> BoxFuture<'_, Result<(), String>>;
    /// Takes a node that has stopped out of the cluster.
    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), String>>;
    /// Passes on all that this node leads, as far as others can take it.
    fn hand_over(&self) -> BoxFuture<'_, ()>;
    /// Ends replication at once. The result waits until no file is touched any more.
    fn stop(&self) -> BoxFuture<'_, ()>;
}
