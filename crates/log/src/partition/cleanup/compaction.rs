//! Decides when compaction is due, and copies the segments.
//!
//! A pass maps the keys of as much of the dirty part as fits in memory, then copies the log up to
//! there into cleaned segments. Each of those replaces its originals atomically, oldest first, so
//! the log is valid after every swap. Copying holds no lock that appends or reads need.

use std::io::IoSlice;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clattering_records::{Batch, BatchError, Offset, Timestamp};

use super::{CleanupError, CleanupState};
use crate::data_dir::layout::{cleaned_path, segment_path};
use crate::error::During;
use crate::log_state::LogState;
use crate::partition::cleanup::cleaner::{BatchStatus, Cleaner};
use crate::partition::cleanup::offset_map::OffsetMap;
use crate::segment::Segment;
use crate::segment::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::segment::file_cache::SegmentFile;
use crate::{Partition, StorageError};

/// When and how to compact a partition.
#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// `delete.retention.ms`.
    pub delete_retention: Duration,
    /// `min.compaction.lag.ms`.
    pub min_lag: Duration,
    /// `max.compaction.lag.ms`.
    pub max_lag: Duration,
    /// `min.cleanable.dirty.ratio`.
    pub min_dirty_ratio: f64,
    /// Segments are merged up to this size.
    pub segment_bytes: u64,
    /// The most memory that the offset map may take.
    pub memory_bytes: usize,
}

impl Compaction {
    fn is_overdue(&self, segment: &Segment, now: Timestamp) -> bool {
        segment.size > 0 && now - segment.first_timestamp > self.max_lag
    }

    /// Returns the offset up to which the log should be cleaned now, if at all.
    fn due_up_to(&self, log: &LogState, now: Timestamp) -> Option<Offset> {
        let first_open = log.transactions.first_open();
        let stable = first_open.map_or(log.view().high_watermark, |(offset, _)| offset);
        let sealed = &log.segments[..log.sealed_below(stable)];
        let (clean, dirty) =
            sealed.split_at(sealed.partition_point(|each| each.next_offset <= dirty_from(log)));
        let old_enough =
            dirty.iter().take_while(|each| now - each.retention_timestamp() >= self.min_lag);
        let dirty = &dirty[..old_enough.count()];
        let bytes = |segments: &[Segment]| segments.iter().map(|it| it.size).sum::<u64>() as f64;
        let is_due = (!dirty.is_empty()
            && bytes(dirty) >= self.min_dirty_ratio * (bytes(clean) + bytes(dirty)))
            || dirty.iter().any(|each| self.is_overdue(each, now))
            || clean.iter().any(|each| each.delete_horizon <= now);
        dirty.last().or(clean.last()).filter(|_| is_due).map(|last| last.next_offset)
    }
}

fn dirty_from(log: &LogState) -> Offset {
    log.clean_end.max(log.view().log_start)
}

impl Partition {
    /// Compacts the sealed segments below the last stable offset, if that is due. This call blocks,
    /// but touches no file if it is not.
    ///
    /// It gives up early, without an error, once `stop` says so, the partition is deleted or
    /// closed, or a [`replay`](Self::replay) is under way.
    pub fn compact(
        self: &Arc<Self>,
        now: Timestamp,
        compaction: Compaction,
        stop: &dyn Fn() -> bool,
    ) -> Result<(), StorageError> {
        self.run_cleanup(now, |cleanup| {
            let last = self.state.lock().log.segments.last().cloned();
            if last.is_some_and(|last| compaction.is_overdue(&last, now)) {
                self.roll(&mut *self.lock_disk_if_open()?)?;
            }
            let due = compaction.due_up_to(&self.state.lock().log, now);
            let Some(end) = due else { return Ok(()) };
            let mut compactor = Compactor { partition: self, cleanup, compaction, now, stop };
            while compactor.pass(end)? < end {}
            Ok(())
        })
    }
}

struct Compactor<'a> {
    partition: &'a Partition,
    cleanup: &'a mut CleanupState,
    compaction: Compaction,
    now: Timestamp,
    stop: &'a dyn Fn() -> bool,
}

