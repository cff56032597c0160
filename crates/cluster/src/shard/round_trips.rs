//! How long the network takes to a shard's followers and back, as the leader's heartbeats show.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;

use crate::format::RaftId;

/// The quickest of this many heartbeats counts, because a busy node delays many of them.
const SAMPLES: usize = 16;

#[derive(Default)]
pub(crate) struct RoundTrips(Mutex<BTreeMap<RaftId, VecDeque<Duration>>>);

impl RoundTrips {
    pub fn record(&self, follower: RaftId, time: Duration) {
        let all = &mut *self.0.lock();
        let samples = all.entry(follower).or_default();
        samples.truncate(SAMPLES - 1);
        samples.push_front(time);
    }

    /// Returns the round trip to the nearest majority of `voters`. It is zero for a voter without
    /// samples, such as the leader.
    pub fn to_majority(&self, own: RaftId, voters: impl Iterator<Item = RaftId>) -> Duration {
        let all = self.0.lock();
        let quickest = |id| all.get(&id).filter(|_| id != own)?.iter().min().copied();
        let mut times = Vec::from_iter(voters.map(|id| quickest(id).unwrap_or_default()));
        times.sort_unstable();
        times.get(times.len() / 2).copied().unwrap_or_default()
    }
}
