//! The nodes of a cluster, and the way to them. One node alone is a cluster of one.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::partition_for;
use clattering_metadata::{Address, CONSUMER_OFFSETS, Change, Image, Refusal, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_replication::{Cluster, shard_of};

use super::{Control, failure};
use crate::services::peers::{NoMajority, PeerRequest};

/// Answers what another node's [`Control::relay`] asks. The future is dropped if that node stops
/// waiting.
pub type Relay = fn(Control, Vec<u8>) -> Pin<Box<dyn Future<Output = Vec<u8>> + Send>>;

pub struct NodeReport {
    pub id: i32,
    /// In a cluster, this is the address of the node's first listener for clients.
    pub address: Option<Address>,
    pub is_live: bool,
    /// These two count the partitions that the node leads, and those for which it is in sync.
    pub leads: usize,
    pub in_sync: usize,
}

impl Control {
    pub fn node_id(&self) -> i32 {
        self.services.env.id.0
    }

    /// Unless this succeeds, the nodes, leaders and topics that it reports may be out of date.
    pub async fn check_majority(&self) -> Result<(), NoMajority> {
        self.services.peers.check_majority().await
    }

    /// Returns the nodes in the order of their ids.
    pub fn nodes(&self) -> Vec<NodeReport> {
        let topics = self.services.catalog.topics();
        let leads =
            || topics.all().flat_map(|topic| topic.partitions()).map(|(_, it)| &it.leadership);
        let listener = &self.services.env.settings.listeners[0].name;
        let mut ids = topics.leaders.of_metadata().replicas.clone();
        ids.sort_unstable();
        let report = |id| NodeReport {
            id,
            address: topics.image.node(id).and_then(|it| it.listeners.get(listener).cloned()),
            is_live: topics.leaders.is_live(id),
            leads: leads().filter(|lead| lead.leader == Some(id)).count(),
            in_sync: leads().filter(|lead| lead.in_sync.contains(&id)).count(),
        };
        ids.into_iter().map(report).collect()
    }

    pub fn live_peers(&self) -> Vec<i32> {
        self.services.peers.live()
    }

    /// Returns the node that coordinates a group. Before there are any groups, that is this node.
    pub fn coordinator_of(&self, group: &str) -> Option<i32> {
        let topics = self.services.catalog.topics();
        topics.coordinating(CONSUMER_OFFSETS, group).map_or(Some(self.node_id()), |it| it.1.leader)
    }

    /// Gives `body` to a node's [`Relay`], which sees what this viewer may. The node gets
    /// `extra_time` on top of the usual time limit. After `None`, it may or may not have acted.
    pub async fn relay(&self, node: i32, body: Vec<u8>, extra_time: Duration) -> Option<Vec<u8>> {
        if node == self.node_id() {
            return self.clone().answer_relayed(body).await;
        }
        let request = PeerRequest::relay(self.viewer.as_deref(), body);
        self.services.peers.ask_with_extra_time(node, request, extra_time).await.ok()
    }

    pub(crate) async fn answer_relayed(self, body: Vec<u8>) -> Option<Vec<u8>> {
        let relay = self.relay?;
        Some(relay(self, body).await)
    }

    pub fn leader_of(&self, topic: &str, index: i32) -> Result<Option<i32>, Refusal> {
        let missing = |code| failure(code, topic, format!("it has no partition {index}"));
        Ok(self.hosted(topic)?.partition(index).map_err(missing)?.leadership.leader)
    }

    /// Has `node` lead a partition, and the others of its shard, whenever it can.
    pub async fn prefer_leader(&self, topic: &str, index: i32, node: i32) -> Result<(), Refusal> {
        let hosted = self.hosted(topic)?;
        self.leader_of(topic, index)?;
        let shard =
            shard_of(hosted.metadata.id, index, self.services.catalog.topics().leaders.0.len());
        self.cluster()?.prefer(shard, node).await.map_err(refused)
    }

    /// Returns the internal partition whose leader coordinates a group or a transactional id.
    pub async fn coordinator_partition(
        &self,
        key: &str,
        is_group: bool,
    ) -> Result<(&'static str, i32), Refusal> {
        let name = if is_group { CONSUMER_OFFSETS } else { TRANSACTION_STATE };
        self.services.metadata.ensure_internal_topic(name).await?;
        Ok((name, partition_for(key, self.hosted(name)?.metadata.partitions)))
    }

    /// Takes a node that has stopped out of the cluster.
    pub async fn remove_node(&self, id: i32) -> Result<(), Refusal> {
        let topics = self.services.catalog.topics();
        if topics.image.node(id).is_none() || topics.leaders.of_metadata().replicas.contains(&id) {
            self.cluster()?.remove(id).await.map_err(refused)?;
        }
        let unregister = |_: &Image| (vec![Change::Node { id, registration: None }], ());
        self.services.metadata.change(unregister).await.0
    }

    fn cluster(&self) -> Result<&Arc<dyn Cluster>, Refusal> {
        self.services
            .peers
            .cluster
            .as_ref()
            .ok_or_else(|| refused("this broker is not in a cluster"))
    }
}

fn refused(cause: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, cause.to_string())
}
