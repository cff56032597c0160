//! The free space of the data directory's volume.
//!
//! In a cluster, records must leave some of it free. Nodes hold the same data, so they fill together,
//! and a cluster that could not write its own log could neither elect a leader nor delete a topic.

use std::path::Path;
use std::time::Duration;

use clattering_records::Timestamp;
use parking_lot::Mutex;

const MAX_KEPT_BYTES: u64 = 1 << 30;
/// On a smaller volume, one part in this many is kept free.
const KEPT_SHARE: u64 = 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// This holds when the volume was last measured, and whether its space was used up then.
#[derive(Default)]
pub(crate) struct FreeSpaceCheck(Mutex<Option<(Timestamp, bool)>>);

impl FreeSpaceCheck {
    pub(crate) fn is_used_up(&self, dir: &Path, now: Timestamp) -> bool {
        let last = &mut *self.0.lock();
        if let Some((_, is_used_up)) = last.filter(|(at, _)| now - *at < CHECK_INTERVAL) {
            return is_used_up;
        }
        let is_used_up = measure_volume(dir)
            .is_some_and(|[size, free]| free < MAX_KEPT_BYTES.min(size / KEPT_SHARE));
        if is_used_up && last.is_none_or(|(_, was_used_up)| !was_used_up) {
            tracing::error!(
                "the volume of {dir:?} is nearly full; records are refused until it has room"
            );
        }
        last.insert((now, is_used_up)).1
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
