//! ListTransactions and DescribeTransactions, and the WriteTxnMarkers by which
//! `kafka-transactions abort` ends a transaction on one partition.

use clattering_coordinator::{TransactionRequest, TransactionResponse};
use clattering_log::ActiveProducer;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_transactions_response::TransactionState;
use clattering_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use clattering_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use clattering_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest,
    ListTransactionsResponse, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use clattering_records::{Marker, ProducerEpoch, ProducerId};
use indexmap::IndexSet;

use super::Call;
use crate::transactions;

pub(super) async fn list(
    call: Call<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let mut all = ListTransactionsResponse::default();
    let shards = match call.node.transactions.for_listing(call.node).await {
        Ok(shards) => shards,
        Err(error) => return all.with_error_code(error.code()),
    };
    for shard in &shards {
        match transactions::ask_shard(
            call.node,
            &call.client.leaving,
            shard,
            TransactionRequest::List(request.clone()),
        )
        .await
        {
            Ok(TransactionResponse::Listed(part)) => {
                all.unknown_state_filters = part.unknown_state_filters;
                all.transaction_states.extend(part.transaction_states);
            }
            Ok(other) => unreachable!("ListTransactions was answered with {other:?}"),
            Err(error) => return ListTransactionsResponse::default().with_error_code(error.code()),
        }
    }
    all
}

pub(super) async fn describe(
    call: Call<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for id in request.transactional_ids.into_iter().collect::<IndexSet<_>>() {
        let described = transactions::ask(
            call.node,
            &call.client.leaving,
            TransactionRequest::Describe(id.0.clone()),
        )
        .await;
        response.transaction_states.push(match described {
            Ok(TransactionResponse::Described(state)) => state,
            Ok(other) => unreachable!("DescribeTransactions was answered with {other:?}"),
            Err(error) => {
                TransactionState::default().with_transactional_id(id).with_error_code(error.code())
            }
        });
    }
    response
}

pub(super) async fn write_markers(
    call: Call<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for marker in request.markers {
        response.markers.push(write_marker(&call, marker).await);
    }
    response
}

async fn write_marker(call: &Call<'_>, request: WritableTxnMarker) -> WritableTxnMarkerResult {
    let marker = Marker {
        producer_id: ProducerId(request.producer_id.0),
        producer_epoch: ProducerEpoch(request.producer_epoch),
        commit: request.transaction_result,
        coordinator_epoch: 0,
    };
    let mut result = WritableTxnMarkerResult::default().with_producer_id(request.producer_id);
    for topic in request.topics {
        let mut partitions = Vec::new();
        for index in topic.partition_indexes {
            let known = active_producer(call, &topic.name, index, marker.producer_id);
            // A later epoch than the partition has seen would fence the coordinator's own markers.
            let coordinator_epoch = known.as_ref().map_or(0, |it| it.coordinator_epoch.max(0));
            let marker = Marker { coordinator_epoch, ..marker };
            // Under KIP-890 a marker raises the epoch, so one that does not is late (KIP-1228).
            let is_late = request.transaction_version >= 2
                && marker.producer_epoch.0 < i16::MAX
                && known
                    .is_some_and(|it| it.open_since.is_some() && it.epoch == marker.producer_epoch);
            let outcome = match is_late {
                true => Err(ErrorCode::InvalidProducerEpoch),
                false => {
                    transactions::write_marker(call.node, &topic.name, index, marker, None).await
                }
            };
            let partition = WritableTxnMarkerPartitionResult::default().with_partition_index(index);
            partitions
                .push(partition.with_error_code(outcome.map_or_else(|error| error.code(), |()| 0)));
        }
        let topic = WritableTxnMarkerTopicResult::default().with_name(topic.name);
        result.topics.push(topic.with_partitions(partitions));
    }
    result
}

fn active_producer(
    call: &Call<'_>,
    topic: &str,
    index: i32,
    producer: ProducerId,
) -> Option<ActiveProducer> {
    let producers =
        call.node.catalog.topics().named(topic)?.partition(index).ok()?.log.active_producers();
    producers.into_iter().find(|it| it.id == producer)
}
