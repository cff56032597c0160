//! Reads. They block, hold no lock that appends need across I/O, and see only what one [`View`]
//! published. No segment is removed or replaced while one is searched.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use clattering_records::{Batch, LeaderEpoch, Offset, Timestamp, split};
use tracing::warn;

use super::Partition;
use super::state::Status;
use crate::cursor::{Cursor, SCAN_WINDOW_BYTES, SEEK_WINDOW_BYTES};
use crate::error::During;
use crate::file_cache::SegmentFile;
use crate::index::Index;
use crate::segment::Segment;
use crate::{Aborted, Extent, ReadError, StorageError, View};

/// How much a read may return.
#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    pub max_bytes: usize,
    /// Returns the first batch even if it is larger than `max_bytes` (KIP-74).
    pub at_least_one: bool,
}

/// Whole batches of one segment that have been found but not yet read. It keeps the file open.
pub struct Located {
    /// The view that the batches belong to.
    pub view: View,
    /// Where the wanted batch starts or will start. A later view has `end_position - position`
    /// bytes for this reader, whatever the limit was.
    pub position: u64,
    /// From `locate_committed`: the aborted transactions that overlap the batches.
    pub aborted: Vec<Aborted>,
    range: Option<(Arc<SegmentFile>, Range<u64>)>,
    /// How much of the next batch the limit has room for.
    slack: u64,
}

impl Located {
    /// The number of bytes that [`read`](Self::read) returns.
    pub fn size(&self) -> usize {
        self.range.as_ref().map_or(0, |(_, range)| (range.end - range.start) as usize)
    }

    /// Goes on to the limit, in the middle of a batch, as Kafka's fetches do.
    pub fn cut_at_the_limit(mut self) -> Self {
        self.range.iter_mut().for_each(|(_, range)| range.end += std::mem::take(&mut self.slack));
        self
    }

    /// Blocks, unless the size is 0.
    pub fn read(&self) -> Result<Bytes, StorageError> {
        let mut bytes = vec![0; self.size()];
        if let Some((segment, range)) = &self.range {
            segment.file.read_at(&mut bytes, range.start).during("read", &segment.path)?;
        }
        Ok(bytes.into())
    }
}

/// A record that was looked up by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampMatch {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

/// A segment as far as one view shows it, ready to be searched.
pub(super) struct Readable {
    pub segment: Segment,
    file: Arc<SegmentFile>,
}

impl Readable {
    pub fn cursor(&self, from: u64, window_bytes: usize) -> Cursor<'_> {
        Cursor::new(&*self.file.file, &self.file.path, from..self.segment.size, window_bytes)
    }
}

/// Counts as one until it is dropped.
struct Counted<'a>(&'a AtomicU32);

impl<'a> Counted<'a> {
    fn among(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Ordering::SeqCst);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Partition {
    /// `None` if the batches must be [`read`](Located::read).
    pub fn extent(&self, located: &Located) -> Option<Extent> {
        let (segment, range) = located.range.clone()?;
        let _pin = self.shared.files.pin(&segment)?;
        segment.file.is_cached(range.clone()).then_some(Extent { segment, range, _pin })
    }

    /// Finds the batches from the one that holds `from`, or the next one if `from` lies in a gap.
    /// Blocks, unless `from` is the high watermark or out of range.
    pub fn locate(&self, from: Offset, limit: ReadLimit) -> Result<Located, ReadError> {
        let _layout = self.layout.read();
        Ok(self.locate_within(from, limit, |view| view)?.0)
    }

    /// The same, below the last stable offset. `position` then counts towards `stable_position`.
    pub fn locate_committed(&self, from: Offset, limit: ReadLimit) -> Result<Located, ReadError> {
        let _layout = self.layout.read();
        let (mut located, end) = self.locate_within(from, limit, View::committed)?;
        if located.size() > 0 {
            located.aborted = self.aborted_in(from..end);
        }
        Ok(located)
    }

    /// Whether reading from `offset` will almost surely find all that it needs in memory: it is
    /// near the end of the last segment, which is open and was written a moment ago.
    pub fn is_fresh(&self, offset: Offset) -> bool {
        const NEAR_BYTES: u64 = 4 << 20;
        let is_near = self.state.lock().ledger.segments.last().is_some_and(|last| {
            let position = last.index.as_ref().map(|index| index.before_offset(offset));
            last.base <= offset
                && position.is_some_and(|it| last.size.saturating_sub(it) <= NEAR_BYTES)
        });
        is_near && self.last_file.lock().1.strong_count() > 0 && self.readable_for(offset).is_some()
    }

    /// Also gives the offset at which the next read would go on.
    fn locate_within(
        &self,
        from: Offset,
        limit: ReadLimit,
        narrow: fn(View) -> View,
    ) -> Result<(Located, Offset), ReadError> {
        let view = self.readable_view()?;
        if from < view.log_start || from > view.high_watermark {
            return Err(ReadError::OffsetOutOfRange(view));
        }
        let shown = narrow(view);
        let mut located = Located {
            view,
            position: shown.end_position,
            aborted: Vec::new(),
            range: None,
            slack: 0,
        };
        let Some(readable) = self.next_segment(from, shown, |_| true)? else {
            return Ok((located, from));
        };
        let first = self.batch_holding(&readable, from)?;
        located.position = readable.segment.start_position + first.start;
        let least = if limit.at_least_one { first.end } else { first.start };
        let reach = first.start.saturating_add(limit.max_bytes as u64).max(least);
        let (end, next) = if self.state.lock().found_damage.is_some() {
            self.last_verified_boundary(&readable, from, first.start..reach)?
        } else {
            let (end, left_out) = self.last_boundary(&readable, first.start, reach)?;
            located.slack = reach.min(readable.segment.size) - end;
            (end, left_out.unwrap_or(readable.segment.next_offset))
        };
        located.range = (end > first.start).then_some((readable.file, first.start..end));
        Ok((located, next.min(shown.high_watermark)))
    }

    /// Every published batch, in order and with its checksum verified. A failure is the last item.
    /// Each step may block. The first batch may begin below the log start.
    ///
    /// Compaction gives way until the iterator is dropped. It could otherwise remove a tombstone
    /// or a marker ahead, after the records that it settles have been read.
    pub fn replay(&self) -> impl Iterator<Item = Result<Batch, ReadError>> + '_ {
        self.replay_from(Offset(0))
    }

