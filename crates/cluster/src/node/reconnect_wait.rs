//! The time that clients need to find a node again after it was away.
//!
//! A client that fails to connect to a node backs off, and does not try earlier when that node
//! becomes its partition's leader. So a node that returns is given no shard until the longest
//! default back-off is over, unless the shard has nowhere else to go.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// This is librdkafka's default for `reconnect.backoff.max.ms`. That of Java's clients is 1 s.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Holds the last moment at which clients may have failed to reach this node.
#[derive(Default)]
pub(crate) struct ReconnectWait(Mutex<Option<Instant>>);

impl ReconnectWait {
    pub fn restart(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn cancel(&self) {
        *self.0.lock() = None;
    }

    pub fn remaining(&self) -> Duration {
        self.0
            .lock()
            .map_or(Duration::ZERO, |since| LONGEST_BACKOFF.saturating_sub(since.elapsed()))
    }
}
