//! Seeking, pausing, and the limits that shape a fetch.
//!
//! Time is only ever checked from below: a slow machine can lengthen a wait, never shorten it.

use std::time::{Duration, Instant};

use clattering_tests::{
    Broker, GroupMember, Member, MemberBuilder, Producer, TIMEOUT, numbered, values, wait_until,
};
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::producer::FutureRecord;

fn reader(broker: &Broker) -> MemberBuilder {
    Member::builder(broker.address(), "g").set("enable.auto.commit", "false")
}

/// This member's fetches wait longer than a test does, so only records can end them.
fn patient_reader(broker: &Broker) -> MemberBuilder {
    reader(broker)
        .set("fetch.wait.max.ms", &(TIMEOUT * 2).as_millis().to_string())
        .set("socket.timeout.ms", &(TIMEOUT * 3).as_millis().to_string())
}

#[track_caller]
fn wait_for_fetches(member: &Member, count: i64) {
    wait_until(&format!("{count} fetches"), || member.requests("Fetch"), |sent| *sent >= count);
}

#[test]
fn a_seek_goes_back_into_a_batch_and_to_the_beginning() {
    let broker = Broker::builder().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..10);
    let member = reader(&broker).subscribe(&["t"]);
    member.wait_for_records(10);

    member.consumer().seek("t", 0, Offset::Offset(7), TIMEOUT).unwrap();
    assert_eq!(values(&member.wait_for_records(13)[10..]), numbered("t", 0, 7..10));

    member.consumer().seek("t", 0, Offset::Beginning, TIMEOUT).unwrap();
    assert_eq!(values(&member.wait_for_records(23)[13..]), numbered("t", 0, 0..10));
}

#[test]
fn a_paused_partition_yields_nothing_and_resumes_where_it_stopped() {
    let broker = Broker::builder().topic("t", 2).start();
    let producer = Producer::new(&broker);
    producer.fill("t", 0, 0..3);
    let member = reader(&broker).subscribe(&["t"]);
    member.wait_for_records(3);

    member.pause("t", 0);
    producer.fill("t", 0, 3..6);
    producer.fill("t", 1, 0..3);
    member.wait_for_records(6);
    member.wait_for_more_requests("Fetch", 2);
    assert_eq!(values(&member.records()[3..]), numbered("t", 1, 0..3));

    member.resume("t", 0);
    assert_eq!(values(&member.wait_for_records(9)[6..]), numbered("t", 0, 3..6));
}

#[test]
fn a_fetch_waits_for_min_bytes_and_ends_when_a_write_supplies_them() {
    let broker = Broker::builder().topic("t", 1).start();
    let producer = Producer::new(&broker);
    let patient = patient_reader(&broker).set("fetch.min.bytes", "5000").assign("t", 0, 0);
    wait_for_fetches(&patient, 1);

    producer.fill("t", 0, 0..1);
    let eager = reader(&broker).assign("t", 0, 0);
    eager.wait_for_records(1);
    eager.wait_for_more_requests("Fetch", 3);
    assert_eq!(patient.records(), []);
    assert_eq!(patient.requests("Fetch"), 1);

    producer.send(FutureRecord::to("t").payload(&"x".repeat(5000)));
    assert_eq!(patient.wait_for_records(2), eager.wait_for_records(2));
}

#[test]
fn a_fetch_short_of_min_bytes_returns_what_there_is_after_its_wait() {
    let broker = Broker::builder().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..1);

    let start = Instant::now();
    let member = reader(&broker)
        .set("fetch.min.bytes", "100000")
        .set("fetch.wait.max.ms", "1500")
        .assign("t", 0, 0);
    assert_eq!(values(&member.wait_for_records(1)), numbered("t", 0, 0..1));
    assert!(start.elapsed() >= Duration::from_millis(1500), "it took {:?}", start.elapsed());
}

#[test]
fn max_partition_fetch_bytes_splits_a_log_over_many_fetches() {
    let broker = Broker::builder().topic("t", 1).start();
    let sent: Vec<_> = (0..20).map(|index| format!("{index:01000}")).collect();
    Producer::with(&broker, &[("batch.num.messages", "1")]).send_values("t", 0, &sent);

    // One batch fits in the limit, and two do not. The last fetch finds nothing and waits.
    for (limit, fetches) in [("1500", 21), ("1000000", 2)] {
        let member =
            patient_reader(&broker).set("max.partition.fetch.bytes", limit).assign("t", 0, 0);
        assert_eq!(values(&member.wait_for_records(20)), sent);
        wait_for_fetches(&member, fetches);
        assert_eq!(member.requests("Fetch"), fetches, "with a limit of {limit}");
    }
}

#[test]
fn a_batch_above_max_partition_fetch_bytes_comes_whole_in_one_fetch() {
    let broker = Broker::builder().topic("t", 1).start();
    let sent = ["x".repeat(100_000)];
    Producer::new(&broker).send_values("t", 0, &sent);

    let member = patient_reader(&broker).set("max.partition.fetch.bytes", "100").assign("t", 0, 0);
    assert_eq!(values(&member.wait_for_records(1)), sent);
    // Given part of a batch, librdkafka would raise its limit and fetch again and again.
    wait_for_fetches(&member, 2);
    assert_eq!(member.requests("Fetch"), 2);
}
