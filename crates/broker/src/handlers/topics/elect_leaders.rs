//! ElectLeaders: hands partitions to their preferred leaders. The rest of each shard goes with them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Refusal;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::elect_leaders_request::TopicPartitions;
use clattering_protocol::messages::elect_leaders_response::{
    PartitionResult, ReplicaElectionResult,
};
use clattering_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};
use futures_util::future::join_all;

use super::REFUSED;
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, SelectorKind};
use crate::services::faults::{RequestPart, Selector};
use crate::services::peers::Election;
use crate::storage::Topics;

impl Api for ElectLeadersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> ElectLeadersResponse {
        let fail = |code, message| failure(&request, call.version, &Refusal::new(code, message));
        let election = match request.election_type {
            0 => Election::Preferred,
            1 => Election::Unclean,
            other => {
                return fail(ErrorCode::InvalidRequest, format!("Unknown election type {other}"));
            }
        };
        let peers = &call.services.peers;
        if let Err(cause) = peers.check_majority().await {
            return fail(ErrorCode::RequestTimedOut, format!("Nothing was elected: {cause}."));
        }
        let (topics, is_for_all) = (call.topics(), request.topic_partitions.is_none());
        let asked = request.topic_partitions.unwrap_or_else(|| every_partition(&topics));
        let shards = BTreeSet::from_iter(asked.iter().flat_map(|topic| {
            topic.partitions.iter().filter_map(|&it| shard_of(&topics, &topic.topic, it).ok())
        }));
        let elect = |shard| async move { (shard, peers.elect(shard, election).await) };
        let outcomes = BTreeMap::from_iter(join_all(shards.into_iter().map(elect)).await);
        let mut results =
            answer(&asked, |name, index| outcomes[&shard_of(&topics, name, index)?].clone());
        if is_for_all {
            let is_news =
                |it: &PartitionResult| it.error_code != ErrorCode::ElectionNotNeeded.code();
            results.iter_mut().for_each(|topic| topic.partition_result.retain(is_news));
        }
        ElectLeadersResponse::default().with_replica_election_results(results)
    }
}

fn every_partition(topics: &Topics) -> Vec<TopicPartitions> {
    Vec::from_iter(topics.all().map(|topic| {
        let indexes = (0..topic.metadata.partitions).collect();
        TopicPartitions::default().with_topic(topic.wire_name.clone()).with_partitions(indexes)
    }))
}

fn shard_of(topics: &Topics, name: &str, index: i32) -> Result<usize, Refusal> {
    let unknown = |message| Refusal::new(ErrorCode::UnknownTopicOrPartition, message);
    let topic = topics.named(name).ok_or_else(|| unknown(format!("No such topic as {name}")))?;
    if !topic.metadata.has_partition(index) {
        return Err(unknown(format!("No such partition as {name}-{index}")));
    }
    Ok(topic.shard_of(index))
}

fn answer(
    asked: &[TopicPartitions],
    outcome_of: impl Fn(&str, i32) -> Result<(), Refusal>,
) -> Vec<ReplicaElectionResult> {
    Vec::from_iter(asked.iter().map(|TopicPartitions { topic, partitions, .. }| {
        let results = partitions.iter().map(|&index| {
            let refusal = outcome_of(topic, index).err();
            PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(refusal.as_ref().map_or(0, |it| it.code.code()))
                .with_error_message(refusal.map(|it| it.message.into()))
        });
        ReplicaElectionResult::default()
            .with_topic(topic.clone())
            .with_partition_result(results.collect())
    }))
}

/// As in Kafka, the request fails as a whole, and each partition that it names repeats the error.
fn failure(request: &ElectLeadersRequest, version: i16, refusal: &Refusal) -> ElectLeadersResponse {
    let asked = request.topic_partitions.as_deref().unwrap_or_default();
    ElectLeadersResponse::default()
        .with_error_code(if version >= 1 { refusal.code.code() } else { 0 })
        .with_replica_election_results(answer(asked, |_, _| Err(refusal.clone())))
}

impl ErrorForm for ElectLeadersRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        let Some(topics) = &self.topic_partitions else { return true };
        topics.iter().any(|TopicPartitions { topic, partitions, .. }| {
            partitions.iter().any(|&index| selector.covers(RequestPart::partition(topic, index)))
        })
    }

    /// Version 0 has errors only for the partitions that the request names.
    fn can_show(&self, version: i16, _: i16) -> bool {
        version >= 1 || self.topic_partitions.is_some()
    }

    fn refusal(&self, version: i16, code: i16) -> ElectLeadersResponse {
        let code = ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError);
        failure(self, version, &Refusal::new(code, REFUSED))
    }
}
