//! Lets a consumer fetch from a replica in its own rack (KIP-392).
//!
//! The leader names that replica in place of sending records. A follower holds only committed records,
//! so it serves them as the leader would. Once it falls behind or is cut off, it answers
//! `NotLeaderOrFollower`, and the consumer goes back to the leader.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_protocol::messages::FetchRequest;
use clattering_records::{Offset, Timestamp};
use clattering_replication::Cluster;

use super::{FetchState, is_from_a_replica};
use crate::api::Call;
use crate::storage::{HostedPartition, Topics};

/// A client may back off for this long before it connects to a node that has been away. This is
/// librdkafka's default for `reconnect.backoff.max.ms`.
const RECONNECT_WAIT: Duration = Duration::from_secs(10);

/// These nodes of the consumer's rack have been away while it was connected to this node. Each has the
/// time of its return, once it is back.
#[derive(Default)]
pub(super) struct AbsentNodes(BTreeMap<i32, Option<Timestamp>>);

/// This is the rack that a fetch names.
pub(super) struct ConsumerRack<'a> {
    topics: &'a Topics,
    cluster: &'a dyn Cluster,
    own_id: i32,
    has_this_node: bool,
    /// The consumer may be sent to these nodes.
    nodes: Vec<i32>,
    /// This is true if a further node will be among them after its [`RECONNECT_WAIT`].
    pub awaits_node: bool,
}

impl<'a> ConsumerRack<'a> {
    /// Returns `None` if only the leader may serve this fetch.
    pub(super) fn of(
        call: &'a Call<'_>,
        topics: &'a Topics,
        request: &FetchRequest,
    ) -> Option<Self> {
        let rack = request.rack_id.as_str();
        if rack.is_empty()
            || is_from_a_replica(request)
            || !call.env.settings.selects_replica_by_rack
        {
            return None;
        }
        // A follower of feature level 1 serves no consumer.
        let cluster =
            call.services.peers.cluster.as_deref().filter(|_| topics.image.has_placement())?;
        let (now, mut absent) =
            (call.env.clock.monotonic(), FetchState::of(call.client).absent_nodes.lock());
        let in_rack = topics.image.nodes().filter(|(_, it)| it.rack.as_deref() == Some(rack));
        let mut nodes = Vec::from_iter(in_rack.map(|(id, _)| id));
        absent.0.retain(|id, _| nodes.contains(id));
        nodes.retain(|&id| absent.is_reachable(id, topics.leaders.is_live(id), now));
        Some(Self {
            topics,
            cluster,
            own_id: call.env.id.0,
            has_this_node: call.env.settings.broker_rack.as_deref() == Some(rack),
            nodes,
            awaits_node: absent.0.values().any(Option::is_some),
        })
    }

    /// On the leader, returns the follower that should serve the consumer. The leader itself answers
    /// an offset that is out of range.
    pub(super) fn preferred_replica(
        &self,
        partition: &HostedPartition,
        offset: Offset,
    ) -> Option<i32> {
        let view = partition.log.view();
        if self.has_this_node || !(view.log_start..=view.high_watermark).contains(&offset) {
            return None;
        }
        let near = partition.leadership.in_sync.iter().filter(|id| self.nodes.contains(id));
        // The partitions take a rack's replicas in turn.
        let turn = (partition.log.id().1 as usize).checked_rem(near.clone().count())?;
        near.copied().nth(turn)
    }

    /// Says whether this node may serve the consumer a partition that another node leads.
    pub(super) fn is_served_by_follower(&self, partition: &HostedPartition) -> bool {
        let ((topic, index), leadership) = (partition.log.id(), &partition.leadership);
        self.has_this_node
            && leadership.leader.is_some_and(|leader| leader != self.own_id)
            && leadership.in_sync.contains(&self.own_id)
            && self
                .topics
                .with_id(topic)
                .is_some_and(|it| self.cluster.is_keeping_up(it.shard_of(index)))
    }
}

impl AbsentNodes {
    /// Notes whether a node is live, and says whether the consumer would reach it without a wait.
    fn is_reachable(&mut self, node: i32, is_live: bool, now: Timestamp) -> bool {
        if !is_live {
            self.0.insert(node, None);
            return false;
        }
        let is_waiting = self
            .0
            .get_mut(&node)
            .is_some_and(|back| now - *back.get_or_insert(now) < RECONNECT_WAIT);
        if !is_waiting {
            self.0.remove(&node);
        }
        !is_waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_was_away_is_named_only_after_the_reconnect_wait() {
        let mut absent = AbsentNodes::default();
        let steps =
            [(0, true), (1, false), (60_000, true), (69_999, true), (70_000, true), (70_001, true)];
        let seen = steps.map(|(ms, is_live)| absent.is_reachable(1, is_live, Timestamp(ms)));
        assert_eq!(seen, [true, false, false, false, true, true]);
    }
}
