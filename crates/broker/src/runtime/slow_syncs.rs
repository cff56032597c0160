//! Whether the disk has been slow of late.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SLOW: Duration = Duration::from_millis(500);
const MEMORY: Duration = Duration::from_secs(15);

/// This holds how long the last slow sync took, and when it ended.
#[derive(Default)]
pub(crate) struct SlowSyncs(Mutex<Option<(Duration, Instant)>>);

impl SlowSyncs {
    pub(crate) fn note(&self, took: Duration) {
        if took >= SLOW {
            let before = self.0.lock().replace((took, Instant::now()));
            if before.is_none_or(|(_, at)| at.elapsed() >= MEMORY) {
                tracing::warn!("the disk is slow: a sync took {took:.1?}");
            }
        }
    }

    /// Returns how long a recent slow sync took, or zero if there was none.
    pub(crate) fn recent(&self) -> Duration {
        self.0.lock().filter(|(_, at)| at.elapsed() < MEMORY).map_or(Duration::ZERO, |it| it.0)
    }
}
