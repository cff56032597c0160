//! The history of a group lasts as long as the group, and costs a rebalance no sync.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use clattering_broker::{ActionOptions, ResetTarget};
use clattering_coordinator::Scope;
use clattering_log::Operation;
use clattering_protocol::messages::*;
use clattering_records::{Offset, Record};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

const OFFSETS: &str = "__consumer_offsets";
const ONE_PARTITION: (&str, &str) = ("offsets.topic.num.partitions", "1");
/// The key of a history record starts with this type.
const HISTORY: [u8; 2] = 10_010_i16.to_be_bytes();

/// Returns all that the history says about the rebalances of `g`, but for their monotonic times.
fn past(broker: &TestBroker) -> Vec<String> {
    let rebalances = broker.control().group_history("g").rebalances;
    let tell =
        rebalances.iter().map(|it| format!("{:?}", (it.id, it.began_wall, &it.event, &it.moved)));
    tell.collect()
}

/// Returns the keys of the history's records in the log, each with whether it has a value.
fn records(connection: &mut Connection) -> Vec<(Vec<u8>, bool)> {
    let (mut found, mut next) = (Vec::new(), 0);
    loop {
        let (from, reply) = (next, connection.call(12, &fetch(OFFSETS, &[(0, next)])));
        for batch in batches(&reply.responses[0].partitions[0]) {
            for record in batch.records().map(Result::unwrap) {
                next = record.offset.0 + 1;
                found.push((record.key.unwrap().to_vec(), record.value.is_some()));
            }
        }
        if next == from {
            break;
        }
    }
    found.retain(|(key, _)| key.starts_with(&HISTORY));
    found
}

/// Returns how many of the history's keys have a value.
fn stored_entries(connection: &mut Connection) -> usize {
    std::collections::BTreeMap::from_iter(records(connection))
        .into_values()
        .filter(|it| *it)
        .count()
}

pub fn await_stored(connection: &mut Connection, entries: usize) {
    eventually("the history's records", || (stored_entries(connection) == entries).then_some(()));
}

/// Waits until each group's history has a record, so that its write cannot disturb a test.
pub fn await_first_records(broker: &TestBroker) {
    let control = broker.control();
    let is_stored = |group: &String| {
        let mut is_found = false;
        for index in 0..control.group_coordinator_count() {
            let visit = |record: Record| {
                let key = record.key.unwrap();
                is_found |= key.starts_with(&HISTORY) && key[4..key.len() - 2] == *group.as_bytes();
                ControlFlow::Continue(())
            };
            control.read(OFFSETS, index, Offset(0), visit).unwrap();
        }
        is_found
    };
    let mut groups = control.group_ids();
    groups.retain(|it| !control.group_history(it).rebalances.is_empty());
    eventually("the history's records", || groups.iter().all(is_stored).then_some(()));
}

fn leave(connection: &mut Connection, member: &str) {
    let request = LeaveGroupRequest::default().with_group_id(text("g").into());
    assert_eq!(connection.call(2, &request.with_member_id(text(member))).error_code, 0);
}

/// Has the only member of `g` start and finish a rebalance.
fn rejoin(connection: &mut Connection, member: &str) {
    let generation = connection.call(3, &join("g", member)).generation_id;
    assert_eq!(connection.call(3, &sync("g", member, generation)).error_code, 0);
}

