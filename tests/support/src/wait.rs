use std::time::{Duration, Instant};

/// Only a test that hangs waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Calls `attempt` until it returns a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}
