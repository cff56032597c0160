//! How offsets and groups end: by OffsetDelete, by DeleteGroups, with their topic, or of old age.
//!
//! An offset is safe from OffsetDelete and from expiry while a member subscribes to its topic.

use std::collections::BTreeSet;

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition as PartitionResult, OffsetDeleteResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    GroupId, OffsetDeleteRequest, OffsetDeleteResponse, TopicName,
};
use clattering_records::Timestamp;

use super::belongs_to;
use crate::api::error_code;
use crate::context::Context;
use crate::groups::{Groups, check_group_id};
use crate::record::{CommittedOffset, OffsetKey, Record};

/// The topics that a group's members subscribe to. `None` if they cannot be told.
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
    groups.dissolve(context, id);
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
    if !groups.contains(id) {
        return Err(ErrorCode::GroupIdNotFound);
    }
    if groups.classic.get(id).is_some_and(|group| !group.is_empty() && !group.has_consumers()) {
        return Err(ErrorCode::NonEmptyGroup);
    }
    let subscribed = subscribed(groups, context, image, id);
    let mut doomed = BTreeSet::new();
    let topics = request.topics.iter().map(|requested| {
        let name = &requested.name;
        let partitions = requested.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let outcome = if !image.topic(name).is_some_and(|topic| topic.has_partition(index)) {
                Err(ErrorCode::UnknownTopicOrPartition)
            } else if is_in_use(&subscribed, name) {
                Err(ErrorCode::GroupSubscribedToTopic)
            } else {
                doomed.insert((name.clone(), index));
                Ok(())
            };
            PartitionResult::default()
                .with_partition_index(index)
                .with_error_code(error_code(&outcome))
        });
        TopicResult::default().with_name(name.clone()).with_partitions(partitions.collect())
    });
    let response = OffsetDeleteResponse::default().with_topics(topics.collect());
    remove_where(context, id, |name, index, _| doomed.contains(&(name.clone(), index)));
    Ok(response)
}

pub(crate) fn drop_deleted_topics(context: &mut Context, image: &Image) {
    for id in context.store().group_ids() {
        remove_where(context, &id, |name, _, committed| {
            !image.topic(name).is_some_and(|topic| belongs_to(committed, topic))
        });
    }
}

/// Removes the offsets whose retention is over, and then each group that has nothing left.
///
/// What an open transaction may change stays. Retention counts from when a classic group lost its last
/// member, and otherwise from the commit.
pub(crate) fn expire(groups: &mut Groups, context: &mut Context, image: &Image) {
    let (now, retention) = (context.wall_time(), context.config.offsets_retention);
    for id in context.store().group_ids() {
        let subscribed = subscribed(groups, context, image, &id);
        let empty_since = context.store().empty_since(&id);
        let pending = context.store().pending().of_group(&id);
        let pending: BTreeSet<_> =
            pending.map(|(key, _)| (key.topic.clone(), key.partition)).collect();
        remove_where(context, &id, |name, index, committed| {
            let expiry = match committed.expire_timestamp {
                Timestamp::NONE => empty_since.unwrap_or(committed.commit_timestamp) + retention,
                chosen => chosen,
            };
            now >= expiry
                && !is_in_use(&subscribed, name)
                && !pending.contains(&(name.clone(), index))
        });
        let is_awaited = groups.classic.get(&id).is_some_and(|group| group.awaits_members());
        if !is_awaited
            && pending.is_empty()
            && context.store().offsets(&id).is_none_or(|offsets| offsets.is_empty())
        {
            // It is refused if the group has members.
            let _ = delete_group(groups, context, &id);
        }
    }
}

fn subscribed(groups: &Groups, context: &Context, image: &Image, id: &GroupId) -> Subscribed {
    match groups.consumer.get(id) {
        Some(group) => Some(group.subscribed_topics(context, image)),
        None => groups.classic.get(id)?.subscribed_topics(),
    }
}

fn is_in_use(subscribed: &Subscribed, topic: &TopicName) -> bool {
    subscribed.as_ref().is_none_or(|topics| topics.contains(topic))
}

fn remove_where(
    context: &mut Context,
    id: &GroupId,
    is_doomed: impl Fn(&TopicName, i32, &CommittedOffset) -> bool,
) {
    let Some(offsets) = context.store().offsets(id) else { return };
    let pending = context.store().pending().of_group(id);
    let pending = pending.filter(|(key, offset)| is_doomed(&key.topic, key.partition, offset));
    let mut keys: BTreeSet<_> = pending.map(|(key, _)| key.clone()).collect();
    for (topic, partitions) in offsets {
        for (&partition, committed) in partitions {
            if is_doomed(topic, partition, committed) {
                keys.insert(OffsetKey { group_id: id.clone(), topic: topic.clone(), partition });
            }
        }
    }
    keys.into_iter().for_each(|key| context.write(Record::Offset(key, None)));
}
