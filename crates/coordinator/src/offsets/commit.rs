//! This module handles OffsetCommit and TxnOffsetCommit.
//!
//! As in Kafka, unknown topics and partitions are refused before the group is checked, and they
//! come first in the reply. All other partitions share the result of that check, and are written in
//! one batch.
//!
//! A commit that would undo a live reset or a skip is acknowledged but not stored, as if it had come
//! just before the move. Any error would be raised in the application. A transaction gets
//! ILLEGAL_GENERATION instead, which makes its producer abort it, so that its output goes too.

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition as Partition, OffsetCommitRequestTopic as RequestTopic,
};
use clattering_protocol::messages::offset_commit_response::OffsetCommitResponseTopic as TopicResult;
use clattering_protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, TopicName,
};
use clattering_protocol::{ErrorCode, owned};
use clattering_records::{LeaderEpoch, Offset, Timestamp, TopicId};
use indexmap::IndexMap;

use super::late_commit::late_partitions;
use super::{FIRST_TXN_COMMIT_WITH_TOPIC_IDS, FIRST_VERSION_WITH_TOPIC_IDS};
use crate::common::partition;
use crate::common::planted_bugs::plant_bug;
use crate::group::api::offset_commit::{partition_result, refuse, topic_result};
use crate::group::classic::ClassicGroup;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::record::{CommittedOffset, MAX_STRING_BYTES, OffsetKey, Record};
use crate::{Caller, GroupConfig, ProducerIdAndEpoch, Response};

/// One offset takes this much in a batch, apart from its group id, topic name and metadata.
const RECORD_OVERHEAD_BYTES: usize = 60;

/// These partitions of one requested topic exist.
struct KnownPartitions<'a> {
    requested: &'a RequestTopic,
    topic: &'a Topic,
    partitions: Vec<&'a Partition>,
}

pub(crate) fn commit(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &OffsetCommitRequest,
    producer: Option<ProducerIdAndEpoch>,
) {
    let first_by_id = if producer.is_some() {
        FIRST_TXN_COMMIT_WITH_TOPIC_IDS
    } else {
        FIRST_VERSION_WITH_TOPIC_IDS
    };
    let (known, unknown) = split_known(image, request, caller.version >= first_by_id);
    let validation = match producer {
        _ if known.is_empty() => Ok(()),
        Some(_) => check_transactional_committer(groups, context, caller.version, request, &known),
        None => check_committer(groups, context, caller.version, request, &known),
    };
    let validation = validation.and_then(|()| check_size(&context.config, request, &known));
    let late = |KnownPartitions { requested, partitions, .. }: &KnownPartitions<'_>| {
        let indexes = partitions.iter().map(|asked| asked.partition_index);
        late_partitions(groups, context, image, request, &requested.name, indexes)
    };
    let late: Vec<_> = known.iter().map(late).collect();
    let must_abort = producer.is_some() && late.iter().any(|indexes| !indexes.is_empty());
    let validation =
        validation.and(if must_abort { Err(ErrorCode::IllegalGeneration) } else { Ok(()) });
    let group_id = GroupId(owned(&request.group_id));
    let mut results = Vec::with_capacity(known.len());
    let (mut wrote, was_admitted) = (false, validation.is_ok() && !known.is_empty());
    for (KnownPartitions { requested, topic, partitions }, late) in known.into_iter().zip(late) {
        let name = TopicName(owned(&requested.name));
        let mut result = topic_result(requested, Vec::with_capacity(partitions.len()));
        for partition in partitions {
            let outcome = validation.and_then(|()| check_metadata(&context.config, partition));
            if outcome.is_ok() && !late.contains(&partition.partition_index) {
                let key = OffsetKey {
                    group_id: group_id.clone(),
                    topic: name.clone(),
                    partition: partition.partition_index,
                };
                let value =
                    to_store(context.wall_time(), request.retention_time_ms, topic, partition);
                match producer {
                    Some(producer) => context.write_pending(producer, key, value),
                    None => context.write(Record::Offset(key, Some(value))),
                }
                wrote = true;
            }
            result.partitions.push(partition_result(partition, outcome));
        }
        results.push(result);
    }
    if wrote && !groups.contains(&group_id) {
        groups.insert(group_id.clone(), Group::Classic(ClassicGroup::new(group_id).into()));
    } else if was_admitted && !groups.contains(&group_id) {
        // As in Kafka, the group exists even though each of its offsets was refused.
        let group = ClassicGroup::create(context, &group_id);
        groups.insert(group_id, Group::Classic(group.into()));
    }
    let response = OffsetCommitResponse::default().with_topics(merge(unknown, results));
    let after = context.last_batch().filter(|_| wrote);
    plant_bug!("commit-acked-before-durable", after = None);
    context.reply_after(after, caller.ticket, Response::Commit(response));
}

/// Splits a request into the partitions that exist and the refusals of those that do not.
fn split_known<'a>(
    image: &'a Image,
    request: &'a OffsetCommitRequest,
    is_by_id: bool,
) -> (Vec<KnownPartitions<'a>>, Vec<TopicResult>) {
    let absent =
        if is_by_id { ErrorCode::UnknownTopicId } else { ErrorCode::UnknownTopicOrPartition };
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for requested in &request.topics {
        let Some(topic) = image.topic(&requested.name) else {
            unknown.push(refuse(requested, &requested.partitions, absent));
            continue;
        };
        let exists = |asked: &&Partition| topic.has_partition(asked.partition_index);
        let (partitions, missing): (Vec<_>, Vec<_>) = requested.partitions.iter().partition(exists);
        if !missing.is_empty() {
            unknown.push(refuse(requested, missing, ErrorCode::UnknownTopicOrPartition));
        }
        if !partitions.is_empty() {
            known.push(KnownPartitions { requested, topic, partitions });
        }
    }
    (known, unknown)
}

