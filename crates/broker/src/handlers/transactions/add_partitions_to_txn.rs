//! AddPartitionsToTxn: adds partitions to a transaction, or only verifies that they are in it.

use std::ops::RangeInclusive;

use clattering_coordinator::PartitionSet;
use clattering_metadata::Operation::{ClusterAction, Write};
use clattering_metadata::Resource::{Cluster, Topic, TransactionalId};
use clattering_metadata::{CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use clattering_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use clattering_protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName,
};

use super::common::{fencing_code, id_and_epoch};
use crate::api::{
    Api, Authorized, Call, ErrorForm, Gate, SelectorKind, added, code_for, topic_denied,
};
use crate::services::faults::{RequestPart, Selector};

/// Older versions know a fenced producer's error by another name (KIP-588).
const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 2;
/// From here on AddPartitionsToTxn is for brokers, and names several transactions.
const FIRST_BATCHED_VERSION: i16 = 4;

impl Api for AddPartitionsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    /// All the partitions are added, or none.
    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        // These versions are for brokers.
        if gate.version >= 4 {
            let reply = AddPartitionsToTxnResponse::default().with_error_code(code_for(Cluster));
            let may = gate.rights.allows_or_logs(ClusterAction, Cluster);
            return if may { Ok(gate) } else { gate.reply(reply) };
        }
        let gate = gate.require(Write, |it| TransactionalId(&it.v3_and_below_transactional_id))?;
        let may_write = |name: &str| {
            ![CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE].contains(&name)
                && gate.rights.allows_or_logs(Write, Topic(name))
        };
        if gate.request.v3_and_below_topics.iter().all(|topic| may_write(&topic.name)) {
            return Ok(gate);
        }
        let mut reply = gate.request.refusal(gate.version, topic_denied());
        for topic in reply.results_by_topic_v3_and_below.iter_mut().filter(|it| may_write(&it.name))
        {
            let known = gate.rights.topics.named(&topic.name);
            for result in &mut topic.results_by_partition {
                let exists =
                    known.is_some_and(|it| it.metadata.has_partition(result.partition_index));
                let error = if exists {
                    ErrorCode::OperationNotAttempted
                } else {
                    ErrorCode::UnknownTopicOrPartition
                };
                result.partition_error_code = error.code();
            }
        }
        gate.reply(reply)
    }

    async fn handle(call: Call<'_>, request: Self) -> AddPartitionsToTxnResponse {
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
            let result = AddPartitionsToTxnResult::default()
                .with_topic_results(add(&call, &transaction).await);
            response
                .results_by_transaction
                .push(result.with_transactional_id(transaction.transactional_id));
        }
        response
    }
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
    let topics = call.topics();
    let exists = |name: &TopicName, index| {
        topics.named(name).is_some_and(|it| it.metadata.has_partition(index))
    };
    let outcome =
        if wanted.iter().all(|(name, indexes)| indexes.iter().all(|&index| exists(name, index))) {
            let producer = id_and_epoch(request.producer_id, request.producer_epoch);
            call.services
                .transactions
                .add_partitions(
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
                    .with_partition_error_code(error(name, index).map_or(0, |error| {
                        fencing_code(error, call.version >= FIRST_VERSION_WITH_FENCING_ERROR)
                    }))
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(name.clone())
                .with_results_by_partition(results.collect())
        });
    results.collect()
}

impl ErrorForm for AddPartitionsToTxnRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        let batched = self.transactions.iter().flat_map(|transaction| &transaction.topics);
        batched.chain(&self.v3_and_below_topics).any(|topic| {
            topic
                .partitions
                .iter()
                .any(|&it| selector.covers(RequestPart::partition(&topic.name, it)))
        })
    }

    fn refusal(&self, _: i16, code: i16) -> AddPartitionsToTxnResponse {
        let refuse = |topic: &AddPartitionsToTxnTopic| {
            let mut answer = AddPartitionsToTxnTopicResult::default().with_name(topic.name.clone());
            for &index in &topic.partitions {
                let result = added(&mut answer.results_by_partition);
                (result.partition_index, result.partition_error_code) = (index, code);
            }
            answer
        };
        let mut reply = AddPartitionsToTxnResponse::default();
        for transaction in &self.transactions {
            let result = added(&mut reply.results_by_transaction);
            result.transactional_id = transaction.transactional_id.clone();
            result.topic_results = transaction.topics.iter().map(refuse).collect();
        }
        reply.with_results_by_topic_v3_and_below(
            self.v3_and_below_topics.iter().map(refuse).collect(),
        )
    }
}
