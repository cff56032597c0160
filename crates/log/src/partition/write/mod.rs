//! The write path. Every batch takes the same four steps.
//!
//! 1. [`Partition::submit`] checks the batch, gives it offsets and queues it, all in memory.
//! 2. A thread takes the queued batches as one [`ActiveWrite`].
//! 3. [`ActiveWrite::append`] appends them to the segments.
//! 4. [`ActiveWrite::finish`] shows them to readers and completes their receipts, or undoes the write.
//!
//! What varies is only the thread that takes steps 2 to 4, and what makes the write durable:
//!
//! | The write | Its thread | It is durable through | It starts in |
//! |---|---|---|---|
//! | Is large, or needs a new file | One of the [`writer_pool`] | A sync of its segment | [`Partition::write_queued`] |
//! | Is small | One of the pool | Group commit, or a sync of its segment if that is quicker | [`journaled`] |
//! | Needs no sync | The submitter's, if [`inline`] allows it | Nothing | [`Partition::flush`] |
//! | Is replicated | The cluster's | The Raft log | [`Partition::commit`] |

pub(crate) mod append;
pub(crate) mod files;
pub(crate) mod inline;
mod journaled;
pub(crate) mod receipt;
pub(crate) mod writer_pool;

use std::io::IoSlice;
use std::mem;
use std::sync::Arc;

use clattering_records::LeaderEpoch;
use parking_lot::MutexGuard;
use tracing::{error, info, warn};

use self::files::DiskState;
use self::inline::MAX_INLINE_BYTES;
use self::writer_pool::SyncMode;
use super::state::{PendingBatch, PendingWrite, State};
use crate::error::During;
use crate::segment::Tail;
use crate::segment::file_cache::SegmentFile;
use crate::{Append, Import, Partition, Receipt, Rejection, Role, StorageError};

impl Partition {
    /// Checks an append and queues its batch. The order of the calls is the order in the log.
    pub fn submit(self: &Arc<Self>, append: Append) -> Result<Receipt, Rejection> {
        let receipt = self.submit_lazily(append);
        self.flush();
        receipt
    }

    /// Works like [`submit`](Self::submit), but the batch may wait for the next `submit`,
    /// [`flush`](Self::flush) or close, and share its sync.
    pub fn submit_lazily(self: &Arc<Self>, append: Append) -> Result<Receipt, Rejection> {
        self.enqueue_in(append.leader_epoch, |state| {
            state.enqueue(append, &self.info, &self.shared)
        })
    }

    /// Queues all the batches of an import, or none. The receipt is that of the last batch, which
    /// is durable only if the others are.
    pub fn import(self: &Arc<Self>, import: Import) -> Result<Receipt, Rejection> {
        let receipt = self
            .enqueue_in(import.leader_epoch, |state| state.enqueue_import(import, &self.shared));
        self.flush();
        receipt
    }

    /// Calls `enqueue` if this replica takes writes in `epoch`.
    fn enqueue_in(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        enqueue: impl FnOnce(&mut State) -> Result<Receipt, Rejection>,
    ) -> Result<Receipt, Rejection> {
        if let Some(failure) = self.offline_reason().or(self.fatal_error.get()) {
            return Err(failure.clone().into());
        }
        if !self.shared.options.is_replicated {
            return enqueue(&mut self.state.lock());
        }
        self.check_directory_name()?;
        let mut state = self.state.lock();
        if state.led_epoch() != Some(epoch)
            || state.closed_epoch == epoch
            || state.queued_epoch().is_some_and(|it| it != epoch)
        {
            return Err(Rejection::NotLeader);
        }
        let receipt = enqueue(&mut state)?;
        if !state.scheduled {
            self.schedule_proposal(&mut state);
        }
        Ok(receipt)
    }

