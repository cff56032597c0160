//! Writing and reading records, under their topic's rules for batches.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use clattering_log::View;
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::ErrorCode;
use clattering_records::{
    BatchBuilder, Codec, Header, Offset, Record, Timestamp, admit, partition_for_key,
};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Control, failure};
use crate::services::Services;
use crate::services::peers::queries::{Aborted, Query, Read, ReplicaError, State};
use crate::services::peers::{PartitionKey, PeerRequest, Source};
use crate::storage::HostedTopic;

const BATCH_BYTES: usize = 64 << 10;
const LEADER_TRIES: u32 = 50;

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
            existing(&topic, index)?;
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
        existing(&topic, partition.unwrap_or(0))?;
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

    /// Waits until this node's replica of a partition has all that the leader has now. A node without
    /// a replica has nothing to wait for, because it reads from the leader.
    pub async fn catch_up(&self, name: &str, index: i32) -> Result<(), Refusal> {
        let key = existing(&*self.hosted(name)?, index)?;
        if self.services.peers.own_replica(key).is_none() {
            return Ok(());
        }
        let request = || PeerRequest::LogEnd { topic: name.to_owned(), index };
        ask_leader(&self.services, key, request).await.map(drop).map_err(|cause| {
            let cause = format!("cannot catch up with the leader of partition {index}: {cause}");
            failure(ErrorCode::LeaderNotAvailable, name, cause)
        })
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

    /// Returns a partition's offsets, with all that the leader has acknowledged before this call.
    pub(super) async fn latest_view(&self, name: &str, index: i32) -> Result<View, Refusal> {
        let (key, peers) = (existing(&*self.hosted(name)?, index)?, &self.services.peers);
        let query = [(key, State::default())];
        let mut states = if peers.own_replica(key).is_some() {
            self.catch_up(name, index).await?;
            peers.states(Source::Leader, &query).await
        } else {
            peers.ask_others(Source::Leader, &query).await
        };
        states.remove(0).map(|it| it.view).map_err(|cause| unanswered(name, index, &cause))
    }

    /// Returns the offsets that hold the last `count` committed records before `before`. Aborted
    /// records and compaction leave gaps, so it reads backwards in steps that double. This call
    /// blocks.
    pub fn offsets_of_last(
        &self,
        topic: &str,
        index: i32,
        before: Offset,
        count: usize,
    ) -> Result<Range<Offset>, Refusal> {
        let view = self.query_blocking(Source::Leader, (topic, index), State::default())?.view;
        let (mut end, mut step) = (before.min(view.last_stable), count as i64);
        let (mut found, mut missing) = (end..end, count);
        while missing > 0 && end > view.log_start {
            let (start, mut last) = (Offset(end.0 - step).max(view.log_start), VecDeque::new());
            self.read_range(topic, index, start..end, |record| {
                if last.len() == missing {
                    last.pop_front();
                }
                last.push_back(record.offset);
                ControlFlow::Continue(())
            })?;
            if let Some((&oldest, newest)) = last.front().zip(last.back()) {
                found = oldest..if missing == count { Offset(newest.0 + 1) } else { found.end };
            }
            (end, step, missing) = (start, step.saturating_mul(2), missing - last.len());
        }
        Ok(found)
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
        self.read_range(topic, index, from..Offset(i64::MAX), visit)
    }

    /// Works like [`read`](Self::read), but only within these offsets.
    pub fn read_range(
        &self,
        topic: &str,
        index: i32,
        offsets: Range<Offset>,
        visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        self.require(Operation::Read, Resource::Topic(topic))?;
        let key = existing(&*self.hosted(topic)?, index)?;
        let fetch = |read| self.services.peers.query_blocking(Source::Leader, key, read);
        Read::new(offsets.start, Offset(0), Aborted::Skip)
            .visit_before(offsets.end, fetch, visit)
            .map_err(|cause| unanswered(topic, index, &cause))
    }

    /// This call blocks.
    pub(super) fn read_partition(
        &self,
        topic: &HostedTopic,
        index: i32,
        read: Read,
        visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let key = existing(topic, index)?;
        read.visit(|next| self.services.peers.query_blocking(Source::Leader, key, next), visit)
            .map_err(|cause| unanswered(&topic.metadata.name, index, &cause))
    }

    /// Asks this node's replica of a partition, or else another node's. It checks only the right to
    /// describe the topic.
    pub(super) async fn query<Q: Query>(
        &self,
        source: Source,
        (name, index): (&str, i32),
        query: Q,
    ) -> Result<Q::Answer, Refusal> {
        let key = existing(&*self.hosted(name)?, index)?;
        let answer = self.services.peers.query(source, key, query).await;
        answer.map_err(|cause| unanswered(name, index, &cause))
    }

    /// Works like [`query`](Self::query), but blocks.
    pub(super) fn query_blocking<Q: Query>(
        &self,
        source: Source,
        (name, index): (&str, i32),
        query: Q,
    ) -> Result<Q::Answer, Refusal> {
        let key = existing(&*self.hosted(name)?, index)?;
        let answer = self.services.peers.query_blocking(source, key, query);
        answer.map_err(|cause| unanswered(name, index, &cause))
    }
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
    ask_leader(services, (id, index), || PeerRequest::append(id, index, None, &batch)).await
}

