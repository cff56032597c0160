//! The interface through which a partition reaches its cluster.
//!
//! The leader accepts a write as a single node does: it checks the batches, gives them offsets and
//! queues them. The queued write is then proposed, and reaches the files of any replica only once
//! it is committed. So a partition is never truncated, and applying a write twice does no harm.

use std::sync::Arc;

use clattering_records::{Batch, LeaderEpoch, Timestamp};

use crate::{Partition, Roll};

/// This says where a partition belongs in its cluster.
#[derive(Clone)]
pub struct Assignment {
    pub shard: usize,
    /// This is `None` on a node that does not hold that shard, and is only being sent a copy.
    pub replicator: Option<Arc<dyn Replicator>>,
    /// The partition's leader epoch is its replicator's epoch plus this.
    pub epoch_offset: i32,
    /// The batches of earlier epochs are from before the partition entered the shard.
    pub first_epoch: LeaderEpoch,
    pub moving_to: Option<usize>,
    /// The partition is about to change its shard. It finishes its queued writes, and takes no more.
    pub is_frozen: bool,
}

impl Assignment {
    /// Returns the leader epoch in which this node takes writes, if it does now.
    pub(crate) fn led_epoch(&self) -> Option<LeaderEpoch> {
        let epoch = self.replicator.as_ref().filter(|_| !self.is_frozen)?.led_epoch()?;
        self.epoch_for(self.shard, epoch)
    }

    /// Returns the partition's leader epoch while `shard` is in `epoch`, if the partition is in it then.
    pub(crate) fn epoch_for(&self, shard: usize, epoch: LeaderEpoch) -> Option<LeaderEpoch> {
        let epoch = LeaderEpoch(epoch.0 + self.epoch_offset);
        (shard == self.shard && epoch >= self.first_epoch).then_some(epoch)
    }
}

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
