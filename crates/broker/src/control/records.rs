//! Writing and reading records, under the rules that a client would meet.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use clattering_log::{Command, Partition, ReadError, ReadLimit, View};
use clattering_metadata::Refusal;
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::{
    BatchBuilder, Codec, Header, Isolation, Offset, Record, Timestamp, admit, partition_for_key,
    split,
};

use super::Control;
use crate::node::blocking;
use crate::topics::HostedTopic;

const BATCH_BYTES: usize = 64 << 10;
/// More than the lengths and deltas of a record, or of one header, can take.
const FRAMING_BYTES: usize = 32;

/// A record to write.
#[derive(Clone, Debug, Default)]
pub struct NewRecord {
    pub partition: Option<i32>,
    pub timestamp: Option<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl NewRecord {
    fn most_bytes(&self) -> usize {
        let headers = self.headers.iter().map(|header| {
            FRAMING_BYTES + header.key.len() + header.value.as_ref().map_or(0, |value| value.len())
        });
        let fields = self.key.iter().chain(&self.value).map(Vec::len);
        FRAMING_BYTES + fields.chain(headers).sum::<usize>()
    }
}

/// What one read gave.
pub struct Chunk {
    pub records: Vec<Record>,
    /// Where to go on. It is the last stable offset once there is no more.
    pub next: Offset,
}

impl Control {
    /// What each partition of a topic shows.
    pub fn partitions(&self, topic: &str) -> Result<Vec<View>, Refusal> {
        Ok(self.topic(topic)?.partitions().map(|(_, partition)| partition.log.view()).collect())
    }

    /// A record without a partition goes by its key, or else to the next partition in turn.
    pub async fn append(&self, name: &str, records: Vec<NewRecord>) -> Result<(), Refusal> {
        if self.topic(name).is_err() && self.node.settings.auto_create_topics_enable {
            match self.create_topic(name, None).await {
                Err(refusal) if refusal.code != ErrorCode::TopicAlreadyExists => {
                    return Err(refusal);
                }
                _ => {}
            }
        }
        let topic = self.topic(name)?;
        if topic.metadata.is_internal() {
            return Err(failure(ErrorCode::InvalidTopicException, name, "it is internal"));
        }
        let (count, now) = (topic.metadata.partitions, self.node.clock.wall());
        let limit = BATCH_BYTES.min(topic.config.max_message_bytes);
        let mut batches = BTreeMap::<i32, Vec<BatchBuilder>>::new();
        for (record, turn) in records.into_iter().zip((0..count).cycle()) {
            let by_key = || Some(partition_for_key(record.key.as_ref()?, count));
            let index = record.partition.or_else(by_key).unwrap_or(turn);
            log_of(&topic, index)?;
            let queue = batches.entry(index).or_default();
            let batch = match queue.last_mut() {
                Some(last) if last.size() + record.most_bytes() <= limit => last,
                _ => queue.push_mut(BatchBuilder::new(Codec::None)),
            };
            let NewRecord { timestamp, key, value, headers, .. } = record;
            batch.push_with_headers(
                timestamp.unwrap_or(now),
                key.as_deref(),
                value.as_deref(),
                &headers,
            );
        }
        for (index, queue) in batches {
            for batch in queue {
                let written = write(&topic, index, batch, now).await;
                written.map_err(|cause| failure(ErrorCode::InvalidRecord, name, cause))?;
            }
        }
        Ok(())
    }

    /// Reads about `max_bytes` of stored batches, as a `read_committed` consumer would.
    pub async fn read(
        &self,
        topic: &str,
        index: i32,
        from: Offset,
        max_bytes: usize,
    ) -> Result<Chunk, Refusal> {
        let log = log_of(&*self.topic(topic)?, index)?;
        let read = blocking(move || read(&log, from, max_bytes)).await;
        read.map_err(|cause| failure(ErrorCode::KafkaStorageError, topic, cause))
    }

    fn topic(&self, name: &str) -> Result<Arc<HostedTopic>, Refusal> {
        let found = self.node.catalog.topics().named(name).cloned();
        found.ok_or_else(|| failure(ErrorCode::UnknownTopicOrPartition, name, "it does not exist"))
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

async fn write(
    topic: &HostedTopic,
    index: i32,
    batch: BatchBuilder,
    now: Timestamp,
) -> Result<(), Cause> {
    let partition = topic.partition(index)?;
    let rules = topic.config.rules(&topic.metadata.name, index, true);
    let receipt = partition.log.submit(Command::Append {
        batch: admit(batch.build().to_bytes(), &rules, now)?,
        leader_epoch: partition.epoch,
        now,
        expect_offset: None,
        roll: topic.roll(),
        guard: None,
    })?;
    Ok(receipt.durable().await?)
}

/// Blocks. A start that retention has passed is moved up.
fn read(log: &Partition, mut from: Offset, max_bytes: usize) -> Result<Chunk, Cause> {
    let located = loop {
        match log.locate_committed(from, ReadLimit { max_bytes, at_least_one: true }) {
            Err(ReadError::OffsetOutOfRange(view)) => {
                from = from.clamp(view.log_start, view.high_watermark);
            }
            located => break located?,
        }
    };
    let mut isolation =
        Isolation::new(located.aborted.iter().map(|it| (it.first_offset, it.producer)));
    let mut chunk = Chunk { records: Vec::new(), next: located.view.last_stable };
    for batch in split(located.read()?) {
        let batch = batch?;
        chunk.next = batch.next_offset();
        if isolation.shows(&batch) {
            for record in batch.records() {
                chunk.records.extend(Some(record?).filter(|record| record.offset >= from));
            }
        }
    }
    Ok(chunk)
}

fn log_of(topic: &HostedTopic, index: i32) -> Result<Arc<Partition>, Refusal> {
    let missing =
        |code| failure(code, &topic.metadata.name, format!("it has no partition {index}"));
    Ok(topic.partition(index).map_err(missing)?.log.clone())
}

fn failure(code: ErrorCode, topic: &str, cause: impl Display) -> Refusal {
    Refusal::new(code, format!("topic {}: {cause}", Quoted(topic)))
}
