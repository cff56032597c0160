//! OffsetCommit and TxnOffsetCommit.
//!
//! As in Kafka, unknown topics and partitions are refused before the group is asked, and they come
//! first in the reply. All other partitions share the group's verdict and one batch.

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition as Partition, OffsetCommitRequestTopic as RequestTopic,
};
use clattering_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition as PartitionResult, OffsetCommitResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, TopicName,
};
use clattering_protocol::{ErrorCode, owned};
use clattering_records::{LeaderEpoch, Offset, Timestamp, TopicId};
use indexmap::IndexMap;

use super::{FIRST_TXN_COMMIT_WITH_TOPIC_IDS, FIRST_VERSION_WITH_TOPIC_IDS};
use crate::api::error_code;
use crate::classic::ClassicGroup;
use crate::context::Context;
use crate::groups::Groups;
use crate::partition;
use crate::record::{CommittedOffset, MAX_STRING_BYTES, OffsetKey, Record};
use crate::{Caller, GroupConfig, Incarnation, Response};

/// What one offset takes in a batch, apart from its group id, topic name and metadata.
const RECORD_OVERHEAD_BYTES: usize = 60;

/// The partitions that exist, out of one topic of a request.
struct Known<'a> {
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
    producer: Option<Incarnation>,
) {
    let first_by_id = if producer.is_some() {
        FIRST_TXN_COMMIT_WITH_TOPIC_IDS
    } else {
        FIRST_VERSION_WITH_TOPIC_IDS
    };
    let (known, unknown) = sort_out(image, request, caller.version >= first_by_id);
    let verdict = match producer {
        _ if known.is_empty() => Ok(()),
        Some(_) => check_transactional_committer(groups, context, caller.version, request, &known),
        None => check_committer(groups, context, caller.version, request, &known),
    };
    let verdict = verdict.and_then(|()| check_size(&context.config, request, &known));
    let group_id = GroupId(owned(&request.group_id));
    let mut results = Vec::new();
    let (mut wrote, was_admitted) = (false, verdict.is_ok() && !known.is_empty());
    for Known { requested, topic, partitions } in known {
        let name = TopicName(owned(&requested.name));
        let mut result = topic_result(requested, Vec::new());
        for partition in partitions {
            let outcome = verdict.and_then(|()| check_metadata(&context.config, partition));
            if outcome.is_ok() {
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
        groups.classic.insert(group_id.clone(), ClassicGroup::new(group_id));
    } else if was_admitted && !groups.contains(&group_id) {
        // As in Kafka, the group exists even though each of its offsets was refused.
        groups.classic.insert(group_id.clone(), ClassicGroup::create(context, &group_id));
    }
    let response = OffsetCommitResponse::default().with_topics(merge(unknown, results));
    let after = context.last_batch().filter(|_| wrote);
    context.reply_after(after, caller.ticket, Response::Commit(response));
}

/// Splits a request into the partitions that exist and the refusals of those that do not.
fn sort_out<'a>(
    image: &'a Image,
    request: &'a OffsetCommitRequest,
    is_by_id: bool,
) -> (Vec<Known<'a>>, Vec<TopicResult>) {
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
            known.push(Known { requested, topic, partitions });
        }
    }
    (known, unknown)
}

fn check_committer(
    groups: &Groups,
    context: &mut Context,
    version: i16,
    request: &OffsetCommitRequest,
    known: &[Known<'_>],
) -> Result<(), ErrorCode> {
    let generation = request.generation_id_or_member_epoch;
    if let Some(state) = context.store().consumer(&request.group_id) {
        let partitions = known.iter().flat_map(|Known { topic, partitions, .. }| {
            let indexes = partitions.iter().map(|asked| asked.partition_index);
            indexes.map(|index| partition::Partition { topic: topic.id, index })
        });
        return state.admit_commit(&request.member_id, generation, version, partitions);
    }
    match groups.classic.get(&request.group_id) {
        Some(group) => {
            let instance_id = request.group_instance_id.as_ref();
            group.admit_commit(context, &request.member_id, instance_id, generation)
        }
        None if request.group_id.len() > MAX_STRING_BYTES => Err(ErrorCode::InvalidGroupId),
        // A client that assigns partitions by itself uses a group only to keep offsets.
        None if generation < 0 => Ok(()),
        None if version >= 9 => Err(ErrorCode::GroupIdNotFound),
        None => Err(ErrorCode::IllegalGeneration),
    }
}

/// A producer need not name a member. If it does, that fences a zombie consumer (KIP-447), but a
/// rebalance in progress is no obstacle.
fn check_transactional_committer(
    groups: &Groups,
    context: &mut Context,
    version: i16,
    request: &OffsetCommitRequest,
    known: &[Known<'_>],
) -> Result<(), ErrorCode> {
    let OffsetCommitRequest { group_id, member_id, group_instance_id, .. } = request;
    let generation = request.generation_id_or_member_epoch;
    let is_anonymous = generation < 0 && member_id.is_empty() && group_instance_id.is_none();
    match groups.classic.get(group_id) {
        _ if is_anonymous && groups.contains(group_id) => Ok(()),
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
    known: &[Known<'_>],
) -> Result<(), ErrorCode> {
    let mut bytes: usize = 0;
    for Known { topic, partitions, .. } in known {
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

/// The reply that refuses every partition of `request`.
pub(crate) fn commit_error(
    request: &OffsetCommitRequest,
    error: ErrorCode,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| refuse(topic, &topic.partitions, error));
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// Withdraws every success from `response`.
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

fn refuse<'a>(
    topic: &RequestTopic,
    partitions: impl IntoIterator<Item = &'a Partition>,
    error: ErrorCode,
) -> TopicResult {
    let results = partitions.into_iter().map(|partition| partition_result(partition, Err(error)));
    topic_result(topic, results.collect())
}

fn topic_result(topic: &RequestTopic, partitions: Vec<PartitionResult>) -> TopicResult {
    TopicResult::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(partitions)
}

fn partition_result(partition: &Partition, outcome: Result<(), ErrorCode>) -> PartitionResult {
    PartitionResult::default()
        .with_partition_index(partition.partition_index)
        .with_error_code(error_code(&outcome))
}
