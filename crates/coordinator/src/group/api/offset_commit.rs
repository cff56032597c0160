//! These functions build the parts of an OffsetCommit response, and its error forms.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition as Partition, OffsetCommitRequestTopic as RequestTopic,
};
use clattering_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition as PartitionResult, OffsetCommitResponseTopic as TopicResult,
};
use clattering_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::error_code;

/// Returns the reply that refuses every partition of `request`.
pub(crate) fn commit_error(
    request: &OffsetCommitRequest,
    error: ErrorCode,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| refuse(topic, &topic.partitions, error));
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// Replaces every success in `response` with `error`.
pub(crate) fn fail_commit(
    mut response: OffsetCommitResponse,
    error: ErrorCode,
) -> OffsetCommitResponse {
    let results = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    for result in results.filter(|result| result.error_code == 0) {
        result.error_code = error.code();
    }
    response
}

pub(crate) fn refuse<'a>(
    topic: &RequestTopic,
    partitions: impl IntoIterator<Item = &'a Partition>,
    error: ErrorCode,
) -> TopicResult {
    let results = partitions.into_iter().map(|partition| partition_result(partition, Err(error)));
    topic_result(topic, results.collect())
}

pub(crate) fn topic_result(topic: &RequestTopic, partitions: Vec<PartitionResult>) -> TopicResult {
    TopicResult::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(partitions)
}

pub(crate) fn partition_result(
    partition: &Partition,
    outcome: Result<(), ErrorCode>,
) -> PartitionResult {
    PartitionResult::default()
        .with_partition_index(partition.partition_index)
        .with_error_code(error_code(&outcome))
}
