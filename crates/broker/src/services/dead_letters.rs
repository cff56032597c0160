//! Writes a dead letter for each record that a share group gives up (KIP-1191).
//!
//! The share-partition archives a record only after its letter is durable, and asks again after a
//! restart. So a letter may be written twice, but is never lost. A failure that can pass is retried
//! for as long as it lasts. If the settings allow no letter, the record is archived without one, as
//! in Kafka.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::{DeadLetterPosition, GiveUpReason};
use clattering_log::{Partition, ReadLimit};
use clattering_metadata::{Change, Image, Overrides, Topic, plan_topic};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::{BatchBuilder, Codec, Header, Offset, Record, Timestamp, admit, split};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::metadata::MetadataWriter;
use super::peers::{PeerRequest, Peers};
use super::share_partitions::{DeadLetterWriter, DeadLetters};
use crate::runtime::{Environment, blocking};
use crate::storage::{Catalog, HostedTopic};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// One step reads this much, and writes at most this much unless a single letter is larger.
const STEP_BYTES: usize = 1 << 20;
/// A range can span wide gaps that compaction has left, so only this many of its deleted offsets get
/// a letter. No group may have more records in flight.
const MAX_DELETED: i64 = 10_000;
const NEW_TOPIC_SETTINGS: [(&str, &str); 2] =
    [("errors.deadletterqueue.group.enable", "true"), ("message.timestamp.type", "CreateTime")];

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("its name does not start with {}", Quoted(.0))]
    Prefix(String),
    #[error("it does not exist, and errors.deadletterqueue.auto.create.topics.enable is false")]
    Missing,
    #[error("it does not have errors.deadletterqueue.group.enable=true")]
    NotEnabled,
    #[error("{0}")]
    Refused(Cause),
    /// Only this kind of failure can pass by itself.
    #[error("{0}")]
    Temporary(Cause),
}

pub(super) struct DeadLetterTopics {
    env: Arc<Environment>,
    catalog: Arc<Catalog>,
    peers: Arc<Peers>,
    /// This is weak, because the metadata writer holds the service that holds this one.
    metadata: Weak<MetadataWriter>,
    /// This is when each outcome was last logged.
    last_warnings: Mutex<HashMap<&'static str, Timestamp>>,
}

/// This says how far the letters of one range have got.
struct Progress {
    next: Offset,
    first_letter: Option<DeadLetterPosition>,
}

impl DeadLetterWriter for DeadLetterTopics {
    fn write(
        self: Arc<Self>,
        range: DeadLetters,
        is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> BoxFuture<'static, Option<DeadLetterPosition>> {
        Box::pin(async move {
            let mut progress = Progress { next: range.first_offset, first_letter: None };
            let (range, mut delay) = (Arc::new(range), FIRST_RETRY);
            while progress.next <= range.last_offset && is_wanted() {
                let (topics, group) = (self.catalog.topics(), &range.group);
                let settings = self.env.settings.share_group(&topics.image, group);
                let (Some(name), Some(source)) =
                    (settings.dead_letter_topic, topics.with_id(range.topic).cloned())
                else {
                    break;
                };
                let copies = settings.dead_letter_copies_record;
                let letters = Letters { range: range.clone(), source, copies };
                match self.write_next(letters, &name, &mut progress).await {
                    Ok(()) => delay = FIRST_RETRY,
                    Err(failure @ Failure::Temporary(_)) => {
                        if delay == LAST_RETRY {
                            self.warn(group, &name, &failure, "the broker keeps trying");
                        }
                        tokio::time::sleep(delay).await;
                        delay = LAST_RETRY.min(delay * 2);
                    }
                    Err(failure) => {
                        self.warn(group, &name, &failure, "records are given up without a letter");
                        break;
                    }
                }
            }
            progress.first_letter
        })
    }
}

