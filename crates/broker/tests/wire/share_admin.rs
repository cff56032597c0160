//! The offsets of share groups, their deletion, and dead letters.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use clattering_broker::{ActionOptions, ControlError, ResetTarget, Scope};
use clattering_log::Operation;
use clattering_protocol::messages::{DeleteGroupsRequest, ShareGroupDescribeRequest};
use clattering_records::Record;
use clattering_test_support::requests::*;
use clattering_test_support::share_requests::*;
use clattering_test_support::share_worker::{ACCEPT, REJECT, RELEASE};
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

const TOPIC: i8 = 2;
const GROUP: i8 = 32;

/// The share group `g` has no members, and starts at the first of three records in `t`.
fn queue(broker: &TestBroker) -> Connection {
    let mut connection = broker.connect();
    connection.find_coordinator();
    connection.append("t", 0, &["a", "b", "c"]);
    let reply = connection.call(0, &alter_share_offsets("g", "t", 0));
    assert_eq!((reply.error_code, reply.responses[0].partitions[0].error_code), (0, 0));
    connection
}

fn delete_group(connection: &mut Connection) -> i16 {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![text("g").into()]);
    connection.call(2, &request).results[0].error_code
}

fn use_dead_letter_topic(connection: &mut Connection, topic: &str) {
    connection.call(7, &create_topic(topic, 1));
    connection.configure(TOPIC, topic, "errors.deadletterqueue.group.enable", "true");
    connection.configure(GROUP, "g", "errors.deadletterqueue.topic.name", topic);
    connection.configure(GROUP, "g", "errors.deadletterqueue.copy.record.enable", "true");
}

fn await_start(connection: &mut Connection, start: i64) {
    eventually("the start offset", || (connection.share_offset("g", "t").0 == start).then_some(()));
}

/// Shows a letter's value, and the values of its headers.
fn show(letter: &Record) -> String {
    let parts = [&letter.value].into_iter().chain(letter.headers.iter().map(|it| &it.value));
    Vec::from_iter(parts.map(|it| String::from_utf8_lossy(it.as_deref().unwrap_or(b"-")))).join(" ")
}

#[test]
fn offsets_change_only_while_the_group_is_empty_and_survive_a_power_loss() {
    let mut broker = TestBroker::start();
    let mut connection = queue(&broker);
    connection.acquire_and_acknowledge("g", "t", 0, &[ACCEPT, RELEASE, ACCEPT]);
    assert_eq!(connection.share_offset("g", "t"), (1, 1));

    assert_eq!(connection.call(1, &share_join("g", "m", "t")).error_code, 0);
    assert_eq!(connection.call(0, &alter_share_offsets("g", "t", 0)).error_code, 68);
    assert_eq!(connection.call(0, &delete_share_offsets("g", "t")).error_code, 68);
    assert_eq!(delete_group(&mut connection), 68);
    assert_eq!(connection.share_offset("g", "t"), (1, 1));
    connection.call(1, &share_join("g", "m", "t").with_member_epoch(-1));

    connection.call(0, &alter_share_offsets("g", "t", 0));
    broker.lose_power_and_restart();
    let mut connection = broker.connect();
    let all = connection.call(1, &describe_share_offsets("g", None)).groups.remove(0).topics;
    let offsets = all[0].partitions.iter().map(|it| (it.start_offset, it.lag));
    assert_eq!(Vec::from_iter(offsets), [(0, 3), (-1, -1)]);

    let codes = [(); 2].map(|()| connection.call(0, &delete_share_offsets("g", "t")));
    assert_eq!(codes.map(|it| it.responses[0].error_code), [0, 3]);
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().share_offset("g", "t"), (-1, -1));
}

#[test]
fn a_deletion_that_is_cut_short_never_leaves_state_without_its_group() {
    for failing in ["__share_group_state", "__consumer_offsets"] {
        let mut broker = TestBroker::without_journal();
        let mut connection = queue(&broker);
        broker.disk.set_hook(move |operation, path| match operation {
            Operation::Write if path.to_string_lossy().contains(failing) => {
                Err(ErrorKind::Other.into())
            }
            _ => Ok(()),
        });
        assert_ne!(delete_group(&mut connection), 0, "{failing}");
        broker.lose_power_and_restart();
        broker.disk.clear_hook();

        assert_eq!(delete_group(&mut broker.connect()), 0, "{failing}");
        broker.lose_power_and_restart();
        let mut connection = broker.connect();
        let describe = ShareGroupDescribeRequest::default().with_group_ids(vec![text("g").into()]);
        assert_eq!(connection.call(1, &describe).groups[0].error_code, 69);
        assert_eq!(connection.call(1, &share_join("g", "m", "t")).member_epoch, 2);
        assert_eq!(connection.share_offset("g", "t"), (-1, -1));
    }
}

#[test]
fn nobody_joins_while_the_groups_state_is_being_deleted() {
    let broker = TestBroker::without_journal();
    let mut deleter = queue(&broker);
    let (arrive, arrived) = std::sync::mpsc::channel();
    let (go_on, gate) = std::sync::mpsc::channel::<()>();
    let gate = std::sync::Mutex::new(gate);
    broker.disk.set_hook(move |operation, path| {
        if operation == Operation::Write && path.to_string_lossy().contains("__share_group_state") {
            _ = arrive.send(());
            _ = gate.lock().unwrap().recv();
        }
        Ok(())
    });
    let deletion = std::thread::spawn(move || delete_group(&mut deleter));
    arrived.recv().unwrap();
    let refusal = broker.connect().call(1, &share_join("g", "m", "t")).error_code;
    drop(go_on);
    assert_eq!((refusal, deletion.join().unwrap()), (14, 0));
    assert_eq!(broker.connect().call(1, &share_join("g", "m", "t")).error_code, 0);
}

