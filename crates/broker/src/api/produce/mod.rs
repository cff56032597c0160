//! Produce. Every batch is submitted before the next request starts; only the reply waits.

mod permits;

use clattering_log::{Append, Receipt, Rejection};
use clattering_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use clattering_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use clattering_protocol::messages::{ProduceRequest, ProduceResponse};
use clattering_protocol::{ErrorCode, StrBytes, encode_response};
use clattering_records::{BatchHeader, Codec, Offset, Refusal, RefusalKind, admit};

use self::permits::Permits;
use super::{Call, Reply, Started, Submission};
use crate::access::{self, Amendments};
use crate::connection::{Hangup, Outgoing};
use crate::node::{Node, blocking};
use crate::topics::{HostedTopic, TopicRef, Topics, rejection_code, write_error_code};

/// A few compressed bytes can hold a great many faulty records.
const MAX_RECORD_ERRORS_PER_REQUEST: usize = 10_000;

/// So much lz4 or snappy takes about as long to check as to hand to another thread.
const MAX_QUICK_BYTES: usize = 64 << 10;

/// A batch on its way to the disk, or the answer to one that was refused.
type Submitted = Result<Receipt, Box<PartitionProduceResponse>>;

pub(super) fn start<'a>(
    call: Call<'a>,
    correlation_id: i32,
    request: ProduceRequest,
) -> Started<'a> {
    let (node, version) = (call.node, call.version);
    let mut acknowledgement = Acknowledgement {
        correlation_id,
        version,
        acks: request.acks,
        max_bytes: node.max_response_bytes(),
        amendments: Amendments::none(),
    };
    let request = match access::admit(&call, request) {
        Ok((request, amendments)) => {
            acknowledgement.amendments = amendments;
            request
        }
        Err(refusal) => return Started::Running(acknowledgement.after(async { *refusal })),
    };
    if let Some(strike) = node.faults.strike(&call, &request) {
        let response = strike.serve(call, request, |call, request| async {
            submit_when_permitted(call, request).await.await
        });
        return Started::Alone(Box::pin(async move { acknowledgement.encode(response.await?) }));
    }
    let topics = node.catalog.topics();
    let permits = Permits::take(&topics, version, &request);
    if permits.are_complete() && !is_costly(&topics, version, &request) {
        let response = submit_all(node, &topics, &permits, version, request);
        return Started::Running(acknowledgement.after(response));
    }
    Started::Submitting(Box::pin(async move {
        Submission(acknowledgement.after(submit_when_permitted(call, request).await))
    }))
}

async fn submit_when_permitted(
    call: Call<'_>,
    request: ProduceRequest,
) -> impl Future<Output = ProduceResponse> + use<> {
    let (node, version, topics) = (call.node.clone(), call.version, call.node.catalog.topics());
    let mut permits = Permits::take(&topics, version, &request);
    permits.complete(&call, request.transactional_id.as_ref()).await;
    let is_costly = is_costly(&topics, version, &request);
    let submit = move || submit_all(&node, &topics, &permits, version, request);
    if is_costly { blocking(submit).await } else { submit() }
}

/// Whether codecs could take long enough to hold up other clients' heartbeats.
fn is_costly(topics: &Topics, version: i16, request: &ProduceRequest) -> bool {
    let mut quick_bytes = 0;
    for data in &request.topic_data {
        let stored = find(topics, version, data).ok().and_then(|topic| topic.config.compression);
        let batches = data.partition_data.iter().filter_map(|partition| partition.records.as_ref());
        for header in batches.filter_map(|bytes| BatchHeader::parse(bytes).ok()) {
            match header.codec() {
                sent if stored.is_some_and(|stored| stored != sent) => return true,
                Codec::None => {}
                Codec::Lz4 | Codec::Snappy => quick_bytes += header.size(),
                Codec::Gzip | Codec::Zstd => return true,
            }
        }
    }
    quick_bytes > MAX_QUICK_BYTES
}

/// How a request is to be answered.
struct Acknowledgement {
    correlation_id: i32,
    version: i16,
    acks: i16,
    max_bytes: usize,
    amendments: Amendments<ProduceResponse>,
}

