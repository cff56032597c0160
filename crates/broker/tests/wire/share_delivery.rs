//! What ShareFetch and ShareAcknowledge promise beyond single replies: durability, waiting and bounds.

use std::io::ErrorKind;

use clattering_log::Operation;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::share_fetch_request::FetchPartition;
use clattering_protocol::messages::share_fetch_response::PartitionData;
use clattering_records::split;
use clattering_test_support::eventually;
use clattering_test_support::requests::*;
use clattering_test_support::share_worker::{ACCEPT, REJECT, RELEASE, ShareWorker};

use crate::disk_faults::hold_syncs;
use crate::support::TestBroker;

const GROUP_RESOURCE: i8 = 32;
const STATE_TOPIC: &str = "__share_group_state";

fn worker(broker: &TestBroker, member: &str) -> ShareWorker {
    ShareWorker::new(broker.address(), member, "t", 0)
}

/// Lets the group start at offset 0 of `t-0`, and then writes `batches` batches of `size` records.
fn fill(broker: &TestBroker, batches: usize, size: usize) {
    assert_eq!(worker(broker, "first").fetch(), []);
    let mut connection = broker.connect();
    (0..batches).for_each(|_| drop(connection.append("t", 0, &vec!["v"; size])));
}

fn base_offsets(partition: &PartitionData) -> Vec<i64> {
    split(partition.records.clone().unwrap()).map(|it| it.unwrap().base_offset().0).collect()
}

#[test]
fn after_a_power_loss_only_the_unfinished_records_come_back() {
    let mut broker = TestBroker::start();
    fill(&broker, 1, 10);
    let mut holder = worker(&broker, "a");
    assert_eq!(holder.fetch(), [(0, 9, 1)]);
    holder.acknowledge(2, 3, ACCEPT);
    holder.acknowledge(5, 5, RELEASE);
    holder.acknowledge(7, 7, REJECT);
    broker.lose_power_and_restart();
    let acquired = worker(&broker, "b").fetch();
    assert_eq!(acquired, [(0, 1, 1), (4, 4, 1), (5, 5, 2), (6, 6, 1), (8, 9, 1)]);
}

#[test]
fn a_group_that_starts_at_the_end_keeps_that_offset_through_a_power_loss() {
    let mut broker = TestBroker::start();
    broker.connect().append("t", 0, &["before"]);
    fill(&broker, 1, 2);
    broker.lose_power_and_restart();
    assert_eq!(worker(&broker, "a").fetch(), [(1, 2, 1)]);
}

#[test]
fn a_partition_that_is_added_later_is_read_from_its_start() {
    let mut broker = TestBroker::start();
    fill(&broker, 1, 1);
    let mut connection = broker.connect();
    let added = connection.call(12, &metadata(&["t"])).topics[0].partitions.len() as i32;
    assert_eq!(connection.call(3, &grow_topic("t", added + 1)).results[0].error_code, 0);
    connection.append("t", added, &["a", "b"]);
    // This worker's heartbeat makes the group list the new partition.
    drop(worker(&broker, "a"));
    broker.lose_power_and_restart();
    assert_eq!(ShareWorker::new(broker.address(), "b", "t", added).fetch(), [(0, 1, 1)]);
}

#[test]
fn acknowledgements_wait_for_their_sync_and_share_it() {
    let broker = TestBroker::start();
    fill(&broker, 16, 1);
    let mut workers = Vec::from_iter((0..16).map(|id| worker(&broker, &id.to_string())));
    for (offset, worker) in (0..).zip(&mut workers) {
        worker.request.max_records = 1;
        assert_eq!(worker.fetch(), [(offset, offset, 1)]);
    }
    let mut next = worker(&broker, "next");
    let (release, syncs) = hold_syncs(&broker);
    (0..)
        .zip(&mut workers)
        .for_each(|(offset, it)| it.send_acknowledgement(offset, offset, RELEASE));
    let mut returned = 0;
    while returned < 16 {
        returned += next.await_records().len();
    }
    assert!(workers.iter_mut().all(|it| !it.connection.has_reply()));
    drop(release);
    assert!(workers.iter_mut().all(|it| it.receive_acknowledgement() == 0));
    assert!(syncs.try_iter().count() <= 4);
}

