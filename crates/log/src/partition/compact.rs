//! Compaction: when it is due, and the copying.
//!
//! A pass maps the keys of as much of the dirty part as fits in memory, then copies the log up to
//! there into drafts. Each draft replaces its run of segments at once, oldest first, so the log
//! is a valid one after every swap. Copying holds no lock that appends or reads need.

use std::io::IoSlice;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clattering_records::{Batch, BatchError, Offset, Timestamp};

use super::Partition;
use super::upkeep::{Halt, Upkeep};
use crate::StorageError;
use crate::cleaner::{Cleaner, Standing};
use crate::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::directory::{draft_path, segment_path};
use crate::error::During;
use crate::file_cache::SegmentFile;
use crate::key_map::KeyMap;
use crate::ledger::Ledger;
use crate::segment::Segment;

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
    /// For the map of keys.
    pub memory_bytes: usize,
}

impl Compaction {
    fn is_overdue(&self, segment: &Segment, now: Timestamp) -> bool {
        segment.size > 0 && now - segment.first_date > self.max_lag
    }

    /// The offset up to which the log should be cleaned now, if at all.
    fn due_up_to(&self, ledger: &Ledger, now: Timestamp) -> Option<Offset> {
        let first_open = ledger.transactions.first_open();
        let stable = first_open.map_or(ledger.view().high_watermark, |(offset, _)| offset);
        let sealed = &ledger.segments[..ledger.sealed_below(stable)];
        let (clean, dirty) =
            sealed.split_at(sealed.partition_point(|each| each.next_offset <= dirty_from(ledger)));
        let old_enough = dirty.iter().take_while(|each| now - each.newest_date() >= self.min_lag);
        let dirty = &dirty[..old_enough.count()];
        let bytes = |segments: &[Segment]| segments.iter().map(|it| it.size).sum::<u64>() as f64;
        let is_due = (!dirty.is_empty()
            && bytes(dirty) >= self.min_dirty_ratio * (bytes(clean) + bytes(dirty)))
            || dirty.iter().any(|each| self.is_overdue(each, now))
            || clean.iter().any(|each| each.delete_horizon <= now);
        dirty.last().or(clean.last()).filter(|_| is_due).map(|last| last.next_offset)
    }
}

fn dirty_from(ledger: &Ledger) -> Offset {
    ledger.clean_end.max(ledger.view().log_start)
}

impl Partition {
    /// Compacts the sealed segments below the last stable offset, if that is due. Blocks, but
    /// touches no file if it is not.
    ///
    /// It gives up early, without an error, once `stop` says so, the partition is deleted or
    /// closed, or a [`replay`](Self::replay) is under way.
    pub fn compact(
        self: &Arc<Self>,
        now: Timestamp,
        compaction: Compaction,
        stop: &dyn Fn() -> bool,
    ) -> Result<(), StorageError> {
        self.keep_up(now, |upkeep| {
            let last = self.state.lock().ledger.segments.last().cloned();
            if last.is_some_and(|last| compaction.is_overdue(&last, now)) {
                self.roll(&mut *self.open_disk()?)?;
            }
            let due = compaction.due_up_to(&self.state.lock().ledger, now);
            let Some(end) = due else { return Ok(()) };
            let mut round = Round { partition: self, upkeep, compaction, now, stop };
            while round.pass(end)? < end {}
            Ok(())
        })
    }
}

struct Round<'a> {
    partition: &'a Partition,
    upkeep: &'a mut Upkeep,
    compaction: Compaction,
    now: Timestamp,
    stop: &'a dyn Fn() -> bool,
}

