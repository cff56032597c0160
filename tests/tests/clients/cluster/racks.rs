//! Consumers fetch from a replica in their own rack.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::FetchRequest;
use clattering_protocol::messages::fetch_response::PartitionData;
use clattering_test_support::Connection;
use clattering_test_support::requests::{self, delete_records, fetch, long_poll, text};
use clattering_tests::{
    Broker, BrokerBuilder, Cluster, GroupMember, Member, Producer, TIMEOUT, free_address, numbered,
    peer, values, wait_for, wait_until,
};
use rdkafka::producer::Producer as _;

const VERSION: i16 = 12;

/// Starts three nodes in three racks. Returns the leader of the one partition of `t`, and a follower.
fn start(builder: BrokerBuilder) -> (Cluster, i32, i32) {
    let (builder, peers) = (builder.topic("t", 1), Vec::from_iter((1..=3).map(peer)));
    let spawn =
        |id| builder.clone().set("broker.rack", &rack(id)).node(id, &peers).spawn(&free_address());
    let mut cluster = Cluster::once_ready((1..=3).map(spawn).collect(), peers.clone());
    let leader = cluster.await_balance(1, "t", 3)[0];
    (cluster, leader, leader % 3 + 1)
}

fn rack(node: i32) -> String {
    format!("rack-{node}")
}

fn from_rack(node: i32, offset: i64) -> FetchRequest {
    fetch("t", &[(0, offset)]).with_rack_id(text(&rack(node)))
}

fn ask(connection: &mut Connection, request: &FetchRequest) -> PartitionData {
    connection.call(VERSION, request).responses[0].partitions.remove(0)
}

#[test]
fn the_leader_names_a_follower_which_serves_until_it_is_cut_off() {
    let (mut cluster, leader, follower) = start(Broker::builder());
    let [mut at_leader, mut at_follower] =
        [leader, follower].map(|id| Connection::open(cluster.node(id).address()));
    Producer::new(cluster.node(leader)).fill("t", 0, 0..3);
    at_leader.call(2, &delete_records("t", 1));

    // The leader answers at once, however long the fetch may wait.
    let waiting = long_poll("t", 3).with_rack_id(text(&rack(follower)));
    wait_for("the follower", || ask(&mut at_leader, &waiting).preferred_read_replica.0, follower);
    let named = ask(&mut at_leader, &from_rack(follower, 1));
    assert_eq!((named.error_code, named.high_watermark, named.log_start_offset), (0, 3, 1));
    assert_eq!(requests::values(&named), [""; 0]);
    for own_or_unknown in [leader, 9] {
        let served = ask(&mut at_leader, &from_rack(own_or_unknown, 1));
        assert_eq!(served.preferred_read_replica.0, -1);
        assert_ne!(requests::values(&served), [""; 0]);
    }
    let beyond = ask(&mut at_leader, &from_rack(follower, 4));
    assert_eq!(
        (beyond.error_code, beyond.preferred_read_replica.0),
        (ErrorCode::OffsetOutOfRange.code(), -1)
    );

    let mut error_of = |request: &FetchRequest| {
        ErrorCode::try_from_code(ask(&mut at_follower, request).error_code)
    };
    let in_epoch = |epoch| {
        let mut request = from_rack(follower, 1);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        request
    };
    for (request, error) in [
        (from_rack(follower, 0), Some(ErrorCode::OffsetOutOfRange)),
        (from_rack(follower, 3), None),
        (from_rack(follower, 4), Some(ErrorCode::OffsetNotAvailable)),
        (in_epoch(0), Some(ErrorCode::FencedLeaderEpoch)),
        (in_epoch(1000), Some(ErrorCode::UnknownLeaderEpoch)),
        (from_rack(leader, 1), Some(ErrorCode::NotLeaderOrFollower)),
        (fetch("t", &[(0, 1)]), Some(ErrorCode::NotLeaderOrFollower)),
    ] {
        wait_for("the follower's answer", || error_of(&request), error);
    }

    let payer = Producer::transactional(cluster.node(leader), "payer");
    payer.client().begin_transaction().unwrap();
    payer.send_values("t", 0, &["aborted".into()]);
    let committed = from_rack(follower, 3).with_isolation_level(1);
    let open =
        wait_until("the record", || ask(&mut at_follower, &committed), |it| it.high_watermark == 4);
    assert_eq!((open.last_stable_offset, requests::values(&open).len()), (3, 0));
    payer.client().abort_transaction(TIMEOUT).unwrap();
    let ended = wait_until(
        "the marker",
        || ask(&mut at_follower, &committed),
        |it| it.last_stable_offset == 5,
    );
    assert_eq!(ended.aborted_transactions.unwrap()[0].first_offset, 3);
    drop(payer);

    // Idle consumers with and without a session must both be sent away.
    let idle = from_rack(follower, 5).with_min_bytes(1).with_max_wait_ms(20);
    let mut in_session = Connection::open(cluster.node(follower).address());
    let opened = in_session.call(VERSION, &idle.clone().with_session_epoch(0));
    assert_ne!(opened.session_id, 0);
    assert_eq!(
        [opened.responses[0].partitions[0].error_code, ask(&mut at_follower, &idle).error_code],
        [0, 0]
    );
    (1..=3).filter(|&id| id != follower).for_each(|id| cluster.node(id).kill());
    let refusal = ErrorCode::NotLeaderOrFollower.code();
    wait_for("the refusal", || ask(&mut at_follower, &idle).error_code, refusal);
    let next =
        idle.with_topics(Vec::new()).with_session_id(opened.session_id).with_session_epoch(1);
    assert_eq!(ask(&mut in_session, &next).error_code, refusal);
}

