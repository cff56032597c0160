//! A partition as one of several [replicas](crate::Replicator).

use std::sync::Arc;

use clattering_records::{Batch, LeaderEpoch, Offset, TopicId};

use super::state::Status;
use super::{Address, Partition};
use crate::directory::MAX_NAME_BYTES;
use crate::recovery::ends_early;
use crate::{Placed, Replicator, StorageError, WriteError};

impl Partition {
    pub fn id(&self) -> (TopicId, i32) {
        (self.address.topic, self.address.index)
    }

    pub(super) fn replicator(&self) -> Option<Arc<dyn Replicator>> {
        Some(self.shared.options.placement.as_ref()?(self.address.topic, self.address.index))
    }

    /// Whether this node leads it in `epoch`. One node alone always does.
    pub fn is_led_in(&self, epoch: LeaderEpoch) -> bool {
        self.replicator().is_none_or(|it| it.led_epoch() == Some(epoch))
    }

    /// The oldest queued round, if it was decided in `epoch`. Nothing more joins that round.
    pub fn propose(&self, epoch: LeaderEpoch) -> Option<Placed> {
        self.state.lock().seal_round(epoch)
    }

    /// Whether committing the oldest queued round takes syncs: it makes the directory or a segment,
    /// or is the first write since the start.
    pub fn next_round_needs_syncs(&self) -> bool {
        self.disk.try_lock().is_some_and(|disk| !disk.is_ready())
            || self.state.lock().next_round_starts_a_segment()
    }

    /// Fails if a write could not be stored under this partition's directory name. A committed write
    /// that cannot be stored would stop the shard on every node.
    pub(super) fn check_directory_name(&self) -> Result<(), StorageError> {
        if self.has_segments() {
            return Ok(());
        }
        let Address { name, dir, .. } = &self.address;
        if name.len() > MAX_NAME_BYTES {
            return Err(StorageError::damaged(dir, "its name is too long for a directory"));
        }
        // Every leader must choose alike. Of two unwritten partitions, the one in lower case wins.
        let wins = |other: &Arc<Self>| {
            let theirs = &other.address.name;
            theirs != name && !other.is_deleted() && (other.has_segments() || theirs > name)
        };
        let Some(winner) = self.shared.namesakes.of(name).into_iter().find(wins) else {
            return Ok(());
        };
        let detail =
            format!("this file system does not tell it apart from {:?}", winner.address.name);
        Err(StorageError::damaged(dir, detail))
    }

    fn has_segments(&self) -> bool {
        self.state.lock().ledger.tail().is_some()
    }

    /// Ends a turn with the replicator, unless more is queued. Says whether there is.
    pub fn has_more_to_propose(&self) -> bool {
        self.next_lane().is_some()
    }

    /// Fails what was decided in any epoch but `current`, and ends a turn with the replicator.
    /// Some of it may yet be committed. Blocks.
    pub fn resign(self: &Arc<Self>, current: Option<LeaderEpoch>) {
        let _no_write = self.disk.lock();
        let mut state = self.state.lock();
        if state.queued_epoch() != current {
            state.roll_back(&WriteError::NotLeader);
        }
        state.scheduled = state.has_queued();
        if let Some(replicator) = self.replicator().filter(|_| state.scheduled) {
            replicator.schedule(self.clone());
        }
    }

    /// Fails if it ends below `synced`.
    pub fn check_reaches(&self, synced: Offset) -> Result<(), StorageError> {
        let end = self.view().high_watermark;
        if end < synced { Err(ends_early(&self.address.dir, end, synced)) } else { Ok(()) }
    }

    /// Writes and publishes committed batches, less those that it has already. Blocks.
    pub fn commit(&self, mut placed: Placed) -> Result<(), StorageError> {
        self.fault().cloned().map_or(Ok(()), Err)?;
        let disk = &mut *self.disk.lock();
        let (round, tail) = {
            let mut state = self.state.lock();
            if state.status == Status::Closed {
                return Err(self.closed("write to"));
            }
            let end = state.ledger.view().high_watermark;
            let is_other = |batch: &&Batch| {
                let base = batch.base_offset();
                base < end
                    && base >= state.ledger.intact_from()
                    && state.ledger.epoch_at(base) != Some(batch.leader_epoch())
            };
            if let Some(other) = placed.batches.iter().find(is_other) {
                let detail =
                    format!("the cluster has another batch at offset {}", other.base_offset());
                return Err(StorageError::damaged(&self.address.dir, detail));
            }
            placed.batches.retain(|batch| batch.next_offset() > end);
            let Some(first) = placed.batches.first().filter(|_| state.status != Status::Deleted)
            else {
                return Ok(());
            };
            if first.base_offset() != end {
                let next = first.base_offset();
                let detail = format!("it ends at offset {end}, but the cluster goes on at {next}");
                return Err(StorageError::damaged(&self.address.dir, detail));
            }
            (state.begin_committed(placed), state.ledger.tail())
        };
        let outcome = self.write_entries(disk, tail, &round.entries);
        match &outcome {
            Ok(()) => self.finish_round(disk, tail),
            Err(failure) => self.abandon_round(disk, tail, failure.clone()),
        }
        if self.is_deleted() { Ok(()) } else { outcome }
    }
}
