//! How far a follower is behind its leader, as the follower itself can tell.
//!
//! The ISR does not tell it, because a follower that is cut off, or whose disk hangs, never applies
//! the entry that drops it.

use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use tokio::time::Instant;

use super::Shard;
use crate::format::LogPosition;

/// A follower that is further behind serves no consumers. Its leader drops it from the ISR a lease later.
const MAX_LAG_IN_LEASES: u32 = 2;

impl Shard {
    /// Notes the last committed entry that a message of the leader has named.
    pub fn note_leader_commit(&self, committed: Option<LogPosition>) {
        let (committed, applied) = (committed.map_or(0, |it| it.index + 1), self.applied_entries());
        self.follower_lag.lock().note(Instant::now(), committed, applied);
    }

    pub fn is_keeping_up(&self) -> bool {
        let applied = self.applied_entries();
        let lag = self.follower_lag.lock().lag(Instant::now(), applied);
        lag.is_some_and(|lag| lag < self.lease * MAX_LAG_IN_LEASES)
    }

    fn applied_entries(&self) -> u64 {
        self.raft().map_or(0, |raft| raft.metrics().borrow_watched().last_applied.next_index())
    }
}

#[derive(Default)]
pub(super) struct FollowerLag {
    /// The follower has applied all that the leader was known to have committed at this time.
    current_at: Option<Instant>,
    /// At this time, the leader had committed so many entries, which the follower may still lack.
    awaited: Option<(Instant, u64)>,
}

impl FollowerLag {
    /// Takes in the leader's count of committed entries, and this follower's count of applied ones.
    fn note(&mut self, now: Instant, committed: u64, applied: u64) {
        self.note_applied(applied);
        self.awaited.get_or_insert((now, committed));
    }

    /// Returns `None` if the follower has never been known to be current.
    fn lag(&mut self, now: Instant, applied: u64) -> Option<Duration> {
        self.note_applied(applied);
        Some(now - self.current_at?)
    }

    fn note_applied(&mut self, applied: u64) {
        if let Some((at, _)) = self.awaited.take_if(|(_, committed)| applied >= *committed) {
            self.current_at = Some(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lag_grows_while_nothing_is_applied_or_nothing_is_heard() {
        let (start, mut follower) = (Instant::now(), FollowerLag::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        follower.note(at(0), 5, 4);
        assert_eq!(follower.lag(at(0), 4), None);
        // Under load, each message names entries that the follower does not have yet.
        follower.note(at(1), 6, 5);
        follower.note(at(2), 7, 6);
        assert_eq!(follower.lag(at(2), 6), Some(Duration::from_secs(1)));
        // Its disk hangs, and the heartbeats go on.
        (3..=9).for_each(|second| follower.note(at(second), 8, 6));
        assert_eq!(follower.lag(at(9), 6), Some(Duration::from_secs(8)));
        // It catches up, and is then cut off.
        follower.note(at(10), 8, 8);
        assert_eq!(follower.lag(at(10), 8), Some(Duration::ZERO));
        assert_eq!(follower.lag(at(15), 8), Some(Duration::from_secs(5)));
    }
}
