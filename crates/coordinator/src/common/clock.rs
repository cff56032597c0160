//! A coordinator uses two clocks: a monotonic one and the wall clock.
//!
//! Every `now` that a coordinator is given is monotonic, so that setting the system's clock evicts no
//! member and aborts no transaction. That time means nothing after a restart or on another node. So
//! each time that is stored, or shown to a client, is converted to the wall clock first.

use std::time::Duration;

use clattering_records::Timestamp;

/// This is how far the wall clock is ahead of the monotonic clock. It changes when the wall clock
/// jumps.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockOffset(i64);

impl ClockOffset {
    /// Takes one reading of each clock.
    pub fn between(monotonic: Timestamp, wall: Timestamp) -> Self {
        Self(wall.0.saturating_sub(monotonic.0))
    }

    pub fn to_wall(self, monotonic: Timestamp) -> Timestamp {
        Timestamp(monotonic.0.saturating_add(self.0))
    }

    pub fn to_monotonic(self, wall: Timestamp) -> Timestamp {
        Timestamp(wall.0.saturating_sub(self.0))
    }
}

/// Converts a timeout from the wire. A negative timeout becomes zero.
pub(crate) fn from_millis(millis: i32) -> Duration {
    Duration::from_millis(u64::try_from(millis).unwrap_or(0))
}

pub(crate) fn to_millis(timeout: Duration) -> i32 {
    i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX)
}