#[test]
fn a_share_group_is_paused_without_commits_and_refuses_a_live_reset() {
    let broker = TestBroker::start();
    let mut connection = queue(&broker);
    let epoch = connection.call(1, &share_join("g", "m", "t")).member_epoch;
    let (control, scope, options) = (broker.control(), Scope::default(), ActionOptions::default());
    std::thread::scope(|threads| {
        let pause = threads.spawn(|| broker.block_on(control.pause_group("g", &scope, &options)));
        eventually("an empty assignment", || {
            let reply = connection.call(1, &share_join("g", "m", "t").with_member_epoch(epoch));
            reply.assignment.unwrap().topic_partitions.is_empty().then_some(())
        });
        assert_eq!(pause.join().unwrap().unwrap().from_earliest, []);
    });
    assert_eq!(connection.committed("g", "t"), -1);
    let reset = control.reset_offsets("g", &scope, ResetTarget::Earliest, &options);
    assert_eq!(broker.block_on(reset).unwrap_err(), ControlError::ShareGroup.into());
}

#[test]
fn each_record_that_is_given_up_gets_a_letter_in_a_topic_that_the_broker_creates() {
    let broker = TestBroker::start_with(&[
        ("errors.deadletterqueue.auto.create.topics.enable", "true"),
        ("group.share.delivery.count.limit", "2"),
    ]);
    let mut connection = queue(&broker);
    connection.configure(GROUP, "g", "errors.deadletterqueue.topic.name", "dlq.t");
    connection.acquire_and_acknowledge("g", "t", 0, &[REJECT, ACCEPT, RELEASE]);
    await_start(&mut connection, 2);
    connection.acquire_and_acknowledge("g", "t", 2, &[RELEASE]);
    await_start(&mut connection, 3);
    assert_eq!(
        Vec::from_iter(connection.await_records("dlq.t", 0, 2).iter().map(show)),
        [
            "- t 0 0 g 1 Offset rejected by client.",
            "- t 0 2 g 2 Offset delivery count exceeded the threshold."
        ]
    );
}

#[test]
fn letters_are_split_into_batches_that_fit_and_an_oversized_record_is_not_copied() {
    let broker = TestBroker::start();
    let mut connection = queue(&broker);
    use_dead_letter_topic(&mut connection, "dlq.t");
    connection.configure(TOPIC, "dlq.t", "max.message.bytes", "500");
    connection.append("t", 0, &[&"x".repeat(500), "e"]);
    connection.acquire_and_acknowledge("g", "t", 0, &[REJECT; 5]);
    await_start(&mut connection, 5);
    let letters = connection.await_records("dlq.t", 0, 5);
    assert_eq!(
        Vec::from_iter(letters.iter().map(|it| show(it)[..7].to_owned())),
        ["a t 0 0", "b t 0 1", "c t 0 2", "- t 0 3", "e t 0 4"]
    );
}

#[test]
fn a_topic_that_may_not_take_letters_gets_none_and_holds_nothing_up() {
    let broker = TestBroker::start();
    let mut connection = queue(&broker);
    use_dead_letter_topic(&mut connection, "no-prefix");
    connection.call(7, &create_topic("dlq.not-enabled", 1));
    for (offset, topic) in (0..).zip(["no-prefix", "dlq.not-enabled", "dlq.missing"]) {
        connection.configure(GROUP, "g", "errors.deadletterqueue.topic.name", topic);
        connection.acquire_and_acknowledge("g", "t", offset, &[REJECT]);
        await_start(&mut connection, offset + 1);
    }
    assert_eq!(["no-prefix", "dlq.not-enabled"].map(|it| connection.end_offset(it)), [0, 0]);
    assert_eq!(connection.call(12, &describe_topic("dlq.missing")).topics[0].error_code, 3);
}

fn describe_topic(topic: &str) -> clattering_protocol::messages::MetadataRequest {
    metadata(&[topic]).with_allow_auto_topic_creation(false)
}

#[test]
fn a_letter_that_could_not_be_written_before_a_power_loss_is_written_after_it() {
    let mut broker = TestBroker::without_journal();
    let mut connection = queue(&broker);
    use_dead_letter_topic(&mut connection, "dlq.t");
    let failures = Arc::new(AtomicUsize::new(0));
    let counted = failures.clone();
    broker.disk.set_hook(move |operation, path| match operation {
        Operation::Write | Operation::Create if path.to_string_lossy().contains("dlq.t") => {
            counted.fetch_add(1, Relaxed);
            Err(ErrorKind::StorageFull.into())
        }
        _ => Ok(()),
    });
    connection.acquire_and_acknowledge("g", "t", 0, &[REJECT, ACCEPT, ACCEPT]);
    eventually("a failed letter", || (failures.load(Relaxed) > 0).then_some(()));
    assert_eq!(connection.share_offset("g", "t").0, 0);

    broker.lose_power_and_restart();
    broker.disk.clear_hook();
    let mut connection = broker.connect();
    await_start(&mut connection, 3);
    let letters = connection.await_records("dlq.t", 0, 1);
    assert_eq!(
        Vec::from_iter(letters.iter().map(show)),
        ["a t 0 0 g 1 Offset rejected by client."]
    );
}
