//! ListOffsets: the ends of a partition, and look-up by time.

use std::ops::RangeInclusive;

use clattering_log::{Partition, ReadError, TimestampMatch, View};
use clattering_metadata::Operation::Describe;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use clattering_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use clattering_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use clattering_records::{LeaderEpoch, Offset, Timestamp};
use indexmap::IndexMap;

use super::READ_COMMITTED;
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_partition};
use crate::runtime::blocking;
use crate::services::faults::RequestPart;
use crate::storage::{HostedPartition, TopicRef, Topics, read_error_code};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

by_partition!(ListOffsetsRequest: topics[name].partitions => topics.partitions,
    |_request, topic, it, result| RequestPart::partition(&topic.name, it.partition_index),
    result.partition_index = it.partition_index);

impl Api for ListOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=11;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(Describe)
    }

    async fn handle(call: Call<'_>, request: Self) -> ListOffsetsResponse {
        let topics = call.topics();
        let mut response = ListOffsetsResponse::default();
        for topic in request.topics {
            let answer = answer_topic(&topics, topic, call.version, request.isolation_level).await;
            note_answer(&call, &topics, &answer);
            response.topics.push(answer);
        }
        response
    }
}

/// Remembers where a consumer without a commit begins, in case its group is paused.
fn note_answer(call: &Call<'_>, topics: &Topics, answer: &ListOffsetsTopicResponse) {
    let Some(topic) = topics.named(&answer.name) else { return };
    let (now, client) = (call.env.clock.monotonic(), (&*call.client_id, call.client.peer.ip()));
    for it in answer.partitions.iter().filter(|it| it.offset >= 0) {
        let key = (topic.metadata.id, it.partition_index);
        call.services.groups.listed_offsets.note(now, key, client, Offset(it.offset));
    }
}

async fn answer_topic(
    topics: &Topics,
    topic: ListOffsetsTopic,
    version: i16,
    isolation_level: i8,
) -> ListOffsetsTopicResponse {
    // A partition that is named twice gets one refusal.
    let mut distinct = IndexMap::new();
    for asked in &topic.partitions {
        distinct
            .entry(asked.partition_index)
            .and_modify(|once| *once = None)
            .or_insert(Some(asked));
    }
    let name = TopicRef::Name(topic.name.clone());
    let mut partitions = Vec::new();
    for (index, asked) in distinct {
        let found = match asked {
            Some(asked) => find(topics, &name, asked, version, isolation_level).await,
            None => Err(ErrorCode::InvalidRequest),
        };
        let response = ListOffsetsPartitionResponse::default().with_partition_index(index);
        partitions.push(match found {
            Ok(Some(found)) => response
                .with_offset(found.offset.0)
                .with_timestamp(found.timestamp.0)
                .with_leader_epoch(if version >= 4 { found.leader_epoch.0 } else { -1 }),
            Ok(None) => response,
            Err(error) => response.with_error_code(error.code()),
        });
    }
    ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(partitions)
}

async fn find(
    topics: &Topics,
    topic: &TopicRef,
    asked: &ListOffsetsPartition,
    version: i16,
    isolation_level: i8,
) -> Result<Option<TimestampMatch>, ErrorCode> {
    let is_served = match asked.timestamp {
        EARLIEST.. => true,
        MAX_TIMESTAMP => version >= 7,
        EARLIEST_LOCAL => version >= 8,
        LATEST_TIERED => version >= 9,
        EARLIEST_PENDING_UPLOAD => version >= 11,
        _ => false,
    };
    if !is_served {
        return Err(ErrorCode::UnsupportedVersion);
    }
    let partition = topics.find(topic)?.partition(asked.partition_index)?;
    partition.check_leader(LeaderEpoch(asked.current_leader_epoch))?;
    let view = partition.log.view();
    let view = if isolation_level == READ_COMMITTED { view.committed() } else { view };
    let at = |offset: Offset, leader_epoch| {
        Ok(Some(TimestampMatch { offset, timestamp: Timestamp::NONE, leader_epoch }))
    };
    match asked.timestamp {
        LATEST => at(view.high_watermark, partition.leadership.epoch),
        EARLIEST | EARLIEST_LOCAL => at(
            view.log_start,
            partition.log.epoch_at(view.log_start).unwrap_or(partition.leadership.epoch),
        ),
        LATEST_TIERED | EARLIEST_PENDING_UPLOAD => Ok(None),
        MAX_TIMESTAMP => search(partition, view, Partition::find_max_timestamp).await,
        time => search(partition, view, move |log| log.find_timestamp(Timestamp(time))).await,
    }
}

async fn search(
    partition: &HostedPartition,
    view: View,
    find: impl FnOnce(&Partition) -> Result<Option<TimestampMatch>, ReadError> + Send + 'static,
) -> Result<Option<TimestampMatch>, ErrorCode> {
    let log = partition.log.clone();
    let found = blocking(move || find(&log)).await.map_err(read_error_code)?;
    Ok(found.filter(|found| found.offset < view.high_watermark))
}
