//! Pauses, live resets and skips, with members that speak the wire protocol.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use clattering_broker::{
    ActionError, ActionOptions, ActionReport, ControlError, NewRecord, ResetTarget, Scope, Skip,
};
use clattering_log::Operation;
use clattering_protocol::PAUSE_TAG;
use clattering_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use clattering_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
};
use clattering_records::{Header, Offset, Record, Timestamp};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;
use crate::transactions::{Writer, outcome, stable_offset};

type Outcome = Result<ActionReport, ActionError>;

/// This member of the consumer group `g` subscribes to `t`.
struct Member {
    connection: Connection,
    epoch: i32,
    owned: Vec<TopicPartitions>,
}

impl Member {
    fn join(broker: &TestBroker) -> Self {
        let mut member = Self { connection: broker.connect(), epoch: 0, owned: Vec::new() };
        member.connection.find_coordinator();
        member.beat();
        member
    }

    /// Confirms the last assignment, and returns the partitions that the member has now.
    fn beat(&mut self) -> Vec<i32> {
        let request = consumer_join("g", "m").with_member_epoch(self.epoch);
        let reply =
            self.connection.call(1, &request.with_topic_partitions(Some(self.owned.clone())));
        assert_eq!(reply.error_code, 0);
        self.epoch = reply.member_epoch;
        let topics = reply.assignment.unwrap().topic_partitions.into_iter().map(|it| {
            TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions)
        });
        self.owned = topics.collect();
        self.owned.iter().flat_map(|it| it.partitions.clone()).collect()
    }

    fn await_partitions(&mut self, wanted: &[i32]) {
        eventually("the assignment", || (self.beat() == wanted).then_some(()));
    }

    fn commit(&mut self, offset: i64) {
        let request = commit("g", "t", offset).with_member_id(text("m"));
        let reply =
            self.connection.call(9, &request.with_generation_id_or_member_epoch(self.epoch));
        assert_eq!(reply.topics[0].partitions[0].error_code, 0);
    }

    /// Runs `action` while the member gives up partition 0, with a last commit of `offset`.
    fn give_up_during(&mut self, offset: i64, action: impl FnOnce() -> Outcome + Send) -> Outcome {
        std::thread::scope(|threads| {
            let action = threads.spawn(action);
            self.await_partitions(&[1]);
            self.commit(offset);
            assert!(!action.is_finished(), "the action did not wait for the member");
            self.beat();
            action.join().unwrap()
        })
    }
}

pub fn first_partition() -> Scope {
    Scope::from_iter([("t", vec![0])])
}

fn impatient() -> ActionOptions {
    ActionOptions { timeout: Duration::ZERO, ..ActionOptions::default() }
}

fn pause(broker: &TestBroker, options: &ActionOptions) -> Outcome {
    broker.block_on(broker.control().pause_group("g", &first_partition(), options))
}

fn reset(broker: &TestBroker, target: ResetTarget, options: &ActionOptions) -> Outcome {
    broker.block_on(broker.control().reset_offsets("g", &first_partition(), target, options))
}

fn skip(broker: &TestBroker, expected: Option<i64>, copy_to: Option<&str>) -> Outcome {
    let (expected_offset, copy_to) = (expected.map(Offset), copy_to.map(String::from));
    let skip = Skip { topic: "t".into(), partition: 0, expected_offset, copy_to };
    broker.block_on(broker.control().skip_record("g", &skip, &ActionOptions::default()))
}

fn offsets(outcome: Outcome) -> (Option<i64>, i64) {
    let change = outcome.unwrap().partitions.remove(0);
    (change.old_offset.map(|it| it.0), change.new_offset.unwrap().0)
}

/// Starts a broker with ten records in partition 0 of `t`, stamped 1000 to 1009.
fn broker_with_records() -> (TestBroker, Connection) {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    assert_eq!(connection.append("t", 0, &["x"; 10]).error_code, 0);
    (broker, connection)
}

fn read_all(broker: &TestBroker, topic: &str) -> Vec<Record> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        ControlFlow::Continue(())
    };
    broker.control().read(topic, 0, Offset(0), keep).unwrap();
    records
}

