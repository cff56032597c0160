//! The read path. A read blocks, but holds no lock that appends need while it does I/O. It sees
//! only the batches of one [`View`], and no segment is removed or replaced while it searches. It
//! verifies every batch that it returns.

mod by_offsets;
pub(crate) mod by_timestamp;
pub(crate) mod publish_times;
mod verify;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clattering_records::{Batch, BatchHeader, Offset, Timestamp, split};
use tracing::warn;

use super::state::Status;
use crate::error::During;
use crate::segment::Segment;
use crate::segment::cursor::{Cursor, SCAN_WINDOW_BYTES, SEEK_WINDOW_BYTES};
use crate::segment::file_cache::SegmentFile;
use crate::segment::index::Index;
use crate::{AbortedTransaction, Extent, Partition, ReadError, StorageError, View};

/// How much a read may return.
#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    pub max_bytes: usize,
    /// If set, the first batch is returned even if it is larger than `max_bytes` (KIP-74).
    pub at_least_one: bool,
}

/// Whole batches of one segment that have been found but not yet read. It keeps the file open.
pub struct LocatedBatches {
    /// The view that the batches belong to.
    pub view: View,
    /// Where the wanted batch starts or will start. A later view has `end_position - position`
    /// bytes for this reader, whatever the limit was.
    pub position: u64,
    /// The aborted transactions that overlap the batches. Only `locate_committed` fills this in.
    pub aborted: Vec<AbortedTransaction>,
    range: Option<(Arc<SegmentFile>, Range<u64>)>,
    /// How much of the next batch the limit has room for.
    partial_batch_bytes: u64,
    /// The first bytes of a short range, which verifying it has read already.
    buffered: Bytes,
    /// The right header of each batch whose leader epoch is damaged, by its position in the range.
    corrections: Vec<(usize, BatchHeader)>,
    /// The header of each batch, if the reader has asked for them.
    headers: Option<Vec<BatchHeader>>,
}

impl LocatedBatches {
    /// Returns the number of bytes that [`read`](Self::read) returns.
    pub fn size(&self) -> usize {
        self.range.as_ref().map_or(0, |(_, range)| (range.end - range.start) as usize)
    }

    /// Extends the range to the read's limit, even into the middle of a batch, as Kafka's fetches
    /// do.
    pub fn cut_at_the_limit(mut self) -> Self {
        self.range
            .iter_mut()
            .for_each(|(_, range)| range.end += std::mem::take(&mut self.partial_batch_bytes));
        self
    }

    /// Reads the batches. This call blocks, unless the size is 0.
    pub fn read(&self) -> Result<Bytes, StorageError> {
        if self.buffered.len() >= self.size() && self.corrections.is_empty() {
            return Ok(self.buffered.slice(..self.size()));
        }
        let mut bytes = vec![0; self.size()];
        if let Some((segment, range)) = &self.range {
            segment.file.read_at(&mut bytes, range.start).during("read", &segment.path)?;
        }
        for (at, header) in &self.corrections {
            bytes[*at..][..BatchHeader::SIZE].copy_from_slice(&header.encode());
        }
        Ok(bytes.into())
    }
}

/// An open segment, limited to the part that one view shows.
pub(super) struct OpenSegment {
    pub segment: Segment,
    file: Arc<SegmentFile>,
}

impl OpenSegment {
    pub fn cursor(&self, from: u64, window_bytes: usize) -> Cursor<'_> {
        Cursor::new(&*self.file.file, &self.file.path, from..self.segment.size, window_bytes)
    }
}

/// Increments a counter, and decrements it on drop.
struct CounterGuard<'a>(&'a AtomicU32);

impl<'a> CounterGuard<'a> {
    fn increment(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Ordering::SeqCst);
        Self(count)
    }
}

impl Drop for CounterGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Partition {
    /// Returns the batches as a range of a file, for `sendfile`. Returns `None` if they must be
    /// [`read`](LocatedBatches::read) instead.
    pub fn extent(&self, located: &LocatedBatches) -> Option<Extent> {
        let (segment, range) = located.range.clone().filter(|_| located.corrections.is_empty())?;
        let _pin = self.shared.files.pin(&segment)?;
        segment.file.is_cached(range.clone()).then_some(Extent { segment, range, _pin })
    }

