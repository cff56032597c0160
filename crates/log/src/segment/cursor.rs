//! Walks the batches in a range of a segment file, through a window of its bytes.

use std::mem;
use std::ops::Range;
use std::path::Path;

use bytes::{Buf, Bytes};
use clattering_records::{Batch, BatchError, BatchHeader, Offset};

use crate::error::During;
use crate::{File, StorageError};

/// The window for a short walk from an index entry.
pub(crate) const SEEK_WINDOW_BYTES: usize = 8 * 1024;
/// The window for reading a whole segment.
pub(crate) const SCAN_WINDOW_BYTES: usize = 1024 * 1024;

/// A position in a segment. Its methods return [`StorageError::Damaged`] for bad bytes, and `Io`
/// for a failed read.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    file: &'a dyn File,
    path: &'a Path,
    /// What is left to walk. It starts at a batch.
    range: Range<u64>,
    /// The first bytes of `range`.
    window: Bytes,
    /// The whole buffer of which `window` is the unread end.
    buffer: Bytes,
    window_bytes: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a dyn File, path: &'a Path, range: Range<u64>, window_bytes: usize) -> Self {
        Self { file, path, range, window: Bytes::new(), buffer: Bytes::new(), window_bytes }
    }

    pub fn position(&self) -> u64 {
        self.range.start
    }

    /// Returns the header of the batch at the cursor, or `None` at the end. The batch must lie
    /// wholly in the range.
    pub fn header(&mut self) -> Result<Option<BatchHeader>, StorageError> {
        if self.range.is_empty() {
            return Ok(None);
        }
        self.fill(BatchHeader::SIZE)?;
        let header = BatchHeader::parse(&self.window).map_err(|cause| self.damage(cause))?;
        if header.size() as u64 > self.remaining() {
            return Err(self.damage(BatchError::Truncated));
        }
        Ok(Some(header))
    }

    /// Returns the batch at the cursor, with its checksum verified, or `None` at the end.
    pub fn batch(&mut self) -> Result<Option<Batch>, StorageError> {
        let Some(header) = self.header()? else { return Ok(None) };
        self.fill(header.size())?;
        Batch::parse(&self.window).map(Some).map_err(|cause| self.damage(cause))
    }

    /// Returns the bytes from the cursor on that have been read already.
    pub fn buffered(&self) -> Bytes {
        self.window.clone()
    }

    /// Steps over the batch here, whose header is given.
    pub fn skip(&mut self, header: &BatchHeader) {
        self.skip_bytes(header.size());
    }

    pub fn skip_bytes(&mut self, count: usize) {
        self.range.start += self.remaining().min(count as u64);
        self.window.advance(count.min(self.window.len()));
    }

    /// Goes on to the next place that looks like the start of a batch, or to the end.
    pub fn skip_to_a_header(&mut self) -> Result<(), StorageError> {
        while !self.range.is_empty() {
            self.fill(BatchHeader::SIZE)?;
            if BatchHeader::parse(&self.window).is_ok() {
                break;
            }
            self.skip_bytes(1);
        }
        Ok(())
    }

    /// Works like [`batch`](Self::batch), but also checks that the batch lies within `offsets`,
    /// because the checksum leaves out the base offset.
    pub fn batch_within(&mut self, offsets: Range<Offset>) -> Result<Option<Batch>, StorageError> {
        let Some(batch) = self.batch()? else { return Ok(None) };
        if batch.base_offset() < offsets.start
            || batch.next_offset() > offsets.end
            || (batch.base_offset() > offsets.start && self.overlaps_next(&batch, offsets.start))
        {
            return Err(self.damage("a batch is out of order"));
        }
        Ok(Some(batch))
    }

    /// Returns whether the next batch starts between `from` and the end of the batch here, whose
    /// header is given. That tells a base offset that damage has raised from one that follows a
    /// real gap.
    pub fn overlaps_next(&self, header: &BatchHeader, from: Offset) -> bool {
        let mut ahead = self.clone();
        ahead.skip(header);
        let next = ahead.header().ok().flatten();
        next.is_some_and(|next| (from..header.next_offset()).contains(&next.base_offset()))
    }

    /// Stops at the first batch that is `wanted`, given its header and the position after it.
    pub fn seek(
        &mut self,
        wanted: impl Fn(&BatchHeader, u64) -> bool,
    ) -> Result<Option<BatchHeader>, StorageError> {
        while let Some(header) = self.header()? {
            if wanted(&header, self.position() + header.size() as u64) {
                return Ok(Some(header));
            }
            self.skip(&header);
        }
        Ok(None)
    }

    pub fn damage(&self, cause: impl std::fmt::Display) -> StorageError {
        StorageError::damaged(self.path, format!("at byte {}, {cause}", self.position()))
    }

    fn remaining(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn fill(&mut self, needed: usize) -> Result<(), StorageError> {
        if (self.window.len() as u64) < self.remaining().min(needed as u64) {
            let size = self.remaining().min(needed.max(self.window_bytes) as u64);
            // The last buffer is used again, unless a batch still points into it.
            self.window = Bytes::new();
            let mut window = mem::take(&mut self.buffer).try_into_mut().unwrap_or_default();
            window.resize(size as usize, 0);
            self.file.read_at(&mut window, self.range.start).during("read", self.path)?;
            self.buffer = window.freeze();
            self.window = self.buffer.clone();
        }
        Ok(())
    }
}
