//! A batch on its way into a partition.

use std::time::Duration;

use clattering_records::{Batch, LeaderEpoch, Offset, Timestamp};

use crate::TransactionGuard;

/// A request to append one batch. It carries the time and the settings that apply, so the partition
/// reads no clock and no metadata to queue it.
#[derive(Clone, Debug)]
pub struct Append {
    /// The batch's base offset and leader epoch are overwritten.
    pub batch: Batch,
    pub leader_epoch: LeaderEpoch,
    /// The current time, which becomes the producer's last activity.
    pub now: Timestamp,
    /// If set, the append is rejected unless the batch would get this offset.
    pub expect_offset: Option<Offset>,
    pub roll: Roll,
    /// This is set for a client's transactional batch.
    pub guard: Option<TransactionGuard>,
}

/// A request to append batches from another cluster's log, at the offsets that they have there.
#[derive(Clone, Debug)]
pub struct Import {
    /// The first batch must begin at the end of the log, and each other where the one before it
    /// ends. [Empty batches](Batch::empty) stand for gaps. The leader epochs are overwritten.
    pub batches: Vec<Batch>,
    pub leader_epoch: LeaderEpoch,
    pub now: Timestamp,
    pub roll: Roll,
}

/// The limits at which a batch starts a new segment.
#[derive(Clone, Copy, Debug)]
pub struct Roll {
    /// A batch starts a new segment if it would take the last one beyond this size.
    pub segment_bytes: u64,
    /// A batch starts a new segment if its timestamp is more than this after that of the last
    /// segment's first batch.
    pub segment_age: Duration,
}
