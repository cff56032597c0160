//! The clients that write while the broker is killed and paused, and what the broker has
//! acknowledged to them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clattering_test_support::Connection;
use clattering_test_support::requests::{commit, offset_fetch};
use clattering_tests::{Producer, TIMEOUT, delivered, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{FutureRecord, Producer as _};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{PARTITIONS, SHORT_BACKOFFS, TOPIC};

/// librdkafka 2.16 can wait to send a transaction's offsets until one of its connections next changes,
/// if their coordinator has been away from a cluster. Such a producer is replaced.
const HUNG_AFTER: Duration = Duration::from_secs(8);

pub type Place = (i32, i64);

/// A record's key is its producer's name and its number.
#[derive(Clone, Default)]
pub struct History {
    /// The records that were acknowledged, and also committed if they were in a transaction.
    pub acknowledged: Vec<(String, Place)>,
    pub aborted: Vec<String>,
    /// The offset that each transactional producer last committed.
    pub last_transactions: BTreeMap<&'static str, i64>,
    /// How many iterations each worker has finished.
    iterations: BTreeMap<&'static str, usize>,
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (acknowledged, aborted, iterations) =
            (self.acknowledged.len(), self.aborted.len(), &self.iterations);
        write!(
            f,
            "{acknowledged} records were acknowledged and {aborted} aborted, in iterations of {iterations:?}"
        )
    }
}

#[derive(Default)]
pub struct Load {
    history: Mutex<History>,
    is_over: AtomicBool,
}

