use clattering_protocol::ErrorCode;
use clattering_protocol::messages::FetchRequest;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

#[test]
fn a_fetch_from_inside_a_batch_returns_the_whole_batch() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a"]);
    connection.append("t", 0, &["b", "c"]);
    let partition = &connection.call(12, &fetch("t", &[(0, 2)])).responses[0].partitions[0];
    assert_eq!(values(partition), ["b", "c"]);
    assert_eq!((partition.log_start_offset, partition.high_watermark), (0, 3));
}

#[test]
fn only_the_first_batch_of_a_reply_may_exceed_the_limits() {
    let broker = TestBroker::start_with(&[("fetch.max.bytes", "1024")]);
    let mut connection = broker.connect();
    let large = "x".repeat(600);
    for partition in [0, 0, 1, 1] {
        connection.append("t", partition, &[&large]);
    }
    let mut counts = |request: FetchRequest| -> Vec<usize> {
        let reply = connection.call(12, &request);
        reply.responses[0].partitions.iter().map(|partition| values(partition).len()).collect()
    };
    assert_eq!(counts(fetch("t", &[(0, 0), (1, 0)]).with_max_bytes(1)), [1, 0]);
    assert_eq!(counts(fetch("t", &[(0, 2), (1, 0)]).with_max_bytes(1)), [0, 1]);
    assert_eq!(counts(fetch("t", &[(0, 0), (1, 0)])), [1, 0], "the broker's own limit holds");
}

#[test]
fn a_fetch_waits_until_writes_supply_min_bytes() {
    let broker = TestBroker::start();
    let (mut reader, mut writer) = (broker.connect(), broker.connect());
    reader.send(12, &long_poll("t", 0).with_min_bytes(3 * batch(&["a"]).len() as i32));
    for value in ["a", "b", "c"] {
        writer.append("t", 0, &[value]);
    }
    assert_eq!(
        values(&reader.receive::<FetchRequest>(12).responses[0].partitions[0]),
        ["a", "b", "c"]
    );
}

#[test]
fn a_fetch_that_runs_out_of_time_returns_what_there_is() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a"]);
    let reply = connection.call(12, &long_poll("t", 0).with_min_bytes(9999).with_max_wait_ms(5));
    assert_eq!(values(&reply.responses[0].partitions[0]), ["a"]);
}

#[test]
fn an_error_ends_the_wait_and_carries_no_offsets() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let mut from_the_future = long_poll("t", 0);
    from_the_future.topics[0].partitions[0].current_leader_epoch = 3;
    let cases = [
        (long_poll("t", 1), ErrorCode::OffsetOutOfRange),
        (long_poll("t", -1), ErrorCode::OffsetOutOfRange),
        (long_poll("missing", 0), ErrorCode::UnknownTopicOrPartition),
        (long_poll("t", 0).with_replica_id(7.into()), ErrorCode::NotLeaderOrFollower),
        (from_the_future, ErrorCode::UnknownLeaderEpoch),
    ];
    for (request, error) in cases {
        let reply = &connection.call(12, &request).responses[0].partitions[0];
        assert_eq!(reply.error_code, error.code());
        assert_eq!(
            [reply.high_watermark, reply.last_stable_offset, reply.log_start_offset],
            [-1; 3]
        );
    }
}

#[test]
fn deleting_a_topic_ends_the_fetches_that_wait_on_it() {
    let broker = TestBroker::start();
    let mut reader = broker.connect();
    reader.send(12, &long_poll("t", 0));
    broker.connect().call(5, &delete_topic("t"));
    let reply = reader.receive::<FetchRequest>(12);
    assert_eq!(reply.responses[0].partitions[0].error_code, 3);
}

#[test]
fn list_offsets_answers_each_kind_of_query() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a", "b", "c"]);
    let mut ask = |version, timestamp| {
        let reply =
            &connection.call(version, &list_offsets("t", timestamp)).topics[0].partitions[0];
        (reply.error_code, reply.offset, reply.timestamp, reply.leader_epoch)
    };
    assert_eq!(ask(10, -1), (0, 3, -1, 0));
    assert_eq!(ask(10, -2), (0, 0, -1, 0));
    assert_eq!(ask(10, -3), (0, 2, 1002, 0));
    assert_eq!(ask(10, -4), (0, 0, -1, 0));
    assert_eq!(ask(10, -5), (0, -1, -1, -1));
    assert_eq!(ask(10, 1001), (0, 1, 1001, 0));
    assert_eq!(ask(10, 1003), (0, -1, -1, -1));
    assert_eq!(ask(10, -6), (35, -1, -1, -1));
    assert_eq!(ask(6, -3), (35, -1, -1, -1));
}

#[test]
fn the_current_epoch_ends_at_the_end_of_the_log() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a", "b"]);
    for (epoch, expected) in [(0, (0, 2)), (-1, (-1, -1)), (1, (-1, -1))] {
        let reply = &connection.call(4, &epoch_end("t", epoch)).topics[0].partitions[0];
        assert_eq!((reply.leader_epoch, reply.end_offset), expected);
    }
}

#[test]
fn a_repeated_fetch_sees_what_has_changed_since_the_last() {
    let broker = TestBroker::start();
    let (mut reader, mut other) = (broker.connect(), broker.connect());
    let mut ask = |offset| {
        let request = fetch("t", &[(0, offset)]).with_min_bytes(1).with_max_wait_ms(1);
        let answer = reader.call(12, &request).responses[0].partitions.remove(0);
        (answer.error_code, answer.high_watermark, values(&answer).len())
    };
    assert_eq!([ask(0), ask(0)], [(0, 0, 0); 2]);
    other.append("t", 0, &["a"]);
    assert_eq!([ask(0), ask(0)], [(0, 1, 1); 2]);
    assert_eq!([ask(1), ask(1)], [(0, 1, 0); 2]);
    other.call(5, &delete_topic("t"));
    assert_eq!(ask(1), (3, -1, 0));
}
