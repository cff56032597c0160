//! DeleteRecords: moves the start of a partition forwards, for good.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Delete;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::delete_records_request::DeleteRecordsPartition;
use clattering_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use clattering_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use clattering_records::Offset;

use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_partition};
use crate::runtime::blocking;
use crate::services::Services;
use crate::services::faults::RequestPart;
use crate::storage::{Topics, read_error_code};

const HIGH_WATERMARK: i64 = -1;

by_partition!(DeleteRecordsRequest: topics[name].partitions => topics.partitions,
    |_request, topic, it, result| RequestPart::partition(&topic.name, it.partition_index),
    (result.partition_index, result.low_watermark) = (it.partition_index, -1));

impl Api for DeleteRecordsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(Delete)
    }

    async fn handle(call: Call<'_>, request: Self) -> DeleteRecordsResponse {
        let topics = call.topics();
        let mut response = DeleteRecordsResponse::default();
        for topic in request.topics {
            let mut results = Vec::new();
            for asked in &topic.partitions {
                let result = DeleteRecordsPartitionResult::default()
                    .with_partition_index(asked.partition_index);
                results.push(match delete(call.services, &topics, &topic.name, asked).await {
                    Ok(start) => result.with_low_watermark(start.0),
                    Err(error) => {
                        result.with_low_watermark(Offset::NONE.0).with_error_code(error.code())
                    }
                });
            }
            response.topics.push(
                DeleteRecordsTopicResult::default().with_name(topic.name).with_partitions(results),
            );
        }
        response
    }
}

async fn delete(
    services: &Services,
    topics: &Topics,
    name: &str,
    asked: &DeleteRecordsPartition,
) -> Result<Offset, ErrorCode> {
    let topic = topics.named(name).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    let partition = topic.partition(asked.partition_index)?;
    let log = partition.log.clone();
    if !partition.is_led() {
        return Err(ErrorCode::NotLeaderOrFollower);
    }
    if topic.metadata.is_internal() {
        return Err(ErrorCode::InvalidTopicException);
    }
    if topic.config.compacted && !topic.config.deletes {
        return Err(ErrorCode::PolicyViolation);
    }
    let before = match asked.offset {
        HIGH_WATERMARK => log.view().high_watermark,
        ..HIGH_WATERMARK => return Err(ErrorCode::OffsetOutOfRange),
        offset => Offset(offset),
    };
    if let Some(cluster) = &services.peers.cluster {
        if before > log.view().high_watermark {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        cluster
            .trim(topic.shard_of(asked.partition_index), &log, before)
            .await
            .map_err(|_| ErrorCode::NotLeaderOrFollower)?;
        return Ok(log.view().log_start);
    }
    blocking(move || log.delete_records(before)).await.map_err(read_error_code)
}
