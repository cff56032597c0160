//! Waiting on conditions. A wait that gives up says what it wanted and what it last saw.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

/// No wait lasts longer than this. Only a failing test waits so long, so the limit can suit an
/// overloaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(90);

const PAUSE: Duration = Duration::from_millis(20);
const MAX_SHOWN_CHARS: usize = 4000;

/// Observes until `accept` holds, and returns that observation.
#[track_caller]
pub fn wait_until<T: Debug>(
    what: &str,
    mut observe: impl FnMut() -> T,
    accept: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let seen = observe();
        if accept(&seen) {
            return seen;
        }
        if Instant::now() > deadline {
            panic!(
                "gave up waiting for {what}; last saw {:.MAX_SHOWN_CHARS$}",
                format!("{seen:?}")
            );
        }
        thread::sleep(PAUSE);
    }
}

/// Observes until the observation equals `expected`.
#[track_caller]
pub fn wait_for<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    observe: impl FnMut() -> T,
    expected: E,
) {
    wait_until(&format!("{what} to be {expected:?}"), observe, |seen| *seen == expected);
}
