//! What clients see while the disk is slow or failing.

use std::io::ErrorKind;
use std::sync::{Mutex, mpsc};

use clattering_log::Operation;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{encode_request, eventually};

use crate::support::TestBroker;

fn fill_disk(broker: &TestBroker) {
    broker.disk.set_hook(|operation, _| match operation {
        Operation::Write | Operation::Create => Err(ErrorKind::StorageFull.into()),
        _ => Ok(()),
    });
}

/// Blocks every sync until the sender is dropped. The receiver gets a message for each sync.
pub fn hold_syncs(broker: &TestBroker) -> (mpsc::Sender<()>, mpsc::Receiver<()>) {
    let (release, released) = mpsc::channel();
    let (report, syncs) = mpsc::channel();
    let released = Mutex::new(released);
    broker.disk.set_hook(move |operation, _| {
        if operation == Operation::Sync {
            let _ = report.send(());
            let _ = released.lock().unwrap().recv();
        }
        Ok(())
    });
    (release, syncs)
}

#[test]
fn a_record_is_neither_shown_nor_acknowledged_before_its_sync() {
    let broker = TestBroker::start();
    let (mut writer, mut reader) = (broker.connect(), broker.connect());
    writer.append("t", 0, &["a"]);
    let (release, syncs) = hold_syncs(&broker);
    writer.send(9, &produce("t", 0, batch(&["b"])));
    syncs.recv().unwrap();
    assert_eq!((reader.read("t", 0), reader.end_offset("t")), (vec!["a".into()], 1));
    assert!(!writer.has_reply());
    drop(release);
    writer.receive::<ProduceRequest>(9);
    assert_eq!(reader.read("t", 0), ["a", "b"]);
}

#[test]
fn pipelined_produces_share_syncs() {
    let broker = TestBroker::without_journal();
    let (mut writer, mut reader) = (broker.connect(), broker.connect());
    writer.append("t", 0, &["a"]);
    reader.append("t", 1, &["a"]);
    let (release, syncs) = hold_syncs(&broker);
    let run = encode_request(9, &produce("t", 0, batch(&["b"]))).repeat(100);
    writer
        .send_bytes(&[run, encode_request(9, &produce("t", 1, batch(&["last"]))).into()].concat());
    // Two syncs at once mean that the last request, for the other partition, has been submitted.
    syncs.recv().unwrap();
    syncs.recv().unwrap();
    drop(release);
    (0..101).for_each(|_| drop(writer.receive::<ProduceRequest>(9)));
    assert_eq!(reader.end_offset("t"), 101);
    assert!(syncs.try_iter().count() <= 1);
}

#[test]
fn a_heartbeat_does_not_wait_for_a_commit_that_does() {
    let broker = TestBroker::start();
    let (mut committer, mut member) = (broker.connect(), broker.connect());
    let id = member.form_group("g");
    let (release, syncs) = hold_syncs(&broker);
    let request = commit("g", "t", 5).with_member_id(text(&id));
    committer.send(8, &request.with_generation_id_or_member_epoch(1));
    syncs.recv().unwrap();
    assert_eq!(member.call(4, &heartbeat("g", &id, 1)).error_code, 0);
    assert!(!committer.has_reply());
    drop(release);
    assert_eq!(committer.receive::<OffsetCommitRequest>(8).topics[0].partitions[0].error_code, 0);
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room_and_reads_go_on() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a"]);
    fill_disk(&broker);
    let storage_error = ErrorCode::KafkaStorageError.code();
    assert_eq!(connection.append("t", 0, &["lost"]).error_code, storage_error);
    assert_eq!(connection.call(7, &create_topic("new", 1)).topics[0].error_code, storage_error);
    assert_eq!(connection.call(5, &delete_topic("t")).responses[0].error_code, storage_error);
    assert_eq!(connection.find_coordinator().error_code, ErrorCode::CoordinatorNotAvailable.code());
    assert_eq!(connection.call(4, &init_producer()).producer_id.0, -1);
    assert_eq!(connection.read("t", 0), ["a"]);

    broker.disk.clear_hook();
    assert_eq!(connection.append("t", 0, &["b"]).base_offset, 1);
    assert_eq!(connection.call(7, &create_topic("new", 1)).topics[0].error_code, 0);
}

#[test]
fn a_commit_that_was_not_stored_is_refused_and_never_shown() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 1);
    fill_disk(&broker);
    assert_eq!(connection.commit_error_code("g", "t", 2), ErrorCode::NotCoordinator.code());
    assert_eq!(connection.committed("g", "t"), 1);

    broker.disk.clear_hook();
    eventually("a commit", || (connection.commit_error_code("g", "t", 3) == 0).then_some(()));
    assert_eq!(connection.committed("g", "t"), 3);
}

#[test]
fn the_history_forgets_a_group_that_was_never_stored_and_keeps_the_others() {
    let settings =
        [("offsets.retention.check.interval.ms", "10"), ("offsets.topic.num.partitions", "1")];
    let broker = TestBroker::start_with(&settings);
    let mut connection = broker.connect();
    connection.form_group("kept");
    crate::history::await_stored(&mut connection, 1);
    fill_disk(&broker);
    assert_eq!(
        connection.call(1, &consumer_join("lost", "m")).error_code,
        ErrorCode::NotCoordinator.code()
    );

    let past = |group| broker.control().group_history(group);
    eventually("the lost group to go", || past("lost").non_empty_since.is_none().then_some(()));
    eventually("the reload", || (past("kept").rebalances.len() == 1).then_some(()));
}