#[test]
fn an_acknowledgement_that_the_disk_refuses_fails_and_its_record_comes_back() {
    let broker = TestBroker::start();
    fill(&broker, 1, 2);
    let mut holder = worker(&broker, "a");
    assert_eq!(holder.fetch(), [(0, 1, 1)]);
    holder.acknowledge(0, 0, ACCEPT);
    broker.disk.set_hook(|operation, _| match operation {
        Operation::Write => Err(ErrorKind::StorageFull.into()),
        _ => Ok(()),
    });
    holder.send_acknowledgement(1, 1, ACCEPT);
    assert_eq!(holder.receive_acknowledgement(), ErrorCode::KafkaStorageError.code());
    broker.disk.set_hook(|_, _| Ok(()));
    assert_eq!(holder.await_records(), [(1, 1, 1)]);
    holder.acknowledge(1, 1, ACCEPT);
}

#[test]
fn a_waiting_fetch_gets_new_released_and_abandoned_records() {
    let broker = TestBroker::start();
    fill(&broker, 0, 0);
    let (mut one, mut other) = (worker(&broker, "a"), worker(&broker, "b"));
    one.send_fetch(i32::MAX);
    broker.connect().append("t", 0, &["v"]);
    assert_eq!(one.receive_acquired(), [(0, 0, 1)]);
    other.send_fetch(i32::MAX);
    one.acknowledge(0, 0, RELEASE);
    assert_eq!(other.receive_acquired(), [(0, 0, 2)]);
    one.send_fetch(i32::MAX);
    drop(other);
    assert_eq!(one.receive_acquired(), [(0, 0, 3)]);
}

#[test]
fn a_waiting_fetch_gets_a_record_whose_lock_expires() {
    let broker = TestBroker::start_with(&[
        ("group.share.min.record.lock.duration.ms", "1000"),
        ("group.share.record.lock.duration.ms", "1000"),
    ]);
    fill(&broker, 1, 1);
    let mut slow = worker(&broker, "slow");
    assert_eq!(slow.fetch(), [(0, 0, 1)]);
    let mut other = worker(&broker, "other");
    assert_eq!(other.await_records(), [(0, 0, 2)]);
    slow.send_acknowledgement(0, 0, ACCEPT);
    assert_eq!(slow.receive_acknowledgement(), ErrorCode::InvalidRecordState.code());
}

#[test]
fn one_held_record_stops_the_group_at_the_limit_until_it_is_accepted() {
    let broker = TestBroker::start_with(&[("group.share.partition.max.record.locks", "100")]);
    fill(&broker, 3, 50);
    let (mut holder, mut waiting) = (worker(&broker, "a"), worker(&broker, "b"));
    assert_eq!(holder.fetch(), [(0, 99, 1)]);
    holder.acknowledge(1, 99, ACCEPT);
    assert_eq!(waiting.fetch(), []);
    waiting.send_fetch(i32::MAX);
    holder.acknowledge(0, 0, ACCEPT);
    assert_eq!(waiting.receive_acquired(), [(100, 149, 1)]);
}

#[test]
fn each_waiting_worker_gets_one_of_the_records_of_a_single_write() {
    let broker = TestBroker::start();
    fill(&broker, 0, 0);
    let mut workers = Vec::from_iter((0..8).map(|id| worker(&broker, &id.to_string())));
    let mut patient = worker(&broker, "patient");
    patient.request.min_bytes = 1 << 20;
    patient.send_fetch(i32::MAX);
    for worker in &mut workers {
        (worker.request.share_acquire_mode, worker.request.max_records) = (1, 1);
        worker.send_fetch(i32::MAX);
    }
    broker.connect().append("t", 0, &["v"; 8]);
    let mut acquired = Vec::from_iter(workers.iter_mut().flat_map(ShareWorker::receive_acquired));
    acquired.sort();
    assert_eq!(acquired, Vec::from_iter((0..8).map(|offset| (offset, offset, 1))));
    assert!(!patient.connection.has_reply());
}

#[test]
fn the_partitions_of_a_session_take_turns() {
    let broker = TestBroker::start();
    let (mut worker, mut connection) = (worker(&broker, "a"), broker.connect());
    worker.request.topics[0].partitions.push(FetchPartition::default().with_partition_index(1));
    worker.request.max_records = 1;
    assert_eq!(worker.fetch(), []);
    (0..6).for_each(|number| drop(connection.append("t", number % 2, &["v"])));
    let served = (0..6).map(|_| {
        worker.send_fetch(0);
        worker.receive_partitions()[0].partition_index
    });
    assert_eq!(Vec::from_iter(served), [0, 1, 0, 1, 0, 1]);
}

