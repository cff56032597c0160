//! A librdkafka consumer that polls on a thread of its own, and records all that happens to it.
//!
//! It has librdkafka's default settings, except for quick heartbeats and fetches, CRC checks and
//! `auto.offset.reset=earliest`. Dropping it closes it, which leaves the group.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, ClientContext, Offset, Statistics, TopicPartitionList};

use crate::broker::client_config;
use crate::group_member::History;
use crate::{Callback, GroupMember, Partitions, Settings, wait_until};

const POLL_TIMEOUT: Duration = Duration::from_millis(50);

pub struct MemberBuilder(ClientConfig);

impl MemberBuilder {
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.0.set(key, value);
        self
    }

    pub fn set_all(self, settings: Settings) -> Self {
        settings.iter().fold(self, |builder, (key, value)| builder.set(key, value))
    }

    /// Joins the group.
    pub fn subscribe(self, topics: &[&str]) -> Member {
        let member = self.start();
        member.subscribe(topics);
        member
    }

    /// Reads one partition from `offset`, without joining the group.
    pub fn assign(self, topic: &str, partition: i32, offset: i64) -> Member {
        let member = self.start();
        let position = position(topic, partition, Offset::Offset(offset));
        member.consumer.assign(&position).expect("the assignment is valid");
        member
    }

    fn start(mut self) -> Member {
        // Under KIP-848 the broker sets the interval, and the client refuses to have one.
        if self.0.get("group.protocol") == Some("consumer") {
            self.0.remove("heartbeat.interval.ms");
        }
        self.0.set("debug", "protocol").set_log_level(RDKafkaLogLevel::Debug);
        let consumer = self.0.create_with_context(Recorder::default());
        let consumer = Arc::new(consumer.expect("the consumer's settings are valid"));
        // The channel has no buffer, so sending an order blocks until the polling thread takes it.
        let (orders, inbox) = mpsc::sync_channel(0);
        let poller = thread::spawn({
            let consumer = Arc::clone(&consumer);
            move || run_poller(&inbox, &consumer)
        });
        Member { consumer, orders, poller: Some(poller) }
    }
}

pub struct Member {
    consumer: Arc<BaseConsumer<Recorder>>,
    orders: SyncSender<Order>,
    poller: Option<JoinHandle<()>>,
}

impl Member {
    /// The builder takes an address and not a broker, so that a member can run in another process.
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

    /// Returns the errors that polling has reported.
    pub fn errors(&self) -> Vec<KafkaError> {
        self.consumer.context().errors.lock().unwrap().clone()
    }

    /// Returns how many requests of one API, such as `Fetch`, the member had sent at its last
    /// statistics report.
    pub fn requests(&self, api: &str) -> i64 {
        self.counts().requests.get(api).copied().unwrap_or(0)
    }

    /// Waits until the member reports `count` more requests of `api`. A test then knows that the
    /// member would have noticed an event that must not happen.
    #[track_caller]
    pub fn wait_for_more_requests(&self, api: &str, count: i64) {
        // The latest report may be old, and so may one that waits in the queue.
        let reports = self.counts().reports + 2;
        wait_until("fresh statistics", || self.counts().reports, |seen| *seen >= reports);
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

    /// Returns the client itself, for calls that need no helper.
    pub fn consumer(&self) -> &BaseConsumer<impl ConsumerContext + use<>> {
        &self.consumer
    }

    fn counts(&self) -> MutexGuard<'_, RequestCounts> {
        self.consumer.context().counts.lock().unwrap()
    }

    fn order(&self, order: Order) {
        self.orders.send(order).expect("the member is open");
    }
}

