//! The requests of one client. It repeats each request until it succeeds, so the outcome of at most
//! one step is unknown at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_log::MemoryFs;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ProduceRequest;
use clattering_records::{BatchBuilder, Codec, Producer, ProducerEpoch, ProducerId, Timestamp};
use clattering_test_support::Connection;
use clattering_test_support::requests::*;
use fastrand::Rng;

use crate::support::TestBroker;
use crate::transactions::{Writer, outcome};

const STEPS: usize = 120;
const TRIES: usize = 40;
pub const JOURNAL_BYTES: u64 = 4096;
pub const SETTINGS: [(&str, &str); 3] = [
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("log.retention.ms", "-1"),
];
const BUSY: [(&str, &str); 3] = [
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "10"),
    ("log.cleaner.backoff.ms", "10"),
];
/// `retention.bytes` of the topic `aging` keeps at least this many records.
pub const KEPT_BY_RETENTION: usize = 3;

/// What the broker should hold.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The values in each partition of the topic `plain`, which come from one idempotent producer.
    pub plain: Vec<String>,
    /// The compacted topic.
    pub table: BTreeMap<String, String>,
    pub aging: Vec<String>,
    pub deleted_below: usize,
    pub commit: Option<i64>,
    /// The records of the topic `t`, and the offset that was committed with the last of them.
    pub transacted: (Vec<String>, Option<i64>),
    pub extra_topics: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub acknowledged: State,
    /// The state if the step that is under way takes effect.
    pub attempted: State,
    pub producer: i64,
}

pub struct Workload {
    pub expected: Arc<Mutex<Expected>>,
    rng: Rng,
    connection: Connection,
    writer: Writer,
    _broker: TestBroker,
}

impl Workload {
    pub fn begin(disk: MemoryFs, seed: u64) -> Self {
        let settings = TestBroker::settings(&[SETTINGS, BUSY].concat());
        let broker = TestBroker::start_on(disk, settings, JOURNAL_BYTES);
        let (mut connection, mut rng) = (broker.connect(), Rng::with_seed(seed));
        let writer = Writer::start(&mut connection, "x", rng.bool());
        for (topic, partitions) in [("plain", 3), ("table", 1), ("aging", 1)] {
            assert_eq!(
                connection.call(7, &create_topic(topic, partitions)).topics[0].error_code,
                0
            );
        }
        for (topic, key, value) in [
            ("plain", "segment.ms", "8"),
            ("aging", "segment.ms", "2"),
            ("aging", "retention.bytes", "250"),
            ("table", "cleanup.policy", "compact"),
            ("table", "delete.retention.ms", "1"),
            ("table", "max.compaction.lag.ms", "1"),
            ("__consumer_offsets", "max.compaction.lag.ms", "5"),
            ("__transaction_state", "max.compaction.lag.ms", "5"),
        ] {
            connection.configure(TOPIC, topic, key, value);
        }
        let producer = connection.call(4, &init_producer()).producer_id.0;
        let expected = Arc::new(Mutex::new(Expected { producer, ..Expected::default() }));
        Self { expected, rng, connection, writer, _broker: broker }
    }

    /// Runs the steps. It ends early if the broker keeps refusing, as it does after some failed
    /// syncs.
    pub fn run(&mut self) {
        for number in 1..=STEPS as i64 {
            if self.step(number).is_err() {
                return;
            }
            let expected = &mut *self.expected.lock().unwrap();
            expected.acknowledged = expected.attempted.clone();
        }
    }

