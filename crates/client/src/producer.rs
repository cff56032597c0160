//! An idempotent producer for one topic.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use clattering_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use clattering_records::{
    BatchBuilder, Codec, Header, ProducerEpoch, ProducerId, Timestamp, partition_for_key,
};

use crate::client::partitions::by_topic;
use crate::client::topics::TIMEOUT_MS;
use crate::client::{Route, now};
use crate::error::{check, check_with, only};
use crate::{Client, ConfigResource, Error, Partition, Position, Result};

const MAX_PENDING_BYTES: usize = 1 << 20;
const ALL_REPLICAS: i16 = -1;

/// This describes a record that is to be written.
#[derive(Clone, Copy, Default)]
pub struct NewRecord<'a> {
    /// If no partition is given, the key chooses one as in Java's producer. Records without a key go to
    /// each partition in turn.
    pub partition: Option<i32>,
    /// The default is the present time.
    pub timestamp: Option<Timestamp>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
}

pub struct Producer {
    client: Client,
    topic: String,
    identity: (ProducerId, ProducerEpoch),
    max_batch_bytes: usize,
    /// The topic deletes the records whose own timestamps are older than this.
    retention: Option<Duration>,
    /// The next sequence number of each partition.
    sequences: Vec<i32>,
    /// Chooses the partition of the next record without a key. It starts at the number of records
    /// in the topic, so that separate runs do not all begin at partition 0.
    round_robin: usize,
    pending: BTreeMap<Partition, (BatchBuilder, u64)>,
    pending_bytes: usize,
    acknowledged: u64,
}

impl Producer {
    /// Creates the topic, if the broker does that for producers.
    pub fn new(mut client: Client, topic: &str) -> Result<Self> {
        let found = match client.retry(|client| client.look_up(Some(topic), true)) {
            // Kafka creates the topic in the background.
            Err(failure) if failure.is(ErrorCode::UnknownTopicOrPartition) => {
                std::thread::sleep(Duration::from_millis(500));
                client.topic(topic)?
            }
            found => only(found?)?,
        };
        let ends = client.offsets(&Vec::from_iter(found.all_partitions()), Position::Latest)?;
        // The right to write to a topic does not include the right to read its settings.
        let settings = match client.settings(ConfigResource::Topic(topic)) {
            Err(denied) if denied.is(ErrorCode::TopicAuthorizationFailed) => Vec::new(),
            found => found?,
        };
        let value = |name| settings.iter().find(|it| it.name == name)?.value.as_deref();
        let deletes = value("cleanup.policy").is_some_and(|it| it.contains("delete"))
            && value("message.timestamp.type") == Some("CreateTime");
        let retention = value("retention.ms").filter(|_| deletes).and_then(|it| it.parse().ok());
        let identity = client.retry(|client| {
            let reply = client
                .call(Route::Any, &InitProducerIdRequest::default().with_transactional_id(None))?;
            check(reply.error_code, "producer for", topic)?;
            Ok((ProducerId(reply.producer_id.0), ProducerEpoch(reply.producer_epoch)))
        })?;
        Ok(Self {
            client,
            topic: topic.to_owned(),
            identity,
            max_batch_bytes: value("max.message.bytes")
                .and_then(|it| it.parse().ok())
                .unwrap_or(MAX_PENDING_BYTES),
            retention: retention.map(Duration::from_millis),
            sequences: vec![0; found.partitions.len().max(1)],
            round_robin: ends.values().fold(0, |sum, end| sum.wrapping_add(end.0 as usize)),
            pending: BTreeMap::new(),
            pending_bytes: 0,
            acknowledged: 0,
        })
    }

    /// Returns the topic's `max.message.bytes`.
    pub fn max_bytes(&self) -> usize {
        self.max_batch_bytes
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Returns whether the topic's retention may delete a record with this timestamp at once.
    pub fn has_expired(&self, timestamp: Timestamp) -> bool {
        timestamp.0 >= 0 && self.retention.is_some_and(|it| timestamp + it < now())
    }

    pub fn partition_count(&self) -> usize {
        self.sequences.len()
    }

    /// Queues a record.
    pub fn send(&mut self, record: NewRecord<'_>) -> Result<()> {
        let NewRecord { partition, timestamp, key, value, headers } = record;
        let count = self.sequences.len();
        let index = partition
            .or(key.map(|key| partition_for_key(key, count as i32)))
            .unwrap_or_else(|| {
                let index = self.round_robin % count;
                self.round_robin = index + 1;
                index as i32
            });
        if !(0..count as i32).contains(&index) {
            return Err(Error::Invalid(format!(
                "topic \"{}\" has no partition {index}",
                self.topic
            )));
        }
        let bytes = BatchBuilder::most_bytes(key, value, headers);
        let partition = (self.topic.clone(), index);
        let would_overflow =
            |(batch, _): &(BatchBuilder, u64)| batch.size() + bytes > self.max_batch_bytes;
        if self.pending_bytes + bytes > MAX_PENDING_BYTES
            || self.pending.get(&partition).is_some_and(would_overflow)
        {
            self.flush()?;
        }
        let ((id, epoch), sequence) = (self.identity, &mut self.sequences[index as usize]);
        let (batch, records) = self.pending.entry(partition).or_insert_with(|| {
            let producer = clattering_records::Producer { id, epoch, base_sequence: *sequence };
            (BatchBuilder::new(Codec::None).producer(producer), 0)
        });
        batch.push_with_headers(timestamp.unwrap_or_else(now), key, value, headers);
        *records += 1;
        *sequence = sequence.checked_add(1).unwrap_or(0);
        self.pending_bytes += bytes;
        // A record that may be too large is sent at once, so that a refusal is known to be about
        // it.
        if batch.size() > self.max_batch_bytes { self.flush() } else { Ok(()) }
    }

    /// Waits until every queued record is acknowledged. After a failure, the producer must not be
    /// used again.
    pub fn flush(&mut self) -> Result<()> {
        let pending = mem::take(&mut self.pending).into_iter();
        let mut batches = pending
            .map(|(key, (batch, records))| (key, (batch.build().to_bytes(), records)))
            .collect();
        self.pending_bytes = 0;
        self.client.retry(|client| write(client, &mut batches, &mut self.acknowledged))
    }
}

/// Sends `batches`, and removes each one that is acknowledged.
fn write(
    client: &mut Client,
    batches: &mut BTreeMap<Partition, (Bytes, u64)>,
    acknowledged: &mut u64,
) -> Result<()> {
    let partitions: Vec<_> = batches.keys().cloned().collect();
    let mut outcome = Ok(());
    for (leader, share) in client.by_leader(&partitions)? {
        let data = share.into_iter().map(|it| {
            (
                it,
                PartitionProduceData::default()
                    .with_index(it.1)
                    .with_records(Some(batches[it].0.clone())),
            )
        });
        let topics = by_topic(data, |name, data| {
            TopicProduceData::default().with_name(name).with_partition_data(data)
        });
        let request = ProduceRequest::default().with_acks(ALL_REPLICAS).with_timeout_ms(TIMEOUT_MS);
        for topic in client.call(Route::Broker(leader), &request.with_topic_data(topics))?.responses
        {
            for result in topic.partition_responses {
                let first_fault =
                    result.record_errors.into_iter().find_map(|it| it.batch_index_error_message);
                let message = first_fault.or(result.error_message);
                outcome = outcome.and(
                    check_with(result.error_code, &message, "topic", &topic.name).map(|()| {
                        *acknowledged += batches
                            .remove(&(topic.name.to_string(), result.index))
                            .map_or(0, |it| it.1);
                    }),
                );
            }
        }
    }
    outcome
}