impl Round<'_> {
    /// Cleans the log towards `end`, and returns how far it got.
    fn pass(&mut self, end: Offset) -> Result<Offset, Halt> {
        let (mut segments, from) = {
            let ledger = &self.partition.state.lock().ledger;
            (ledger.segments.clone(), dirty_from(ledger).min(end))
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
            self.partition.tidy(self.upkeep)?;
        }
        let disk = &mut *self.partition.open_disk()?;
        {
            let ledger = &mut self.partition.state.lock().ledger;
            ledger.clean_end = ledger.clean_end.max(reached);
        }
        disk.checkpoint_behind = true;
        self.partition.save_checkpoint(disk, true)?;
        self.partition.sync_names()?;
        Ok(reached)
    }

    /// Maps the committed keys in `dirty`, and says up to which offset they fitted.
    fn map_keys(
        &self,
        segments: &[Segment],
        dirty: Range<Offset>,
    ) -> Result<(KeyMap, Offset), Halt> {
        let mut keys = KeyMap::within(self.compaction.memory_bytes);
        for segment in segments.iter().filter(|each| each.next_offset > dirty.start) {
            let full_at = self.walk(segment, |batch, damage| {
                if batch.next_offset() <= dirty.start
                    || batch.is_control()
                    || self.standing(batch).is_aborted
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
    fn rewrite_run(&mut self, segments: &[Segment], cleaner: &mut Cleaner) -> Result<usize, Halt> {
        let end = segments.last().map(|last| last.next_offset);
        self.upkeep.litter = true;
        let mut draft = Draft::replacing(&segments[0], self.partition)?;
        let mut taken = 0;
        for source in segments {
            let size = draft.segment.size;
            if size > 0 && size + source.size > self.compaction.segment_bytes {
                break;
            }
            self.walk(source, |batch, damage| {
                let mut standing = self.standing(batch);
                // It lets a reader in the gap before it move on to the end.
                standing.is_needed |= Some(batch.next_offset()) == end;
                let kept = cleaner.clean(batch, standing).map_err(damage)?;
                draft.add(batch, kept, source.last_date).map(ControlFlow::Continue)
            })?;
            taken += 1;
        }
        if taken > 1 || draft.differs {
            self.swap(draft, segments[0].base..segments[taken - 1].base + 1)?;
        }
        Ok(taken)
    }

    fn swap(&self, mut draft: Draft, replaced: Range<Offset>) -> Result<(), Halt> {
        let partition = self.partition;
        draft.flush()?;
        draft.file.sync()?;
        // Any checkpoint from here on names the draft.
        partition.open_disk().and_then(|mut disk| {
            disk.checkpoint_behind = true;
            Ok(partition.sync_names()?)
        })?;
        let _layout = partition.layout.write();
        self.check_may_go_on()?;
        {
            let ledger = &mut partition.state.lock().ledger;
            let cleaned = Segment { draft: Some(Arc::new(draft.file)), ..draft.segment };
            ledger.swap(replaced.clone(), cleaned);
            ledger.transactions.forget_markers(&draft.removed_aborts);
        }
        partition.shared.files.discard(partition.address.serial, replaced);
        Ok(())
    }

    /// Shows `visit` each verified batch of `segment`, until it breaks off with an offset.
    fn walk(
        &self,
        segment: &Segment,
        mut visit: impl FnMut(
            &Batch,
            &dyn Fn(BatchError) -> StorageError,
        ) -> Result<ControlFlow<Offset>, StorageError>,
    ) -> Result<Option<Offset>, Halt> {
        let path = segment_path(&self.partition.address.dir, segment.base);
        let file = self.partition.shared.fs.open(&path).during("open", &path);
        // If the topic was deleted meanwhile, the path may have led to its successor's file.
        self.check_may_go_on()?;
        let file = file?;
        let mut cursor = Cursor::new(&*file, &path, 0..segment.size, SCAN_WINDOW_BYTES);
        let mut next = segment.base;
        while let Some(batch) = cursor.batch_within(next..segment.next_offset)? {
            if let ControlFlow::Break(offset) = visit(&batch, &|fault| cursor.damage(fault))? {
                return Ok(Some(offset));
            }
            next = batch.next_offset();
            cursor.skip(&batch);
            self.check_may_go_on()?;
        }
        Ok(None)
    }

    fn check_may_go_on(&self) -> Result<(), Halt> {
        if self.partition.replays.load(Ordering::SeqCst) > 0 || (self.stop)() {
            return Err(Halt::Stopped);
        }
        self.partition.check_open()
    }

    fn standing(&self, batch: &Batch) -> Standing {
        let Some(producer) = batch.producer() else {
            return Standing { is_aborted: false, is_needed: false };
        };
        let ledger = &self.partition.state.lock().ledger;
        let aborted = || ledger.transactions.aborted_in(batch.base_offset()..batch.next_offset());
        Standing {
            is_aborted: batch.is_transactional()
                && aborted().iter().any(|it| it.producer == producer.id),
            is_needed: ledger.producers.get(producer.id).is_some_and(|it| it.is_last(batch)),
        }
    }
}

/// A segment being written.
struct Draft {
    file: SegmentFile,
    segment: Segment,
    /// The end of the segment, not yet in the file.
    buffer: Vec<u8>,
    /// Whether any batch was changed or left out.
    differs: bool,
    /// The offsets of the abort markers that were left out.
    removed_aborts: Vec<Offset>,
}

impl Draft {
    fn replacing(first: &Segment, partition: &Partition) -> Result<Self, Halt> {
        let segment = Segment { generation: first.generation + 1, ..Segment::empty(first.base, 0) };
        let path = draft_path(&partition.address.dir, segment.base, segment.generation);
        let _disk = partition.open_disk()?;
        let file = partition.shared.fs.create(&path).during("create", &path)?;
        let file = SegmentFile::new(file, path, partition.loss.clone());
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
