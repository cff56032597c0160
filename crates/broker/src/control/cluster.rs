//! The nodes of a cluster, and the way to them. One node alone is a cluster of one.

use std::sync::Arc;

use clattering_coordinator::partition_for;
use clattering_metadata::{Address, CONSUMER_OFFSETS, Change, Image, Refusal, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;

use super::{Control, failure};
use crate::cluster::{Cluster, NoMajority, Question, shard_of};

/// Answers what another node's [`Control::relay`] asks. It may block.
pub type Relay = fn(&Control, &[u8]) -> Vec<u8>;

pub struct NodeReport {
    pub id: i32,
    /// That of a listener for clients, in a cluster.
    pub address: Option<Address>,
    pub is_live: bool,
    /// Counts of partitions.
    pub leads: usize,
    pub in_sync: usize,
}

impl Control {
    pub fn node_id(&self) -> i32 {
        self.node.id.0
    }

    /// Unless this succeeds, the nodes, leaders and topics that it reports may be out of date.
    pub async fn check_majority(&self) -> Result<(), NoMajority> {
        self.node.check_majority().await
    }

    /// In the order of their ids.
    pub fn nodes(&self) -> Vec<NodeReport> {
        let topics = self.node.catalog.topics();
        let leads = || topics.all().flat_map(|topic| topic.partitions()).map(|(_, it)| &it.lead);
        let listener = &self.node.settings.listeners[0].name;
        let mut ids = topics.roster.of_metadata().replicas.clone();
        ids.sort_unstable();
        let report = |id| NodeReport {
            id,
            address: topics.image.node(id).and_then(|it| it.listeners.get(listener).cloned()),
            is_live: topics.roster.is_live(id),
            leads: leads().filter(|lead| lead.leader == Some(id)).count(),
            in_sync: leads().filter(|lead| lead.in_sync.contains(&id)).count(),
        };
        ids.into_iter().map(report).collect()
    }

    pub fn live_peers(&self) -> Vec<i32> {
        self.node.live_peers()
    }

    /// The node that coordinates a group, which is this one before there are any groups.
    pub fn coordinator_of(&self, group: &str) -> Option<i32> {
        let topics = self.node.catalog.topics();
        topics.coordinating(CONSUMER_OFFSETS, group).map_or(Some(self.node_id()), |it| it.1.leader)
    }

    /// Gives `body` to a node's [`Relay`], which sees what this viewer may.
    pub async fn relay(&self, node: i32, body: Vec<u8>) -> Option<Vec<u8>> {
        self.node.ask(node, Question::relay(self.viewer.as_deref(), body)).await.ok()
    }

    pub fn leader_of(&self, topic: &str, index: i32) -> Result<Option<i32>, Refusal> {
        let missing = |code| failure(code, topic, format!("it has no partition {index}"));
        Ok(self.hosted(topic)?.partition(index).map_err(missing)?.lead.leader)
    }

    /// Has `node` lead a partition, and the others of its shard, whenever it can.
    pub async fn prefer_leader(&self, topic: &str, index: i32, node: i32) -> Result<(), Refusal> {
        let hosted = self.hosted(topic)?;
        self.leader_of(topic, index)?;
        let shard = shard_of(hosted.metadata.id, index, self.node.catalog.topics().roster.0.len());
        self.cluster()?.prefer(shard, node).await.map_err(refused)
    }

    /// The internal partition whose leader coordinates a group, or else a transactional id.
    pub async fn home_of(&self, key: &str, is_group: bool) -> Result<(&'static str, i32), Refusal> {
        let name = if is_group { CONSUMER_OFFSETS } else { TRANSACTION_STATE };
        self.node.host_internal_topic(name).await?;
        Ok((name, partition_for(key, self.hosted(name)?.metadata.partitions)))
    }

    /// Takes a node that has stopped out of the cluster.
    pub async fn remove_node(&self, id: i32) -> Result<(), Refusal> {
        let topics = self.node.catalog.topics();
        if topics.image.node(id).is_none() || topics.roster.of_metadata().replicas.contains(&id) {
            self.cluster()?.remove(id).await.map_err(refused)?;
        }
        let unregister = |_: &Image| (vec![Change::Node { id, registration: None }], ());
        self.node.change_metadata(unregister).await.0
    }

    fn cluster(&self) -> Result<&Arc<dyn Cluster>, Refusal> {
        self.node.cluster.as_ref().ok_or_else(|| refused("this broker is not in a cluster".into()))
    }
}

fn refused(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
