//! Decides what users ask of the placement: reassignments, a replication factor, and draining.

use std::collections::BTreeMap;

use clattering_protocol::ErrorCode;
use clattering_records::TopicId;

use super::{Draft, MIN_REPLICAS};
use crate::{Change, Image, Refusal, SHARE_GROUP_STATE, Topic};

/// This is a reassignment that is under way, as ListPartitionReassignments shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reassignment {
    /// These are the target replicas, and then those that are being removed.
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
}

/// Returns the partition's reassignment, if a user has asked for one that is still under way.
pub fn reassignment(image: &Image, topic: &Topic, index: i32) -> Option<Reassignment> {
    let partition = topic.placement.of(index)?;
    let target = image.shard(partition.moving.filter(|it| it.is_requested)?.to)?;
    let source = image.shard(partition.shard)?;
    let removing = Vec::from_iter(source.nodes().filter(|&it| !target.has_replica_on(it)));
    Some(Reassignment {
        replicas: target.nodes().chain(removing.clone()).collect(),
        adding: target.nodes().filter(|&it| !source.has_replica_on(it)).collect(),
        removing,
    })
}

/// This collects the reassignments and the cancellations of one request.
pub struct Reassignments {
    draft: Draft,
    topics: BTreeMap<TopicId, Topic>,
}

impl Reassignments {
    pub fn new(image: &Image) -> Self {
        Self { draft: Draft::new(image), topics: BTreeMap::new() }
    }

    /// Moves an existing partition to `nodes`, which must be distinct and registered. The partition stays
    /// there when the cluster balances itself.
    pub fn reassign(&mut self, topic: &Topic, index: i32, nodes: &[i32]) -> Result<(), Refusal> {
        check_movable(&self.draft.image, topic)?;
        let to = self.draft.manual_shard(nodes)?;
        let topic = self.topics.entry(topic.id).or_insert_with(|| topic.clone());
        topic.placement.of_mut(index).into_iter().for_each(|it| it.move_to(to, true));
        Ok(())
    }

    /// Leaves a partition where it is. Returns false if no reassignment of it is under way.
    pub fn cancel(&mut self, topic: &Topic, index: i32) -> bool {
        let topic = self.topics.entry(topic.id).or_insert_with(|| topic.clone());
        let cancelled =
            topic.placement.of_mut(index).map(|it| it.moving.take_if(|it| it.is_requested));
        cancelled.flatten().is_some()
    }

    pub fn into_changes(mut self) -> Vec<Change> {
        for (id, topic) in self.topics {
            if self.draft.image.topic_by_id(id).is_some_and(|it| **it != topic) {
                self.draft.apply(Change::Topic(topic));
            }
        }
        self.draft.into_changes()
    }
}

/// Has the cluster place all partitions of a topic, with `factor` replicas each, but at least three.
pub fn set_replication_factor(
    image: &Image,
    topic: &Topic,
    factor: usize,
) -> Result<Vec<Change>, Refusal> {
    check_movable(image, topic)?;
    let mut draft = Draft::new(image);
    let nodes = draft.usable_nodes().len();
    if !(1..=nodes).contains(&factor) {
        let message = format!(
            "The replication factor must be between 1 and {nodes}, which is the number of brokers \
             that take replicas."
        );
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
    }
    let mut topic = topic.clone();
    topic.placement.factor = factor.max(MIN_REPLICAS);
    draft.place_again(topic);
    Ok(draft.into_changes())
}

/// Starts to move every replica off `node`, or lets the node take replicas again.
pub fn drain(image: &Image, node: i32, is_draining: bool) -> Result<Vec<Change>, Refusal> {
    check_has_placement(image)?;
    if image.node(node).is_none() {
        return Err(Refusal::invalid_request(format!("There is no node {node}.")));
    }
    if image.is_draining(node) == is_draining {
        return Ok(Vec::new());
    }
    let draft = Draft::new(image);
    let others = draft.usable_nodes().into_iter().filter(|&it| it != node).count();
    let shards = draft.used_shards().into_iter().filter_map(|it| image.shard(it));
    let needed = shards.map(|it| it.factor).fold(MIN_REPLICAS, usize::max);
    if is_draining && others < needed {
        return Err(Refusal::invalid_request(format!(
            "Node {node} cannot be drained: partitions need {needed} replicas, and only {others} \
             other node(s) take replicas. Add a node first."
        )));
    }
    Ok(vec![Change::Drain { node, is_draining }])
}

fn check_movable(image: &Image, topic: &Topic) -> Result<(), Refusal> {
    if *topic.name == *SHARE_GROUP_STATE {
        return Err(Refusal::invalid_request(format!(
            "The partitions of {SHARE_GROUP_STATE} cannot be moved: each stays with the partitions \
             whose state it holds."
        )));
    }
    check_has_placement(image)
}

fn check_has_placement(image: &Image) -> Result<(), Refusal> {
    if image.has_placement() {
        return Ok(());
    }
    let message = match image.nodes().len() {
        0 => "This broker is not in a cluster, so its partitions cannot move.",
        _ => "Partitions cannot move until every node of the cluster has been upgraded.",
    };
    Err(Refusal::invalid_request(message))
}