    /// Finds the batches from the one that holds `from`, or the next one if `from` lies in a gap.
    /// This call blocks, unless `from` is the high watermark or out of range.
    pub fn locate(&self, from: Offset, limit: ReadLimit) -> Result<LocatedBatches, ReadError> {
        let _layout = self.layout.read();
        Ok(self.locate_within(from, limit, |view| view, None)?.0)
    }

    /// Works like [`locate`](Self::locate), but stops at the last stable offset. The result's
    /// `position` is then to be compared with `stable_position`.
    pub fn locate_committed(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<LocatedBatches, ReadError> {
        let _layout = self.layout.read();
        let (mut located, end) = self.locate_within(from, limit, View::committed, None)?;
        if located.size() > 0 {
            located.aborted = self.aborted_in(from..end);
        }
        Ok(located)
    }

    /// Returns whether reading from `offset` will almost surely find all that it needs in memory:
    /// it is near the end of the last segment, which is open and was written a moment ago.
    pub fn is_probably_cached(&self, offset: Offset) -> bool {
        const NEAR_BYTES: u64 = 4 << 20;
        const RECENT: Duration = Duration::from_secs(60);
        let state = self.state.lock();
        let is_near = state.log.segments.last().is_some_and(|last| {
            let position = last.index.as_ref().map(|index| index.before_offset(offset));
            last.base <= offset
                && position.is_some_and(|it| last.size.saturating_sub(it) <= NEAR_BYTES)
        });
        let is_recent = (state.publish_times.as_ref().zip(Instant::now().checked_sub(RECENT)))
            .is_some_and(|(times, since)| times.is_newer_than(offset, since));
        drop(state);
        is_near && is_recent && self.last_file.lock().1.strong_count() > 0
    }

    /// Locates batches within the view that `narrow` returns. Also returns the offset at which the
    /// next read would go on.
    fn locate_within(
        &self,
        from: Offset,
        limit: ReadLimit,
        narrow: fn(View) -> View,
        headers: Option<Vec<BatchHeader>>,
    ) -> Result<(LocatedBatches, Offset), ReadError> {
        let view = self.readable_view()?;
        if from < view.log_start || from > view.high_watermark {
            return Err(ReadError::OffsetOutOfRange(view));
        }
        let shown = narrow(view);
        let mut located = LocatedBatches {
            view,
            position: shown.end_position,
            aborted: Vec::new(),
            range: None,
            partial_batch_bytes: 0,
            buffered: Bytes::new(),
            corrections: Vec::new(),
            headers,
        };
        let Some(open) = self.next_segment(from, shown, |_| true)? else {
            return Ok((located, from));
        };
        let note_damage = |failure: &ReadError| self.note_read_failure(failure);
        let first = self.batch_holding(&open, from).inspect_err(note_damage)?;
        located.position = open.segment.start_position + first.start;
        let least = if limit.at_least_one { first.end } else { first.start };
        let reach = first.start.saturating_add(limit.max_bytes as u64).max(least);
        let (end, next) = self
            .verify_range(&open, from, first.start..reach, &mut located)
            .inspect_err(note_damage)?;
        located.range = (end > first.start).then_some((open.file, first.start..end));
        Ok((located, next.min(shown.high_watermark)))
    }

    /// Returns every published batch, in order and with its checksum verified. A failure is the
    /// last item. Each step may block. The first batch may begin below the log start.
    ///
    /// Compaction gives way until the iterator is dropped. It could otherwise remove a tombstone
    /// or a marker ahead, after the records that it settles have been read.
    pub fn replay(&self) -> impl Iterator<Item = Result<Batch, ReadError>> + '_ {
        self.replay_from(Offset(0))
    }

