//! The free space of the data directory's volume.
//!
//! In a cluster, records must leave some of it free. Nodes hold the same data, so they fill together,
//! and a cluster that could not write its own log could neither elect a leader nor delete a topic.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clattering_records::Timestamp;
use parking_lot::Mutex;

const MAX_KEPT_BYTES: u64 = 1 << 30;
/// On a smaller volume, one part in this many is kept free.
const KEPT_SHARE: u64 = 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct FreeSpaceCheck {
    measured_at: Mutex<Option<Timestamp>>,
    is_used_up: AtomicBool,
}

impl FreeSpaceCheck {
    /// While one caller measures the volume, the others get the last result and do not wait.
    pub(crate) fn is_used_up(&self, dir: &Path, now: Timestamp) -> bool {
        if let Some(mut measured_at) = self.measured_at.try_lock()
            && measured_at.is_none_or(|at| now - at >= CHECK_INTERVAL)
        {
            *measured_at = Some(now);
            let is_used_up = measure_volume(dir)
                .is_some_and(|[size, free]| free < MAX_KEPT_BYTES.min(size / KEPT_SHARE));
            if !self.is_used_up.swap(is_used_up, Relaxed) && is_used_up {
                tracing::error!(
                    "the volume of {dir:?} is nearly full; records are refused until it has room"
                );
            }
        }
        self.is_used_up.load(Relaxed)
    }
}

/// Returns the size of the volume that holds `dir`, and the bytes that it has left. This call blocks.
#[cfg(unix)]
pub(crate) fn measure_volume(dir: &Path) -> Option<[u64; 2]> {
    let volume = rustix::fs::statvfs(dir).ok()?;
    Some([volume.f_blocks, volume.f_bavail].map(|blocks| blocks.saturating_mul(volume.f_frsize)))
}

/// Windows has no data directories.
#[cfg(windows)]
pub(crate) fn measure_volume(_dir: &Path) -> Option<[u64; 2]> {
    None
}
