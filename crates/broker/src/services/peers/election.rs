//! Holds the elections that a user asks for.
//!
//! Raft elects a leader by itself whenever it safely can, and a leader hands its shard to the preferred
//! one by itself too. So all that a user can gain is to skip the wait of a node that has just returned.

use std::sync::Arc;

use clattering_metadata::Refusal;
use clattering_protocol::ErrorCode;
use clattering_replication::LeaderAndIsr;
use tokio::time::{sleep, timeout};

use super::{PeerRequest, Peers};

/// This is longer than a fail-over takes.
const TIMEOUT_IN_LEASES: u32 = 5;

#[derive(Clone, Copy)]
pub(crate) enum Election {
    Preferred,
    /// Kafka would elect a replica that may lack acknowledged records, if there is no leader.
    Unclean,
}

impl Peers {
    /// Returns once this node sees the shard's new leader.
    pub(crate) async fn elect(&self, shard: usize, election: Election) -> Result<(), Refusal> {
        let leadership = self.leadership(shard).ok_or_else(preferred_is_unavailable)?;
        let is_live = |node: &i32| self.catalog.topics().leaders.is_live(*node);
        let leader = leadership.leader.filter(is_live);
        let preferred = leadership.replicas.first().copied().filter(is_live);
        match (election, preferred.filter(|it| leadership.in_sync.contains(it))) {
            (Election::Unclean, _) if leader.is_some() => Err(not_needed()),
            (Election::Unclean, _) => Err(no_eligible_leader()),
            (Election::Preferred, None) => Err(preferred_is_unavailable()),
            (Election::Preferred, Some(node)) if leader == Some(node) => Err(not_needed()),
            (Election::Preferred, Some(node)) => {
                let limit = self.env.settings.cluster_lease * TIMEOUT_IN_LEASES;
                let elected = timeout(limit, self.move_leader(shard, node)).await;
                elected.map_err(|_| preferred_is_unavailable())
            }
        }
    }

    /// Asks again and again, because a leader refuses while its successor is a few entries behind.
    async fn move_leader(&self, shard: usize, preferred: i32) {
        loop {
            match self.leadership(shard).and_then(|it| it.leader) {
                Some(leader) if leader == preferred => return,
                Some(leader) => _ = self.ask::<()>(leader, PeerRequest::Elect { shard }).await,
                None => {}
            }
            sleep(self.env.settings.cluster_lease / 16).await;
        }
    }

    /// Answers [`PeerRequest::Elect`].
    pub(super) async fn hand_to_preferred_leader(&self, shard: usize) -> Result<(), ErrorCode> {
        let cluster = self.cluster.as_ref().ok_or(ErrorCode::InvalidRequest)?;
        let handed = cluster.hand_to_preferred_leader(shard).await;
        handed.map_err(|_| ErrorCode::PreferredLeaderNotAvailable)
    }

    fn leadership(&self, shard: usize) -> Option<Arc<LeaderAndIsr>> {
        self.catalog.topics().leaders.of_shard(shard).cloned()
    }
}

fn not_needed() -> Refusal {
    Refusal::new(ErrorCode::ElectionNotNeeded, "Leader election not needed for topic partition.")
}

fn preferred_is_unavailable() -> Refusal {
    Refusal::new(ErrorCode::PreferredLeaderNotAvailable, "The preferred leader was not available.")
}

fn no_eligible_leader() -> Refusal {
    let message = "A leader needs a majority of the partition's replicas. Clattering holds no unclean \
                   election, because it could lose acknowledged records. Start the nodes that are down.";
    Refusal::new(ErrorCode::EligibleLeadersNotAvailable, message)
}