type Work = fn(&Load, &str, &'static str);
const WORKERS: [(&str, Work); 5] = [
    ("idempotent-a", Load::produce),
    ("idempotent-b", Load::produce),
    ("transactional-a", Load::transact),
    ("transactional-b", Load::transact),
    ("committer", Load::commit),
];

impl Load {
    pub fn start(self: &Arc<Self>, address: &str) -> Vec<JoinHandle<()>> {
        let start = |(name, work): (&'static str, Work)| {
            let (load, address) = (self.clone(), address.to_owned());
            thread::spawn(move || work(&load, &address, name))
        };
        WORKERS.map(start).into()
    }

    pub fn stop(&self) {
        self.is_over.store(true, Relaxed);
    }

    pub fn take_history(&self) -> History {
        std::mem::take(&mut self.history.lock().unwrap())
    }

    #[track_caller]
    pub fn wait_for_progress(&self) {
        let iterations = || {
            WORKERS.map(|(name, _)| {
                self.history.lock().unwrap().iterations.get(name).copied().unwrap_or(0)
            })
        };
        let before = iterations();
        let stuck = || {
            let workers = WORKERS.iter().zip(before).zip(iterations());
            Vec::from_iter(
                workers.filter_map(|(((name, _), before), now)| (now < before + 2).then_some(name)),
            )
        };
        wait_until("no worker to be stuck", stuck, Vec::is_empty);
    }

    fn iterations(&self) -> impl Iterator<Item = i64> {
        (0..).take_while(|_| !self.is_over.load(Relaxed))
    }

    fn note(&self, name: &'static str, note: impl FnOnce(&mut History)) {
        let history = &mut *self.history.lock().unwrap();
        *history.iterations.entry(name).or_default() += 1;
        note(history);
    }

    fn produce(&self, address: &str, name: &'static str) {
        let settings = [("enable.idempotence", "true"), ("batch.num.messages", "2")];
        let producer = Producer::at(address, &[&SHORT_BACKOFFS[..], &settings].concat());
        for iteration in self.iterations() {
            let sent = send(&producer, name, iteration * 16..(iteration + 1) * 16);
            self.note(name, |history| history.acknowledged.extend(sent));
        }
    }

    /// Each transaction also commits its iteration's number as an offset. A third of the
    /// transactions are aborted.
    fn transact(&self, address: &str, name: &'static str) {
        let settings = [("transactional.id", name), ("transaction.timeout.ms", "600000")];
        let start = || {
            let producer =
                Arc::new(Producer::at(address, &[&SHORT_BACKOFFS[..], &settings].concat()));
            until_it_works(|| producer.client().init_transactions(TIMEOUT));
            producer
        };
        let consumer: BaseConsumer = ClientConfig::new().set("group.id", name).create().unwrap();
        let mut producer = start();
        for iteration in self.iterations() {
            let client = producer.client();
            client.begin_transaction().unwrap();
            let sent = send(&producer, name, iteration * 5..(iteration + 1) * 5);
            let timeout = if address.contains(',') { HUNG_AFTER } else { TIMEOUT };
            if !send_offset(
                producer.clone(),
                consumer.group_metadata().unwrap(),
                iteration,
                timeout,
            ) {
                assert!(address.contains(','), "{name} hangs");
                // The new producer aborts the old one's transaction.
                producer = start();
                self.note("hung clients", |history| {
                    history.aborted.extend(sent.into_iter().map(|it| it.0))
                });
                continue;
            }
            if iteration % 3 == 2 {
                until_it_works(|| client.abort_transaction(TIMEOUT));
                self.note(name, |history| history.aborted.extend(sent.into_iter().map(|it| it.0)));
            } else {
                until_it_works(|| client.commit_transaction(TIMEOUT));
                self.note(name, |history| {
                    history.acknowledged.extend(sent);
                    history.last_transactions.insert(name, iteration);
                });
            }
        }
    }

    /// A client library would commit again after a restart, and so hide a loss. This worker checks
    /// the stored offset first.
    fn commit(&self, bootstrap: &str, name: &'static str) {
        let (mut possible, mut addresses) = (-1..=-1, bootstrap.split(',').cycle());
        while !self.is_over.load(Relaxed) {
            let mut look = || {
                let mut connection = Connection::try_open(addresses.next()?).ok()?;
                let reply = connection.try_call(7, &offset_fetch(7, name, TOPIC)).ok();
                let stored =
                    reply.filter(|it| it.error_code == 0)?.topics[0].partitions[0].committed_offset;
                assert!(possible.contains(&stored), "the commit is {stored}, not in {possible:?}");
                Some((connection, stored))
            };
            let mut found = None;
            wait_until("the coordinator", || found.insert(look()).is_some(), |is_there| *is_there);
            let (mut connection, mut last) = found.flatten().unwrap();
            let mut is_committed = |offset| {
                let reply = connection.try_call(8, &commit(name, TOPIC, offset));
                reply.is_ok_and(|it| it.topics[0].partitions[0].error_code == 0)
            };
            while !self.is_over.load(Relaxed) && is_committed(last + 1) {
                last += 1;
                self.note(name, |_| ());
            }
            possible = last..=last + 1;
        }
    }
}

fn send(producer: &Producer, name: &str, numbers: std::ops::Range<i64>) -> Vec<(String, Place)> {
    let pending = numbers.map(|number| {
        let key = format!("{name} {number:09}");
        let record = FutureRecord::to(TOPIC).key(&*key).partition(number as i32 % PARTITIONS);
        (producer.queue(record.payload(&*key.repeat(8))), key)
    });
    let pending: Vec<_> = pending.collect();
    let places = pending.into_iter().map(|(future, key)| (key, delivered(future)));
    places.map(|(key, it)| (key, (it.partition, it.offset))).collect()
}

/// Returns false if the call takes longer than `timeout`.
fn send_offset(
    producer: Arc<Producer>,
    group: ConsumerGroupMetadata,
    offset: i64,
    timeout: Duration,
) -> bool {
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(TOPIC, 0, Offset::Offset(offset)).unwrap();
        let send = || producer.client().send_offsets_to_transaction(&offsets, &group, TIMEOUT);
        done.send(retry(send))
    });
    outcome.recv_timeout(timeout).map(Result::unwrap).is_ok()
}

/// A restart is no reason for a transaction to fail, so any error that is not retriable is a fault.
#[track_caller]
fn until_it_works(attempt: impl Fn() -> KafkaResult<()>) {
    retry(attempt).unwrap();
}

fn retry(attempt: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    let is_final = |outcome: &KafkaResult<()>| !matches!(outcome, Err(KafkaError::Transaction(it)) if it.is_retriable());
    wait_until("a step of a transaction", attempt, is_final)
}
