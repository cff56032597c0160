//! What openraft's metrics say about the members of a shard.

use std::collections::BTreeMap;
use std::time::Duration;

use openraft::{Instant, LogIdOptionExt};

use crate::format::{Member, Metrics, RaftId};

/// Returns the voters. While they change, it returns the new ones.
pub(crate) fn voters(metrics: &Metrics) -> BTreeMap<RaftId, Member> {
    let members = &metrics.membership_config;
    let ids = members.get_joint_config().last().into_iter().flatten();
    ids.filter_map(|id| Some((*id, members.get_node(id)?.clone()))).collect()
}

/// Returns whether this leader has had a response from `id` within `span`.
pub(crate) fn has_responded(metrics: &Metrics, id: RaftId, span: Duration) -> bool {
    let responded = metrics.heartbeat.as_ref().and_then(|all| all.get(&id)?.as_ref());
    id == metrics.id || responded.is_some_and(|at| at.elapsed() < span)
}

/// Returns how many entries this leader knows `id` to have.
pub(crate) fn matched(metrics: &Metrics, id: RaftId) -> u64 {
    metrics.replication.as_ref().and_then(|all| *all.get(&id)?).next_index()
}

/// On a leader, returns how many committed entries each node has yet to store.
pub(crate) fn lags(metrics: &Metrics) -> BTreeMap<i32, u64> {
    let (committed, mut lags) = (metrics.local_committed.next_index(), BTreeMap::new());
    for (&id, member) in metrics.membership_config.nodes() {
        // A node that has been wiped is two members for a while, and the new one lags more.
        let lag: &mut u64 = lags.entry(member.node).or_default();
        *lag = committed.saturating_sub(matched(metrics, id)).max(*lag);
    }
    lags
}
