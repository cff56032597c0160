//! Batches that go from the page cache to a socket without a copy.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustix::fd::BorrowedFd;

use crate::segment::file_cache::{Pin, SegmentFile};

/// A range of a segment file. It keeps the file open.
#[derive(Clone)]
pub struct Extent {
    pub(crate) segment: Arc<SegmentFile>,
    pub(crate) range: Range<u64>,
    pub(crate) _pin: Pin,
}

impl Extent {
    pub fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// Sends what the socket accepts, after the first `sent` bytes. Returns the number of bytes
    /// sent.
    pub fn send(&self, sent: usize, socket: BorrowedFd<'_>) -> io::Result<usize> {
        self.segment.file.send(self.range.start + sent as u64..self.range.end, socket)
    }

    /// Returns whether dropping this extent closes the file, which may block.
    pub fn is_last_user(&self) -> bool {
        Arc::strong_count(&self.segment) == 1
    }
}
