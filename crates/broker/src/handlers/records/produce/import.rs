//! The Produce request of `clattering import`, whose batches keep their offsets ([`IMPORT_TAG`]).
//!
//! The source has admitted these records, perhaps under other settings. So only their checksums and
//! headers are checked, and the topic's rules for producers do not apply.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use clattering_log::{Import, Partition, ReadError, ReadLimit};
use clattering_protocol::messages::produce_request::PartitionProduceData;
use clattering_protocol::messages::produce_response::{
    PartitionProduceResponse, TopicProduceResponse,
};
use clattering_protocol::messages::{ProduceRequest, ProduceResponse};
use clattering_protocol::{ErrorCode, IMPORT_TAG};
use clattering_records::{Batch, Codec, Offset, TimestampType, split};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{failure, find, rejected, writable};
use crate::api::Call;
use crate::runtime::blocking;
use crate::services::Services;
use crate::storage::{HostedTopic, read_error_code, write_error_code};

const ALL_REPLICAS: i16 = -1;
/// Offsets and producer ids must stay below this, so that those after them cannot overflow.
const MAX_NUMBER: i64 = 1 << 62;

type Refused = Box<PartitionProduceResponse>;
/// This resolves to the start of the log, once a partition's batches are durable.
type Finishing = BoxFuture<'static, Result<Offset, ErrorCode>>;

pub(super) fn is_import(request: &ProduceRequest) -> bool {
    request.unknown_tagged_fields.contains_key(&IMPORT_TAG)
}

/// Fails unless the log holds this very batch at `offset`. This call blocks.
///
/// A producer that got its id before an import may share that id with an imported producer. Its
/// sequence numbers then do not show that a batch is a retry. If the stored batch is gone, this fails
/// too, because a record that is stored twice is better than one that is lost.
pub(super) fn check_retry(log: &Partition, offset: Offset, batch: &Batch) -> Result<(), ErrorCode> {
    let stored = match log.locate(offset, ReadLimit { max_bytes: 0, at_least_one: true }) {
        Err(ReadError::OffsetOutOfRange(_)) => Bytes::new(),
        located => located.and_then(|it| Ok(it.read()?)).map_err(read_error_code)?,
    };
    let is_same = Batch::parse(&stored).is_ok_and(|stored| {
        stored.body() == batch.body()
            && (stored.max_timestamp() == batch.max_timestamp()
                || batch.timestamp_type() == TimestampType::LogAppendTime)
    });
    // After this error, the client raises its epoch and sends the batch again.
    if is_same { Ok(()) } else { Err(ErrorCode::OutOfOrderSequenceNumber) }
}

/// Queues the batches of each partition, and returns a future that waits for the response.
pub(super) async fn submit(
    call: Call<'_>,
    request: ProduceRequest,
) -> BoxFuture<'static, ProduceResponse> {
    let topics = call.topics();
    let mut submitted = Vec::new();
    for data in request.topic_data {
        let topic = find(&topics, call.version, &data);
        let mut partitions = Vec::new();
        for sent in &data.partition_data {
            let finishing = match topic {
                Ok(topic) => submit_partition(call.services, topic, sent).await,
                Err(error) => Err(failure(error)),
            };
            partitions.push((sent.index, finishing));
        }
        let topic =
            TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        submitted.push((topic, partitions));
    }
    let respond = async move {
        let mut response =
            ProduceResponse::default().with_unknown_tagged_field(IMPORT_TAG, Bytes::new());
        for (mut topic, partitions) in submitted {
            for (index, finishing) in partitions {
                topic.partition_responses.push(outcome(finishing).await.with_index(index));
            }
            response.responses.push(topic);
        }
        response
    };
    respond.boxed()
}

async fn submit_partition(
    services: &Arc<Services>,
    topic: &HostedTopic,
    sent: &PartitionProduceData,
) -> Result<Finishing, Refused> {
    let partition = writable(services, topic, sent.index, ALL_REPLICAS).map_err(failure)?;
    let field = sent.unknown_tagged_fields.get(&IMPORT_TAG).cloned().unwrap_or_default();
    let (start, batches) = blocking(move || parse(field)).await?;
    if let Some(highest) = batches.iter().filter_map(|it| Some(it.producer()?.id)).max() {
        services.producer_ids.skip_past(highest).await.map_err(failure)?;
    }
    let (services, log) = (services.clone(), partition.log.clone());
    let import = Import {
        batches,
        leader_epoch: partition.leadership.epoch,
        now: services.env.clock.wall(),
        roll: topic.roll(),
    };
    let receipt = (!import.batches.is_empty()).then(|| log.import(import)).transpose();
    let receipt = receipt.map_err(|rejection| rejected(&rejection, log.view().log_start))?;
    let shard = topic.shard_of(sent.index);
    let finish = async move {
        if let Some(receipt) = receipt {
            receipt.durable().await.map_err(|error| write_error_code(&error))?;
        }
        // Unlike DeleteRecords, this also moves the start of a compacted topic.
        let view = log.view();
        let start = start.min(view.high_watermark);
        if start <= view.log_start {
            return Ok(view.log_start);
        }
        let Some(cluster) = &services.peers.cluster else {
            return blocking(move || log.delete_records(start)).await.map_err(read_error_code);
        };
        cluster.trim(shard, &log, start).await.map_err(|_| ErrorCode::NotLeaderOrFollower)?;
        Ok(log.view().log_start)
    };
    Ok(finish.boxed())
}

async fn outcome(finishing: Result<Finishing, Refused>) -> PartitionProduceResponse {
    let start = match finishing {
        Ok(finishing) => finishing.await.map_err(failure),
        Err(refused) => Err(refused),
    };
    match start {
        Ok(start) => PartitionProduceResponse::default().with_log_start_offset(start.0),
        Err(refused) => *refused,
    }
}

/// Returns the start of the log and the batches. This call verifies every checksum.
fn parse(mut field: Bytes) -> Result<(Offset, Vec<Batch>), Refused> {
    let invalid = |message: String| {
        Box::new(failure(ErrorCode::InvalidRecord).with_error_message(Some(message.into())))
    };
    let start = field.try_get_i64().map_err(|_| invalid("the import has no start".into()))?;
    let mut batches: Vec<Batch> = Vec::new();
    for batch in split(field) {
        let batch = batch.map_err(|cause| invalid(cause.to_string()))?;
        if let Some(fault) = find_fault(&batch, batches.last()) {
            return Err(invalid(format!("the batch at offset {} {fault}", batch.base_offset())));
        }
        batches.push(batch);
    }
    Ok((Offset(start), batches))
}

fn find_fault(batch: &Batch, previous: Option<&Batch>) -> Option<&'static str> {
    let (base, next) = (batch.base_offset(), batch.next_offset());
    if base.0 < 0 || next <= base || next.0 >= MAX_NUMBER {
        Some("has impossible offsets")
    } else if previous.is_some_and(|previous| previous.next_offset() != base) {
        Some("does not begin where the one before it ends")
    } else if !(0..=next.0 - base.0).contains(&batch.record_count().into()) {
        Some("has an impossible number of records")
    } else if batch.producer().is_some_and(|it| it.id.0 >= MAX_NUMBER) {
        Some("has too high a producer id")
    } else if batch.is_control() && batch.codec() != Codec::None {
        // A partition reads each marker while it is locked.
        Some("is a compressed control batch")
    } else {
        None
    }
}
