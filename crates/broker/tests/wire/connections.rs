use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{encode_request, eventually};

use clattering_records::{BatchBuilder, Codec};

use crate::support::TestBroker;

#[test]
fn replies_keep_the_order_of_requests_and_each_sees_those_before_it() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let mut requests = Vec::new();
    for _ in 0..50 {
        requests.extend(encode_request(9, &produce("t", 0, batch(&["a"]))));
        requests.extend(encode_request(9, &produce("missing", 0, batch(&["b"]))));
        requests.extend(encode_request(6, &list_offsets("t", -1)));
    }
    connection.send_bytes(&requests);
    for offset in 0..50 {
        let stored = connection.receive::<ProduceRequest>(9);
        assert_eq!(stored.responses[0].partition_responses[0].base_offset, offset);
        assert_eq!(connection.receive::<ProduceRequest>(9).responses[0].name.as_str(), "missing");
        let end = connection.receive::<ListOffsetsRequest>(6);
        assert_eq!(end.topics[0].partitions[0].offset, offset + 1);
    }
}

#[test]
fn acks_0_takes_no_reply_slot() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.send(9, &produce("t", 0, batch(&["a"])).with_acks(0));
    assert_eq!(connection.append("t", 0, &["b"]).base_offset, 1);
}

#[test]
fn acks_0_closes_the_connection_when_it_fails_after_the_replies_that_are_owed() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let owed = encode_request(9, &produce("t", 0, batch(&["a"])));
    let failing = encode_request(9, &produce("missing", 0, batch(&["a"])).with_acks(0));
    connection.send_bytes(&[owed, failing].concat());
    assert_eq!(connection.receive::<ProduceRequest>(9).responses[0].name.as_str(), "t");
    assert_eq!(connection.receive_frame(), None);
}

#[test]
fn what_a_client_sent_before_it_left_is_stored() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let request = encode_request(9, &produce("t", 0, batch(&["a"])).with_acks(0));
    connection.send_bytes(&request.repeat(3000));
    drop(connection);
    let mut reader = broker.connect();
    eventually("every record", || (reader.end_offset("t") == 3000).then_some(()));
}

#[test]
fn a_bad_request_closes_its_connection_after_the_replies_that_are_owed() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let good = encode_request(9, &produce("t", 0, batch(&["a"])));
    connection.send_bytes(&[&good[..], b"\0\0\0\x01?"].concat());
    let reply = connection.receive::<ProduceRequest>(9);
    assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
    assert_eq!(connection.receive_frame(), None);
    assert_eq!(broker.connect().read("t", 0), ["a"]);
}

#[test]
fn a_parked_fetch_ends_when_its_client_leaves() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.send(12, &long_poll("t", 0));
    connection.finish_sending();
    assert!(values(&connection.receive::<FetchRequest>(12).responses[0].partitions[0]).is_empty());
    assert_eq!(connection.receive_frame(), None);
}

#[test]
fn a_stop_answers_parked_requests_and_waits_for_no_client() {
    let mut broker = TestBroker::start();
    let mut member = broker.connect();
    let member_id = member.form_group("g");
    let (mut fetcher, mut joiner, mut deaf) =
        (broker.connect(), broker.connect(), broker.connect());
    member.append("t", 0, &[&"x".repeat(1_000_000)]);
    deaf.send_bytes(&encode_request(12, &fetch("t", &[(0, 0)])).repeat(100));
    fetcher.send(12, &long_poll("t", 1));
    joiner.send(3, &join("g", ""));
    member.await_rebalance("g", &member_id);

    broker.stop();
    assert_eq!(joiner.receive::<JoinGroupRequest>(3).error_code, 16);
    while fetcher.receive_frame().is_some() {}
}

#[test]
fn a_parked_fetch_ends_when_its_connection_is_no_longer_read() {
    let broker = TestBroker::start();
    let produces = encode_request(9, &produce("t", 1, batch(&["a"]))).repeat(1000);
    for behind in [&produces[..], b"\0\0\0\x01?"] {
        let mut connection = broker.connect();
        connection.send_bytes(&[&encode_request(12, &long_poll("t", 0)), behind].concat());
        assert_eq!(connection.receive::<FetchRequest>(12).error_code, 0);
    }
}

#[test]
fn compressed_and_plain_produces_keep_their_order() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let numbers: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    let requests = numbers.iter().zip([Codec::Gzip, Codec::None].into_iter().cycle());
    let requests = requests.flat_map(|(number, codec)| {
        encode_request(9, &produce("t", 0, build(BatchBuilder::new(codec), &[number])))
    });
    connection.send_bytes(&requests.collect::<Vec<_>>());
    numbers.iter().for_each(|_| drop(connection.receive::<ProduceRequest>(9)));
    assert_eq!(connection.read("t", 0), numbers);
}

#[test]
fn a_connection_beyond_a_limit_is_closed_until_another_has_left() {
    for limit in ["max.connections", "max.connections.per.ip"] {
        let broker = TestBroker::start_with(&[(limit, "2")]);
        let request = encode_request(12, &metadata(&["t"]));
        let mut seated = vec![broker.connect(), broker.connect()];
        assert!(seated.iter_mut().all(|it| it.exchange(&request).is_some()));
        assert_eq!(broker.connect().receive_frame(), None, "{limit}");
        seated.pop();
        eventually("a free place", || broker.connect().exchange(&request));
    }
}

#[test]
fn an_idle_connection_is_closed_and_one_with_a_parked_request_is_not() {
    let broker = TestBroker::start_with(&[("connections.max.idle.ms", "500")]);
    let mut parked = broker.connect();
    parked.send(12, &long_poll("t", 0));
    (0..2).for_each(|_| assert_eq!(broker.connect().receive_frame(), None));
    broker.connect().append("t", 0, &["a"]);
    assert_eq!(values(&parked.receive::<FetchRequest>(12).responses[0].partitions[0]), ["a"]);
}
