//! Finds the batches that hold a given span of offsets, for a reader that counts records and not bytes.

use std::ops::Range;

use bytes::Buf;
use clattering_records::{BatchHeader, Offset};

use super::{LocatedBatches, ReadLimit};
use crate::{Partition, ReadError, View};

impl Partition {
    /// Works like [`locate`](Self::locate), but stops after the batch that holds the last of `wanted`,
    /// and also returns the batches' headers. If `wanted` starts in a gap, the whole span moves up to the
    /// next batch. This call blocks.
    pub fn locate_offsets(
        &self,
        wanted: Range<Offset>,
        limit: ReadLimit,
        read_committed: bool,
    ) -> Result<(LocatedBatches, Vec<BatchHeader>), ReadError> {
        let _layout = self.layout.read();
        let narrow: fn(View) -> View = if read_committed { View::committed } else { |view| view };
        let size = self.size_of(&wanted, narrow(self.readable_view()?));
        let size = size.inspect_err(|failure| self.note_read_failure(failure))?;
        let limit = ReadLimit { max_bytes: limit.max_bytes.min(size), ..limit };
        let (mut located, end) =
            self.locate_within(wanted.start, limit, narrow, Some(Vec::new()))?;
        if read_committed && located.size() > 0 {
            located.aborted = self.aborted_in(wanted.start..end);
        }
        let headers = located.headers.take().unwrap_or_default();
        Ok((located, headers))
    }

    /// Returns the size of the batches that hold `wanted`, as far as one segment has them.
    fn size_of(&self, wanted: &Range<Offset>, view: View) -> Result<usize, ReadError> {
        let Some(open) = self.next_segment(wanted.start, view, |_| true)? else { return Ok(0) };
        let first = self.batch_holding(&open, wanted.start)?.start;
        let header = open.cursor(first, BatchHeader::SIZE).header()?;
        let gap = header.map_or(0, |header| header.base_offset().0 - wanted.start.0).max(0);
        let last = wanted.end + (gap - 1);
        let end = match last < open.segment.next_offset.min(view.high_watermark) {
            true => self.batch_holding(&open, last)?.end,
            false => open.segment.size,
        };
        Ok(end.saturating_sub(first) as usize)
    }
}

impl LocatedBatches {
    /// Keeps only the bytes at these positions, which must be the bounds of batches.
    pub fn keep(&mut self, bytes: Range<usize>) {
        if let Some((_, range)) = &mut self.range {
            *range = range.start + bytes.start as u64..range.start + bytes.end as u64;
        }
        self.partial_batch_bytes = 0;
        self.buffered.advance(bytes.start.min(self.buffered.len()));
        self.corrections.retain(|(at, _)| bytes.contains(at));
        self.corrections.iter_mut().for_each(|(at, _)| *at -= bytes.start);
    }
}