#[test]
fn a_pause_waits_for_the_owner_and_outlasts_a_power_loss() {
    let (mut broker, _) = broker_with_records();
    let mut member = Member::join(&broker);
    let report = member.give_up_during(4, || pause(&broker, &ActionOptions::default())).unwrap();
    assert_eq!(report.partitions[0].old_offset, Some(Offset(4)));
    assert_eq!(report.partitions[0].owner.as_ref().unwrap().member_id.as_str(), "m");

    broker.lose_power_and_restart();
    member.connection = broker.connect();
    assert_eq!(member.connection.committed("g", "t"), 4);
    assert_eq!(member.beat(), [1]);
    let partitions = broker.control().group("g").unwrap().partitions;
    assert_eq!(Vec::from_iter(partitions.values().map(|it| it.is_paused)), [true, false]);

    broker.block_on(broker.control().resume_group("g", &Scope::default(), &impatient())).unwrap();
    broker.lose_power_and_restart();
    member.connection = broker.connect();
    member.connection.committed("g", "t");
    member.await_partitions(&[0, 1]);
}

#[test]
fn a_shift_counts_from_the_commit_at_revocation_and_outlasts_a_power_loss() {
    let (mut broker, _) = broker_with_records();
    let mut member = Member::join(&broker);
    member.commit(5);
    let shift = || reset(&broker, ResetTarget::ShiftBy(-3), &ActionOptions::default());
    assert_eq!(offsets(member.give_up_during(9, shift)), (Some(9), 6));
    broker.lose_power_and_restart();
    member.connection = broker.connect();
    assert_eq!(member.connection.committed("g", "t"), 6);
    member.await_partitions(&[0, 1]);
}

#[test]
fn a_preview_finds_each_target_inside_the_log_and_changes_nothing() {
    let (broker, mut connection) = broker_with_records();
    let mut member = Member::join(&broker);
    let dry_run = ActionOptions { dry_run: true, ..impatient() };
    let no_commit = ActionError::NoCommit(("t".into(), 0));
    assert_eq!(reset(&broker, ResetTarget::ShiftBy(1), &dry_run).unwrap_err(), no_commit);
    member.commit(5);
    connection.call(1, &delete_records("t", 2));
    for (target, expected) in [
        (ResetTarget::Earliest, 2),
        (ResetTarget::Latest, 10),
        (ResetTarget::Offset(Offset(7)), 7),
        (ResetTarget::Offset(Offset(70)), 10),
        (ResetTarget::ShiftBy(i64::MIN), 2),
        (ResetTarget::ShiftBy(i64::MAX), 10),
        (ResetTarget::Time(Timestamp(1003)), 3),
        (ResetTarget::Time(Timestamp(2000)), 10),
    ] {
        assert_eq!(offsets(reset(&broker, target, &dry_run)), (Some(5), expected), "{target:?}");
    }
    pause(&broker, &dry_run).unwrap();
    let epoch = member.epoch;
    assert_eq!((member.beat(), member.epoch), (vec![0, 1], epoch));
    assert_eq!(connection.committed("g", "t"), 5);
}

#[test]
fn a_timeout_names_the_member_and_an_eviction_gets_past_it() {
    let (broker, mut connection) = broker_with_records();
    let mut member = Member::join(&broker);
    member.commit(5);
    let error = reset(&broker, ResetTarget::Earliest, &impatient()).unwrap_err().to_string();
    assert!(error.contains("member \"m\"") && error.ends_with("no offset was moved"), "{error}");
    assert_eq!((member.beat(), connection.committed("g", "t")), (vec![0, 1], 5));

    let report =
        reset(&broker, ResetTarget::Earliest, &ActionOptions { evict: true, ..impatient() });
    assert_eq!(report.unwrap().evicted[0].member_id.as_str(), "m");
    assert_eq!(connection.committed("g", "t"), 0);
}

#[test]
fn a_reset_whose_caller_or_broker_dies_gives_the_partitions_back() {
    for loses_power in [false, true] {
        let (mut broker, _) = broker_with_records();
        let mut member = Member::join(&broker);
        let (control, scope, options) =
            (broker.control(), first_partition(), ActionOptions::default());
        let mut action =
            Box::pin(control.reset_offsets("g", &scope, ResetTarget::Latest, &options));
        eventually("the hold", || {
            assert!(broker.block_on(async { futures_util::poll!(&mut action) }).is_pending());
            control.group("g").unwrap().view.is_moving_offsets.then_some(())
        });
        member.await_partitions(&[1]);
        member.beat();
        if loses_power {
            broker.lose_power_and_restart();
            member.connection = broker.connect();
        }
        drop(action);
        assert_eq!(member.connection.committed("g", "t"), -1);
        member.await_partitions(&[0, 1]);
    }
}

