//! WriteTxnMarkers, by which `kafka-transactions abort` ends a transaction on one partition.

use std::ops::RangeInclusive;

use clattering_log::ActiveProducer;
use clattering_metadata::Operation::{Alter, ClusterAction};
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use clattering_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use clattering_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use clattering_records::{Marker, ProducerEpoch, ProducerId};

use crate::api::{Api, Authorized, Call, ErrorForm, Gate, added};
use crate::services::faults::Selector;

impl Api for WriteTxnMarkersRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        match gate.rights.allows(ClusterAction, Cluster) {
            true => Ok(gate),
            false => gate.require(Alter, |_| Cluster),
        }
    }

    async fn handle(call: Call<'_>, request: Self) -> WriteTxnMarkersResponse {
        let mut response = WriteTxnMarkersResponse::default();
        for marker in request.markers {
            response.markers.push(write_marker(&call, marker).await);
        }
        response
    }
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
                    call.services
                        .transactions
                        .markers
                        .write_marker(&topic.name, index, marker, None)
                        .await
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
    let producers = call.topics().named(topic)?.partition(index).ok()?.log.active_producers();
    producers.into_iter().find(|it| it.id == producer)
}

impl ErrorForm for WriteTxnMarkersRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        selector.is_everything()
    }

    fn refusal(&self, _: i16, code: i16) -> WriteTxnMarkersResponse {
        let mut reply = WriteTxnMarkersResponse::default();
        for marker in &self.markers {
            let outcome = added(&mut reply.markers);
            outcome.producer_id = marker.producer_id;
            for topic in &marker.topics {
                let answer = added(&mut outcome.topics);
                answer.name = topic.name.clone();
                for &index in &topic.partition_indexes {
                    let result = added(&mut answer.partitions);
                    (result.partition_index, result.error_code) = (index, code);
                }
            }
        }
        reply
    }
}
