//! OffsetForLeaderEpoch: where an epoch ended, by which consumers detect a truncated log.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::{ClusterAction, Describe};
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use clattering_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use clattering_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use clattering_records::LeaderEpoch;

use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_partition};
use crate::services::faults::RequestPart;
use crate::storage::{TopicRef, Topics};

by_partition!(OffsetForLeaderEpochRequest: topics[topic].partitions => topics.partitions,
    |_request, topic, it, result| RequestPart::partition(&topic.topic, it.partition),
    result.partition = it.partition);

impl Api for OffsetForLeaderEpochRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=4;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        match gate.rights.allows(ClusterAction, Cluster) {
            true => Ok(gate),
            false => gate.require_of_each(Describe),
        }
    }

    async fn handle(call: Call<'_>, request: Self) -> OffsetForLeaderEpochResponse {
        let topics = call.topics();
        let results = request.topics.into_iter().map(|topic| {
            let name = TopicRef::Name(topic.topic.clone());
            let partitions = topic.partitions.iter().map(|asked| {
                epoch_end(&topics, &name, asked)
                    .unwrap_or_else(|error| EpochEndOffset::default().with_error_code(error.code()))
                    .with_partition(asked.partition)
            });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
        });
        OffsetForLeaderEpochResponse::default().with_topics(results.collect())
    }
}

fn epoch_end(
    topics: &Topics,
    topic: &TopicRef,
    asked: &OffsetForLeaderPartition,
) -> Result<EpochEndOffset, ErrorCode> {
    let led = topics.led(topic, asked.partition, LeaderEpoch(asked.current_leader_epoch))?;
    Ok(match led.epoch_end(LeaderEpoch(asked.leader_epoch)) {
        Some((epoch, end)) => {
            EpochEndOffset::default().with_leader_epoch(epoch.0).with_end_offset(end.0)
        }
        None => EpochEndOffset::default(),
    })
}