    /// The same, from the batch that holds `from`.
    pub fn replay_from(&self, from: Offset) -> impl Iterator<Item = Result<Batch, ReadError>> + '_ {
        let (under_way, start) = (Counted::among(&self.replays), self.view().log_start.max(from));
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
            let checked = batch.map_err(|fault| fault.to_string()).and_then(|batch| {
                let in_order = (batch.base_offset() >= offset || offset == start)
                    && batch.next_offset() > offset;
                if in_order { Ok(batch) } else { Err("a batch is out of order".to_owned()) }
            });
            next = checked.as_ref().ok().map(|batch| batch.next_offset());
            Some(checked.map_err(|fault| {
                StorageError::damaged(&self.address.dir, format!("at offset {offset}, {fault}"))
                    .into()
            }))
        })
    }

    fn read_chunk(&self, from: Offset) -> Result<Bytes, ReadError> {
        let limit = ReadLimit { max_bytes: SCAN_WINDOW_BYTES, at_least_one: true };
        Ok(self.locate(from, limit)?.read()?)
    }

    /// The first record whose timestamp is `target` or later. Blocks.
    pub fn find_timestamp(&self, target: Timestamp) -> Result<Option<TimestampMatch>, ReadError> {
        let _layout = self.layout.read();
        self.find_in(self.readable_view()?, target)
    }

    fn find_in(&self, view: View, target: Timestamp) -> Result<Option<TimestampMatch>, ReadError> {
        let mut next = view.log_start;
        while let Some(readable) =
            self.next_segment(next, view, |segment| segment.max_timestamp >= target)?
        {
            let index = self.index(&readable)?;
            let start = index.before_time(target).max(index.before_offset(view.log_start));
            let cursor = readable.cursor(start, SEEK_WINDOW_BYTES);
            if let Some(found) = first_at_time(cursor, target, view.log_start)? {
                return Ok(Some(found));
            }
            next = readable.segment.next_offset;
        }
        Ok(None)
    }

    /// The first record with the largest timestamp (KIP-734), even if that is -1. Blocks.
    pub fn find_max_timestamp(&self) -> Result<Option<TimestampMatch>, ReadError> {
        let _layout = self.layout.read();
        let (start, whole) = {
            let ledger = &self.state.lock().ledger;
            let start = ledger.view().log_start;
            let whole = ledger.segments.iter().filter(|each| each.base >= start);
            (start, whole.map(|each| each.max_timestamp).max())
        };
        let view = self.readable_view()?;
        let mut newest = whole.unwrap_or(Timestamp::NONE);
        let is_cut = |each: &Segment| each.base < start && each.max_timestamp > newest;
        if let Some(cut) = self.next_segment(start, view, is_cut)? {
            let cursor = cut.cursor(self.index(&cut)?.before_offset(start), SCAN_WINDOW_BYTES);
            newest = newest.max(newest_from(cursor, start)?);
        }
        self.find_in(view, newest)
    }

    pub(super) fn readable_view(&self) -> Result<View, ReadError> {
        let state = self.state.lock();
        match self.fault() {
            _ if state.status == Status::Deleted => Err(ReadError::Deleted),
            Some(fault) => Err(fault.clone().into()),
            None => Ok(state.ledger.view()),
        }
    }

    /// Opens the first `wanted` segment in which `view` shows a batch at or after `from`.
    pub(super) fn next_segment(
        &self,
        from: Offset,
        view: View,
        wanted: impl Fn(&Segment) -> bool,
    ) -> Result<Option<Readable>, ReadError> {
        let found = {
            let segments = &self.state.lock().ledger.segments;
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
        let file = segment.draft.clone().map_or_else(|| self.open_segment(segment.base), Ok);
        // If the topic was deleted meanwhile, the path may have led to its successor's file.
        if self.is_deleted() {
            self.discard_open_files();
            return Err(ReadError::Deleted);
        }
        Ok(Some(Readable { segment, file: file? }))
    }

    pub(super) fn batch_holding(
        &self,
        readable: &Readable,
        offset: Offset,
    ) -> Result<Range<u64>, ReadError> {
        let start = self.index(readable)?.before_offset(offset);
        let mut cursor = readable.cursor(start, SEEK_WINDOW_BYTES);
        let header = cursor.seek(|header, _| header.next_offset() > offset)?;
        let header = header.ok_or_else(|| cursor.damage(format!("offset {offset} is missing")))?;
        Ok(cursor.position()..cursor.position() + header.size() as u64)
    }

    /// The last position from `start` up to `limit` at which a batch ends, and the offset of the
    /// batch that follows there.
    fn last_boundary(
        &self,
        readable: &Readable,
        start: u64,
        limit: u64,
    ) -> Result<(u64, Option<Offset>), ReadError> {
        if limit >= readable.segment.size {
            return Ok((readable.segment.size, None));
        }
        let near = self.index(readable)?.before_position(limit).max(start);
        let mut cursor = readable.cursor(near, SEEK_WINDOW_BYTES);
        let left_out = cursor.seek(|_, end| end > limit)?;
        Ok((cursor.position(), left_out.map(|header| header.base_offset())))
    }

    pub(super) fn index(&self, readable: &Readable) -> Result<Arc<Index>, ReadError> {
        let Readable { segment, file } = readable;
        if let Some(index) = segment.index.as_ref().or(file.index.get()) {
            return Ok(index.clone());
        }
        // A view may show only a part of a segment that has been sealed since.
        let whole = {
            let segments = &self.state.lock().ledger.segments;
            segments.iter().find(|each| each.base == segment.base).unwrap_or(segment).clone()
        };
        let index = match Index::load(&*self.shared.fs, &self.address.dir, &whole)? {
            Some(index) => Arc::new(index),
            None => self.rebuild_index(&Readable { segment: whole, file: file.clone() })?,
        };
        // As with the segment, the path may have led to a successor's index.
        self.readable_view()?;
        Ok(file.index.get_or_init(|| index).clone())
    }

    fn rebuild_index(&self, sealed: &Readable) -> Result<Arc<Index>, StorageError> {
        let mut rebuilt = Segment::empty(sealed.segment.base, 0);
        let mut cursor = sealed.cursor(0, SCAN_WINDOW_BYTES);
        while let Some(batch) = cursor.batch()? {
            rebuilt.extend(&batch, Timestamp::NONE);
            cursor.skip(&batch);
        }
        let index = rebuilt.index.unwrap_or_default();
        let _disk = self.disk.lock();
        if self.state.lock().status == Status::Open
            && let Err(failure) = index.save(&*self.shared.fs, &self.address.dir, &sealed.segment)
        {
            warn!("{failure}; the index will be rebuilt again");
        }
        Ok(index)
    }
}