/// Sends a request to the partition's leader, and retries while the leader changes. The answer is an
/// offset, which is returned once this node's replica, if it has one, has got there.
async fn ask_leader(
    services: &Services,
    key @ (topic, index): PartitionKey,
    request: impl Fn() -> PeerRequest,
) -> Result<Offset, Cause> {
    for _ in 0..LEADER_TRIES {
        let topics = services.catalog.topics();
        let topic = topics.with_id(topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if let Some(leader) = topic.leadership(index)?.leader {
            match services.peers.ask(leader, request()).await.map(Offset) {
                Ok(end) => return wait_until_replicated(services, key, end).await.map(|()| end),
                Err(ErrorCode::NotLeaderOrFollower) => {}
                Err(error) => return Err(error.into()),
            }
        }
        tokio::time::sleep(services.env.settings.cluster_lease / 10).await;
    }
    Err(ErrorCode::LeaderNotAvailable.into())
}

/// Waits until this node's replica has got to `end`, or has moved to another node.
async fn wait_until_replicated(
    services: &Services,
    key: PartitionKey,
    end: Offset,
) -> Result<(), Cause> {
    let (written, mut idle_tries) = (Arc::<Notify>::default(), 0);
    while let Some(log) = services.peers.own_replica(key) {
        let _watch = log.watch(&written);
        if log.view().high_watermark >= end {
            break;
        }
        match timeout(services.env.settings.cluster_lease / 10, written.notified()).await {
            Ok(()) => idle_tries = 0,
            Err(elapsed) if idle_tries == LEADER_TRIES => return Err(elapsed.into()),
            Err(_) => idle_tries += 1,
        }
    }
    Ok(())
}

/// Fails unless the topic has this partition, on whichever nodes.
pub(super) fn existing(topic: &HostedTopic, index: i32) -> Result<PartitionKey, Refusal> {
    let missing =
        |code| failure(code, &topic.metadata.name, format!("it has no partition {index}"));
    topic.leadership(index).map(|_| (topic.metadata.id, index)).map_err(missing)
}

pub(super) fn unanswered(topic: &str, index: i32, cause: &ReplicaError) -> Refusal {
    match cause {
        ReplicaError::UnknownPartition => {
            failure(ErrorCode::UnknownTopicOrPartition, topic, "it does not exist")
        }
        ReplicaError::Unavailable => {
            let cause = format!("cannot reach the leader of partition {index}");
            failure(ErrorCode::LeaderNotAvailable, topic, cause)
        }
        ReplicaError::Storage(cause) => failure(ErrorCode::KafkaStorageError, topic, cause),
    }
}
