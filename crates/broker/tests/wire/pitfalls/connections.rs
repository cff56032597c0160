use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use clattering_protocol::messages::*;
use clattering_test_support::encode_request;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

#[test]
fn every_reply_that_names_the_broker_gives_the_advertised_address() {
    let broker = TestBroker::start_with(&[("advertised.listeners", "PLAINTEXT://localhost:7")]);
    let mut connection = broker.connect();
    let listed = connection.call(13, &metadata(&[])).brokers.remove(0);
    let described = connection.call(2, &DescribeClusterRequest::default()).brokers.remove(0);
    let coordinator = connection.find_coordinator();
    let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![text("x")]);
    let batched = connection.call(6, &request.with_key_type(1)).coordinators.remove(0);
    let log = describe_quorum_request::TopicData::default()
        .with_topic_name(name("__cluster_metadata"))
        .with_partitions(vec![Default::default()]);
    let request = DescribeQuorumRequest::default().with_topics(vec![log]);
    let voter = connection.call(2, &request).nodes[0].listeners.remove(0);
    let addresses = [
        (listed.host, listed.port),
        (described.host, described.port),
        (coordinator.host, coordinator.port),
        (batched.host, batched.port),
        (voter.host, voter.port.into()),
    ];
    assert_eq!(addresses.to_vec(), vec![(text("localhost"), 7); 5]);
}

#[test]
fn a_parked_join_or_sync_ends_when_its_client_leaves() {
    let broker = TestBroker::start();
    let (mut leader, mut follower) = (broker.connect(), broker.connect());
    let leader_id = leader.form_group("g");
    let follower_id = follower.call(5, &join("g", "")).member_id;

    follower.send(5, &join("g", &follower_id));
    leader.await_rebalance("g", &leader_id);
    follower.finish_sending();
    while follower.receive_frame().is_some() {}

    assert_eq!(leader.call(5, &join("g", &leader_id)).members.len(), 2);
    let mut follower = broker.connect();
    follower.send(3, &sync("g", &follower_id, 2));
    follower.finish_sending();
    while follower.receive_frame().is_some() {}
}

#[test]
fn a_client_that_reads_no_replies_is_soon_not_read_from() {
    let broker = TestBroker::start();
    let mut other = broker.connect();
    let megabyte = "x".repeat(1_000_000);
    other.append("t", 1, &[&megabyte]);

    // The sockets' buffers hold less than 100 MB in either direction.
    let mut deaf = TcpStream::connect(broker.address()).unwrap();
    deaf.write_all(&encode_request(12, &fetch("t", &[(1, 0)])).repeat(100)).unwrap();
    deaf.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let request = encode_request(9, &produce("t", 0, batch(&[&megabyte])));
    let blocked = (0..100).try_for_each(|_| deaf.write_all(&request)).unwrap_err();
    assert!(matches!(blocked.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut), "{blocked}");
    assert_eq!(other.end_offset("t"), 0);
}
