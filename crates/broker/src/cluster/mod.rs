//! A broker's part in a cluster. The [`Cluster`] replicates partitions and says who leads them.
//!
//! The metadata log is one of those partitions. Every node folds its own replica (`follow`), and
//! decides changes itself, which the leader appends only if the log has not moved on (`changes`).

mod changes;
mod follow;
mod headroom;
mod majority;
mod peers;
mod roster;

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{Partition, Placement, Roll, Store};
use clattering_records::{Offset, Timestamp, TopicId};
use tokio::sync::watch;

pub(crate) use self::changes::enrol;
pub(crate) use self::headroom::Headroom;
pub use self::majority::NoMajority;
pub(crate) use self::peers::Question;
pub use self::roster::{Lead, METADATA_SHARD, Roster, shard_of};
use crate::Boxed;
use crate::catalog::{METADATA_ROLL, METADATA_TOPIC_ID};
use crate::node::Node;

/// The other nodes, and the replication among them. A failure is a message for an operator.
pub trait Cluster: Send + Sync {
    fn placement(&self) -> Placement;
    fn roster(&self) -> watch::Receiver<Arc<Roster>>;
    /// The host at which the other nodes reach this one.
    fn own_host(&self) -> String;
    /// Starts to replicate. The result waits until this node is a member of a whole cluster.
    fn join(&self, host: Host) -> Boxed<'_, ()>;
    /// Offers to lead, and waits until this node has caught up. A new node also waits until it leads
    /// its share. One that is returning gets its share later, when its clients have reconnected.
    fn settle(&self, is_returning: bool) -> Boxed<'_, ()>;
    /// Moves the start of a partition that this node leads, on every replica.
    fn trim<'a>(
        &'a self,
        partition: &'a Partition,
        before: Offset,
    ) -> Boxed<'a, Result<(), String>>;
    /// Gives `question` to the [`Host`] of another node.
    fn ask(&self, node: i32, question: Bytes) -> Boxed<'_, Result<Bytes, String>>;
    /// Has `node` lead a shard whenever it can. If that is this node, it stops waiting for its clients.
    fn prefer(&self, shard: usize, node: i32) -> Boxed<'_, Result<(), String>>;
    /// Takes a node that has stopped out of the cluster.
    fn remove(&self, node: i32) -> Boxed<'_, Result<(), String>>;
    /// Passes on all that this node leads, as far as others can take it.
    fn hand_over(&self) -> Boxed<'_, ()>;
    /// Ends replication at once. The result waits until no file is touched any more.
    fn stop(&self) -> Boxed<'_, ()>;
}

/// A broker, as its cluster sees it.
#[derive(Clone)]
pub struct Host {
    node: std::sync::Weak<Node>,
    pub store: Arc<Store>,
    pub metadata_log: Arc<Partition>,
    /// How much of the metadata log is in effect: its topics are open, or deleted.
    pub metadata_end: watch::Receiver<Offset>,
}

impl Host {
    fn new(node: &Arc<Node>) -> Self {
        let catalog = &node.catalog;
        Self {
            node: Arc::downgrade(node),
            store: catalog.store.clone(),
            metadata_log: catalog.metadata_log.clone(),
            metadata_end: catalog.in_effect.subscribe(),
        }
    }

    /// The time, and when a topic's partitions start a new segment.
    pub fn rolling(&self, topic: TopicId) -> Option<(Timestamp, Roll)> {
        let node = self.node.upgrade()?;
        let roll = match topic {
            METADATA_TOPIC_ID => METADATA_ROLL,
            _ => node.catalog.topics().with_id(topic)?.roll(),
        };
        Some((node.clock.wall(), roll))
    }

    pub async fn answer(&self, question: &[u8]) -> Option<Bytes> {
        Some(peers::answer(&self.node.upgrade()?, question).await)
    }
}
