//! The nodes of a cluster, and the way to them. One node alone is a cluster of one.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::partition_for;
use clattering_metadata::{
    Address, CONSUMER_OFFSETS, Change, Image, Refusal, TRANSACTION_STATE, check_replicas, placement,
};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::BrokerId;
use clattering_replication::{Cluster, ClusterError, ReplicaLag};

use super::{Control, failure};
use crate::services::peers::{NoMajority, PeerRequest};

/// Answers what another node's [`Control::relay`] asks. The future is dropped if that node stops
/// waiting.
pub type Relay = fn(Control, Vec<u8>) -> Pin<Box<dyn Future<Output = Vec<u8>> + Send>>;

pub struct NodeReport {
    pub id: i32,
    /// In a cluster, this is the address of the node's first listener for clients.
    pub address: Option<Address>,
    pub rack: Option<String>,
    /// This is `None` until the node has registered, and for a broker alone.
    pub feature_level: Option<u32>,
    pub is_live: bool,
    pub is_draining: bool,
    /// The node is draining, and holds nothing any more.
    pub is_drained: bool,
    pub share: placement::NodeShare,
    /// These two count the partitions that the node leads, and those for which it is in sync.
    pub leads: usize,
    pub in_sync: usize,
}

impl Control {
    pub fn node_id(&self) -> i32 {
        self.services.env.id.0
    }

    /// Returns the address of this node's first listener.
    pub fn address(&self) -> Option<&Address> {
        self.services.env.address.as_ref()
    }

    /// Unless this succeeds, the nodes, leaders and topics that it reports may be out of date.
    pub async fn check_majority(&self) -> Result<(), NoMajority> {
        self.services.peers.check_majority().await
    }

    /// Returns the nodes in the order of their ids.
    pub fn nodes(&self) -> Vec<NodeReport> {
        let topics = self.services.catalog.topics();
        let (mut leads, mut in_sync) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
        for (_, leadership) in topics.all().flat_map(|topic| topic.leaderships()) {
            leadership.leader.into_iter().for_each(|id| *leads.entry(id).or_default() += 1);
            leadership.in_sync.iter().for_each(|&id| *in_sync.entry(id).or_default() += 1);
        }
        let (env, image) = (&self.services.env, &topics.image);
        let shares = placement::node_shares(image);
        // Without a placement, every node holds every partition.
        let held = if image.has_placement() { 0 } else { image.partition_count() as usize };
        let usual_share = placement::NodeShare { held, ..Default::default() };
        let listener = &env.settings.listeners[0].name;
        let mut ids = topics.leaders.of_metadata().replicas.clone();
        ids.sort_unstable();
        let report = |id| NodeReport {
            id,
            address: image.node(id).and_then(|it| it.listeners.get(listener).cloned()),
            rack: match image.node(id) {
                Some(registration) => registration.rack.clone(),
                None => env.rack.as_ref().filter(|_| id == env.id.0).map(ToString::to_string),
            },
            feature_level: image.node(id).map(|it| it.feature_level),
            is_live: topics.leaders.is_live(id),
            is_draining: image.is_draining(id),
            is_drained: placement::is_drained(image, id),
            share: shares.get(&id).copied().unwrap_or(usual_share),
            leads: leads.get(&id).copied().unwrap_or(0),
            in_sync: in_sync.get(&id).copied().unwrap_or(0),
        };
        ids.into_iter().map(report).collect()
    }

    /// Returns the lag of each replica of the shards that this node leads.
    pub fn replica_lags(&self) -> Vec<ReplicaLag> {
        self.cluster().map(|cluster| cluster.replica_lags()).unwrap_or_default()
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
        Ok(self.hosted(topic)?.leadership(index).map_err(missing)?.leader)
    }

    /// Has `node` lead a partition, and the others of its shard, whenever it can.
    pub async fn prefer_leader(&self, topic: &str, index: i32, node: i32) -> Result<(), Refusal> {
        let hosted = self.hosted(topic)?;
        let leader =
            self.leader_of(topic, index)?.ok_or_else(|| refused(ClusterError::NoLeader))?;
        if !hosted.leadership(index).is_ok_and(|it| it.replicas.contains(&node)) {
            return Err(refused(format!("node {node} has no replica of the partition")));
        }
        self.cluster()?.prefer(hosted.shard_of(index), leader, node).await.map_err(refused)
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
        for (number, _) in topics.image.shards().filter(|(_, it)| it.held_by(id).is_some()) {
            let voters = topics.leaders.of_shard(number).map_or(&[][..], |it| &it.replicas);
            let live = voters.iter().filter(|&&it| topics.leaders.is_live(it)).count();
            if voters.contains(&id) && live * 2 <= voters.len() {
                return Err(refused(format!(
                    "some partitions have too few live replicas among the nodes {voters:?} to go on \
                     without node {id}; start those nodes first"
                )));
            }
        }
        if topics.image.node(id).is_none() || topics.leaders.of_metadata().replicas.contains(&id) {
            self.cluster()?.remove(id).await.map_err(refused)?;
        }
        let unregister = |image: &Image| {
            let undrain =
                image.is_draining(id).then_some(Change::Drain { node: id, is_draining: false });
            (undrain.into_iter().chain([Change::Node { id, registration: None }]).collect(), ())
        };
        self.services.metadata.change(unregister).await.0
    }

    /// Starts to move every replica off a node, or lets the node take replicas again.
    pub async fn drain_node(&self, id: i32, is_draining: bool) -> Result<(), Refusal> {
        self.change_placement(|image| placement::drain(image, id, is_draining)).await
    }

    /// Starts to move a partition to `nodes`. Without `nodes`, this cancels such a move.
    pub async fn reassign(
        &self,
        topic: &str,
        index: i32,
        nodes: Option<&[i32]>,
    ) -> Result<(), Refusal> {
        self.change_placement(|image| {
            let found = image.topic(topic).filter(|it| it.has_partition(index));
            let topic = found.ok_or_else(|| {
                failure(
                    ErrorCode::UnknownTopicOrPartition,
                    topic,
                    format!("it has no partition {index}"),
                )
            })?;
            let mut request = placement::Reassignments::new(image);
            match nodes {
                Some(nodes) => {
                    let ids = Vec::from_iter(nodes.iter().copied().map(BrokerId));
                    check_replicas(image, &self.services.env.settings, &ids)?;
                    request.reassign(topic, index, nodes)?;
                }
                None => _ = request.cancel(topic, index),
            }
            Ok(request.into_changes())
        })
        .await
    }

    /// Has the cluster place all of a topic's partitions, with `factor` replicas each.
    pub async fn set_replication_factor(&self, topic: &str, factor: usize) -> Result<(), Refusal> {
        self.change_placement(|image| {
            let missing =
                || failure(ErrorCode::UnknownTopicOrPartition, topic, "it does not exist");
            placement::set_replication_factor(
                image,
                image.topic(topic).ok_or_else(missing)?,
                factor,
            )
        })
        .await
    }

    async fn change_placement(
        &self,
        decide: impl Fn(&Image) -> Result<Vec<Change>, Refusal>,
    ) -> Result<(), Refusal> {
        let decide = |image: &Image| {
            decide(image).map_or_else(|it| (Vec::new(), Err(it)), |it| (it, Ok(())))
        };
        let (stored, decided) = self.services.metadata.change(decide).await;
        decided.and(stored)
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