impl DeadLetterTopics {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        peers: &Arc<Peers>,
        metadata: &Arc<MetadataWriter>,
    ) -> Self {
        let (env, catalog, peers) = (env.clone(), catalog.clone(), peers.clone());
        Self {
            env,
            catalog,
            peers,
            metadata: Arc::downgrade(metadata),
            last_warnings: Mutex::default(),
        }
    }

    /// Writes one batch of letters through the leader of their partition, which may be another node.
    async fn write_next(
        &self,
        letters: Letters,
        name: &str,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let topic = self.topic(name).await?;
        let (id, index) = (topic.metadata.id, letters.range.partition % topic.metadata.partitions);
        let (from, now) = (progress.next, self.env.clock.wall());
        let max_bytes = topic.config.max_message_bytes.min(topic.config.segment_bytes);
        let step = blocking(move || letters.next_batch(from, max_bytes, now));
        let (batch, next) = step.await.map_err(Failure::Temporary)?;
        if !batch.is_empty() {
            let batch =
                admit(batch.build().to_bytes(), &topic.config.rules(name, index, true), now)
                    .map_err(|refusal| Failure::Refused(refusal.into()))?;
            let leader = self.catalog.topics().leader(id, index);
            let leader = leader.ok_or_else(|| temporary(ErrorCode::LeaderNotAvailable))?;
            let request = PeerRequest::append(id, index, None, &batch);
            let end: i64 = self.peers.ask(leader, request).await.map_err(temporary)?;
            progress.first_letter.get_or_insert_with(|| DeadLetterPosition {
                topic: name.to_owned(),
                partition: index,
                offset: end - i64::from(batch.record_count()),
            });
        }
        progress.next = next;
        Ok(())
    }

    /// Returns the dead-letter topic, if the settings allow its use. They may also allow to create it.
    async fn topic(&self, name: &str) -> Result<Arc<HostedTopic>, Failure> {
        let (settings, topics) = (&self.env.settings, self.catalog.topics());
        let prefix = settings.dead_letter_topic_prefix(&topics.image);
        if !name.starts_with(&prefix) {
            return Err(Failure::Prefix(prefix));
        }
        if topics.named(name).is_none() {
            self.create_topic(name).await?;
        }
        match self.catalog.topics().named(name) {
            Some(topic) if topic.metadata.accepts_dead_letters() => Ok(topic.clone()),
            Some(_) => Err(Failure::NotEnabled),
            None => Err(temporary(ErrorCode::UnknownTopicOrPartition)),
        }
    }

    async fn create_topic(&self, name: &str) -> Result<(), Failure> {
        let Environment { settings, random, .. } = &*self.env;
        let plan = |image: &Image| {
            if image.topic(name).is_some() {
                return Ok(Vec::new());
            } else if !settings.creates_dead_letter_topics(image) {
                return Err(Failure::Missing);
            }
            let topic = plan_topic(image, settings, name, None, random.topic_id(name));
            let topic = topic.map_err(|refusal| Failure::Refused(refusal.into()))?;
            let overrides = Overrides::parse(NEW_TOPIC_SETTINGS).expect("the settings are valid");
            Ok(vec![Change::Topic(Topic { overrides, ..topic })])
        };
        let metadata = self.metadata.upgrade();
        let metadata = metadata.ok_or_else(|| temporary(ErrorCode::BrokerNotAvailable))?;
        let decide = |image: &Image| match plan(image) {
            Ok(changes) => (changes, Ok(())),
            Err(failure) => (Vec::new(), Err(failure)),
        };
        let (stored, planned) = metadata.change(decide).await;
        stored.map_err(temporary).and(planned)
    }

    fn warn(&self, group: &str, topic: &str, failure: &Failure, outcome: &'static str) {
        let (now, mut last) = (self.env.clock.monotonic(), self.last_warnings.lock());
        if last.get(outcome).is_none_or(|&last| now - last >= WARNING_INTERVAL) {
            last.insert(outcome, now);
            let (group, topic) = (Quoted(group), Quoted(topic));
            tracing::warn!(
                "group {group} cannot write to its dead-letter topic {topic}: {failure}; {outcome}"
            );
        }
    }
}