impl Acknowledgement {
    /// Even with acks=0 this waits for the disk, which is what holds a fast producer back.
    fn after(
        self,
        response: impl Future<Output = ProduceResponse> + Send + 'static,
    ) -> Reply<'static> {
        Box::pin(async move { self.encode(response.await) })
    }

    fn encode(self, response: ProduceResponse) -> Result<Option<Outgoing>, Hangup> {
        let response = &self.amendments.apply(response);
        if self.acks != 0 {
            return Ok(Some(
                encode_response(self.correlation_id, self.version, response, self.max_bytes)?
                    .into(),
            ));
        }
        let mut partitions = response.responses.iter().flat_map(|it| &it.partition_responses);
        match partitions.find_map(|partition| ErrorCode::try_from_code(partition.error_code)) {
            Some(error) => Err(Hangup::UnacknowledgedFailure(error)),
            None => Ok(None),
        }
    }
}

fn find<'a>(
    topics: &'a Topics,
    version: i16,
    data: &TopicProduceData,
) -> Result<&'a HostedTopic, ErrorCode> {
    Ok(topics.find(&TopicRef::in_data_request(version, &data.name, data.topic_id))?)
}

fn submit_all(
    node: &Node,
    topics: &Topics,
    permits: &Permits,
    version: i16,
    request: ProduceRequest,
) -> impl Future<Output = ProduceResponse> + use<> {
    let mut submitter = Submitter { node, permits, version, acks: request.acks, record_errors: 0 };
    let submit_topic = |data: TopicProduceData| {
        let topic = find(topics, version, &data);
        let partitions = data.partition_data.into_iter().map(|partition| {
            let index = partition.index;
            (index, topic.map_err(failure).and_then(|topic| submitter.submit(topic, partition)))
        });
        let response =
            TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        (response, partitions.collect::<Vec<_>>())
    };
    let submitted: Vec<_> = request.topic_data.into_iter().map(submit_topic).collect();

    async move {
        let mut response = ProduceResponse::default();
        for (mut topic, partitions) in submitted.into_iter().filter(|it| !it.1.is_empty()) {
            for (index, submitted) in partitions {
                topic.partition_responses.push(outcome(submitted).await.with_index(index));
            }
            response.responses.push(topic);
        }
        response
    }
}

/// Submits the batches of one request.
struct Submitter<'a> {
    node: &'a Node,
    permits: &'a Permits,
    version: i16,
    acks: i16,
    /// How many the response lists so far.
    record_errors: usize,
}

impl Submitter<'_> {
    fn submit(&mut self, topic: &HostedTopic, data: PartitionProduceData) -> Submitted {
        let partition = topic.partition(data.index).map_err(failure)?;
        if !matches!(self.acks, -1..=1) {
            return Err(failure(ErrorCode::InvalidRequiredAcks));
        }
        if topic.metadata.is_internal() {
            return Err(failure(ErrorCode::InvalidTopicException));
        }
        if self.node.stopped.is_cancelled() || partition.lead.leader != Some(self.node.id.0) {
            return Err(failure(ErrorCode::NotLeaderOrFollower));
        }
        let least = topic.config.min_in_sync_replicas.min(partition.lead.replicas.len());
        if self.acks == -1 && partition.lead.in_sync.len() < least {
            return Err(failure(ErrorCode::NotEnoughReplicas));
        }
        let Node { cluster, headroom, data_dir, clock, .. } = self.node;
        if cluster.is_some() && headroom.is_used_up(data_dir, clock.steady()) {
            return Err(failure(ErrorCode::KafkaStorageError));
        }
        let now = clock.wall();
        let log_start = || partition.log.view().log_start;
        let rules = topic.config.rules(&topic.metadata.name, data.index, self.version >= 7);
        let batch =
            admit(data.records.unwrap_or_default(), &rules, now).map_err(|mut refusal| {
                tracing::debug!(
                    "refused a batch for {}-{}: {refusal}",
                    rules.topic,
                    rules.partition
                );
                refusal.record_errors.truncate(MAX_RECORD_ERRORS_PER_REQUEST - self.record_errors);
                self.record_errors += refusal.record_errors.len();
                refused(refusal, log_start())
            })?;
        let guard = self.permits.guard(topic, data.index, &batch)?;
        let append = Append {
            batch,
            leader_epoch: partition.lead.epoch,
            now,
            expect_offset: None,
            roll: topic.roll(),
            guard,
        };
        partition.log.submit(append).map_err(|rejection| rejected(&rejection, log_start()))
    }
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
        Err(error) => *failure(write_error_code(&error)),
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
    let mut response = failure(rejection_code(rejection));
    if matches!(rejection, Rejection::TooManyProducers(_)) {
        response.error_message = Some(rejection.to_string().into());
    }
    use Rejection::{Backlog, Closed, Deleted, NotLeader, Storage};
    if !matches!(rejection, Backlog | Closed | Deleted | NotLeader | Storage(_)) {
        response.log_start_offset = log_start.0;
    }
    response
}
