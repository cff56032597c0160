//! A partition as one of several [replicas](crate::Replicator).

pub(crate) mod case_collisions;
pub(crate) mod copy;
pub(crate) mod replicator;

use std::sync::Arc;

use clattering_records::{Batch, LeaderEpoch, Offset, TopicId};

use super::state::{State, Status};
use super::write::ActiveWrite;
use super::{Partition, PartitionInfo};
use crate::data_dir::layout::MAX_NAME_BYTES;
use crate::recovery::ends_early;
use crate::{Assignment, ReplicatedWrite, StorageError, WriteError};

impl Partition {
    pub fn id(&self) -> (TopicId, i32) {
        (self.info.topic, self.info.index)
    }

    /// Says where the partition now belongs. Waiting fetches look again if it has been frozen or moved.
    pub fn assign(&self, assignment: Assignment) {
        let state = &mut *self.state.lock();
        let place = |it: &Assignment| (it.shard, it.is_frozen);
        if state.assignment.as_deref().is_some_and(|it| place(it) != place(&assignment)) {
            state.wake_watchers();
        }
        state.assignment = Some(Box::new(assignment));
    }

    /// Returns whether the partition is in `shard`.
    pub fn is_in(&self, shard: usize) -> bool {
        self.state.lock().assignment.as_ref().is_some_and(|it| it.shard == shard)
    }

    /// Returns whether the partition is in `shard`, or on its way there.
    pub fn is_in_or_moving_to(&self, shard: usize) -> bool {
        let assignment = &self.state.lock().assignment;
        assignment.as_ref().is_some_and(|it| it.shard == shard || it.moving_to == Some(shard))
    }

    pub fn is_frozen(&self) -> bool {
        self.state.lock().assignment.as_ref().is_some_and(|it| it.is_frozen)
    }

    /// Returns whether the partition is frozen, and has finished the writes that it had taken.
    pub fn is_frozen_and_idle(&self) -> bool {
        let state = self.state.lock();
        state.assignment.as_ref().is_some_and(|it| it.is_frozen) && !state.has_pending()
    }

    /// Returns whether a write from the Raft log of `shard` is meant for this replica. It is not if the
    /// partition has left that shard since, even if it has come back.
    pub(crate) fn takes_from(&self, shard: usize, write: &ReplicatedWrite) -> bool {
        self.state.lock().assignment.as_ref().is_some_and(|it| {
            it.shard == shard
                && write.batches.iter().all(|batch| batch.leader_epoch() >= it.first_epoch)
        })
    }

    /// Returns whether this node leads the partition in `epoch`. A single node always does.
    pub fn is_led_in(&self, epoch: LeaderEpoch) -> bool {
        !self.shared.options.is_replicated || self.state.lock().led_epoch() == Some(epoch)
    }

    /// Returns the oldest write that is not proposed yet, if it was accepted while `shard` was in `epoch`.
    /// No more batches join that write, and it stays queued until it is committed.
    pub fn propose(&self, shard: usize, epoch: LeaderEpoch) -> Option<ReplicatedWrite> {
        let state = &mut *self.state.lock();
        state.propose_write(state.assignment.as_ref()?.epoch_for(shard, epoch)?)
    }

    /// Puts the partition in its replicator's queue if it has writes to propose.
    pub(super) fn schedule_proposal(self: &Arc<Self>, state: &mut State) {
        let replicator = state.assignment.as_ref().and_then(|it| it.replicator.as_ref());
        let replicator = replicator.filter(|_| state.has_unproposed());
        state.scheduled = replicator.inspect(|it| it.schedule(self.clone())).is_some();
    }

    /// Puts the partition in its replicator's queue if it has queued writes, even proposed ones. A
    /// replicator that has given up on its proposals can then [`resign`](Self::resign) it with the others.
    pub fn schedule_again(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        let replicator = state.assignment.as_ref().and_then(|it| it.replicator.as_ref());
        if let Some(replicator) = replicator.filter(|_| state.has_queued() && !state.scheduled) {
            replicator.schedule(self.clone());
            state.scheduled = true;
        }
    }