#[test]
fn the_history_survives_a_power_loss() {
    let mut broker = TestBroker::start_with(&[ONE_PARTITION]);
    let connection = &mut broker.connect();
    connection.find_coordinator();
    connection.call(1, &consumer_join("g", "m"));
    eventually("the record", || (!records(connection).is_empty()).then_some(()));
    let before = past(&broker);
    assert!(before.len() == 1 && before[0].contains(r#"("t", 1)"#), "{before:?}");
    broker.lose_power_and_restart();
    assert_eq!(past(&broker), before);
}

#[test]
fn a_clean_stop_loses_no_history_not_even_a_rebalance_under_way() {
    let mut broker = TestBroker::start();
    let connection = &mut broker.connect();
    let member = connection.form_group("g");
    rejoin(connection, &member);
    connection.call(3, &join("g", &member));
    let before = past(&broker);
    broker.stop();
    broker.lose_power_and_restart();
    assert_eq!((before.len(), &past(&broker)[..2]), (2, &before[..]));
    assert!(broker.control().group_history("g").rebalances[2].is_interrupted);
}

#[test]
fn who_paused_and_moved_a_group_survives_a_power_loss() {
    let mut broker = TestBroker::start_with(&[ONE_PARTITION]);
    let connection = &mut broker.connect();
    connection.append("t", 0, &["a", "b"]);
    connection.commit("g", "t", 2);
    let (control, scope) = (broker.control(), Scope::default());
    let by = |actor: &str| ActionOptions { actor: actor.into(), ..ActionOptions::default() };
    broker.block_on(async {
        control.pause_group("g", &scope, &by("alice")).await.unwrap();
        control.reset_offsets("g", &scope, ResetTarget::Earliest, &by("bob")).await.unwrap();
        control.resume_group("g", &scope, &by("carol")).await.unwrap();
    });
    drop(control);
    await_stored(connection, 3);
    broker.lose_power_and_restart();
    let actions = broker.control().group_history("g").actions;
    let told = actions.iter().map(|it| (&*it.actor, it.kind.name()));
    assert!(told.eq([("alice", "pause"), ("bob", "reset-offsets"), ("carol", "resume")]));
    let moved = &actions[1].targets[0];
    assert_eq!([moved.old_offset, moved.new_offset].map(|it| it.unwrap().0), [2, 0]);
}

#[test]
fn rebalances_take_one_sync_each_and_their_history_at_most_two_a_second() {
    let broker = TestBroker::start_with(&[ONE_PARTITION]);
    let connection = &mut broker.connect();
    // The half seconds between the writes of the history count from the first rebalance.
    let (syncs, started) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let member = connection.form_group("g");
    await_stored(connection, 1);
    let count = syncs.clone();
    broker.disk.set_hook(move |operation, _| {
        count.fetch_add((operation == Operation::Sync).into(), Relaxed);
        Ok(())
    });
    (0..50).for_each(|_| rejoin(connection, &member));
    await_stored(connection, 51);
    let for_history = started.elapsed().as_millis() as usize / 500;
    assert!((50..=50 + for_history).contains(&syncs.load(Relaxed)), "{syncs:?}");
}

#[test]
fn no_reply_waits_for_the_sync_of_the_history() {
    let broker = TestBroker::start_with(&[ONE_PARTITION]);
    let connection = &mut broker.connect();
    connection.commit("other", "t", 7);
    // The first sync is the group's own. The next one, which is the history's, is held.
    let ((release, released), (report, held)) = (mpsc::channel::<()>(), mpsc::channel());
    let (released, syncs) = (Mutex::new(released), AtomicUsize::new(0));
    broker.disk.set_hook(move |operation, _| {
        if operation == Operation::Sync && syncs.fetch_add(1, Relaxed) > 0 {
            let _ = report.send(());
            let _ = released.lock().unwrap().recv();
        }
        Ok(())
    });
    assert_eq!(connection.call(1, &consumer_join("g", "m")).error_code, 0);
    held.recv().unwrap();
    assert_eq!(connection.call(4, &ListGroupsRequest::default()).groups.len(), 2);
    assert_eq!(connection.committed("other", "t"), 7);
    assert!(records(connection).is_empty());
    drop(release);
    await_stored(connection, 1);
}

#[test]
fn the_history_goes_with_a_deleted_group_and_does_not_pass_to_a_new_one() {
    let mut broker = TestBroker::start_with(&[ONE_PARTITION]);
    let connection = &mut broker.connect();
    let member = connection.form_group("g");
    leave(connection, &member);
    // These are two rebalances and a departure.
    await_stored(connection, 3);
    let request = DeleteGroupsRequest::default().with_groups_names(vec![text("g").into()]);
    assert_eq!(connection.call(2, &request).results[0].error_code, 0);
    assert_eq!((stored_entries(connection), past(&broker).len()), (0, 0));
    connection.commit("g", "t", 1);
    broker.lose_power_and_restart();
    assert!(past(&broker).is_empty());
}

#[test]
fn the_history_goes_with_an_expired_group() {
    let broker =
        TestBroker::start_with(&[ONE_PARTITION, ("offsets.retention.check.interval.ms", "10")]);
    let connection = &mut broker.connect();
    connection.commit("g", "t", 1);
    let member = connection.form_group("g");
    leave(connection, &member);
    await_stored(connection, 3);
    broker.clock_ahead_ms.store(8 * 24 * 3_600_000, Relaxed);
    await_stored(connection, 0);
    assert!(past(&broker).is_empty());
}

#[test]
fn compaction_frees_the_records_of_forgotten_rebalances() {
    let eager =
        ["log.retention.check.interval.ms", "log.cleaner.backoff.ms", "log.initial.task.delay.ms"];
    let settings = [&eager.map(|it| (it, "10"))[..], &[ONE_PARTITION]].concat();
    let mut broker = TestBroker::start_with(&settings);
    let mut connection = broker.connect();
    connection.find_coordinator();
    connection.configure(TOPIC, OFFSETS, "internal.segment.bytes", "1000");
    connection.configure(TOPIC, OFFSETS, "min.cleanable.dirty.ratio", "0");
    let member = connection.form_group("g");
    for _ in 0..3 {
        (0..100).for_each(|_| rejoin(&mut connection, &member));
        broker.stop();
        broker.lose_power_and_restart();
        connection = broker.connect();
    }
    // The last segment is never compacted.
    connection.commit("other", "t", 1);
    let on_disk = |connection: &mut Connection| {
        let reply = connection.call(4, &DescribeLogDirsRequest::default().with_topics(None));
        let topics = reply.results[0].topics.iter().filter(|it| it.name.as_str() == OFFSETS);
        topics.flat_map(|it| &it.partitions).map(|it| it.partition_size).sum::<i64>()
    };
    // One rebalance of this group takes between 400 and 700 bytes.
    eventually("compaction", || (on_disk(&mut connection) < 100 * 700).then_some(()));
    assert!(on_disk(&mut connection) > 100 * 400);
    broker.lose_power_and_restart();
    assert_eq!(past(&broker).len(), 100);
}