/// The largest timestamp of the records from `from` on.
fn newest_from(mut cursor: Cursor<'_>, from: Offset) -> Result<Timestamp, StorageError> {
    let mut newest = Timestamp::NONE;
    while let Some(header) =
        cursor.seek(|header, _| header.next_offset() > from && header.record_count() > 0)?
    {
        if header.base_offset() >= from {
            newest = newest.max(header.max_timestamp());
        } else if let Some(batch) = cursor.batch()? {
            for record in batch.records() {
                let record = record.map_err(|fault| cursor.damage(fault))?;
                if record.offset >= from {
                    newest = newest.max(record.timestamp);
                }
            }
        }
        cursor.skip(&header);
    }
    Ok(newest)
}

fn first_at_time(
    mut cursor: Cursor<'_>,
    target: Timestamp,
    from: Offset,
) -> Result<Option<TimestampMatch>, StorageError> {
    while cursor.seek(|header, _| header.max_timestamp() >= target)?.is_some()
        && let Some(batch) = cursor.batch()?
    {
        let found = batch.find_timestamp(target, from).map_err(|fault| cursor.damage(fault))?;
        if let Some((offset, timestamp)) = found {
            return Ok(Some(TimestampMatch {
                offset,
                timestamp,
                leader_epoch: batch.leader_epoch(),
            }));
        }
        cursor.skip(&batch);
    }
    Ok(None)
}
