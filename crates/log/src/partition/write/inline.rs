//! Decides whether a write that needs no sync may be made inline, by the thread that submits it.
//!
//! Such a write only copies to the page cache, which costs less than waking a writer. But the
//! kernel pauses writers that outrun the disk, and the submitter has other clients to serve. So
//! once a write has been slow, the writer pool takes all writes for a while.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Linux pauses a writer for at least this long.
const SLOW: Duration = Duration::from_millis(10);
const BACKOFF: Duration = Duration::from_secs(1);
pub(super) const MAX_INLINE_BYTES: usize = 2 << 20;

pub(crate) struct InlineWrites {
    origin: Instant,
    /// Inline writes are disabled until this many milliseconds after `origin`.
    disabled_until: AtomicU64,
}

impl InlineWrites {
    pub fn new() -> Self {
        Self { origin: Instant::now(), disabled_until: AtomicU64::new(0) }
    }

    pub fn is_allowed(&self) -> bool {
        let until = self.disabled_until.load(Ordering::Relaxed);
        until == 0 || self.origin.elapsed() >= Duration::from_millis(until)
    }

    pub fn timed<T>(&self, write: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = write();
        if start.elapsed() >= SLOW {
            let end = self.origin.elapsed();
            self.disabled_until.store((end + BACKOFF).as_millis() as u64, Ordering::Relaxed);
        }
        outcome
    }
}
