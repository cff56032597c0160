//! Produce. Every batch is submitted before the next request starts; only the reply waits.

mod import;
mod verification;

use std::ops::RangeInclusive;

use clattering_log::{Append, Receipt, Rejection};
use clattering_metadata::Operation::{Alter, Write};
use clattering_metadata::Resource::{Cluster, TransactionalId};
use clattering_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use clattering_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use clattering_protocol::messages::{ProduceRequest, ProduceResponse};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{BatchHeader, Codec, Offset, Refusal, RefusalKind, admit};
use futures_util::FutureExt;
use parking_lot::Mutex;

use self::verification::Verification;
use crate::api::{
    Api, Authorized, Call, Clearance, Encoder, Envelope, Gate, Outgoing, RefusedBatches, Reply,
    RequestError, Scheduling, SelectorKind, Start, by_partition, code_for,
};
use crate::runtime::blocking;
use crate::services::Services;
use crate::services::faults::RequestPart;
use crate::services::producer_ids::may_be_imported;
use crate::storage::{
    HostedPartition, HostedTopic, TopicRef, Topics, rejection_code, write_error_code,
};

/// A few compressed bytes can hold a great many faulty records.
const MAX_RECORD_ERRORS_PER_REQUEST: usize = 10_000;

/// So much lz4 or snappy takes about as long to check as to hand to another thread.
const MAX_QUICK_BYTES: usize = 64 << 10;

/// This is a batch on its way to the disk, or the answer to one that was refused.
type Submitted = Result<Receipt, Box<PartitionProduceResponse>>;

by_partition!(ProduceRequest: topic_data[name, topic_id].partition_data => responses.partition_responses,
    |_request, topic, it, result| RequestPart::partition(&topic.name, it.index).with_id(topic.topic_id),
    (result.index, result.base_offset) = (it.index, -1));

impl Api for ProduceRequest {
    const VERSIONS: RangeInclusive<i16> = 3..=13;
    const SCHEDULING: Scheduling = Scheduling::Pipelined;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        if import::is_import(&gate.request) {
            return gate.require(Alter, |_| Cluster)?.require_of_each(Write);
        }
        let partitions = gate.request.topic_data.iter().flat_map(|topic| &topic.partition_data);
        let mut batches = partitions.filter_map(|it| BatchHeader::parse(it.records.as_ref()?).ok());
        let id = gate.request.transactional_id.as_ref();
        if batches.any(|batch| batch.is_transactional())
            && !id.is_some_and(|id| gate.rights.allows_or_logs(Write, TransactionalId(id)))
        {
            return gate.refuse(code_for(TransactionalId("")));
        }
        gate.require_of_each(Write)
    }

    async fn handle(call: Call<'_>, request: Self) -> ProduceResponse {
        if import::is_import(&request) {
            return import::submit(call, request).boxed().await.await;
        }
        verify_and_submit(call, request).await.await
    }

    /// Submits the batches at once, unless a coordinator must be asked or a codec would take long.
    fn start(
        call: Call<'_>,
        request: Self,
        _: Clearance,
    ) -> Start<'_, ProduceResponse, impl Future<Output = Reply<ProduceResponse>> + Send> {
        if import::is_import(&request) {
            return Start::Submitting(import::submit(call, request).boxed());
        }
        let (topics, version) = (call.topics(), call.version);
        let verification = Verification::begin(&topics, version, &request);
        if verification.is_complete() && !is_costly(&topics, version, &request) {
            let refused = &call.client.refused_batches;
            return Start::Running(
                submit_all(call.services, &topics, &verification, refused, version, request)
                    .map(Reply::from),
            );
        }
        Start::Submitting(verify_and_submit(call, request).map(FutureExt::boxed).boxed())
    }

    /// Even with acks=0 the request waits for the disk, which is what holds a fast producer back.
    fn encoder(&self) -> Encoder<ProduceResponse> {
        match self.acks {
            0 => check_unacknowledged,
            _ => |envelope, reply| envelope.encode(&reply.response),
        }
    }
}

/// With acks=0 there is no reply, so only closing the connection can tell the client of a failure.
fn check_unacknowledged(
    _: Envelope,
    reply: Reply<ProduceResponse>,
) -> Result<Option<Outgoing>, RequestError> {
    let mut partitions = reply.response.responses.iter().flat_map(|it| &it.partition_responses);
    match partitions.find_map(|partition| ErrorCode::try_from_code(partition.error_code)) {
        Some(error) => Err(RequestError::UnacknowledgedFailure(error)),
        None => Ok(None),
    }
}

async fn verify_and_submit(
    call: Call<'_>,
    request: ProduceRequest,
) -> impl Future<Output = ProduceResponse> + use<> {
    let (services, version, topics) = (call.services.clone(), call.version, call.topics());
    let mut verification = Verification::begin(&topics, version, &request);
    verification.complete(&call, request.transactional_id.as_ref()).await;
    let is_costly = is_costly(&topics, version, &request);
    let refused = call.client.refused_batches.clone();
    let submit = move || submit_all(&services, &topics, &verification, &refused, version, request);
    if is_costly { blocking(submit).await } else { submit() }
}

/// Says whether codecs, or a look at an imported batch, could take long enough to hold up other clients' heartbeats.
fn is_costly(topics: &Topics, version: i16, request: &ProduceRequest) -> bool {
    let mut quick_bytes = 0;
    for data in &request.topic_data {
        let stored = find(topics, version, data).ok().and_then(|topic| topic.config.compression);
        let batches = data.partition_data.iter().filter_map(|partition| partition.records.as_ref());
        for header in batches.filter_map(|bytes| BatchHeader::parse(bytes).ok()) {
            match header.codec() {
                _ if may_share_its_id(topics, &header) => return true,
                sent if stored.is_some_and(|stored| stored != sent) => return true,
                Codec::None => {}
                Codec::Lz4 | Codec::Snappy => quick_bytes += header.size(),
                Codec::Gzip | Codec::Zstd => return true,
            }
        }
    }
    quick_bytes > MAX_QUICK_BYTES
}