impl Compactor<'_> {
    /// Cleans the log towards `end`, and returns how far it got.
    fn pass(&mut self, end: Offset) -> Result<Offset, CleanupError> {
        let (mut segments, from) = {
            let log = &self.partition.state.lock().log;
            (log.segments.clone(), dirty_from(log).min(end))
        };
        segments.retain(|each| each.base < end);
        let (keys, reached) = self.map_keys(&segments, from..end)?;
        segments.retain(|each| each.base < reached);
        let mut cleaner =
            Cleaner::new(keys, from..reached, self.now, self.compaction.delete_retention);
        let mut rest = &segments[..];
        while !rest.is_empty() {
            let taken = self.rewrite_run(rest, &mut cleaner)?;
            rest = &rest[taken..];
            self.partition.remove_obsolete_files(self.cleanup)?;
        }
        let disk = &mut *self.partition.lock_disk_if_open()?;
        {
            let log = &mut self.partition.state.lock().log;
            log.clean_end = log.clean_end.max(reached);
        }
        disk.checkpoint_behind = true;
        self.partition.save_checkpoint(disk, true)?;
        self.partition.sync_directory()?;
        Ok(reached)
    }

    /// Maps the committed keys in `dirty`, and says up to which offset they fitted.
    fn map_keys(
        &self,
        segments: &[Segment],
        dirty: Range<Offset>,
    ) -> Result<(OffsetMap, Offset), CleanupError> {
        let mut keys = OffsetMap::within(self.compaction.memory_bytes);
        for segment in segments.iter().filter(|each| each.next_offset > dirty.start) {
            let full_at = self.walk(segment, |batch, damage| {
                if batch.next_offset() <= dirty.start
                    || batch.is_control()
                    || self.batch_status(batch).is_aborted
                {
                    return Ok(ControlFlow::Continue(()));
                }
                for record in batch.records() {
                    let record = record.map_err(damage)?;
                    if let Some(key) = record.key.filter(|_| record.offset >= dirty.start)
                        && !keys.insert(&key, record.offset)
                    {
                        return Ok(ControlFlow::Break(record.offset));
                    }
                }
                Ok(ControlFlow::Continue(()))
            })?;
            if let Some(offset) = full_at {
                return Ok((keys, offset));
            }
        }
        Ok((keys, dirty.end))
    }

    /// Cleans as many of `segments` into one as fit, and returns their number.
    fn rewrite_run(
        &mut self,
        segments: &[Segment],
        cleaner: &mut Cleaner,
    ) -> Result<usize, CleanupError> {
        let end = segments.last().map(|last| last.next_offset);
        self.cleanup.has_obsolete_files = true;
        let mut output = CleanedSegment::replacing(&segments[0], self.partition)?;
        let mut taken = 0;
        for source in segments {
            let size = output.segment.size;
            if size > 0 && size + source.size > self.compaction.segment_bytes {
                break;
            }
            self.walk(source, |batch, damage| {
                let mut batch_status = self.batch_status(batch);
                // The last batch stays, so that a reader in the gap before it can move on to the
                // end.
                batch_status.is_needed |= Some(batch.next_offset()) == end;
                let kept = cleaner.clean(batch, batch_status).map_err(damage)?;
                output.add(batch, kept, source.last_timestamp).map(ControlFlow::Continue)
            })?;
            taken += 1;
        }
        if taken > 1 || output.differs {
            self.swap(output, segments[0].base..segments[taken - 1].base + 1)?;
        }
        Ok(taken)
    }

    fn swap(
        &self,
        mut output: CleanedSegment,
        replaced: Range<Offset>,
    ) -> Result<(), CleanupError> {
        let partition = self.partition;
        output.flush()?;
        output.file.sync()?;
        // Any checkpoint from here on names the cleaned file.
        partition.lock_disk_if_open().and_then(|mut disk| {
            disk.checkpoint_behind = true;
            Ok(partition.sync_directory()?)
        })?;
        let _layout = partition.layout.write();
        self.check_may_go_on()?;
        {
            let log = &mut partition.state.lock().log;
            let cleaned = Segment { cleaned_file: Some(Arc::new(output.file)), ..output.segment };
            log.swap(replaced.clone(), cleaned);
            log.transactions.forget_markers(&output.removed_aborts);
        }
        partition.shared.files.discard(partition.info.serial, replaced);
        Ok(())
    }

    /// Calls `visit` with each verified batch of `segment`. If `visit` breaks with an offset, this
    /// returns it.
    fn walk(
        &self,
        segment: &Segment,
        mut visit: impl FnMut(
            &Batch,
            &dyn Fn(BatchError) -> StorageError,
        ) -> Result<ControlFlow<Offset>, StorageError>,
    ) -> Result<Option<Offset>, CleanupError> {
        let path = segment_path(&self.partition.info.dir, segment.base);
        let file = self.partition.shared.fs.open(&path).during("open", &path);
        // If the topic was deleted meanwhile, the path may have led to its successor's file.
        self.check_may_go_on()?;
        let file = file?;
        let mut cursor = Cursor::new(&*file, &path, 0..segment.size, SCAN_WINDOW_BYTES);
        let mut next = segment.base;
        while let Some(batch) = cursor.batch_within(next..segment.next_offset)? {
            if let ControlFlow::Break(offset) = visit(&batch, &|cause| cursor.damage(cause))? {
                return Ok(Some(offset));
            }
            next = batch.next_offset();
            cursor.skip(&batch);
            self.check_may_go_on()?;
        }
        Ok(None)
    }

    fn check_may_go_on(&self) -> Result<(), CleanupError> {
        if self.partition.replays.load(Ordering::SeqCst) > 0 || (self.stop)() {
            return Err(CleanupError::Stopped);
        }
        self.partition.check_open()
    }

    fn batch_status(&self, batch: &Batch) -> BatchStatus {
        let Some(producer) = batch.producer() else {
            return BatchStatus { is_aborted: false, is_needed: false };
        };
        let log = &self.partition.state.lock().log;
        let aborted = || log.transactions.aborted_in(batch.base_offset()..batch.next_offset());
        BatchStatus {
            is_aborted: batch.is_transactional()
                && aborted().iter().any(|it| it.producer == producer.id),
            is_needed: log.producers.get(producer.id).is_some_and(|it| it.is_last(batch)),
        }
    }
}