#[test]
fn clients_read_from_their_rack_and_return_to_the_leader_when_that_node_dies() {
    let (mut cluster, leader, follower) =
        start(Broker::builder().set("offsets.topic.num.partitions", "1"));
    let (bootstrap, rack) = (cluster.bootstrap(), rack(follower));
    let members: &[&dyn GroupMember] = &[
        &Member::builder(&bootstrap, "librdkafka").set("client.rack", &rack).subscribe(&["t"]),
        #[cfg(feature = "stock-tools")]
        &clattering_tests::JavaMember::join(
            &bootstrap,
            "java",
            &[("client.rack", &rack), ("auto.offset.reset", "earliest")],
            &["t"],
        ),
    ];
    let producer = Producer::at(&bootstrap, &[("enable.idempotence", "true")]);
    let mut written = Vec::new();
    let mut deliver = |value: String| {
        written.push(value.clone());
        producer.send_values("t", 0, &[value]);
        for member in members {
            assert!(values(&member.wait_for_records(written.len())) == written);
        }
    };
    deliver("first".into());

    // All other replies together are much smaller than this record.
    let size = 900_000;
    deliver("x".repeat(size));
    let mut records_sent = |node| sent_bytes(cluster.node(node)) / size;
    wait_for("the follower's count of records", || records_sent(follower), members.len());
    assert_eq!(records_sent(leader), 0);

    cluster.node(follower).kill();
    deliver("last".into());
}

fn sent_bytes(node: &Broker) -> usize {
    let (_, metrics) = node.http().send("GET /metrics", &[], "");
    let value = metrics.lines().find_map(|it| it.strip_prefix("clattering_sent_bytes_total "));
    value.unwrap().parse().unwrap()
}

/// With this lease there are 10 s between heartbeats, so a follower that waited for them would not
/// finish before the test's deadline.
#[test]
fn a_follower_serves_a_record_without_waiting_for_a_heartbeat() {
    let (mut cluster, leader, follower) = start(Broker::builder().set("cluster.lease.ms", "30000"));
    let producer = Producer::new(cluster.node(leader));
    let mut at_follower = Connection::open(cluster.node(follower).address());
    let mut offset = 0;
    let relay_one = || {
        let waiting = long_poll("t", offset).with_rack_id(text(&rack(follower)));
        at_follower.send(VERSION, &waiting);
        producer.fill("t", 0, offset..offset + 1);
        let reply = at_follower.receive::<FetchRequest>(VERSION);
        assert_eq!(
            requests::values(&reply.responses[0].partitions[0]),
            numbered("t", 0, offset..offset + 1)
        );
        offset += 1;
        offset
    };
    wait_for("the count of records", relay_one, 15);
}