impl GroupMember for Member {
    fn history(&self) -> MutexGuard<'_, History> {
        self.consumer.context().history()
    }

    fn subscribe(&self, topics: &[&str]) {
        self.consumer.subscribe(topics).expect("the subscription is valid");
    }

    fn subscribe_matching(&self, regex: &str) {
        self.subscribe(&[&format!("^{regex}")]);
    }

    fn stall(&self) {
        self.order(Order::Stall);
    }

    fn poll_again(&self) {
        self.order(Order::Poll);
    }

    fn close(&mut self) {
        if let Some(poller) = self.poller.take() {
            self.order(Order::Close);
            wait_until("a member to close", || poller.is_finished(), |closed| *closed);
            poller.join().expect("polling does not panic");
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if thread::panicking() {
            self.history().show();
            // Closing waits on the broker, which a failed test may have left dead.
            std::mem::forget(Arc::clone(&self.consumer));
        } else {
            self.close();
        }
    }
}

fn position(topic: &str, partition: i32, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, offset).expect("the offset is valid");
    list
}

enum Order {
    Poll,
    Stall,
    Close,
}

fn run_poller(inbox: &Receiver<Order>, consumer: &BaseConsumer<Recorder>) {
    let mut next = Ok(Order::Poll);
    loop {
        next = match next {
            Ok(Order::Poll) | Err(TryRecvError::Empty) => {
                poll(consumer);
                inbox.try_recv()
            }
            Ok(Order::Stall) => inbox.recv().map_err(TryRecvError::from),
            Ok(Order::Close) => return close(consumer),
            Err(TryRecvError::Disconnected) => return,
        };
    }
}

/// Dropping the consumer would close it too, but may commit past records that it discards.
fn close(consumer: &BaseConsumer<Recorder>) {
    // After a fatal error there is nothing to close.
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            poll(consumer);
        }
    }
}

fn poll(consumer: &BaseConsumer<Recorder>) {
    let recorder = consumer.context();
    match consumer.poll(POLL_TIMEOUT) {
        Some(Ok(message)) => recorder.history().records.push(message.into()),
        Some(Err(error)) => recorder.note_error(error),
        None => {}
    }
}

/// The counts from librdkafka's statistics.
#[derive(Default)]
struct RequestCounts {
    requests: HashMap<String, i64>,
    reports: usize,
}

#[derive(Default)]
struct Recorder {
    history: Mutex<History>,
    errors: Mutex<Vec<KafkaError>>,
    counts: Mutex<RequestCounts>,
    /// librdkafka forgets that an assignment was lost while it gives it up, so this flag remembers
    /// it.
    losing: AtomicBool,
}

impl Recorder {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    fn note_error(&self, error: KafkaError) {
        self.history().error_messages.push(error.to_string());
        self.errors.lock().unwrap().push(error);
    }
}

impl ClientContext for Recorder {
    /// The statistics leave out KIP-848's heartbeats, so they are counted here.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "RECV" && message.contains("HeartbeatResponse") {
            self.history().heartbeats += 1;
        }
    }

    fn stats(&self, statistics: Statistics) {
        let mut requests = HashMap::<String, i64>::new();
        for (api, count) in statistics.brokers.into_values().flat_map(|broker| broker.req) {
            *requests.entry(api).or_default() += count;
        }
        let mut counts = self.counts.lock().unwrap();
        *counts = RequestCounts { requests, reports: counts.reports + 1 };
    }
}

impl ConsumerContext for Recorder {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.losing.store(consumer.assignment_lost(), Ordering::Relaxed);
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let named = |list: &TopicPartitionList| -> Partitions {
            list.elements().iter().map(|item| (item.topic().to_owned(), item.partition())).collect()
        };
        let losing = self.losing.load(Ordering::Relaxed);
        let callback = match rebalance {
            Rebalance::Assign(list) => Callback::Assigned(named(list)),
            Rebalance::Revoke(list) if losing => Callback::Lost(named(list)),
            Rebalance::Revoke(list) => Callback::Revoked(named(list)),
            Rebalance::Error(error) => return self.note_error(error.clone()),
        };
        self.history().note(callback);
    }
}
