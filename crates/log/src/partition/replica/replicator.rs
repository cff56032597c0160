//! The interface through which a partition reaches its cluster.
//!
//! The leader accepts a write as a single node does: it checks the batches, gives them offsets and
//! queues them. The queued write is then proposed, and reaches the files of any replica only once
//! it is committed. So a partition is never truncated, and applying a write twice does no harm.

use std::sync::Arc;

use clattering_records::{Batch, LeaderEpoch, Timestamp, TopicId};

use crate::{Partition, Roll};

/// Gives the replicator of a topic's partition.
pub type Placement = Arc<dyn Fn(TopicId, i32) -> Arc<dyn Replicator> + Send + Sync>;

/// Replicates a partition's writes. Its methods are called while the partition is locked, so they
/// must be quick.
pub trait Replicator: Send + Sync {
    /// Returns the epoch in which this node leads, if it does now. Everything that was committed in
    /// earlier epochs has then been applied.
    fn led_epoch(&self) -> Option<LeaderEpoch>;
    /// Notes that `partition` has writes to [`propose`](Partition::propose).
    fn schedule(&self, partition: Arc<Partition>);
}

/// A write as the cluster replicates it: consecutive batches that have their offsets.
pub struct ReplicatedWrite {
    pub batches: Vec<Batch>,
    pub now: Timestamp,
    pub roll: Roll,
}
