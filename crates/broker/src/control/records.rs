//! Writing and reading records, under their topic's rules for batches.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use clattering_log::{Partition, ReadError, ReadLimit};
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::ErrorCode;
use clattering_records::{
    BatchBuilder, Codec, Header, Offset, ReadCommittedFilter, Record, Timestamp, admit,
    partition_for_key, split,
};
use tokio::sync::Notify;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::{Control, failure};
use crate::services::Services;
use crate::services::peers::PeerRequest;
use crate::storage::HostedTopic;

const BATCH_BYTES: usize = 64 << 10;
const LEADER_TRIES: u32 = 50;
const READ_BYTES: usize = 1 << 20;

/// This describes a record that is to be written.
#[derive(Clone, Debug, Default)]
pub struct NewRecord {
    pub partition: Option<i32>,
    pub timestamp: Option<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl Control {
    /// Writes records. One without a partition goes by its key, or else to the next partition in turn.
    pub async fn append(&self, name: &str, records: Vec<NewRecord>) -> Result<(), Refusal> {
        let topic = self.topic_to_write(name).await?;
        let (count, now) = (topic.metadata.partitions, self.services.env.clock.wall());
        let limit = BATCH_BYTES.min(topic.config.max_message_bytes);
        let mut batches = BTreeMap::<i32, Vec<BatchBuilder>>::new();
        for (record, turn) in records.into_iter().zip((0..count).cycle()) {
            let by_key = || Some(partition_for_key(record.key.as_ref()?, count));
            let index = record.partition.or_else(by_key).unwrap_or(turn);
            log_of(&topic, index)?;
            let queue = batches.entry(index).or_default();
            let batch = match queue.last_mut() {
                Some(last)
                    if last.size()
                        + BatchBuilder::most_bytes(
                            record.key.as_deref(),
                            record.value.as_deref(),
                            &record.headers,
                        )
                        <= limit =>
                {
                    last
                }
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
                self.write_batch(&topic, index, batch).await?;
            }
        }
        Ok(())
    }

    /// Fails if [`append`](Self::append) would refuse the record, or if the viewer may not write it.
    /// Like `append`, it creates the topic if the settings allow that.
    pub async fn check_record(&self, name: &str, record: &NewRecord) -> Result<(), Refusal> {
        self.require(Operation::Write, Resource::Topic(name))?;
        if self.hosted(name).is_err() && self.services.env.settings.auto_create_topics_enable {
            self.require_create(name)?;
        }
        let (topic, now) = (self.topic_to_write(name).await?, self.wall_time());
        let NewRecord { partition, timestamp, key, value, headers } = record;
        log_of(&topic, partition.unwrap_or(0))?;
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push_with_headers(
            timestamp.unwrap_or(now),
            key.as_deref(),
            value.as_deref(),
            headers,
        );
        let rules = topic.config.rules(name, partition.unwrap_or(0), true);
        let admitted = admit(batch.build().to_bytes(), &rules, now);
        admitted.map(drop).map_err(|cause| failure(ErrorCode::InvalidRecord, name, cause))
    }

    /// Waits until this node's replica of a partition has all that the leader has now.
    pub async fn catch_up(&self, name: &str, index: i32) -> Result<(), Refusal> {
        self.up_to_date_log(name, index).await.map(drop)
    }

    /// Returns a topic that clients may write to. It creates the topic if the settings allow that.
    pub(super) async fn topic_to_write(&self, name: &str) -> Result<Arc<HostedTopic>, Refusal> {
        if self.hosted(name).is_err() && self.services.env.settings.auto_create_topics_enable {
            self.services.metadata.ensure_topic(name, None).await?;
        }
        let topic = self.hosted(name)?;
        if topic.metadata.is_internal() {
            return Err(failure(ErrorCode::InvalidTopicException, name, "it is internal"));
        }
        Ok(topic)
    }

    /// Returns the offset after the batch, once the batch is durable.
    pub(super) async fn write_batch(
        &self,
        topic: &HostedTopic,
        index: i32,
        batch: BatchBuilder,
    ) -> Result<Offset, Refusal> {
        write(&self.services, topic, index, batch, self.wall_time()).await.map_err(|cause| {
            let code = cause.downcast_ref().copied().unwrap_or(ErrorCode::InvalidRecord);
            failure(code, &topic.metadata.name, cause)
        })
    }

    /// Returns this node's replica of a partition, once it has all that the leader has now.
    pub(super) async fn up_to_date_log(
        &self,
        name: &str,
        index: i32,
    ) -> Result<Arc<Partition>, Refusal> {
        let topic = self.hosted(name)?;
        let log = log_of(&topic, index)?;
        let request = || PeerRequest::LogEnd { topic: name.to_owned(), index };
        ask_leader(&self.services, &topic, index, request).await.map_err(|cause| {
            let cause = format!("cannot catch up with the leader of partition {index}: {cause}");
            failure(ErrorCode::LeaderNotAvailable, name, cause)
        })?;
        Ok(log)
    }

    /// Shows `visit` what a `read_committed` consumer would get now, until it breaks. A start outside
    /// the partition is moved into it. This call blocks.
    pub fn read(
        &self,
        topic: &str,
        index: i32,
        from: Offset,
        visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        self.require(Operation::Read, Resource::Topic(topic))?;
        let log = log_of(&*self.hosted(topic)?, index)?;
        read(&log, from, Aborted::Skip, visit)
            .map_err(|cause| failure(ErrorCode::KafkaStorageError, topic, cause))
    }

    /// Says whether there is a record between `from` and the last stable offset. Markers do not
    /// count. It shows no record, so it needs no right to read. This call blocks.
    pub(super) fn has_record(
        &self,
        (topic, index): (&str, i32),
        from: Offset,
        aborted: Aborted,
    ) -> Result<bool, Refusal> {
        let (log, mut is_found) = (log_of(&*self.hosted(topic)?, index)?, false);
        let found = |_| {
            is_found = true;
            ControlFlow::Break(())
        };
        let outcome = read(&log, from, aborted, found);
        outcome
            .map(|()| is_found)
            .map_err(|cause| failure(ErrorCode::KafkaStorageError, topic, cause))
    }
}

/// What a read does with the records of aborted transactions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aborted {
    Skip,
    Include,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Writes a batch through the partition's leader.
async fn write(
    services: &Services,
    topic: &HostedTopic,
    index: i32,
    batch: BatchBuilder,
    now: Timestamp,
) -> Result<Offset, Cause> {
    let (id, rules) = (topic.metadata.id, topic.config.rules(&topic.metadata.name, index, true));
    let batch = admit(batch.build().to_bytes(), &rules, now)?;
    ask_leader(services, topic, index, || PeerRequest::append(id, index, None, &batch)).await
}

/// Sends a request to the partition's leader, and retries while the leader changes. The answer is an
/// offset, which is returned once this node's replica has got there.
async fn ask_leader(
    services: &Services,
    topic: &HostedTopic,
    index: i32,
    request: impl Fn() -> PeerRequest,
) -> Result<Offset, Cause> {
    for _ in 0..LEADER_TRIES {
        if let Some(leader) = services.catalog.topics().leader(topic.metadata.id, index) {
            match services.peers.ask(leader, request()).await.map(Offset) {
                Ok(end) => {
                    wait_until_replicated(services, &topic.partition(index)?.log, end).await?;
                    return Ok(end);
                }
                Err(ErrorCode::NotLeaderOrFollower) => {}
                Err(error) => return Err(error.into()),
            }
        }
        tokio::time::sleep(services.env.settings.cluster_lease / 10).await;
    }
    Err(ErrorCode::LeaderNotAvailable.into())
}

/// Waits until this node's replica has got to `end`.
async fn wait_until_replicated(
    services: &Services,
    log: &Arc<Partition>,
    end: Offset,
) -> Result<(), Elapsed> {
    let written = Arc::<Notify>::default();
    let _watch = log.watch(&written);
    while log.view().high_watermark < end {
        timeout(services.env.settings.cluster_lease * LEADER_TRIES / 10, written.notified())
            .await?;
    }
    Ok(())
}

pub(super) fn read(
    log: &Partition,
    mut from: Offset,
    aborted: Aborted,
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<(), Cause> {
    // Most callers want only the first record.
    let (end, mut max_bytes) = (log.view().last_stable, 1);
    while from < end {
        let located = match log.locate_committed(from, ReadLimit { max_bytes, at_least_one: true })
        {
            Err(ReadError::OffsetOutOfRange(view)) if from < view.log_start => {
                from = view.log_start;
                continue;
            }
            located => located?,
        };
        if located.size() == 0 {
            break;
        }
        let skipped = located.aborted.iter().filter(|_| aborted == Aborted::Skip);
        let mut isolation =
            ReadCommittedFilter::new(skipped.map(|it| (it.first_offset, it.producer)));
        for batch in split(located.read()?) {
            let batch = batch?;
            for record in isolation.records(&batch, from) {
                if visit(record?).is_break() {
                    return Ok(());
                }
            }
            from = batch.next_offset();
        }
        max_bytes = READ_BYTES;
    }
    Ok(())
}

fn log_of(topic: &HostedTopic, index: i32) -> Result<Arc<Partition>, Refusal> {
    let missing =
        |code| failure(code, &topic.metadata.name, format!("it has no partition {index}"));
    Ok(topic.partition(index).map_err(missing)?.log.clone())
}
