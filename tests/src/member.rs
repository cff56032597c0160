//! A librdkafka consumer that polls on a thread of its own, and notes all that happens to it.
//!
//! Its settings are librdkafka's, but for quick heartbeats and fetches, CRC checks and
//! `auto.offset.reset=earliest`. Dropping it closes it, which leaves the group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, ClientContext, Offset, Statistics, TopicPartitionList};

use crate::broker::client_config;
use crate::{Record, wait_until};

const POLL_TIMEOUT: Duration = Duration::from_millis(50);

/// Topic names with partition numbers.
pub type Partitions = BTreeSet<(String, i32)>;

pub fn partitions(list: &[(&str, i32)]) -> Partitions {
    list.iter().map(|&(topic, partition)| (topic.to_owned(), partition)).collect()
}

/// One call of a member's rebalance callback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callback {
    Assigned(Partitions),
    Revoked(Partitions),
    Failed(KafkaError),
}

pub struct MemberBuilder(ClientConfig);

impl MemberBuilder {
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.0.set(key, value);
        self
    }

    /// Joins the group.
    pub fn subscribe(self, topics: &[&str]) -> Member {
        let member = self.start();
        member.consumer.subscribe(topics).expect("the subscription is valid");
        member
    }

    /// Reads one partition from `offset`, without joining the group.
    pub fn assign(self, topic: &str, partition: i32, offset: i64) -> Member {
        let member = self.start();
        let position = position(topic, partition, Offset::Offset(offset));
        member.consumer.assign(&position).expect("the assignment is valid");
        member
    }

    fn start(self) -> Member {
        let consumer = self.0.create_with_context(Recorder::default());
        let consumer = Arc::new(consumer.expect("the consumer's settings are valid"));
        let closing = Arc::new(AtomicBool::new(false));
        let poller = thread::spawn({
            let (consumer, closing) = (Arc::clone(&consumer), Arc::clone(&closing));
            move || poll_until(&closing, &consumer)
        });
        Member { consumer, closing, poller: Some(poller) }
    }
}

pub struct Member {
    consumer: Arc<BaseConsumer<Recorder>>,
    closing: Arc<AtomicBool>,
    poller: Option<JoinHandle<()>>,
}

impl Member {
    /// Takes an address, not a broker, so that a member can run in another process.
    pub fn builder(address: &str, group: &str) -> MemberBuilder {
        let settings = [
            ("group.id", group),
            ("heartbeat.interval.ms", "100"),
            ("fetch.wait.max.ms", "100"),
            ("statistics.interval.ms", "200"),
            ("check.crcs", "true"),
            ("auto.offset.reset", "earliest"),
        ];
        MemberBuilder(client_config(address, &settings))
    }

    /// The records received so far, in the order of their arrival.
    pub fn records(&self) -> Vec<Record> {
        self.history().records.clone()
    }

    /// Waits for at least `count` records in all, and returns every one.
    #[track_caller]
    pub fn wait_for_records(&self, count: usize) -> Vec<Record> {
        let received = || self.history().records.len();
        wait_until(&format!("{count} records"), received, |received| *received >= count);
        self.records()
    }

    /// The offset after the last record received, for each partition of `topic` that gave one.
    pub fn positions(&self, topic: &str) -> BTreeMap<i32, i64> {
        let mut positions = BTreeMap::new();
        for record in self.history().records.iter().filter(|record| record.topic == topic) {
            positions.insert(record.partition, record.offset + 1);
        }
        positions
    }

    /// The partitions that rebalances have left it with.
    pub fn owned(&self) -> Partitions {
        self.history().owned.clone()
    }

    pub fn callbacks(&self) -> Vec<Callback> {
        self.history().callbacks.clone()
    }

    /// The errors that polling has returned.
    pub fn errors(&self) -> Vec<KafkaError> {
        self.history().errors.clone()
    }

    /// How many requests of one API, such as `Fetch`, it had sent at its last statistics report.
    pub fn requests(&self, api: &str) -> i64 {
        self.history().requests.get(api).copied().unwrap_or(0)
    }