/// A segment that compaction is writing.
struct CleanedSegment {
    file: SegmentFile,
    segment: Segment,
    /// The end of the segment, not yet in the file.
    buffer: Vec<u8>,
    /// Whether any batch was changed or left out.
    differs: bool,
    /// The offsets of the abort markers that were left out.
    removed_aborts: Vec<Offset>,
}

impl CleanedSegment {
    fn replacing(first: &Segment, partition: &Partition) -> Result<Self, CleanupError> {
        let segment = Segment { generation: first.generation + 1, ..Segment::empty(first.base, 0) };
        let path = cleaned_path(&partition.info.dir, segment.base, segment.generation);
        let _disk = partition.lock_disk_if_open()?;
        let file = partition.shared.fs.create(&path).during("create", &path)?;
        let file = SegmentFile::new(file, path, partition.fatal_error.clone());
        Ok(Self { file, segment, buffer: Vec::new(), differs: false, removed_aborts: Vec::new() })
    }

    fn add(
        &mut self,
        original: &Batch,
        kept: Option<Batch>,
        arrival: Timestamp,
    ) -> Result<(), StorageError> {
        self.differs |= kept.as_ref().is_none_or(|kept| kept.header() != original.header());
        if kept.as_ref().is_none_or(|kept| kept.record_count() == 0)
            && original.marker().is_some_and(|marker| !marker.commit)
        {
            self.removed_aborts.push(original.base_offset());
        }
        let Some(kept) = kept else { return Ok(()) };
        self.segment.extend(&kept, arrival);
        self.buffer.extend(kept.header().encode());
        self.buffer.extend_from_slice(kept.body());
        if self.buffer.len() >= SCAN_WINDOW_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), StorageError> {
        let position = self.segment.size - self.buffer.len() as u64;
        let parts = &mut [IoSlice::new(&self.buffer)];
        self.file.file.write_at(parts, position).during("write", &self.file.path)?;
        self.buffer.clear();
        Ok(())
    }
}
