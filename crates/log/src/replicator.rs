//! What a partition needs of a cluster.
//!
//! The leader decides a write as one node alone does: it checks it, gives it offsets and queues it.
//! The queued round is then proposed, and reaches the files of any replica only once it is committed.
//! So a partition is never truncated, and taking a round in twice does no harm.

use std::sync::Arc;

use clattering_records::{Batch, LeaderEpoch, Timestamp, TopicId};

use crate::{Partition, Roll};

/// Gives the replicator of a topic's partition.
pub type Placement = Arc<dyn Fn(TopicId, i32) -> Arc<dyn Replicator> + Send + Sync>;

/// It is called while the partition is locked, so it must be quick.
pub trait Replicator: Send + Sync {
    /// The epoch in which this node leads, if it does now. All that was committed in earlier epochs
    /// has been taken in.
    fn led_epoch(&self) -> Option<LeaderEpoch>;
    /// Notes that `partition` has rounds to [`propose`](Partition::propose).
    fn schedule(&self, partition: Arc<Partition>);
}

/// Batches that have their offsets, and follow one another.
pub struct Placed {
    pub batches: Vec<Batch>,
    pub now: Timestamp,
    pub roll: Roll,
}
