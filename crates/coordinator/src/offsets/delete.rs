//! This module handles OffsetDelete and DeleteGroups, and drops the offsets of deleted topics.
//!
//! OffsetDelete cannot remove an offset while a member subscribes to its topic.

use std::collections::BTreeSet;

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition as PartitionResult, OffsetDeleteResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    GroupId, OffsetDeleteRequest, OffsetDeleteResponse, TopicName,
};

use super::belongs_to;
use crate::group::api::error_code;
use crate::group::context::Context;
use crate::group::groups::{Groups, check_group_id};
use crate::record::{CommittedOffset, OffsetKey, Record};

/// These are the topics that a group's members subscribe to, or `None` if the coordinator cannot
/// tell.
type Subscribed = Option<BTreeSet<TopicName>>;

pub(crate) fn delete_group(
    groups: &mut Groups,
    context: &mut Context,
    id: &GroupId,
) -> Result<(), ErrorCode> {
    if !groups.contains(id) {
        return Err(ErrorCode::GroupIdNotFound);
    }
    if groups.has_members(context, id) {
        return Err(ErrorCode::NonEmptyGroup);
    }
    remove_where(context, id, |_, _, _| true);
    context.holds.remove(id);
    context.set_pause(id, None);
    context.set_withheld(id, BTreeSet::new());
    groups.delete_membership(context, id);
    context.forget_writes(id);
    Ok(())
}

pub(crate) fn delete_offsets(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    request: &OffsetDeleteRequest,
) -> Result<OffsetDeleteResponse, ErrorCode> {
    let id = &request.group_id;
    check_group_id(id)?;
    if !groups.contains(id) || groups.is_share_group(id) {
        return Err(ErrorCode::GroupIdNotFound);
    }
    if groups.classic(id).is_some_and(|group| !group.is_empty() && !group.has_consumers()) {
        return Err(ErrorCode::NonEmptyGroup);
    }
    let subscribed = groups.get(id).and_then(|it| it.subscribed_topics(context, image));
    let mut to_delete = BTreeSet::new();
    let topics = request.topics.iter().map(|requested| {
        let name = &requested.name;
        let partitions = requested.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let outcome = if !image.topic(name).is_some_and(|topic| topic.has_partition(index)) {
                Err(ErrorCode::UnknownTopicOrPartition)
            } else if is_in_use(&subscribed, name) {
                Err(ErrorCode::GroupSubscribedToTopic)
            } else {
                to_delete.insert((name.clone(), index));
                Ok(())
            };
            PartitionResult::default()
                .with_partition_index(index)
                .with_error_code(error_code(&outcome))
        });
        TopicResult::default().with_name(name.clone()).with_partitions(partitions.collect())
    });
    let response = OffsetDeleteResponse::default().with_topics(topics.collect());
    remove_where(context, id, |name, index, _| to_delete.contains(&(name.clone(), index)));
    Ok(response)
}

pub(crate) fn drop_deleted_topics(context: &mut Context, image: &Image) {
    let is_deleted =
        |name: &TopicName, id| !image.topic(name).is_some_and(|topic| belongs_to(id, topic));
    let store = context.store();
    let affected = store.committers().of_topics(is_deleted).chain(store.pending().groups());
    for id in BTreeSet::from_iter(affected.cloned()) {
        remove_where(context, &id, |name, _, committed| is_deleted(name, committed.topic_id));
    }
}

pub(super) fn is_in_use(subscribed: &Subscribed, topic: &TopicName) -> bool {
    subscribed.as_ref().is_none_or(|topics| topics.contains(topic))
}

pub(super) fn remove_where(
    context: &mut Context,
    id: &GroupId,
    should_delete: impl Fn(&TopicName, i32, &CommittedOffset) -> bool,
) {
    let Some(offsets) = context.store().offsets(id) else { return };
    let pending = context.store().pending().of_group(id);
    let pending = pending.filter(|(key, offset)| should_delete(&key.topic, key.partition, offset));
    let mut keys: BTreeSet<_> = pending.map(|(key, _)| key.clone()).collect();
    for (topic, partitions) in offsets {
        for (&partition, committed) in partitions {
            if should_delete(topic, partition, committed) {
                keys.insert(OffsetKey { group_id: id.clone(), topic: topic.clone(), partition });
            }
        }
    }
    keys.into_iter().for_each(|key| context.write(Record::Offset(key, None)));
}