fn temporary(cause: impl Into<Cause>) -> Failure {
    Failure::Temporary(cause.into())
}

/// This makes the letters for one range of records.
struct Letters {
    range: Arc<DeadLetters>,
    source: Arc<HostedTopic>,
    /// If this is set, a letter has its record's key and value.
    copies: bool,
}

impl Letters {
    /// Returns the letters from the offset `from` on that fit in one batch, and the offset to go on
    /// from. This call blocks.
    fn next_batch(
        &self,
        from: Offset,
        max_bytes: usize,
        now: Timestamp,
    ) -> Result<(BatchBuilder, Offset), Cause> {
        let mut batch = BatchBuilder::new(Codec::None);
        let empty_size = batch.size();
        let mut add = |offset: Offset, record: Option<&Record>| {
            let headers = self.headers(offset);
            // A record that is too large for the dead-letter topic gets a letter without a copy.
            let (key, value) = record
                .map(|it| (it.key.as_deref(), it.value.as_deref()))
                .filter(|(key, value)| {
                    let size = empty_size + BatchBuilder::most_bytes(*key, *value, &headers);
                    self.copies && size <= max_bytes
                })
                .unwrap_or_default();
            let size = batch.size() + BatchBuilder::most_bytes(key, value, &headers);
            let fits = batch.is_empty() || size <= max_bytes.min(STEP_BYTES);
            if fits {
                batch.push_with_headers(now, key, value, &headers);
            }
            fits
        };
        let next = self.visit(&self.source.partition(self.range.partition)?.log, from, &mut add)?;
        Ok((batch, next))
    }

    /// Offers records to `add` until it declines one or a step is done, and returns the offset to go
    /// on from. Markers and offsets that compaction has removed are left out.
    fn visit(
        &self,
        log: &Partition,
        from: Offset,
        add: &mut dyn FnMut(Offset, Option<&Record>) -> bool,
    ) -> Result<Offset, Cause> {
        let end = self.range.last_offset + 1;
        let first_kept = log.view().log_start.min(end);
        if from < first_kept {
            let mut deleted = (from.0.max(first_kept.0 - MAX_DELETED)..first_kept.0).map(Offset);
            return Ok(deleted.find(|offset| !add(*offset, None)).unwrap_or(first_kept));
        }
        let is_single = from == self.range.last_offset;
        let max_bytes = if is_single { 1 } else { STEP_BYTES };
        let located = log.locate(from, ReadLimit { max_bytes, at_least_one: true })?;
        let mut next = end;
        for batch in split(located.read()?) {
            let batch = batch?;
            for record in batch.records().filter(|_| !batch.is_control()) {
                let record = record?;
                if record.offset >= end
                    || record.offset >= from && !add(record.offset, Some(&record))
                {
                    return Ok(record.offset);
                }
            }
            next = batch.next_offset();
        }
        Ok(next)
    }

    fn headers(&self, offset: Offset) -> [Header; 6] {
        let DeadLetters { group, partition, reason, delivery_count, .. } = &*self.range;
        let message = match reason {
            GiveUpReason::Rejected => "Offset rejected by client.",
            GiveUpReason::DeliveryLimit => "Offset delivery count exceeded the threshold.",
        };
        [
            ("__dlq.errors.topic", self.source.metadata.name.to_string()),
            ("__dlq.errors.partition", partition.to_string()),
            ("__dlq.errors.offset", offset.0.to_string()),
            ("__dlq.errors.group", group.to_string()),
            ("__dlq.errors.delivery.count", delivery_count.to_string()),
            ("__dlq.errors.message", message.to_owned()),
        ]
        .map(|(key, text)| Header { key: Bytes::from(key), value: Some(text.into()) })
    }
}
