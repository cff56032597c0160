//! TxnOffsetCommit: an OffsetCommit that counts once its transaction commits.

use std::ops::RangeInclusive;

use clattering_coordinator::{FIRST_TXN_COMMIT_WITH_TOPIC_IDS, ProducerIdAndEpoch, Request};
use clattering_log::TransactionGuard;
use clattering_metadata::Operation::{Read, Write};
use clattering_metadata::Resource::{Group, TransactionalId};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use clattering_protocol::messages::{
    OffsetCommitRequest, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use clattering_records::TopicId;

use super::common::{id_and_epoch, offsets_partition};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_partition};
use crate::handlers::groups::forward::{expect_response, forward_to};
use crate::services::faults::RequestPart;
use crate::services::groups::CoordinatorRef;
use crate::storage::TopicRef;

const FIRST_VERSION_WITH_ABORTABLE_ERROR: i16 = 4;
/// Under KIP-890 the commit adds its partition to the transaction by itself.
const FIRST_VERSION_THAT_ADDS_PARTITIONS: i16 = 5;

by_partition!(TxnOffsetCommitRequest: topics[name, topic_id].partitions => topics.partitions,
    |request, topic, it, result| RequestPart::partition(&topic.name, it.partition_index).with_id(topic.topic_id).of_group(&request.group_id),
    result.partition_index = it.partition_index);

impl Api for TxnOffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const SELECTORS: &[SelectorKind] =
        &[SelectorKind::Group, SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Write, |it| TransactionalId(&it.transactional_id))?
            .require(Read, |it| Group(&it.group_id))?
            .require_of_each(Read)
    }

    async fn handle(call: Call<'_>, request: Self) -> TxnOffsetCommitResponse {
        let producer = id_and_epoch(request.producer_id, request.producer_epoch);
        let verified = verify(&call, &request, producer).await;
        let commit = plain_commit(request);
        let response = match verified {
            Ok((coordinator, guard)) => {
                forward_to(
                    &call,
                    Some(coordinator),
                    Request::CommitInTransaction(commit, producer),
                    Some(guard),
                )
                .await
            }
            Err(error) => Request::Commit(commit).error_response(call.version, error),
        };
        let known = call.topics();
        let topics = expect_response!(Commit, response).topics.into_iter().map(|topic| {
            let found = known.find(&match call.version {
                FIRST_TXN_COMMIT_WITH_TOPIC_IDS.. => TopicRef::Id(TopicId(topic.topic_id)),
                _ => TopicRef::Name(topic.name.clone()),
            });
            let partitions = topic.partitions.iter().map(|result| {
                let index = result.partition_index;
                // As in Kafka, an unknown partition is refused for that, whatever else is wrong.
                let code = match found.and_then(|topic| topic.leadership(index)) {
                    Err(unknown) if result.error_code != 0 => unknown.code(),
                    _ => result.error_code,
                };
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
                .with_topic_id(topic.topic_id)
        });
        TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }
}

/// Makes sure that the group's partition is in the transaction, so that it will get a marker.
async fn verify(
    call: &Call<'_>,
    request: &TxnOffsetCommitRequest,
    producer: ProducerIdAndEpoch,
) -> Result<(CoordinatorRef, TransactionGuard), ErrorCode> {
    if request.group_id.is_empty() {
        return Err(ErrorCode::InvalidGroupId);
    }
    let coordinator =
        call.services.groups.coordinators.of(&request.group_id).ok_or(ErrorCode::NotCoordinator)?;
    let guard = coordinator.partition.transaction_guard(producer.id, producer.epoch);
    if guard.is_open {
        return Ok((coordinator, guard));
    }
    let (partition, verify_only) =
        (offsets_partition(coordinator.index), call.version < FIRST_VERSION_THAT_ADDS_PARTITIONS);
    match call
        .services
        .transactions
        .add_partitions_anywhere(&request.transactional_id, producer, partition, verify_only)
        .await
    {
        Ok(missing) if missing.is_empty() => Ok((coordinator, guard)),
        Ok(_) if call.version >= FIRST_VERSION_WITH_ABORTABLE_ERROR => {
            Err(ErrorCode::TransactionAbortable)
        }
        Ok(_) => Err(ErrorCode::InvalidTxnState),
        Err(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch),
        Err(error) if error.is_retriable() || error == ErrorCode::ConcurrentTransactions => {
            Err(ErrorCode::CoordinatorNotAvailable)
        }
        Err(error) => Err(error),
    }
}

fn plain_commit(request: TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_committed_metadata(partition.committed_metadata)
        });
        OffsetCommitRequestTopic::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(request.group_id)
        .with_generation_id_or_member_epoch(request.generation_id_or_member_epoch)
        .with_member_id(request.member_id)
        .with_group_instance_id(request.group_instance_id)
        .with_topics(topics.collect())
}
