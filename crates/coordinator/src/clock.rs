//! The two clocks of a coordinator.
//!
//! Every `now` that a coordinator is given is monotonic, so that setting the system's clock evicts no
//! member and aborts no transaction. That time means nothing after a restart or on another node. So
//! each time that is stored, or shown to a client, is converted to the wall clock first.

use clattering_records::Timestamp;

/// How far the wall clock is ahead of the monotonic clock. It changes when the wall clock jumps.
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