#[test]
fn a_reply_has_only_the_batches_of_its_records() {
    let broker = TestBroker::start();
    fill(&broker, 0, 0);
    let (mut connection, large) = (broker.connect(), "x".repeat(40_000));
    (0..10).for_each(|_| drop(connection.append("t", 0, &[&large])));
    let mut worker = worker(&broker, "a");
    worker.request.max_records = 5;
    worker.send_fetch(0);
    assert_eq!(base_offsets(&worker.receive_partitions()[0]), [0, 1, 2, 3, 4]);
    worker.acknowledge(0, 0, RELEASE);
    worker.acknowledge(4, 4, RELEASE);
    worker.request.max_records = 3;
    worker.send_fetch(0);
    assert_eq!(base_offsets(&worker.receive_partitions()[0]), [0, 4, 5]);
}

#[test]
fn the_group_skips_deleted_records() {
    let broker = TestBroker::start();
    fill(&broker, 3, 2);
    let mut worker = worker(&broker, "a");
    worker.request.max_records = 2;
    assert_eq!(worker.fetch(), [(0, 1, 1)]);
    broker.connect().call(2, &delete_records("t", 4));
    assert_eq!(worker.fetch(), [(4, 5, 1)]);
    worker.acknowledge(0, 1, RELEASE);
    assert_eq!(worker.fetch(), []);
}

#[test]
fn the_state_of_a_deleted_topic_is_deleted() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    assert_eq!(connection.call(12, &metadata(&[]).with_topics(None)).topics.len(), 1);
    fill(&broker, 1, 1);
    connection.call(5, &delete_topic("t"));
    eventually("the tombstone of the snapshot", || {
        let stored = connection.fetch_all(STATE_TOPIC, 0, 0);
        let records =
            stored.iter().flat_map(batches).flat_map(|it| it.records()).map(Result::unwrap);
        let records = Vec::from_iter(records);
        let last = records.iter().rfind(|it| it.key == records[0].key)?;
        last.value.is_none().then_some(())
    });
}

#[test]
fn a_groups_first_fetch_gets_the_records_of_one_partition() {
    let broker = TestBroker::start();
    let (mut worker, mut connection) = (worker(&broker, "a"), broker.connect());
    connection.configure(GROUP_RESOURCE, ShareWorker::GROUP, "share.auto.offset.reset", "earliest");
    (0..2).for_each(|partition| drop(connection.append("t", partition, &["v"])));
    worker.request.topics[0].partitions.push(FetchPartition::default().with_partition_index(1));
    assert_eq!([worker.fetch(), worker.fetch()], [[(0, 0, 1)]; 2]);
}

#[test]
fn only_a_share_group_gets_state() {
    let broker = TestBroker::start();
    let mut worker = worker(&broker, "a");
    broker.connect().form_group("classic");
    for group in ["", "unknown", "classic"] {
        let request = worker.request.clone().with_group_id(Some(text(group).into()));
        let reply = worker.connection.call(2, &request);
        assert_eq!(reply.responses[0].partitions[0].error_code, -1, "{group}");
    }
    assert_eq!(broker.connect().end_offset(STATE_TOPIC), 0);
}

#[test]
fn sessions_are_limited() {
    let broker = TestBroker::start_with(&[
        ("group.share.max.share.sessions", "1"),
        ("group.share.max.size", "1"),
    ]);
    let (mut first, mut second) = (worker(&broker, "a"), worker(&broker, "b"));
    assert_eq!(first.fetch(), []);
    let mut open = || second.connection.call(2, &second.request).error_code;
    assert_eq!(open(), ErrorCode::ShareSessionLimitReached.code());
    drop(first);
    eventually("room for a session", || (open() == 0).then_some(()));
}

#[test]
fn no_share_partition_is_added_at_the_limit_on_memory() {
    let broker = TestBroker::start_with(&[("max.coordinator.bytes", "1")]);
    let mut worker = worker(&broker, "a");
    worker.send_fetch(0);
    let refused = &worker.receive_fetch().responses[0].partitions[0];
    assert_eq!(refused.error_code, ErrorCode::PolicyViolation.code());
}
