//! The changes that can be made to a partition.

use clattering_records::{Batch, LeaderEpoch, Offset, Timestamp};

/// A change to a partition. It carries the time and the settings that decide its effect, so that
/// applying it reads no clock and no metadata.
#[derive(Clone, Debug)]
pub enum Command {
    Append {
        /// Its base offset and leader epoch are overwritten.
        batch: Batch,
        leader_epoch: LeaderEpoch,
        /// Dates the producer's last activity.
        now: Timestamp,
        /// Rejects the append unless the batch would get this offset.
        expect_offset: Option<Offset>,
        /// The batch starts a new segment if it would take the last one beyond this size.
        segment_bytes: u64,
    },
}
