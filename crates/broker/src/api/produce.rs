//! Produce. Every batch is submitted before the handler returns; only the reply waits.

use clattering_log::{Command, Receipt, Rejection, WriteError};
use clattering_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use clattering_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use clattering_protocol::messages::{ProduceRequest, ProduceResponse};
use clattering_protocol::{ErrorCode, StrBytes, encode_response};
use clattering_records::{Offset, Refusal, RefusalKind, admit};

use super::{Call, Reply};
use crate::connection::Hangup;
use crate::topics::{HostedTopic, TopicRef};

/// A batch on its way to the disk, or the answer to one that was refused.
type Submitted = Result<Receipt, Box<PartitionProduceResponse>>;

pub(super) fn start<'a>(
    call: &Call<'a>,
    correlation_id: i32,
    request: ProduceRequest,
) -> Reply<'a> {
    let (version, acks) = (call.version, request.acks);
    let topics = call.node.catalog.topics();
    let submit_topic = |data: TopicProduceData| {
        let topic = topics.find(&TopicRef::in_data_request(version, &data.name, data.topic_id));
        let partitions = data.partition_data.into_iter().map(|partition| {
            let index = partition.index;
            (index, topic.map_err(failure).and_then(|topic| submit(call, topic, partition, acks)))
        });
        let response =
            TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        (response, partitions.collect::<Vec<_>>())
    };
    let submitted: Vec<_> = request.topic_data.into_iter().map(submit_topic).collect();

    // Even with acks=0 this waits for the disk, which is what holds a fast producer back.
    Box::pin(async move {
        let mut response = ProduceResponse::default();
        for (mut topic, partitions) in submitted {
            for (index, submitted) in partitions {
                topic.partition_responses.push(outcome(submitted).await.with_index(index));
            }
            response.responses.push(topic);
        }
        if acks != 0 {
            return Ok(Some(encode_response(correlation_id, version, &response)?));
        }
        let mut partitions = response.responses.iter().flat_map(|it| &it.partition_responses);
        match partitions.find_map(|partition| ErrorCode::try_from_code(partition.error_code)) {
            Some(error) => Err(Hangup::UnacknowledgedFailure(error)),
            None => Ok(None),
        }
    })
}

fn submit(
    call: &Call<'_>,
    topic: &HostedTopic,
    data: PartitionProduceData,
    acks: i16,
) -> Submitted {
    let partition = topic.partition(data.index).map_err(failure)?;
    if !matches!(acks, -1..=1) {
        return Err(failure(ErrorCode::InvalidRequiredAcks));
    }
    if topic.metadata.is_internal() {
        return Err(failure(ErrorCode::InvalidTopicException));
    }
    let now = call.node.clock.wall();
    let log_start = || partition.log.view().log_start;
    let rules = topic.config.rules(&topic.metadata.name, data.index, call.version >= 7);
    let batch = admit(data.records.unwrap_or_default(), &rules, now).map_err(|refusal| {
        tracing::debug!("refused a batch for {}-{}: {refusal}", rules.topic, rules.partition);
        refused(refusal, log_start())
    })?;
    if batch.is_transactional() {
        return Err(failure(ErrorCode::TransactionalIdAuthorizationFailed));
    }
    let append = Command::Append {
        batch,
        leader_epoch: partition.epoch,
        now,
        expect_offset: None,
        segment_bytes: topic.config.segment_bytes as u64,
    };
    partition.log.submit(append).map_err(|rejection| rejected(&rejection, log_start()))
}

async fn outcome(submitted: Submitted) -> PartitionProduceResponse {
    let receipt = match submitted {
        Ok(receipt) => receipt,
        Err(response) => return *response,
    };
    match receipt.durable().await {
        Ok(()) => PartitionProduceResponse::default()
            .with_base_offset(receipt.base_offset.0)
            .with_log_append_time_ms(receipt.log_append_time.0)
            .with_log_start_offset(receipt.log_start.0),
        Err(WriteError::Deleted) => *failure(ErrorCode::UnknownTopicOrPartition),
        Err(WriteError::Storage(_)) => *failure(ErrorCode::KafkaStorageError),
    }
}

fn failure(error: ErrorCode) -> Box<PartitionProduceResponse> {
    Box::new(PartitionProduceResponse::default().with_error_code(error.code()).with_base_offset(-1))
}

fn refused(refusal: Refusal, log_start: Offset) -> Box<PartitionProduceResponse> {
    let mut response = failure(match refusal.kind {
        RefusalKind::UnknownServerError => ErrorCode::UnknownServerError,
        RefusalKind::CorruptMessage => ErrorCode::CorruptMessage,
        RefusalKind::MessageTooLarge => ErrorCode::MessageTooLarge,
        RefusalKind::RecordListTooLarge => ErrorCode::RecordListTooLarge,
        RefusalKind::InvalidTimestamp => ErrorCode::InvalidTimestamp,
        RefusalKind::UnsupportedCompressionType => ErrorCode::UnsupportedCompressionType,
        RefusalKind::InvalidRecord => ErrorCode::InvalidRecord,
    });
    if refusal.shows_log_start {
        response.log_start_offset = log_start.0;
    }
    response.error_message = refusal.error_message.map(StrBytes::from);
    response.record_errors.extend(refusal.record_errors.into_iter().map(|error| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(error.batch_index)
            .with_batch_index_error_message(Some(error.message.into()))
    }));
    response
}

fn rejected(rejection: &Rejection, log_start: Offset) -> Box<PartitionProduceResponse> {
    let with_log_start = |error| Box::new(failure(error).with_log_start_offset(log_start.0));
    match rejection {
        Rejection::InvalidProducerEpoch { .. } => with_log_start(ErrorCode::InvalidProducerEpoch),
        Rejection::OutOfOrderSequence { .. } => with_log_start(ErrorCode::OutOfOrderSequenceNumber),
        Rejection::EmptyBatch => with_log_start(ErrorCode::InvalidRecord),
        Rejection::Deleted => failure(ErrorCode::UnknownTopicOrPartition),
        Rejection::Backlog => failure(ErrorCode::RequestTimedOut),
        Rejection::Closed | Rejection::UnexpectedOffset { .. } => {
            failure(ErrorCode::NotLeaderOrFollower)
        }
        Rejection::Storage(_) => failure(ErrorCode::KafkaStorageError),
    }
}
