//! OffsetFetch, for one group.
//!
//! An unknown group, topic name or partition is no error: it has no offset. An unknown topic id is one.

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics as RequestTopic,
};
use clattering_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions as PartitionResult,
    OffsetFetchResponseTopics as TopicResult,
};
use clattering_records::Offset;

use super::{FIRST_VERSION_WITH_TOPIC_IDS, belongs_to};
use crate::context::Context;
use crate::record::CommittedOffset;
use crate::store::GroupOffsets;
use crate::{Caller, Response};

pub(crate) fn fetch(
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &OffsetFetchRequestGroup,
    require_stable: bool,
) {
    if let Some(state) = context.store().consumer(&request.group_id)
        && let Err(error) = state.admit_fetch(request.member_id.as_ref(), request.member_epoch)
    {
        let refusal = fail_fetch(nothing_committed(request), caller.version, error);
        return context.reply(caller.ticket, Response::FetchOffsets(refusal));
    }
    let none = GroupOffsets::new();
    let offsets = context.store().offsets(&request.group_id).unwrap_or(&none);
    let mut topics: Vec<_> = match &request.topics {
        Some(topics) => {
            topics.iter().map(|topic| fetch_topic(offsets, image, caller.version, topic)).collect()
        }
        None => fetch_all(offsets, image),
    };
    for TopicResult { name, partitions, .. } in topics.iter_mut().filter(|_| require_stable) {
        for result in partitions {
            if context.store().pending().contains(&request.group_id, name, result.partition_index) {
                let error = ErrorCode::UnstableOffsetCommit.code();
                *result = not_found(result.partition_index).with_error_code(error);
            }
        }
    }
    let response = Response::FetchOffsets(group_result(request, topics));
    context.reply_after(context.last_writes(&request.group_id).offsets, caller.ticket, response);
}

fn fetch_topic(
    offsets: &GroupOffsets,
    image: &Image,
    version: i16,
    requested: &RequestTopic,
) -> TopicResult {
    if version >= FIRST_VERSION_WITH_TOPIC_IDS && requested.name.is_empty() {
        let error = ErrorCode::UnknownTopicId.code();
        return topic_result(requested, |partition| not_found(partition).with_error_code(error));
    }
    let Some((topic, stored)) = image.topic(&requested.name).zip(offsets.get(&requested.name))
    else {
        return topic_result(requested, not_found);
    };
    topic_result(requested, |partition| match stored.get(&partition) {
        Some(committed) if belongs_to(committed, topic) => found(partition, committed),
        _ => not_found(partition),
    })
}

fn fetch_all(offsets: &GroupOffsets, image: &Image) -> Vec<TopicResult> {
    let results = offsets.iter().filter_map(|(name, stored)| {
        let topic = image.topic(name)?;
        let current = stored.iter().filter(|(_, committed)| belongs_to(committed, topic));
        let partitions = current.map(|(&partition, committed)| found(partition, committed));
        let result = TopicResult::default().with_name(name.clone()).with_topic_id(topic.id.0);
        Some(result.with_partitions(partitions.collect()))
    });
    results.filter(|result| !result.partitions.is_empty()).collect()
}

/// The reply of a group that has no offsets.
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

fn group_result(
    request: &OffsetFetchRequestGroup,
    topics: Vec<TopicResult>,
) -> OffsetFetchResponseGroup {
    OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone()).with_topics(topics)
}

fn topic_result(topic: &RequestTopic, look_up: impl Fn(i32) -> PartitionResult) -> TopicResult {
    TopicResult::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(topic.partition_indexes.iter().copied().map(look_up).collect())
}

fn found(partition: i32, committed: &CommittedOffset) -> PartitionResult {
    PartitionResult::default()
        .with_partition_index(partition)
        .with_committed_offset(committed.offset.0)
        .with_committed_leader_epoch(committed.leader_epoch.0)
        .with_metadata(Some(committed.metadata.clone()))
}

fn not_found(partition: i32) -> PartitionResult {
    PartitionResult::default().with_partition_index(partition).with_committed_offset(Offset::NONE.0)
}