    /// Returns whether committing the next write takes syncs. It does if it creates the
    /// directory or a segment, or is the first write since the start.
    pub fn next_write_needs_syncs(&self) -> bool {
        self.disk.try_lock().is_some_and(|disk| !disk.is_ready())
            || self.state.lock().next_write_starts_a_segment()
    }

    /// Fails if a write could not be stored under this partition's directory name. A committed write
    /// that cannot be stored would stop the shard on every node.
    pub(super) fn check_directory_name(&self) -> Result<(), StorageError> {
        if self.has_segments() {
            return Ok(());
        }
        let PartitionInfo { name, dir, .. } = &self.info;
        if name.len() > MAX_NAME_BYTES {
            return Err(StorageError::damaged(dir, "its name is too long for a directory"));
        }
        // Every leader must choose alike. Of two unwritten partitions, the one in lower case wins.
        let wins = |other: &Arc<Self>| {
            let theirs = &other.info.name;
            theirs != name && !other.is_deleted() && (other.has_segments() || theirs > name)
        };
        let Some(winner) = self.shared.case_collisions.of(name).into_iter().find(wins) else {
            return Ok(());
        };
        let detail = format!("this file system does not tell it apart from {:?}", winner.info.name);
        Err(StorageError::damaged(dir, detail))
    }

    fn has_segments(&self) -> bool {
        self.state.lock().log.tail().is_some()
    }

    /// Returns whether more writes are to be proposed. If none is, the next append schedules the partition
    /// with its replicator again.
    pub fn has_more_to_propose(&self) -> bool {
        let state = &mut *self.state.lock();
        state.scheduled = state.has_unproposed();
        state.scheduled
    }

    /// Fails the queued writes, unless they were accepted in the `current` epoch of `shard`. The cluster
    /// may still commit some of them. The partition is scheduled again if writes remain. This call
    /// blocks.
    pub fn resign(self: &Arc<Self>, shard: usize, current: Option<LeaderEpoch>) {
        let _no_write = self.disk.lock();
        let state = &mut *self.state.lock();
        let current = state.assignment.as_ref().and_then(|it| it.epoch_for(shard, current?));
        if state.queued_epoch() != current {
            state.roll_back(&WriteError::NotLeader);
        }
        self.schedule_proposal(state);
    }

    /// Fails if the log ends below `synced`.
    pub fn check_reaches(&self, synced: Offset) -> Result<(), StorageError> {
        let end = self.view().high_watermark;
        if end < synced { Err(ends_early(&self.info.dir, end, synced)) } else { Ok(()) }
    }

    /// Writes and publishes committed batches, except those that the log has already. This call
    /// blocks.
    pub fn commit(&self, mut placed: ReplicatedWrite) -> Result<(), StorageError> {
        self.offline_reason().cloned().map_or(Ok(()), Err)?;
        let disk = self.disk.lock();
        let write = {
            let mut state = self.state.lock();
            if state.status == Status::Closed {
                return Err(self.closed("write to"));
            }
            let end = state.log.view().high_watermark;
            let is_other = |batch: &&Batch| {
                let base = batch.base_offset();
                base < end
                    && base >= state.log.intact_from()
                    && state.log.epoch_at(base) != Some(batch.leader_epoch())
            };
            if let Some(other) = placed.batches.iter().find(is_other) {
                let detail =
                    format!("the cluster has another batch at offset {}", other.base_offset());
                return Err(StorageError::damaged(&self.info.dir, detail));
            }
            placed.batches.retain(|batch| batch.next_offset() > end);
            let Some(first) = placed.batches.first().filter(|_| state.status != Status::Deleted)
            else {
                return Ok(());
            };
            if first.base_offset() != end {
                let next = first.base_offset();
                let detail = format!("it ends at offset {end}, but the cluster goes on at {next}");
                return Err(StorageError::damaged(&self.info.dir, detail));
            }
            state.queue_committed(placed);
            ActiveWrite::begin(self, disk, &mut state).expect("a committed write has batches")
        };
        let outcome = write.run();
        if self.is_deleted() { Ok(()) } else { outcome }
    }
}