#[test]
fn a_move_waits_for_a_transaction_with_offsets_or_overrides_it() {
    let (broker, mut connection) = broker_with_records();
    connection.commit("g", "t", 1);
    let mut writer = Writer::start(&mut connection, "w", true);
    writer.commit_offset(&mut connection, &writer.commit_request("g", "t", 8)).unwrap();
    let error = reset(&broker, ResetTarget::ShiftBy(-1), &impatient()).unwrap_err();
    assert!(matches!(error, ActionError::TimedOut { open_transaction: true, .. }), "{error}");
    writer.end(&mut connection, true).unwrap();
    let shifted = reset(&broker, ResetTarget::ShiftBy(-1), &ActionOptions::default());
    assert_eq!(offsets(shifted), (Some(8), 7));

    let request = writer.commit_request("g", "t", 9);
    eventually("a new transaction", || writer.commit_offset(&mut connection, &request).ok());
    reset(&broker, ResetTarget::Earliest, &ActionOptions { evict: true, ..impatient() }).unwrap();
    writer.end(&mut connection, true).unwrap();
    assert_eq!(eventually("the marker", || stable_offset(&mut connection).ok()), 0);
}

#[test]
fn only_a_request_with_the_pause_tag_gets_a_tag_back() {
    let (broker, mut connection) = broker_with_records();
    let mut member = Member::join(&broker);
    member.give_up_during(4, || pause(&broker, &ActionOptions::default())).unwrap();
    for (tag, expected) in [(PAUSE_TAG + 1, 0), (PAUSE_TAG, 1)] {
        let (ids, empty) = (|| vec![GroupId(text("g"))], Bytes::new);
        let list = ListGroupsRequest::default().with_unknown_tagged_field(tag, empty());
        let classic = DescribeGroupsRequest::default().with_unknown_tagged_field(tag, empty());
        let new = ConsumerGroupDescribeRequest::default().with_unknown_tagged_field(tag, empty());
        let counts = [
            connection.call(5, &list).groups[0].unknown_tagged_fields.len(),
            connection.call(5, &classic.with_groups(ids())).groups[0].unknown_tagged_fields.len(),
            connection.call(1, &new.with_group_ids(ids())).groups[0].unknown_tagged_fields.len(),
        ];
        assert_eq!(counts, [expected; 3]);
    }
}

#[test]
fn a_classic_assignment_keeps_its_version_and_user_data() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 0);
    pause(&broker, &impatient()).unwrap();
    let member = connection.call(3, &join("g", "")).member_id;
    let mut request = sync("g", &member, 1);
    let both = b"\0\x01\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\0\0\0\0\x01\0\0\0\x04data";
    request.assignments[0].assignment = Bytes::from_static(both);
    let reply = connection.call(3, &request);
    assert_eq!(outcome(reply.error_code), Ok(()));
    assert_eq!(&reply.assignment[..], b"\0\x01\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\x01\0\0\0\x04data");
}

#[test]
fn a_skip_steps_over_one_real_record_and_no_other_than_expected() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let mut writer = Writer::start(&mut connection, "w", true);
    writer.write(&mut connection, "aborted").unwrap();
    writer.end(&mut connection, false).unwrap();
    eventually("the marker", || (connection.end_offset("t") == 2).then_some(()));
    connection.append("t", 0, &["first", "second"]);
    assert_eq!(skip(&broker, None, None).unwrap_err(), ControlError::NoSuchGroup(text("g")).into());

    let mut member = Member::join(&broker);
    let other = ActionError::OtherRecord { expected: Offset(2), found: Offset(3) };
    assert_eq!(member.give_up_during(3, || skip(&broker, Some(2), None)).unwrap_err(), other);
    member.await_partitions(&[0, 1]);
    assert_eq!(offsets(member.give_up_during(-1, || skip(&broker, None, None))), (None, 3));
    member.await_partitions(&[0, 1]);
    assert_eq!(offsets(member.give_up_during(3, || skip(&broker, Some(3), None))), (Some(3), 4));
    assert_eq!(skip(&broker, None, None).unwrap_err(), ActionError::NothingToSkip(("t".into(), 0)));
}

#[test]
fn a_skip_crosses_a_compaction_gap_and_steps_over_the_record_after_it() {
    let settings = [("log.initial.task.delay.ms", "0"), ("log.cleaner.backoff.ms", "10")];
    let broker = TestBroker::start_with(&settings);
    let mut connection = broker.connect();
    connection.configure(TOPIC, "t", "cleanup.policy", "compact");
    connection.configure(TOPIC, "t", "internal.segment.bytes", "100");
    connection.configure(TOPIC, "t", "min.cleanable.dirty.ratio", "0");
    for value in ["a", "b", "c", "d"] {
        connection.append("t", 0, &[value]);
    }
    eventually("compaction", || (connection.read("t", 0) == ["c", "d"]).then_some(()));
    connection.commit("g", "t", 0);
    let other = ActionError::OtherRecord { expected: Offset(0), found: Offset(2) };
    assert_eq!(skip(&broker, Some(0), None).unwrap_err(), other);
    assert_eq!(offsets(skip(&broker, Some(2), Some("parked"))), (Some(0), 3));
    assert_eq!(read_all(&broker, "parked")[0].value.as_deref(), Some(&b"c"[..]));
}