    /// Starts writing the queued batches. A write that needs no sync may be finished before this
    /// returns.
    pub fn flush(self: &Arc<Self>) {
        if self.shared.options.is_replicated {
            return;
        }
        if !self.shared.must_sync(self.role)
            && self.shared.inline_writes.is_allowed()
            && self.shared.reserve.is_whole()
            && let Some(write) = self.try_begin_plain_write(MAX_INLINE_BYTES)
        {
            // The receipts report a failure.
            let _ = write.run();
        }
        let mut state = self.state.lock();
        if state.has_queued() && !state.scheduled {
            let scheduled = self.shared.pool.schedule(self.clone(), self.sync_mode(&state));
            match scheduled.during("start a thread to write", &self.info.dir) {
                Ok(()) => state.scheduled = true,
                Err(failure) => state.roll_back(&failure.into()),
            }
        }
    }

    fn sync_mode(&self, state: &State) -> SyncMode {
        let options = &self.shared.options;
        let may_share =
            options.flush_on_ack && options.journal_bytes > 0 && self.role != Role::Metadata;
        if may_share && state.has_small_write() {
            SyncMode::GroupCommit
        } else {
            SyncMode::OwnSegment
        }
    }

    /// Returns how the next write is synced. If nothing is queued, it returns `None`, and the next
    /// append schedules the partition again.
    pub(crate) fn next_sync_mode(&self) -> Option<SyncMode> {
        let mut state = self.state.lock();
        state.scheduled = state.has_queued();
        state.scheduled.then(|| self.sync_mode(&state))
    }

    /// Writes all that is queued, with one sync. Returns how the next write is synced, if more has come since.
    fn write_queued(&self) -> Option<SyncMode> {
        let disk = self.disk.lock();
        let write = ActiveWrite::begin(self, disk, &mut self.state.lock());
        // The receipts report a failure.
        let _ = write.map(ActiveWrite::run);
        self.next_sync_mode()
    }

    /// Begins a plain write, which only appends at most `max_bytes` to a file that is open already.
    /// Returns `None` if the queued batches need more than that. This call does not block.
    fn try_begin_plain_write(&self, max_bytes: usize) -> Option<ActiveWrite<'_>> {
        let disk = self.disk.try_lock().filter(|disk| disk.is_ready())?;
        let tail = self.state.lock().log.tail().filter(|_| self.fatal_error.get().is_none())?;
        let file = self.segment_if_open(tail.base)?;
        let mut state = self.state.lock();
        if !state.has_plain_write_within(max_bytes) {
            return None;
        }
        Some(ActiveWrite { file: Some(file), ..ActiveWrite::begin(self, disk, &mut state)? })
    }
}

/// A write from the moment that it leaves the queue until it is published or undone. It holds the
/// partition's `disk` lock throughout.
#[must_use = "the receipts wait until the write is finished"]
pub(super) struct ActiveWrite<'a> {
    partition: &'a Partition,
    disk: MutexGuard<'a, DiskState>,
    pending: Arc<PendingWrite>,
    /// Where the log ended before this write.
    tail: Option<Tail>,
    /// Before the append, this is the open file of a plain write. After the append, it is the file
    /// that was written and not synced, if there is one.
    file: Option<Arc<SegmentFile>>,
}

impl<'a> ActiveWrite<'a> {
    /// Takes the oldest pending write from the queue, if there is one.
    pub fn begin(
        partition: &'a Partition,
        disk: MutexGuard<'a, DiskState>,
        state: &mut State,
    ) -> Option<Self> {
        let pending = state.begin_write()?;
        Some(Self { partition, disk, pending, tail: state.log.tail(), file: None })
    }

    /// Appends and finishes a write that is not part of a group commit.
    pub fn run(mut self) -> Result<(), StorageError> {
        let outcome = self.append(self.partition.shared.must_sync(self.partition.role));
        self.finish(outcome.clone());
        outcome
    }

