//! Whether a node's view of its cluster is current.
//!
//! The leaders and the ISR that a node knows come from the shards' logs. Without a majority nothing
//! is added to those logs, so they go on naming nodes that are long gone. A node therefore trusts
//! them only while it leads a shard, which takes a majority's lease, or while a node that leads one
//! says that it is in sync.

use std::collections::BTreeSet;

use clattering_protocol::ErrorCode;
use clattering_replication::METADATA_SHARD;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::{PeerRequest, Peers};

/// A node cannot confirm what it knows of its cluster.
#[derive(Clone, Debug, thiserror::Error)]
#[error("node {node} has no contact with a majority of the cluster, or has fallen behind it")]
pub struct NoMajority {
    node: i32,
    /// These are the nodes that have just answered, this one included. The others may be down or cut
    /// off.
    pub answering: BTreeSet<i32>,
}

impl Peers {
    /// Returns at once on a node that leads a shard, and otherwise takes at most one lease.
    pub(crate) async fn check_majority(&self) -> Result<(), NoMajority> {
        if self.confirmed_in_sync().is_some() {
            return Ok(());
        }
        let (own, lease) = (self.env.id.0, self.env.settings.cluster_lease);
        let ask = |peer| async move {
            (peer, timeout(lease, self.ask::<Option<Vec<i32>>>(peer, PeerRequest::InSync)).await)
        };
        let members = self.catalog.topics().leaders.of_metadata().replicas.clone();
        let mut answers =
            FuturesUnordered::from_iter(members.into_iter().filter(|id| *id != own).map(ask));
        let mut answering = BTreeSet::from([own]);
        while let Some((peer, answer)) = answers.next().await {
            match answer {
                Ok(Ok(Some(in_sync))) if in_sync.contains(&own) => return Ok(()),
                Ok(Err(ErrorCode::NetworkException)) | Err(_) => {}
                Ok(_) => _ = answering.insert(peer),
            }
        }
        Err(NoMajority { node: own, answering })
    }

    /// The nodes that are in sync with the metadata log, or `None` unless this node leads a shard.
    pub(super) fn confirmed_in_sync(&self) -> Option<Vec<i32>> {
        let Some(cluster) = &self.cluster else { return Some(vec![self.env.id.0]) };
        // The catalog's copy of the leaders is behind while coordinators load.
        let held = cluster.held_shards().borrow().clone();
        let is_leader = held.values().any(|it| it.leadership.leader == Some(self.env.id.0));
        is_leader.then(|| held[&METADATA_SHARD].leadership.in_sync.clone())
    }
}
