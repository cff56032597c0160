//! The file operations around an append: creating, syncing and truncating segments, and saving
//! checkpoints.
//!
//! The files hold the published batches. A failed write may leave bytes beyond them, which are
//! truncated before anything else is written. Bytes whose sync failed are never published. If they
//! were acknowledged already, the partition stops taking writes.

use std::sync::Arc;

use clattering_records::Offset;
use tracing::{error, warn};

use crate::StorageError;
use crate::data_dir::layout::{self, segment_path};
use crate::error::During;
use crate::partition::{Partition, PartitionInfo, Role};
use crate::recovery::{Recovered, checkpoint};
use crate::segment::file_cache::SegmentFile;
use crate::segment::{Segment, Tail};

const CHECKPOINT_DISTANCE_BYTES: u64 = 4 << 20;

/// What the partition knows of the state of its files.
#[derive(Default)]
pub(crate) struct DiskState {
    /// The directory exists, and durably names this topic.
    has_directory: bool,
    /// The directory has been synced since the start. A killed process may not have done that.
    pub is_directory_synced: bool,
    /// The last segment has published bytes that are not synced.
    pub unsynced: bool,
    /// The offset in the name of the `.synced` file.
    mark: Option<Offset>,
    /// A failed write may have left bytes or segments beyond the published end.
    pub needs_truncation: bool,
    /// A failed write may have left an entry in the journal.
    pub journal_needs_truncation: bool,
    /// The log has changed since the checkpoint.
    pub checkpoint_behind: bool,
    /// Where the log ended at the checkpoint, as a [`View::end_position`](crate::View::end_position).
    checkpointed_end: u64,
    /// The checkpoint covers every sealed segment.
    pub sealed_checkpointed: bool,
    /// The last write failed, and that has been logged.
    pub failing: bool,
}

impl DiskState {
    pub fn after(recovered: &Recovered) -> Self {
        let has_directory = recovered.log.tail().is_some();
        Self {
            has_directory,
            mark: recovered.mark,
            unsynced: recovered.unsynced,
            checkpointed_end: if recovered.beyond_checkpoint {
                0
            } else {
                recovered.log.view().end_position
            },
            checkpoint_behind: recovered.beyond_checkpoint,
            sealed_checkpointed: recovered.sealed_checkpointed,
            ..Self::default()
        }
    }

    /// Returns whether an append needs nothing done first, and is not likely to fail.
    pub fn is_ready(&self) -> bool {
        self.has_directory
            && self.is_directory_synced
            && !self.needs_truncation
            && !self.journal_needs_truncation
            && !self.failing
    }
}

impl Partition {
    /// Does what must precede an append: it undoes a failed write, and makes the directory durable.
    pub(super) fn prepare_files(
        &self,
        disk: &mut DiskState,
        tail: Option<Tail>,
    ) -> Result<(), StorageError> {
        let PartitionInfo { dir, topic, index, .. } = &self.info;
        self.check_no_fatal_error()?;
        self.truncate_failed_write(disk, tail)?;
        if self.role != Role::Metadata {
            self.shared.reserve.ensure_allocated()?;
        }
        if !disk.has_directory {
            self.shared.directories.create_for(dir, *topic, *index)?;
        } else if !disk.is_directory_synced {
            self.shared.directories.sync(dir)?;
        }
        (disk.has_directory, disk.is_directory_synced) = (true, true);
        Ok(())
    }

    /// Syncs what only the journal, or a cluster's log, has made durable so far. This call blocks.
    pub fn sync_to_disk(&self) -> Result<(), StorageError> {
        // A long sync goes first without the lock, so that appends wait only for a short one.
        if let Some(file) = self.last_segment_if_open().filter(|it| it.has_long_sync()) {
            file.sync_if_dirty();
        }
        let disk = &mut *self.disk.lock();
        if self.is_deleted() {
            return Ok(());
        }
        let tail = self.state.lock().log.tail();
        self.sync_published(disk, tail)?;
        self.checkpoint_if_far_behind(disk);
        Ok(())
    }

    pub(super) fn last_segment_if_open(&self) -> Option<Arc<SegmentFile>> {
        let tail = self.state.lock().log.tail()?;
        self.segment_if_open(tail.base)
    }

    pub(super) fn mark_synced(&self, disk: &mut DiskState, end: Offset) {
        layout::mark_synced(&*self.shared.fs, &self.info.dir, &mut disk.mark, end);
    }

    /// Seals the last segment, unless it is empty, and starts an empty one.
    pub(crate) fn roll(&self, disk: &mut DiskState) -> Result<(), StorageError> {
        let (tail, end) = {
            let log = &self.state.lock().log;
            (log.tail(), log.view().high_watermark)
        };
        if tail.is_none_or(|tail| tail.size == 0) {
            return Ok(());
        }
        self.truncate_failed_write(disk, tail)?;
        self.sync_published(disk, tail)?;
        disk.needs_truncation = true;
        self.create_segment(end)?;
        (disk.needs_truncation, disk.checkpoint_behind, disk.sealed_checkpointed) =
            (false, true, false);
        self.state.lock().roll();
        self.save_checkpoint(disk, true)
    }

    pub(super) fn create_segment(&self, base: Offset) -> Result<Arc<SegmentFile>, StorageError> {
        let (fs, dir) = (&self.shared.fs, &self.info.dir);
        let path = segment_path(dir, base);
        let file = fs.create(&path).during("create", &path)?;
        fs.sync_dir(dir).during("sync", dir)?;
        Ok(self.cache_segment(base, file, path))
    }

