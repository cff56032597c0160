//! Limits the rate at which a node copies the replicas that move to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// A copy waits in steps of at most this, so that it notices a new rate or a cancellation.
const MAX_STEP: Duration = Duration::from_millis(200);

pub(crate) struct Throttle {
    bytes_per_second: AtomicU64,
    /// The bytes so far have used up the time until this moment.
    used_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new() -> Self {
        Self { bytes_per_second: AtomicU64::new(u64::MAX), used_until: Mutex::new(Instant::now()) }
    }

    pub fn set_rate(&self, bytes_per_second: u64) {
        self.bytes_per_second.store(bytes_per_second, Ordering::Relaxed);
    }

    /// Waits for as long as `bytes` take at the current rate, or until `is_wanted` is false.
    pub async fn pass(&self, bytes: usize, is_wanted: impl Fn() -> bool) {
        let mut left = bytes as f64;
        while left >= 1.0 && is_wanted() {
            let used_until = &mut *self.used_until.lock().await;
            let rate = self.bytes_per_second.load(Ordering::Relaxed) as f64;
            let step = Duration::from_secs_f64((left / rate).min(MAX_STEP.as_secs_f64()));
            left = if step < MAX_STEP { 0.0 } else { left - rate * step.as_secs_f64() };
            // The time that the bytes took to arrive counts too.
            *used_until = (*used_until + step).max(Instant::now());
            sleep_until(*used_until).await;
        }
    }
}