fn check_committer(
    groups: &Groups,
    context: &mut Context,
    version: i16,
    request: &OffsetCommitRequest,
    known: &[KnownPartitions<'_>],
) -> Result<(), ErrorCode> {
    let generation = request.generation_id_or_member_epoch;
    if groups.is_share_group(&request.group_id) {
        return Err(ErrorCode::GroupIdNotFound);
    }
    if let Some(state) = context.store().consumer(&request.group_id) {
        let partitions = known.iter().flat_map(|KnownPartitions { topic, partitions, .. }| {
            let indexes = partitions.iter().map(|asked| asked.partition_index);
            indexes.map(|index| partition::Partition { topic: topic.id, index })
        });
        return state.validate_commit(&request.member_id, generation, version, partitions);
    }
    match groups.classic(&request.group_id) {
        Some(group) => {
            let instance_id = request.group_instance_id.as_ref();
            group.validate_commit(context, &request.member_id, instance_id, generation)
        }
        None if request.group_id.len() > MAX_STRING_BYTES => Err(ErrorCode::InvalidGroupId),
        // A client that assigns partitions by itself uses a group only to keep offsets.
        None if generation < 0 => Ok(()),
        None if version >= 9 => Err(ErrorCode::GroupIdNotFound),
        None => Err(ErrorCode::IllegalGeneration),
    }
}

/// A producer need not name a member. If it does, the check fences a zombie consumer (KIP-447). A
/// rebalance in progress does not stop the commit.
fn check_transactional_committer(
    groups: &Groups,
    context: &mut Context,
    version: i16,
    request: &OffsetCommitRequest,
    known: &[KnownPartitions<'_>],
) -> Result<(), ErrorCode> {
    let OffsetCommitRequest { group_id, member_id, group_instance_id, .. } = request;
    let generation = request.generation_id_or_member_epoch;
    let is_anonymous = generation < 0 && member_id.is_empty() && group_instance_id.is_none();
    match groups.classic(group_id) {
        _ if is_anonymous && groups.contains(group_id) && !groups.is_share_group(group_id) => {
            Ok(())
        }
        Some(group) if generation >= 0 || !group.is_empty() => {
            group.current_member(member_id, group_instance_id.as_ref(), generation).map(drop)
        }
        _ => check_committer(groups, context, i16::MAX, request, known).map_err(
            |error| match error {
                ErrorCode::StaleMemberEpoch | ErrorCode::GroupIdNotFound
                    if version < FIRST_TXN_COMMIT_WITH_TOPIC_IDS =>
                {
                    ErrorCode::IllegalGeneration
                }
                other => other,
            },
        ),
    }
}

/// Each record repeats the group id, so a small request could otherwise ask for a huge batch.
fn check_size(
    config: &GroupConfig,
    request: &OffsetCommitRequest,
    known: &[KnownPartitions<'_>],
) -> Result<(), ErrorCode> {
    let mut bytes: usize = 0;
    for KnownPartitions { topic, partitions, .. } in known {
        let fixed = RECORD_OVERHEAD_BYTES + request.group_id.len() + topic.name.len();
        for partition in partitions.iter().filter(|asked| check_metadata(config, asked).is_ok()) {
            bytes = bytes.saturating_add(fixed + metadata(partition).len());
        }
    }
    if bytes > config.commit_max_bytes { Err(ErrorCode::InvalidCommitOffsetSize) } else { Ok(()) }
}

fn check_metadata(config: &GroupConfig, partition: &Partition) -> Result<(), ErrorCode> {
    let metadata = metadata(partition);
    let fits = metadata.len() <= MAX_STRING_BYTES
        && metadata.encode_utf16().count() <= config.offset_metadata_max_bytes;
    if fits { Ok(()) } else { Err(ErrorCode::OffsetMetadataTooLarge) }
}

fn metadata(partition: &Partition) -> &str {
    partition.committed_metadata.as_deref().unwrap_or_default()
}

fn to_store(
    now: Timestamp,
    retention_ms: i64,
    topic: &Topic,
    partition: &Partition,
) -> CommittedOffset {
    let committed = CommittedOffset {
        offset: Offset(partition.committed_offset),
        leader_epoch: LeaderEpoch(partition.committed_leader_epoch),
        metadata: metadata(partition).to_owned().into(),
        commit_timestamp: now,
        expire_timestamp: Timestamp::NONE,
        topic_id: topic.id,
        is_moved: false,
    };
    if retention_ms == -1 {
        return committed;
    }
    CommittedOffset {
        expire_timestamp: Timestamp(now.0.saturating_add(retention_ms)),
        leader_epoch: LeaderEpoch::NONE,
        topic_id: TopicId::NONE,
        ..committed
    }
}

/// Kafka joins the results of one topic only when it has refused something as unknown.
fn merge(unknown: Vec<TopicResult>, known: Vec<TopicResult>) -> Vec<TopicResult> {
    if unknown.is_empty() {
        return known;
    }
    let mut merged = IndexMap::new();
    for mut result in unknown.into_iter().chain(known) {
        let partitions = std::mem::take(&mut result.partitions);
        merged
            .entry((result.name.clone(), result.topic_id))
            .or_insert(result)
            .partitions
            .extend(partitions);
    }
    merged.into_values().collect()
}