    fn attempt<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.expected.lock().unwrap().attempted)
    }

    fn step(&mut self, number: i64) -> Result<(), ErrorCode> {
        let padding = match self.rng.u8(..20) {
            // This is too large for the journal.
            0 => 70_000,
            // This goes through the journal only together with another partition's write.
            1 | 2 => 6000,
            _ => self.rng.usize(..200),
        };
        let value = format!("{number}{}", ".".repeat(padding));
        match self.rng.u8(..14) {
            0..=3 => {
                self.attempt(|it| it.plain.push(value));
                let request = last_plain_write(&self.expected.lock().unwrap());
                self.persist(|connection, _| write(connection, &request))
            }
            4..=5 => {
                let (key, value) =
                    (self.rng.u8(..4).to_string(), Some(value).filter(|_| self.rng.u8(..4) > 0));
                self.attempt(|it| match value.clone() {
                    Some(value) => it.table.insert(key.clone(), value),
                    None => it.table.remove(&key),
                });
                let batch =
                    one_record(BatchBuilder::new(Codec::None), number, &key, value.as_deref());
                self.persist(|connection, _| write(connection, &produce("table", 0, batch.clone())))
            }
            6..=7 => {
                let (value, producer) =
                    (number.to_string(), self.expected.lock().unwrap().producer);
                let sequence = self.attempt(|it| (it.aging.len(), it.aging.push(value.clone())).0);
                let batch =
                    one_record(sequenced(producer, sequence), sequence as i64, "", Some(&value));
                self.persist(|connection, _| write(connection, &produce("aging", 0, batch.clone())))
            }
            8 => {
                let behind = self.rng.usize(..3);
                let below = self.attempt(|it| {
                    it.deleted_below = it.deleted_below.max(it.aging.len().saturating_sub(behind));
                    it.deleted_below
                });
                let request = delete_records("aging", below as i64);
                self.persist(|connection, _| {
                    outcome(connection.call(2, &request).topics[0].partitions[0].error_code)
                })
            }
            9..=10 => {
                self.attempt(|it| it.commit = Some(number));
                self.persist(|connection, _| {
                    outcome(connection.commit_error_code("alone", "plain", number))
                })
            }
            11..=12 => self.transact(number, &value),
            _ => self.create_or_delete_a_topic(),
        }
    }

    fn transact(&mut self, number: i64, value: &str) -> Result<(), ErrorCode> {
        self.persist(|connection, writer| writer.write(connection, value))?;
        self.persist(|connection, writer| {
            writer.commit_offset(connection, &writer.commit_request("g", "t", number))
        })?;
        let commits = self.rng.u8(..3) > 0;
        if commits {
            self.attempt(|it| (it.transacted.0.push(value.into()), it.transacted.1 = Some(number)));
        }
        self.persist(|connection, writer| writer.end(connection, commits))
    }

    fn create_or_delete_a_topic(&mut self) -> Result<(), ErrorCode> {
        let name = format!("extra-{}", self.rng.u8(..2));
        if self.attempt(|it| it.extra_topics.remove(&name)) {
            return self.persist(|connection, _| {
                outcome(connection.call(5, &delete_topic(&name)).responses[0].error_code)
            });
        }
        self.attempt(|it| it.extra_topics.insert(name.clone()));
        self.persist(|connection, _| {
            outcome(connection.call(7, &create_topic(&name, 1)).topics[0].error_code)
        })?;
        self.persist(|connection, _| write(connection, &produce(&name, 0, batch(&["v"]))))
    }

    fn persist(
        &mut self,
        request: impl Fn(&mut Connection, &mut Writer) -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        for _ in 1..TRIES {
            if request(&mut self.connection, &mut self.writer).is_ok() {
                return Ok(());
            }
            std::thread::park_timeout(Duration::from_millis(2));
        }
        request(&mut self.connection, &mut self.writer)
    }
}

/// Builds the request that puts the last attempted value in every partition of `plain`.
pub fn last_plain_write(expected: &Expected) -> ProduceRequest {
    let (value, earlier) = expected.attempted.plain.split_last().unwrap();
    let batch = one_record(
        sequenced(expected.producer, earlier.len()),
        earlier.len() as i64,
        "",
        Some(value),
    );
    let each = (0..3).flat_map(|index| produce("plain", index, batch.clone()).topic_data);
    produce("plain", 0, batch.clone()).with_topic_data(each.collect())
}

pub fn write(connection: &mut Connection, request: &ProduceRequest) -> Result<(), ErrorCode> {
    let reply = connection.call(9, request);
    reply
        .responses
        .iter()
        .flat_map(|it| &it.partition_responses)
        .try_for_each(|it| outcome(it.error_code))
}

fn sequenced(id: i64, sequence: usize) -> BatchBuilder {
    let producer =
        Producer { id: ProducerId(id), epoch: ProducerEpoch(0), base_sequence: sequence as i32 };
    BatchBuilder::new(Codec::None).producer(producer)
}

fn one_record(
    mut builder: BatchBuilder,
    time: i64,
    key: &str,
    value: Option<&str>,
) -> bytes::Bytes {
    builder.push(Timestamp(time), Some(key.as_bytes()), value.map(str::as_bytes));
    builder.build().to_bytes()
}
