//! The room that records leave free on a node's volume.
//!
//! Nodes hold the same data, so they fill together. A cluster that could not write its own log could
//! neither elect a leader nor delete a topic.

use std::path::Path;
use std::time::Duration;

use clattering_records::Timestamp;
use parking_lot::Mutex;

use crate::node::measure_volume;

const MAX_KEPT_BYTES: u64 = 1 << 30;
/// Of a smaller volume, one part in so many is kept.
const KEPT_SHARE: u64 = 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// When it was last looked at, and whether it was used up then.
#[derive(Default)]
pub(crate) struct Headroom(Mutex<Option<(Timestamp, bool)>>);

impl Headroom {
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
