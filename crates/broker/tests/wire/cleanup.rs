//! Retention, DeleteRecords and compaction, as the broker's settings drive them.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

const EAGER: [(&str, &str); 3] = [
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "10"),
    ("log.cleaner.backoff.ms", "10"),
];

fn start_offset(connection: &mut Connection) -> i64 {
    connection.call(6, &list_offsets("t", -2)).topics[0].partitions[0].offset
}

fn size(connection: &mut Connection, topic: &str) -> i64 {
    let reply = connection.call(4, &DescribeLogDirsRequest::default().with_topics(None));
    let topics = reply.results[0].topics.iter().filter(|it| it.name.as_str() == topic);
    topics.flat_map(|it| &it.partitions).map(|it| it.partition_size).sum()
}

#[test]
fn a_partition_that_retention_has_emptied_keeps_its_end_offset() {
    let mut broker = TestBroker::start_with(&EAGER);
    let connection = &mut broker.connect();
    // The timestamps of these records lie in 1970.
    connection.append("t", 0, &["a", "b"]);
    eventually("retention", || (start_offset(connection) == 2).then_some(()));
    broker.lose_power_and_restart();

    let connection = &mut broker.connect();
    assert_eq!((start_offset(connection), connection.end_offset("t")), (2, 2));
    assert_eq!(connection.append("t", 0, &["c"]).base_offset, 2);
}

#[test]
fn retention_by_size_keeps_the_newest_segments() {
    let broker = TestBroker::start_with(&EAGER);
    let connection = &mut broker.connect();
    let two_batches = (2 * batch(&["a"]).len()).to_string();
    connection.configure(TOPIC, "t", "retention.ms", "-1");
    connection.configure(TOPIC, "t", "internal.segment.bytes", "100");
    connection.configure(TOPIC, "t", "retention.bytes", &two_batches);
    (0..10).for_each(|_| drop(connection.append("t", 0, &["a"])));
    eventually("retention", || (start_offset(connection) == 8).then_some(()));
}

#[test]
fn deleted_records_stay_deleted() {
    let mut broker = TestBroker::start();
    let connection = &mut broker.connect();
    connection.append("t", 0, &["a", "b", "c"]);
    let mut delete = |offset| {
        let result =
            connection.call(2, &delete_records("t", offset)).topics[0].partitions.remove(0);
        (result.error_code, result.low_watermark)
    };
    assert_eq!([delete(4), delete(-2), delete(2), delete(1)], [(1, -1), (1, -1), (0, 2), (0, 2)]);
    broker.lose_power_and_restart();

    let connection = &mut broker.connect();
    assert_eq!(start_offset(connection), 2);
    assert_eq!(
        connection.call(12, &fetch("t", &[(0, 1)])).responses[0].partitions[0].error_code,
        1
    );
    connection.configure(TOPIC, "t", "cleanup.policy", "compact");
    let refused = connection.call(2, &delete_records("t", -1)).topics[0].partitions[0].error_code;
    assert_eq!(refused, ErrorCode::PolicyViolation.code());
}

#[test]
fn a_compacted_topic_keeps_the_last_value_of_a_key_however_old() {
    let broker = TestBroker::start_with(&EAGER);
    let connection = &mut broker.connect();
    connection.configure(TOPIC, "t", "cleanup.policy", "compact");
    connection.configure(TOPIC, "t", "internal.segment.bytes", "100");
    connection.configure(TOPIC, "t", "min.cleanable.dirty.ratio", "0");
    ["a", "b", "c", "d"].iter().for_each(|value| drop(connection.append("t", 0, &[value])));
    // The last segment is never compacted.
    eventually("compaction", || (connection.read("t", 0) == ["c", "d"]).then_some(()));
    assert_eq!((start_offset(connection), connection.end_offset("t")), (0, 4));
}

#[test]
fn commits_take_bounded_room_and_are_all_there_after_compaction() {
    let mut broker = TestBroker::start_with(&EAGER);
    let connection = &mut broker.connect();
    connection.find_coordinator();
    connection.configure(TOPIC, "__consumer_offsets", "internal.segment.bytes", "1000");
    let member = connection.form_group("g");
    for offset in 0..1000 {
        let request = commit("g", "t", offset).with_member_id(text(&member));
        connection.call(8, &request.with_generation_id_or_member_epoch(1));
    }
    eventually("compaction", || (size(connection, "__consumer_offsets") < 4000).then_some(()));
    broker.lose_power_and_restart();

    let connection = &mut broker.connect();
    assert_eq!(connection.committed("g", "t"), 999);
    assert_eq!(connection.call(4, &heartbeat("g", &member, 1)).error_code, 0);
}

#[test]
fn retention_spares_commits_whatever_the_settings_of_their_topic() {
    let mut broker = TestBroker::start_with(&EAGER);
    let connection = &mut broker.connect();
    connection.find_coordinator();
    connection.call(8, &commit("g", "t", 7));
    connection.configure(TOPIC, "__consumer_offsets", "cleanup.policy", "delete");
    connection.configure(TOPIC, "__consumer_offsets", "retention.bytes", "0");
    // Retention runs on `t` three times, so its second run has seen every topic.
    for end in 1..=3 {
        connection.append("t", 0, &["a"]);
        eventually("retention", || (start_offset(connection) == end).then_some(()));
    }
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().committed("g", "t"), 7);
}

#[test]
fn the_offsets_topic_is_compacted_as_it_grows_without_waiting_for_the_cleaners_interval() {
    let settings =
        [("log.cleaner.backoff.ms", "3600000"), ("offsets.topic.segment.bytes", "1048576")];
    let broker = TestBroker::start_with(&settings);
    let connection = &mut broker.connect();
    connection.find_coordinator();
    let mut request = commit("g", "t", 1);
    request.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4000)));
    for _ in 0..1000 {
        assert_eq!(connection.call(8, &request).topics[0].partitions[0].error_code, 0);
    }
    eventually("compaction", || (size(connection, "__consumer_offsets") < 2 << 20).then_some(()));
    assert_eq!(connection.committed("g", "t"), 1);
}

#[test]
fn an_offset_expires_behind_many_groups_whose_offsets_stay() {
    let settings =
        [("offsets.topic.num.partitions", "1"), ("offsets.retention.check.interval.ms", "10")];
    let broker = TestBroker::start_with(&settings);
    let connection = &mut broker.connect();
    connection.find_coordinator();
    (0..600).for_each(|number| connection.commit(&format!("a{number}"), "t", 1));
    let expiring = commit("z", "t", 1).with_retention_time_ms(1);
    assert_eq!(connection.call(2, &expiring).topics[0].partitions[0].error_code, 0);
    eventually("the expiry", || (connection.committed("z", "t") == -1).then_some(()));
    assert_eq!(connection.committed("a599", "t"), 1);
}
