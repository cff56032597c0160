//! The two kinds of time that the broker needs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clattering_records::Timestamp;
use tokio::time::Instant;

/// The clock gives the wall-clock time for records, and a monotonic time for timers.
#[derive(Clone)]
pub struct Clock {
    wall: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    started: Instant,
    started_at: Timestamp,
}

impl Clock {
    pub fn new(wall: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { started: Instant::now(), started_at: wall(), wall: Arc::new(wall) }
    }

    pub fn system() -> Self {
        Self::new(|| Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO))
    }

    /// Returns the time to store, to send to a peer, and to compare with clients' timestamps. It may
    /// jump.
    pub(crate) fn wall(&self) -> Timestamp {
        (self.wall)()
    }

    /// Returns the time for timers. It never jumps, so setting the system's clock evicts no member.
    pub(crate) fn monotonic(&self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }

    /// Waits for `duration` and up to a 32nd more, so that waits which end close together share
    /// one wake-up.
    pub(crate) async fn sleep_roughly(&self, duration: Duration) {
        let step_ms = 1 << (duration.as_millis() / 32).clamp(1, 64).ilog2();
        let end_ms = (self.started.elapsed() + duration).as_millis() as u64 + 1;
        let end = Duration::from_millis(end_ms.next_multiple_of(step_ms));
        tokio::time::sleep_until(self.started + end).await;
    }

    /// Waits for `duration`, however long it is.
    pub(crate) async fn sleep(&self, duration: Duration) {
        self.sleep_until(Some(self.monotonic() + duration)).await;
    }

    /// Waits until [`Clock::monotonic`] reaches the deadline, or for ever without one.
    pub(crate) async fn sleep_until(&self, deadline: Option<Timestamp>) {
        match deadline.and_then(|deadline| self.started.checked_add(deadline - self.started_at)) {
            Some(instant) => tokio::time::sleep_until(instant).await,
            None => std::future::pending().await,
        }
    }
}
