//! Decides AlterPartitionReassignments and ListPartitionReassignments.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use clattering_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use clattering_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use clattering_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, BrokerId,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

use super::new_topic::check_replicas;
use crate::placement::{MIN_REPLICAS, Reassignment, Reassignments, reassignment};
use crate::{Change, Image, Refusal, Settings, Topic};

/// Starts, replaces and cancels reassignments. Each partition succeeds or fails on its own.
pub fn alter_reassignments(
    image: &Image,
    settings: &Settings,
    request: &AlterPartitionReassignmentsRequest,
) -> (Vec<Change>, AlterPartitionReassignmentsResponse) {
    let may_change_factor = request.allow_replication_factor_change;
    let mut decision =
        Decision { image, settings, may_change_factor, moves: Reassignments::new(image) };
    let responses = request.topics.iter().map(|topic| decision.answer(topic)).collect();
    let response = AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_change_factor)
        .with_error_message(request.topics.is_empty().then(Default::default))
        .with_responses(responses);
    (decision.moves.into_changes(), response)
}

struct Decision<'a> {
    image: &'a Image,
    settings: &'a Settings,
    may_change_factor: bool,
    moves: Reassignments,
}

impl Decision<'_> {
    fn answer(&mut self, topic: &ReassignableTopic) -> ReassignableTopicResponse {
        let partitions = topic.partitions.iter().map(|asked| {
            let refusal = self.alter(&topic.name, asked).err();
            let code = refusal.as_ref().map_or(0, |it| it.code.code());
            let message = refusal.map(|it| it.message).filter(|it| !it.is_empty());
            ReassignablePartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code)
                .with_error_message(message.map(Into::into))
        });
        ReassignableTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    }

    fn alter(&mut self, name: &str, asked: &ReassignablePartition) -> Result<(), Refusal> {
        let (image, index) = (self.image, asked.partition_index);
        let unknown = |message| Refusal::new(ErrorCode::UnknownTopicOrPartition, message);
        let topic = image.topic(name);
        let topic =
            topic.ok_or_else(|| unknown(format!("Unable to find a topic named {name}.")))?;
        if !topic.has_partition(index) {
            return Err(unknown(format!("Unable to find partition {name}:{index}.")));
        }
        let Some(replicas) = &asked.replicas else { return self.cancel(topic, index) };
        check_replicas(image, self.settings, replicas)?;
        if image.nodes().len() == 0 {
            // This broker is in no cluster, so the list can only name it.
            return Ok(());
        }
        if !self.may_change_factor {
            check_same_factor(image, topic, index, replicas.len())?;
        }
        self.moves.reassign(topic, index, &Vec::from_iter(replicas.iter().map(|it| it.0)))
    }

    fn cancel(&mut self, topic: &Topic, index: i32) -> Result<(), Refusal> {
        if self.moves.cancel(topic, index) {
            return Ok(());
        }
        // Kafka sends no message with this error.
        Err(Refusal::new(ErrorCode::NoReassignmentInProgress, ""))
    }
}

/// A short list is topped up, so it changes the factor only of a partition that has more replicas than
/// the minimum. A partition that is moving counts with the factor that it will have.
fn check_same_factor(
    image: &Image,
    topic: &Topic,
    index: i32,
    listed: usize,
) -> Result<(), Refusal> {
    let shard = topic.placement.of(index).and_then(|it| image.shard(it.destination()));
    match shard.map(|it| it.factor) {
        Some(factor) if factor != listed.max(MIN_REPLICAS) => {
            let message = format!("The replication factor is changed from {factor} to {listed}");
            Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message))
        }
        _ => Ok(()),
    }
}

/// Lists the reassignments that users have asked for. The cluster's own moves are left out, because
/// Kafka's tool refuses to start a reassignment while any other is listed.
pub fn list_reassignments(
    image: &Image,
    request: &ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let topics = match &request.topics {
        None => {
            Vec::from_iter(image.topics().filter_map(|it| ongoing(image, it, 0..it.partitions)))
        }
        Some(topics) => Vec::from_iter(topics.iter().filter_map(|asked| {
            ongoing(image, image.topic(&asked.name)?, asked.partition_indexes.iter().copied())
        })),
    };
    ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
}

fn ongoing(
    image: &Image,
    topic: &Topic,
    indexes: impl Iterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let ids = |nodes: Vec<i32>| nodes.into_iter().map(BrokerId).collect();
    let partitions = Vec::from_iter(indexes.filter_map(|index| {
        let Reassignment { replicas, adding, removing } = reassignment(image, topic, index)?;
        let partition = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(ids(replicas))
            .with_adding_replicas(ids(adding))
            .with_removing_replicas(ids(removing));
        Some(partition)
    }));
    (!partitions.is_empty()).then(|| {
        let name = TopicName(topic.name.to_string().into());
        OngoingTopicReassignment::default().with_name(name).with_partitions(partitions)
    })
}