#[test]
fn a_pause_commits_where_the_owner_began_or_else_the_earliest_offset() {
    const EARLIEST: i64 = -2;
    const LATEST: i64 = -1;
    for (asked, start) in [(&[LATEST][..], 10), (&[EARLIEST, LATEST], 2), (&[], 2)] {
        let (broker, mut connection) = broker_with_records();
        let mut member = Member::join(&broker);
        for time in asked {
            member.connection.call(6, &list_offsets("t", *time));
        }
        connection.append("t", 0, &["later"]);
        connection.call(1, &delete_records("t", 2));
        let report = std::thread::scope(|threads| {
            let action = threads.spawn(|| pause(&broker, &ActionOptions::default()));
            member.await_partitions(&[1]);
            member.beat();
            action.join().unwrap().unwrap()
        });
        assert_eq!(connection.committed("g", "t"), start, "{asked:?}");
        assert_eq!(report.from_earliest.len(), usize::from(asked.is_empty()), "{asked:?}");
    }
}

#[test]
fn an_action_that_times_out_still_commits_where_the_owner_began() {
    let (broker, mut connection) = broker_with_records();
    let mut member = Member::join(&broker);
    member.connection.call(6, &list_offsets("t", -1));
    connection.append("t", 0, &["later"]);
    let preview = Skip { topic: "t".into(), ..Skip::default() };
    let dry_run = ActionOptions { dry_run: true, ..impatient() };
    let preview = broker.block_on(broker.control().skip_record("g", &preview, &dry_run));
    assert_eq!((offsets(preview), connection.committed("g", "t")), ((Some(10), 11), -1));
    reset(&broker, ResetTarget::Earliest, &impatient()).unwrap_err();
    assert_eq!(connection.committed("g", "t"), 10);
}

#[test]
fn a_skipped_record_is_copied_whole_and_durably() {
    let mut broker = TestBroker::start();
    let header = |key: &'static str, value: Option<&'static str>| Header {
        key: key.into(),
        value: value.map(Bytes::from),
    };
    let record = |key, value| NewRecord {
        partition: Some(0),
        timestamp: Some(Timestamp(1234)),
        key,
        value,
        headers: vec![header("h", None), header("h", Some(""))],
    };
    let records = vec![record(None, Some(vec![])), record(Some(vec![0xff]), None)];
    broker.block_on(broker.control().append("t", records)).unwrap();
    broker.connect().commit("g", "t", 0);
    for offset in 0..2 {
        let copy = skip(&broker, None, Some("parked")).unwrap().skipped.unwrap().copy;
        assert_eq!(copy, Some((0, Offset(offset))));
    }
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().committed("g", "t"), 2);
    let mut expected = read_all(&broker, "t");
    for (record, offset) in expected.iter_mut().zip(["0", "1"]) {
        record.headers.extend([
            header("clattering.origin.topic", Some("t")),
            header("clattering.origin.partition", Some("0")),
            header("clattering.origin.offset", Some(offset)),
            header("clattering.origin.group", Some("g")),
        ]);
    }
    assert_eq!(read_all(&broker, "parked"), expected);
}

#[test]
fn a_record_that_cannot_be_copied_is_not_skipped() {
    let (broker, mut connection) = broker_with_records();
    connection.commit("g", "t", 3);
    connection.call(5, &create_topic("small", 1));
    connection.configure(TOPIC, "small", "max.message.bytes", "100");
    assert_eq!(skip(&broker, None, Some("t")).unwrap_err(), ActionError::CopyToSource);
    for topic in ["small", "__consumer_offsets", "no spaces"] {
        assert!(
            matches!(skip(&broker, None, Some(topic)), Err(ActionError::Refused(_))),
            "{topic}"
        );
    }
    assert_eq!(connection.committed("g", "t"), 3);
}

#[test]
fn an_action_that_the_disk_refuses_is_not_reported_as_done() {
    let (broker, mut connection) = broker_with_records();
    connection.commit("g", "t", 3);
    broker.disk.set_hook(|operation, _| match operation {
        Operation::Write | Operation::Create => Err(ErrorKind::StorageFull.into()),
        _ => Ok(()),
    });
    assert_eq!(pause(&broker, &impatient()).unwrap_err(), ActionError::Unconfirmed);
}