    /// Works like [`replay`](Self::replay), but starts at the batch that holds `from`.
    pub fn replay_from(&self, from: Offset) -> impl Iterator<Item = Result<Batch, ReadError>> + '_ {
        let (under_way, start) =
            (CounterGuard::increment(&self.replays), self.view().log_start.max(from));
        let mut next = Some(start);
        let mut chunk = split(Bytes::new());
        std::iter::from_fn(move || {
            let _held = &under_way;
            let offset = next.take()?;
            let batch = match chunk.next() {
                Some(batch) => batch,
                None => {
                    chunk = match self.read_chunk(offset) {
                        Ok(bytes) => split(bytes),
                        Err(failure) => return Some(Err(failure)),
                    };
                    chunk.next()?
                }
            };
            let damaged = |detail: &dyn Display| {
                StorageError::damaged(&self.info.dir, format!("at offset {offset}, {detail}"))
            };
            let checked = batch.map_err(|cause| damaged(&cause)).and_then(|batch| {
                let in_order = (batch.base_offset() >= offset || offset == start)
                    && batch.next_offset() > offset;
                if in_order { Ok(batch) } else { Err(damaged(&"a batch is out of order")) }
            });
            next = checked.as_ref().ok().map(|batch| batch.next_offset());
            Some(checked.map_err(ReadError::from))
        })
    }

    fn read_chunk(&self, from: Offset) -> Result<Bytes, ReadError> {
        let limit = ReadLimit { max_bytes: SCAN_WINDOW_BYTES, at_least_one: true };
        Ok(self.locate(from, limit)?.read()?)
    }

    pub(super) fn readable_view(&self) -> Result<View, ReadError> {
        let state = self.state.lock();
        match self.offline_reason() {
            _ if state.status == Status::Deleted => Err(ReadError::Deleted),
            Some(offline_reason) => Err(offline_reason.clone().into()),
            None => Ok(state.log.view()),
        }
    }

    /// Opens the first `wanted` segment in which `view` shows a batch at or after `from`.
    pub(super) fn next_segment(
        &self,
        from: Offset,
        view: View,
        wanted: impl Fn(&Segment) -> bool,
    ) -> Result<Option<OpenSegment>, ReadError> {
        let found = {
            let segments = &self.state.lock().log.segments;
            let later = &segments[segments.partition_point(|each| each.next_offset <= from)..];
            later.iter().find(|each| each.size > 0 && wanted(each)).cloned()
        };
        let shown = |each: &Segment| each.base < view.high_watermark;
        let Some(mut segment) = found.filter(|each| from < view.high_watermark && shown(each))
        else {
            return Ok(None);
        };
        if segment.next_offset > view.high_watermark {
            segment.size = view.end_position - segment.start_position;
        }
        let file = segment.cleaned_file.clone().map_or_else(|| self.open_segment(segment.base), Ok);
        // If the topic was deleted meanwhile, the path may have led to its successor's file.
        if self.is_deleted() {
            self.discard_open_files();
            return Err(ReadError::Deleted);
        }
        Ok(Some(OpenSegment { segment, file: file? }))
    }

    pub(super) fn batch_holding(
        &self,
        open: &OpenSegment,
        offset: Offset,
    ) -> Result<Range<u64>, ReadError> {
        let start = self.index(open)?.before_offset(offset);
        let mut cursor = open.cursor(start, SEEK_WINDOW_BYTES);
        let header = cursor.seek(|header, _| header.next_offset() > offset)?;
        let header = header.ok_or_else(|| cursor.damage(format!("offset {offset} is missing")))?;
        Ok(cursor.position()..cursor.position() + header.size() as u64)
    }

    pub(super) fn index(&self, open: &OpenSegment) -> Result<Arc<Index>, ReadError> {
        let OpenSegment { segment, file } = open;
        if let Some(index) = segment.index.as_ref().or(file.index.get()) {
            return Ok(index.clone());
        }
        // A view may show only a part of a segment that has been sealed since.
        let whole = {
            let segments = &self.state.lock().log.segments;
            segments.iter().find(|each| each.base == segment.base).unwrap_or(segment).clone()
        };
        let index = match Index::load(&*self.shared.fs, &self.info.dir, &whole)? {
            Some(index) => Arc::new(index),
            None => self.rebuild_index(&OpenSegment { segment: whole, file: file.clone() })?,
        };
        // As with the segment, the path may have led to a successor's index.
        self.readable_view()?;
        Ok(file.index.get_or_init(|| index).clone())
    }

    fn rebuild_index(&self, sealed: &OpenSegment) -> Result<Arc<Index>, StorageError> {
        let mut rebuilt = Segment::empty(sealed.segment.base, 0);
        let mut cursor = sealed.cursor(0, SCAN_WINDOW_BYTES);
        while let Some(batch) = cursor.batch()? {
            rebuilt.extend(&batch, Timestamp::NONE);
            cursor.skip(&batch);
        }
        let index = rebuilt.index.unwrap_or_default();
        let _disk = self.disk.lock();
        if self.state.lock().status == Status::Open
            && let Err(failure) = index.save(&*self.shared.fs, &self.info.dir, &sealed.segment)
        {
            warn!("{failure}; the index will be rebuilt again");
        }
        Ok(index)
    }
}
