//! A batch on its way into a partition.

use std::time::Duration;

use clattering_records::{Batch, LeaderEpoch, Offset, Timestamp};

use crate::TransactionGuard;

/// It carries the time and the settings that decide its effect, so that applying it reads no clock
/// and no metadata.
#[derive(Clone, Debug)]
pub struct Append {
    /// Its base offset and leader epoch are overwritten.
    pub batch: Batch,
    pub leader_epoch: LeaderEpoch,
    /// Dates the producer's last activity.
    pub now: Timestamp,
    /// Rejects the append unless the batch would get this offset.
    pub expect_offset: Option<Offset>,
    pub roll: Roll,
    /// For a client's transactional batch.
    pub guard: Option<TransactionGuard>,
}

/// When a batch starts a new segment.
#[derive(Clone, Copy, Debug)]
pub struct Roll {
    /// If it would take the last one beyond this size.
    pub segment_bytes: u64,
    /// If its timestamp is more than this after that of the last segment's first batch.
    pub segment_age: Duration,
}
