//! Whether a write that needs no sync may be made by the thread that submits it.
//!
//! Such a write only copies to the page cache, which costs less than waking a writer. But the kernel
//! pauses writers that outrun the disk, and the submitter has other clients to serve. So once a write
//! has been slow, the pool takes them all for a while.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Linux pauses a writer for at least this long.
const SLOW: Duration = Duration::from_millis(10);
const CAUTION: Duration = Duration::from_secs(1);

pub(crate) struct Haste {
    origin: Instant,
    /// In milliseconds from `origin`.
    cautious_until: AtomicU64,
}

impl Haste {
    pub fn new() -> Self {
        Self { origin: Instant::now(), cautious_until: AtomicU64::new(0) }
    }

    pub fn is_allowed(&self) -> bool {
        self.origin.elapsed().as_millis() as u64 >= self.cautious_until.load(Ordering::Relaxed)
    }

    pub fn timed<T>(&self, write: impl FnOnce() -> T) -> T {
        let start = self.origin.elapsed();
        let outcome = write();
        let end = self.origin.elapsed();
        if end - start >= SLOW {
            self.cautious_until.store((end + CAUTION).as_millis() as u64, Ordering::Relaxed);
        }
        outcome
    }
}
