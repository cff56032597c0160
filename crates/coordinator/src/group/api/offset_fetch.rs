//! These functions build the parts of an OffsetFetch response, and its error forms.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics as RequestTopic,
};
use clattering_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions as PartitionResult,
    OffsetFetchResponseTopics as TopicResult,
};
use clattering_records::Offset;

use crate::record::CommittedOffset;

/// Returns the reply for a group that has no offsets.
pub(crate) fn nothing_committed(request: &OffsetFetchRequestGroup) -> OffsetFetchResponseGroup {
    let topics = request.topics.iter().flatten().map(|topic| topic_result(topic, not_found));
    group_result(request, topics.collect())
}

/// Puts `error` in place of the offsets. Below version 2 only partitions can carry one.
pub(crate) fn fail_fetch(
    mut response: OffsetFetchResponseGroup,
    version: i16,
    error: ErrorCode,
) -> OffsetFetchResponseGroup {
    if version >= 2 {
        return response.with_topics(Vec::new()).with_error_code(error.code());
    }
    for result in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        *result = not_found(result.partition_index).with_error_code(error.code());
    }
    response
}

pub(crate) fn group_result(
    request: &OffsetFetchRequestGroup,
    topics: Vec<TopicResult>,
) -> OffsetFetchResponseGroup {
    OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone()).with_topics(topics)
}

pub(crate) fn topic_result(
    topic: &RequestTopic,
    look_up: impl Fn(i32) -> PartitionResult,
) -> TopicResult {
    TopicResult::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(topic.partition_indexes.iter().copied().map(look_up).collect())
}

pub(crate) fn found(partition: i32, committed: &CommittedOffset) -> PartitionResult {
    PartitionResult::default()
        .with_partition_index(partition)
        .with_committed_offset(committed.offset.0)
        .with_committed_leader_epoch(committed.leader_epoch.0)
        .with_metadata(Some(committed.metadata.clone()))
}

pub(crate) fn not_found(partition: i32) -> PartitionResult {
    PartitionResult::default().with_partition_index(partition).with_committed_offset(Offset::NONE.0)
}
