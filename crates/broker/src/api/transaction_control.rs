//! AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use clattering_coordinator::{Incarnation, PartitionSet, TransactionRequest};
use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use clattering_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use clattering_protocol::messages::{
    self, AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse, EndTxnRequest, EndTxnResponse, TopicName,
};
use clattering_records::{ProducerEpoch, ProducerId};

use super::Call;
use crate::transactions;

/// The same in all three APIs (KIP-588).
const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 2;
/// From here on AddPartitionsToTxn is for brokers, and names several transactions.
const FIRST_BATCHED_VERSION: i16 = 4;
/// KIP-890
const FIRST_BUMPING_VERSION: i16 = 5;

pub(super) fn incarnation(id: messages::ProducerId, epoch: i16) -> Incarnation {
    Incarnation { id: ProducerId(id.0), epoch: ProducerEpoch(epoch) }
}

/// Old clients know a fenced producer's error by another name.
pub(super) fn code_for(error: ErrorCode, knows_fencing: bool) -> i16 {
    match error {
        ErrorCode::ProducerFenced if !knows_fencing => ErrorCode::InvalidProducerEpoch.code(),
        other => other.code(),
    }
}

fn code(call: &Call<'_>, error: ErrorCode) -> i16 {
    code_for(error, call.version >= FIRST_VERSION_WITH_FENCING_ERROR)
}

pub(super) fn offsets_partition(index: i32) -> PartitionSet {
    [(TopicName(CONSUMER_OFFSETS.into()), [index].into())].into()
}

pub(super) async fn add_partitions(
    call: Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_BATCHED_VERSION {
        let only = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response.with_results_by_topic_v3_and_below(add(&call, &only).await);
    }
    for transaction in request.transactions {
        let result =
            AddPartitionsToTxnResult::default().with_topic_results(add(&call, &transaction).await);
        response
            .results_by_transaction
            .push(result.with_transactional_id(transaction.transactional_id));
    }
    response
}

/// Adds all the partitions or none.
async fn add(
    call: &Call<'_>,
    request: &AddPartitionsToTxnTransaction,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut wanted = PartitionSet::new();
    for topic in &request.topics {
        wanted.entry(topic.name.clone()).or_default().extend(&topic.partitions);
    }
    let topics = call.node.catalog.topics();
    let exists = |name: &TopicName, index| {
        topics.named(name).is_some_and(|it| it.metadata.has_partition(index))
    };
    let outcome =
        if wanted.iter().all(|(name, indexes)| indexes.iter().all(|&index| exists(name, index))) {
            let producer = incarnation(request.producer_id, request.producer_epoch);
            transactions::enlist(
                call.node,
                &request.transactional_id,
                producer,
                wanted.clone(),
                request.verify_only,
            )
            .await
        } else {
            Err(ErrorCode::OperationNotAttempted)
        };
    let error = |name: &TopicName, index| match &outcome {
        _ if !exists(name, index) => Some(ErrorCode::UnknownTopicOrPartition),
        Err(error) => Some(*error),
        Ok(missing) => {
            missing.get(name)?.contains(&index).then_some(ErrorCode::TransactionAbortable)
        }
    };
    let results =
        wanted.iter().filter(|(_, indexes)| !indexes.is_empty()).map(|(name, indexes)| {
            let results = indexes.iter().map(|&index| {
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(
                        error(name, index).map_or(0, |error| code(call, error)),
                    )
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(name.clone())
                .with_results_by_partition(results.collect())
        });
    results.collect()
}

pub(super) async fn add_offsets(
    call: Call<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let producer = incarnation(request.producer_id, request.producer_epoch);
    let outcome = async {
        // A producer looks for the group's coordinator only after this.
        call.node.host_internal_topic(CONSUMER_OFFSETS).await.map_err(|refusal| refusal.code)?;
        let topics = call.node.catalog.topics();
        let home = topics.coordinating(CONSUMER_OFFSETS, &request.group_id);
        let partition = offsets_partition(home.ok_or(ErrorCode::NotCoordinator)?.0);
        transactions::enlist(call.node, &request.transactional_id, producer, partition, false).await
    };
    let error_code = outcome.await.map_or_else(|error| code(&call, error), |_| 0);
    AddOffsetsToTxnResponse::default().with_error_code(error_code)
}

pub(super) async fn end(call: Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let end = |fresh| TransactionRequest::End {
        id: request.transactional_id.0.clone(),
        producer: incarnation(request.producer_id, request.producer_epoch),
        commit: request.committed,
        bumps_epoch: call.version >= FIRST_BUMPING_VERSION,
        fresh,
    };
    let response = EndTxnResponse::default();
    match transactions::renew(&call, end).await {
        Ok(next) => response.with_producer_id(next.id.0.into()).with_producer_epoch(next.epoch.0),
        Err(error) => response.with_error_code(code(&call, error)),
    }
}