    /// Waits until it reports `count` more requests of `api`. This shows that it had its chance to
    /// hear of something that must not happen.
    #[track_caller]
    pub fn wait_for_more_requests(&self, api: &str, count: i64) {
        // The latest report may be old, and so may one that waits in the queue.
        let reports = self.history().reports + 2;
        wait_until("fresh statistics", || self.history().reports, |seen| *seen >= reports);
        let target = self.requests(api) + count;
        let what = format!("{target} {api} requests");
        wait_until(&what, || self.requests(api), |sent| *sent >= target);
    }

    /// Commits `offset`, the next one to read, and waits for the answer.
    pub fn commit(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()> {
        self.consumer.commit(&position(topic, partition, Offset::Offset(offset)), CommitMode::Sync)
    }

    pub fn pause(&self, topic: &str, partition: i32) {
        self.consumer.pause(&position(topic, partition, Offset::Invalid)).expect("it can pause");
    }

    pub fn resume(&self, topic: &str, partition: i32) {
        self.consumer.resume(&position(topic, partition, Offset::Invalid)).expect("it can resume");
    }

    /// The client itself, for calls that need no helper.
    pub fn consumer(&self) -> &BaseConsumer<impl ConsumerContext + use<>> {
        &self.consumer
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.consumer.context().history()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::Relaxed);
        let polled = self.poller.take().map(JoinHandle::join);
        if thread::panicking() {
            let History { callbacks, errors, .. } = &*self.history();
            eprintln!("--- a member had the callbacks {callbacks:?} and the errors {errors:?}");
            // Closing waits on the broker, which a failed test may have left dead.
            std::mem::forget(Arc::clone(&self.consumer));
        } else {
            polled.transpose().expect("polling does not panic");
        }
    }
}

/// Waits until each member owns its number of partitions, and no partition has two owners.
#[track_caller]
pub fn wait_for_shares(shares: &[(&Member, usize)]) {
    let sizes: Vec<_> = shares.iter().map(|(_, size)| *size).collect();
    wait_until(
        &format!("disjoint assignments of sizes {sizes:?}"),
        || shares.iter().map(|(member, _)| member.owned()).collect::<Vec<_>>(),
        |owned| {
            owned.iter().map(Partitions::len).eq(sizes.iter().copied())
                && BTreeSet::from_iter(owned.iter().flatten()).len() == sizes.iter().sum::<usize>()
        },
    );
}

fn position(topic: &str, partition: i32, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, offset).expect("the offset is valid");
    list
}

fn poll_until(closing: &AtomicBool, consumer: &BaseConsumer<Recorder>) {
    while !closing.load(Ordering::Relaxed) {
        match consumer.poll(POLL_TIMEOUT) {
            Some(Ok(message)) => consumer.context().history().records.push(message.into()),
            Some(Err(error)) => consumer.context().history().errors.push(error),
            None => {}
        }
    }
}

#[derive(Default)]
struct History {
    records: Vec<Record>,
    errors: Vec<KafkaError>,
    callbacks: Vec<Callback>,
    owned: Partitions,
    requests: HashMap<String, i64>,
    reports: usize,
}

#[derive(Default)]
struct Recorder(Mutex<History>);

impl Recorder {
    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap()
    }
}

impl ClientContext for Recorder {
    fn stats(&self, statistics: Statistics) {
        let mut history = self.history();
        history.reports += 1;
        history.requests.clear();
        for (api, count) in statistics.brokers.into_values().flat_map(|broker| broker.req) {
            *history.requests.entry(api).or_default() += count;
        }
    }
}

impl ConsumerContext for Recorder {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let named = |list: &TopicPartitionList| -> Partitions {
            list.elements().iter().map(|item| (item.topic().to_owned(), item.partition())).collect()
        };
        let callback = match rebalance {
            Rebalance::Assign(list) => Callback::Assigned(named(list)),
            Rebalance::Revoke(list) => Callback::Revoked(named(list)),
            Rebalance::Error(error) => Callback::Failed(error.clone()),
        };
        let mut history = self.history();
        match &callback {
            Callback::Assigned(gained) => history.owned.extend(gained.iter().cloned()),
            Callback::Revoked(lost) => history.owned.retain(|partition| !lost.contains(partition)),
            Callback::Failed(_) => history.owned.clear(),
        }
        history.callbacks.push(callback);
    }
}
