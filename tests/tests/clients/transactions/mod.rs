//! A consume-transform-produce loop yields each result exactly once, under librdkafka's older
//! transaction protocol and under Java's, which is KIP-890's.

#[cfg(feature = "stock-tools")]
mod java;
mod librdkafka;

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use clattering_tests::{
    Admin, Broker, GroupMember, Member, Producer, numbered, values, wait_for, wait_until,
};

const INPUT: &str = "input";
const OUTPUT: &str = "output";
/// This is the group id, the instance id and the transactional id, so that a successor takes over
/// at once.
const ID: &str = "processor";
const PARTITIONS: i32 = 3;
const RECORDS_PER_PARTITION: i64 = 50;
const RECORDS_PER_TRANSACTION: usize = 5;
const RECORDS: usize = PARTITIONS as usize * RECORDS_PER_PARTITION as usize;
const COMMITS: usize = RECORDS / RECORDS_PER_TRANSACTION;

#[derive(Debug, thiserror::Error)]
enum ClientError {
    #[error(transparent)]
    Librdkafka(rdkafka::error::KafkaError),
    #[cfg(feature = "stock-tools")]
    #[error("{0}")]
    Java(String),
}

/// An application that copies `INPUT` to `OUTPUT` in upper case, one step at a time.
trait Processor: Send {
    /// Starts a processor, which fences any earlier one.
    fn start(broker: &Broker) -> Self;

    /// Begins a transaction, and returns once the broker has its results and its offsets.
    fn process(&mut self);

    fn commit(&mut self) -> Result<(), ClientError>;

    /// Aborts the transaction, and seeks back to the group's committed offsets.
    fn abort(&mut self);

    /// Starts a `read_committed` consumer of `OUTPUT`, from the same client library.
    fn reader(broker: &Broker) -> impl GroupMember;
}

#[test]
fn librdkafka_yields_each_result_once_under_aborts_zombies_and_kills() {
    let last_epoch = run_to_the_end::<librdkafka::Librdkafka>();
    assert!(last_epoch < COMMITS, "the epoch rose to {last_epoch}, as if with each transaction");
}

#[cfg(feature = "stock-tools")]
#[test]
fn java_yields_each_result_once_under_aborts_zombies_and_kills() {
    let last_epoch = run_to_the_end::<java::Java>();
    assert!(last_epoch > COMMITS, "the epoch is {last_epoch}, but each transaction must raise it");
}

/// Returns the last producer epoch in the output, which tells the two protocols apart.
fn run_to_the_end<P: Processor>() -> usize {
    let builder = Broker::builder().durable().topic(INPUT, PARTITIONS).topic(OUTPUT, PARTITIONS);
    let mut broker = builder.start();
    for partition in 0..PARTITIONS {
        Producer::new(&broker).fill(INPUT, partition, 0..RECORDS_PER_PARTITION);
    }
    let mut processor = P::start(&broker);
    let (mut commits, mut aborts) = (0, 0);

    // The test ends a transaction in each way, first on a steady broker and then across a kill.
    for disturb in [|_: &mut Broker| (), crash] {
        processor.process();
        disturb(&mut broker);
        processor.abort();

        processor.process();
        disturb(&mut broker);
        processor.commit().expect("an open transaction can be committed");

        processor.process();
        disturb(&mut broker);
        let mut zombie = std::mem::replace(&mut processor, P::start(&broker));
        processor.process();
        let refusal = zombie.commit().expect_err("a zombie cannot commit").to_string();
        assert!(refusal.to_lowercase().contains("fenced"), "{refusal}");
        processor.commit().expect("a zombie does not harm its successor");
        disturb(&mut broker);

        (commits, aborts) = (commits + 2, aborts + 2);
        let visible = || Admin::new(&broker).read_all(OUTPUT).len();
        wait_for("the number of results", visible, commits * RECORDS_PER_TRANSACTION);
    }
    commit_through_kills(&mut processor, &mut broker, COMMITS - commits);
    drop(processor);

    assert_each_result_is_there_once::<P>(&broker, aborts);
    (0..PARTITIONS).map(|partition| last_epoch(&broker, partition)).max().unwrap()
}

fn crash(broker: &mut Broker) {
    broker.kill();
    broker.restart();
}

/// These kills come at whatever point the loop has reached.
fn commit_through_kills(processor: &mut impl Processor, broker: &mut Broker, count: usize) {
    let committed = AtomicUsize::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..count {
                processor.process();
                processor.commit().expect("the client retries until the broker is back");
                committed.fetch_add(1, Ordering::Relaxed);
            }
        });
        for due in (1..count).step_by(6) {
            wait_until("more commits", || committed.load(Ordering::Relaxed), |seen| *seen >= due);
            crash(broker);
        }
    });
}

fn assert_each_result_is_there_once<P: Processor>(broker: &Broker, aborts: usize) {
    let inputs = (0..PARTITIONS).flat_map(|each| numbered(INPUT, each, 0..RECORDS_PER_PARTITION));
    let results: Vec<_> = inputs.map(|value| value.to_uppercase()).collect();
    assert_eq!(values(&P::reader(broker).wait_for_records(RECORDS)), results);

    let admin = Admin::new(broker);
    assert_eq!(values(&admin.read_all(OUTPUT)), results);
    assert_eq!(admin.committed(ID, INPUT), [Some(RECORDS_PER_PARTITION); PARTITIONS as usize]);

    // The aborted results are in the log too, so the readers above had to skip them.
    let written = RECORDS + aborts * RECORDS_PER_TRANSACTION;
    let careless = Member::builder(broker.address(), "careless");
    let careless = careless.set("isolation.level", "read_uncommitted").subscribe(&[OUTPUT]);
    assert_eq!(careless.wait_for_records(written).len(), written);
}

/// Returns the producer epoch in the header of an output partition's last batch.
fn last_epoch(broker: &Broker, partition: i32) -> usize {
    let segment = fs::read(broker.segments(OUTPUT, partition).last().unwrap()).unwrap();
    let (mut rest, mut epoch) = (&segment[..], 0);
    while !rest.is_empty() {
        let length = u32::from_be_bytes(rest[8..12].try_into().unwrap()) as usize;
        epoch = u16::from_be_bytes(rest[51..53].try_into().unwrap());
        rest = &rest[12 + length..];
    }
    epoch.into()
}
