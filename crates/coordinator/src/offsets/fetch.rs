//! This module handles one group of an OffsetFetch.
//!
//! An unknown group, topic name or partition is not an error: it has no offset. An unknown topic id
//! is an error.

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics as RequestTopic,
};
use clattering_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics as TopicResult;

use super::{FIRST_VERSION_WITH_TOPIC_IDS, belongs_to};
use crate::group::api::offset_fetch::{
    fail_fetch, found, group_result, not_found, nothing_committed, topic_result,
};
use crate::group::context::Context;
use crate::group::store::GroupOffsets;
use crate::{Caller, Response};

pub(crate) fn fetch(
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &OffsetFetchRequestGroup,
    require_stable: bool,
) {
    if let Some(state) = context.store().consumer(&request.group_id)
        && let Err(error) = state.validate_fetch(request.member_id.as_ref(), request.member_epoch)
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
        Some(committed) if belongs_to(committed.topic_id, topic) => found(partition, committed),
        _ => not_found(partition),
    })
}

fn fetch_all(offsets: &GroupOffsets, image: &Image) -> Vec<TopicResult> {
    let results = offsets.iter().filter_map(|(name, stored)| {
        let topic = image.topic(name)?;
        let current = stored.iter().filter(|(_, committed)| belongs_to(committed.topic_id, topic));
        let partitions = current.map(|(&partition, committed)| found(partition, committed));
        let result = TopicResult::default().with_name(name.clone()).with_topic_id(topic.id.0);
        Some(result.with_partitions(partitions.collect()))
    });
    results.filter(|result| !result.partitions.is_empty()).collect()
}