    /// Appends the batches. A segment is always synced before the next one is created, and `sync`
    /// says whether the last one is synced too.
    fn append(&mut self, sync: bool) -> Result<(), StorageError> {
        let (partition, disk, mut tail) = (self.partition, &mut *self.disk, self.tail);
        let shared = &partition.shared;
        if self.file.is_none() {
            partition.prepare_files(disk, tail)?;
        }
        disk.needs_truncation = true;
        let mut runs = self.pending.entries.chunk_by(|a, b| a.segment == b.segment).peekable();
        while let Some(run) = runs.next() {
            let base = run[0].segment;
            let (file, position) = match tail.take() {
                Some(tail) if tail.base == base => {
                    (self.file.take().map_or_else(|| partition.open_segment(base), Ok)?, tail.size)
                }
                sealed => {
                    partition.sync_published(disk, sealed)?;
                    (partition.create_segment(base)?, 0)
                }
            };
            let write = || write_run(&file, run, position);
            // Only a store that does not sync writes inline, so only that one times its writes.
            if shared.options.flush_on_ack { write() } else { shared.inline_writes.timed(write) }?;
            if sync || runs.peek().is_some() {
                partition.sync(disk, &file)?;
            } else {
                self.file = Some(file);
            }
        }
        Ok(())
    }

    fn finish(self, outcome: Result<(), StorageError>) {
        match outcome {
            Ok(()) => self.publish(),
            Err(failure) => self.undo(failure),
        }
    }

    fn publish(mut self) {
        let (partition, disk) = (self.partition, &mut *self.disk);
        disk.needs_truncation = false;
        if let Some(unsynced) = self.file {
            unsynced.mark_dirty(self.pending.entries.iter().map(|it| it.batch.size()).sum());
            disk.unsynced = true;
        } else if let Some(last) = self.pending.entries.last() {
            partition.mark_synced(disk, last.batch.next_offset());
        }
        let has_sealed = {
            let mut state = partition.state.lock();
            state.publish();
            let segments = &state.log.segments;
            segments.len() > 1 && segments.last().map(|it| it.base) != self.tail.map(|it| it.base)
        };
        disk.checkpoint_behind = true;
        disk.sealed_checkpointed &= !has_sealed;
        if mem::take(&mut disk.failing) {
            info!("writes to {:?} succeed again", partition.info.dir);
        }
        if has_sealed && let Err(failure) = partition.save_checkpoint(disk, true) {
            warn!("{failure}; recovery will have more to read");
        }
        if has_sealed && partition.role == Role::Coordinator {
            partition.shared.coordinator_segment_sealed.notify_one();
        }
        partition.checkpoint_if_far_behind(disk);
    }

    /// Truncates the files before it fails the receipts. A write that was reported as failed then
    /// does not come back after a crash, unless the disk refuses the truncation too.
    fn undo(mut self, failure: StorageError) {
        let (partition, disk) = (self.partition, &mut *self.disk);
        if partition.is_deleted() {
            return;
        }
        let truncated = partition.truncate_failed_write(disk, self.tail);
        if !mem::replace(&mut disk.failing, true) {
            // On a full volume, retiring the journal frees some room.
            partition.shared.pool.retire_journal();
            error!("{failure}; writes to this partition fail until that passes");
            if let Err(failure) = truncated {
                warn!("{failure}; the failed write is not undone on disk yet");
            }
        }
        partition.state.lock().roll_back(&failure.into());
    }
}

fn write_run(
    segment: &SegmentFile,
    run: &[PendingBatch],
    position: u64,
) -> Result<(), StorageError> {
    let write = |parts: &mut [IoSlice<'_>]| {
        segment.file.write_at(parts, position).during("write", &segment.path)
    };
    if let [PendingBatch { batch, .. }] = run {
        return write(&mut [IoSlice::new(&batch.header().encode()), IoSlice::new(batch.body())]);
    }
    let headers: Vec<_> = run.iter().map(|entry| entry.batch.header().encode()).collect();
    let mut parts: Vec<IoSlice<'_>> = std::iter::zip(&headers, run)
        .flat_map(|(header, entry)| [IoSlice::new(header), IoSlice::new(entry.batch.body())])
        .collect();
    write(&mut parts)
}