    pub(super) fn sync(
        &self,
        disk: &mut DiskState,
        file: &SegmentFile,
    ) -> Result<(), StorageError> {
        let outcome = self.shared.timed(|| file.sync());
        if let Err(failure) = &outcome
            && disk.unsynced
            && self.fatal_error.set(failure.clone()).is_ok()
        {
            error!("{failure}; the partition takes no more writes until a restart");
        }
        disk.unsynced = false;
        outcome.and_then(|()| self.check_no_fatal_error())
    }

    pub(crate) fn sync_published(
        &self,
        disk: &mut DiskState,
        tail: Option<Tail>,
    ) -> Result<(), StorageError> {
        let Some(tail) = tail.filter(|_| disk.unsynced) else { return self.check_no_fatal_error() };
        self.sync(disk, &*self.open_segment(tail.base)?)?;
        self.mark_synced(disk, self.view().high_watermark);
        Ok(())
    }

    fn check_no_fatal_error(&self) -> Result<(), StorageError> {
        self.fatal_error.get().cloned().map_or(Ok(()), Err)
    }

    /// Saves a checkpoint if enough has been written since the last one, and the segment is synced
    /// already. Checkpoints grow with the last segment's index, the producers, the segments and the
    /// aborted transactions, and so does the distance between them.
    pub(super) fn checkpoint_if_far_behind(&self, disk: &mut DiskState) {
        if disk.unsynced {
            return;
        }
        let (end, distance, sync) = {
            let log = &self.state.lock().log;
            let weight = log.tail().map_or(0, |tail| tail.size / 32)
                + log.producers.len() as u64 * 4096
                + (log.segments.len() + log.transactions.aborted_count()) as u64 * 1024;
            (log.view().end_position, weight.max(CHECKPOINT_DISTANCE_BYTES), log.has_lost_batches())
        };
        if end.saturating_sub(disk.checkpointed_end) >= distance {
            // After a failure, recovery has more to read.
            disk.checkpointed_end = end;
            let _ = self.save_checkpoint(disk, sync);
        }
    }

    /// Truncates the files back to `tail`. It removes the newest segment first, so that a crash
    /// midway leaves no hole.
    pub(super) fn truncate_failed_write(
        &self,
        disk: &mut DiskState,
        tail: Option<Tail>,
    ) -> Result<(), StorageError> {
        if disk.journal_needs_truncation {
            self.shared.journal.truncate_failed_write()?;
            disk.journal_needs_truncation = false;
        }
        if !disk.needs_truncation {
            return Ok(());
        }
        let (fs, dir) = (&*self.shared.fs, &self.info.dir);
        let first_unpublished = tail.map_or(Offset(0), |tail| tail.base + 1);
        self.shared.files.discard(self.info.serial, first_unpublished..Offset(i64::MAX));
        // An earlier attempt may have removed a segment without syncing that.
        fs.sync_dir(dir).during("sync", dir)?;
        let bases = layout::segments(fs, dir)?;
        for &base in bases.iter().rev().take_while(|&&base| base >= first_unpublished) {
            let path = segment_path(dir, base);
            fs.remove_file(&path).and_then(|()| fs.sync_dir(dir)).during("remove", &path)?;
        }
        if let Some(tail) = tail {
            let segment = self.open_segment(tail.base)?;
            segment.file.truncate(tail.size).during("truncate", &segment.path)?;
            self.sync(disk, &segment)?;
        }
        disk.needs_truncation = false;
        Ok(())
    }

    /// Moves the indexes of sealed segments from memory to disk, and saves the log's state.
    pub(crate) fn save_checkpoint(
        &self,
        disk: &mut DiskState,
        sync: bool,
    ) -> Result<(), StorageError> {
        let (fs, dir) = (&*self.shared.fs, &self.info.dir);
        let (tail, encoded, sealed) = {
            let log = &self.state.lock().log;
            let sealed = log.segments.iter().rev().skip(1);
            let sealed: Vec<Segment> =
                sealed.filter(|each| each.index.is_some()).cloned().collect();
            (log.tail(), checkpoint::encode(log), sealed)
        };
        self.sync_published(disk, tail)?;
        for segment in sealed {
            if let Some(index) = &segment.index {
                index.save(fs, dir, &segment)?;
                let segments = &mut self.state.lock().log.segments;
                let same = segments.iter_mut().rfind(|each| each.summary() == segment.summary());
                same.into_iter().for_each(|each| each.index = None);
            }
        }
        checkpoint::save(fs, dir, &encoded, sync)?;
        (disk.checkpoint_behind, disk.sealed_checkpointed) = (false, true);
        disk.checkpointed_end = self.view().end_position;
        Ok(())
    }

    /// Leaves the files synced and checkpointed. The pool must have finished.
    pub(crate) fn close_files(&self) -> Result<(), StorageError> {
        let disk = &mut *self.disk.lock();
        if self.is_deleted() {
            return Ok(());
        }
        let tail = self.state.lock().log.tail();
        let outcome = self.sync_published(disk, tail).and(self.truncate_failed_write(disk, tail));
        // The checkpoint is not synced if it can be rebuilt from the segments, because a sync for
        // each of thousands of partitions would make stopping slow.
        let sync = self.state.lock().log.has_lost_batches();
        if outcome.is_ok()
            && disk.checkpoint_behind
            && let Err(failure) = self.save_checkpoint(disk, sync)
        {
            warn!("{failure}; recovery will have more to read");
        }
        self.discard_open_files();
        outcome
    }

    /// Waits for a deleted partition's write in progress. After that, the partition changes no
    /// file.
    pub(crate) fn release_files(&self) {
        let _disk = self.disk.lock();
        self.discard_open_files();
    }
}
