//! Batches that go from the page cache to a socket without a copy.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use crate::file_cache::{Pin, SegmentFile};

/// It keeps its file open.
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

    /// Gives the socket what it takes of all but the first `sent` bytes, and says how much that was.
    pub fn send(&self, sent: usize, socket: BorrowedFd<'_>) -> io::Result<usize> {
        self.segment.file.send(self.range.start + sent as u64..self.range.end, socket)
    }

    /// Whether dropping it closes the file, which may block.
    pub fn is_last_user(&self) -> bool {
        Arc::strong_count(&self.segment) == 1
    }
}