fn may_share_its_id(topics: &Topics, batch: &BatchHeader) -> bool {
    batch.producer().is_some_and(|it| may_be_imported(&topics.image, it.id))
}

fn find<'a>(
    topics: &'a Topics,
    version: i16,
    data: &TopicProduceData,
) -> Result<&'a HostedTopic, ErrorCode> {
    Ok(topics.find(&TopicRef::in_data_request(version, &data.name, data.topic_id))?)
}

fn submit_all(
    services: &Services,
    topics: &Topics,
    verification: &Verification,
    refused: &Mutex<RefusedBatches>,
    version: i16,
    request: ProduceRequest,
) -> impl Future<Output = ProduceResponse> + use<> {
    let refused = &mut *refused.lock();
    let mut submitter = Submitter {
        services,
        topics,
        verification,
        refused,
        version,
        acks: request.acks,
        record_errors: 0,
    };
    let submit_topic = |data: TopicProduceData| {
        let topic = find(topics, version, &data);
        let name = || TopicRef::in_data_request(version, &data.name, data.topic_id);
        let partitions = data
            .partition_data
            .into_iter()
            .map(|partition| (partition.index, submitter.submit_in_order(topic, name, partition)));
        let partitions: Vec<_> = partitions.collect();
        let response =
            TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        (response, partitions)
    };
    let submitted: Vec<_> = request.topic_data.into_iter().map(submit_topic).collect();

    async move {
        let mut response =
            ProduceResponse::default().with_responses(Vec::with_capacity(submitted.len()));
        for (mut topic, partitions) in submitted.into_iter().filter(|it| !it.1.is_empty()) {
            topic.partition_responses.reserve_exact(partitions.len());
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
    services: &'a Services,
    topics: &'a Topics,
    verification: &'a Verification,
    refused: &'a mut RefusedBatches,
    version: i16,
    acks: i16,
    /// The response lists this many faulty records so far.
    record_errors: usize,
}

impl Submitter<'_> {
    /// Submits a batch, unless it would overtake one that its producer has been told to retry.
    fn submit_in_order(
        &mut self,
        topic: Result<&HostedTopic, ErrorCode>,
        name: impl Fn() -> TopicRef,
        data: PartitionProduceData,
    ) -> Submitted {
        let (clock, index) = (&self.services.env.clock, data.index);
        let producer = data.records.as_ref().and_then(|it| BatchHeader::parse(it).ok()?.producer());
        if !self.refused.is_empty()
            && let Some(producer) = producer
            && let Ok(partition) = topic.and_then(|topic| topic.partition(index))
            && self.refused.is_overtaking(name(), index, producer, clock.monotonic())
            && partition.leadership.leader == Some(self.services.env.id.0)
            && !partition.log.knows_producer(producer.id)
        {
            return Err(failure(ErrorCode::OutOfOrderSequenceNumber));
        }
        let submitted = topic.map_err(failure).and_then(|topic| self.submit(topic, data));
        if let (Err(response), Some(producer)) = (&submitted, producer)
            && ErrorCode::try_from_code(response.error_code).is_some_and(|it| it.is_retriable())
        {
            self.refused.note(name(), index, producer, clock.monotonic());
        }
        submitted
    }

    fn submit(&mut self, topic: &HostedTopic, data: PartitionProduceData) -> Submitted {
        let partition = writable(self.services, topic, data.index, self.acks).map_err(failure)?;
        let now = self.services.env.clock.wall();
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
        let guard = self.verification.guard(topic, data.index, &batch)?;
        let doubtful = may_share_its_id(self.topics, &batch).then(|| batch.clone());
        let append = Append {
            batch,
            leader_epoch: partition.leadership.epoch,
            now,
            expect_offset: None,
            roll: topic.roll(),
            guard,
        };
        let receipt = partition.log.submit(append).map_err(|it| rejected(&it, log_start()))?;
        if let Some(batch) = doubtful.filter(|_| receipt.repeats_a_published_batch()) {
            import::check_retry(&partition.log, receipt.base_offset, &batch).map_err(failure)?;
        }
        Ok(receipt)
    }
}

/// Returns the partition, if this node takes a client's writes to it now.
fn writable<'a>(
    services: &Services,
    topic: &'a HostedTopic,
    index: i32,
    acks: i16,
) -> Result<&'a HostedPartition, ErrorCode> {
    let partition = topic.partition(index)?;
    if !matches!(acks, -1..=1) {
        return Err(ErrorCode::InvalidRequiredAcks);
    }
    if topic.metadata.is_internal() {
        return Err(ErrorCode::InvalidTopicException);
    }
    if services.env.tasks.stopped.is_cancelled()
        || partition.leadership.leader != Some(services.env.id.0)
    {
        return Err(ErrorCode::NotLeaderOrFollower);
    }
    let least = topic.config.min_in_sync_replicas.min(partition.leadership.replicas.len());
    if acks == -1 && partition.leadership.in_sync.len() < least {
        return Err(ErrorCode::NotEnoughReplicas);
    }
    let Services { env, peers, free_space, .. } = services;
    if peers.cluster.is_some() && free_space.is_used_up(&env.data_dir, env.clock.monotonic()) {
        return Err(ErrorCode::KafkaStorageError);
    }
    Ok(partition)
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
