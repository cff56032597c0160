//! What an operator asks of a cluster: reassignments, elections and drains, and their progress.

use clattering_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest,
    ListPartitionReassignmentsRequest,
};
use clattering_test_support::Connection;
use clattering_test_support::requests::*;
use clattering_tests::{
    Admin, Broker, Cluster, Http, Producer, free_address, peer, wait_for, wait_until,
};
use serde_json::{Value, json};

const RATE: &str = "cluster.move.bytes.per.second";
const RECORDS: usize = 30;
const ELECTION_NOT_NEEDED: i16 = 84;

/// Starts four nodes, each in a rack of its own, with records in partition 0 of `t`.
fn four_nodes(partitions: i32) -> Cluster {
    let peers = Vec::from_iter((1..=4).map(peer));
    // A longer lease keeps the leaders in place on a busy machine.
    let builder = Broker::builder().set("cluster.lease.ms", "2000");
    let node = |id| builder.clone().set("broker.rack", &format!("r{id}")).node(id, &peers);
    let nodes = (1..=4).map(|id| node(id).spawn(&free_address())).collect();
    let mut cluster = Cluster::once_ready(nodes, peers);
    cluster.node(1).cli().run(&format!("topics create t --partitions {partitions}"));
    let producer = Producer::at(&cluster.bootstrap(), &[("enable.idempotence", "true")]);
    producer.send_values("t", 0, &vec!["x".repeat(100_000); RECORDS]);
    cluster.await_balance(1, "t", 3);
    await_no_move(&cluster.node(1).http());
    cluster
}

fn moves(http: &Http) -> Value {
    http.json("GET /api/moves?topic=t", "")["moves"].take()
}

fn await_no_move(http: &Http) {
    wait_for("the moves", || moves(http), json!([]));
}

fn replicas(http: &Http) -> Vec<i32> {
    let topic = http.json("GET /api/topics/t", "");
    serde_json::from_value(topic["partitions"][0]["replicas"].clone()).unwrap()
}

fn node(http: &Http, id: i32) -> Value {
    http.json("GET /api/nodes", "")["nodes"][id as usize - 1].take()
}

fn alter(connection: &mut Connection, request: &AlterPartitionReassignmentsRequest) -> i16 {
    connection.call(1, request).responses[0].partitions[0].error_code
}

/// Returns the replicas, the added ones and the removed ones of each reassignment.
fn listed(connection: &mut Connection) -> Vec<[Vec<i32>; 3]> {
    let ids = |ids: Vec<BrokerId>| ids.into_iter().map(|it| it.0).collect();
    let topics = connection.call(0, &ListPartitionReassignmentsRequest::default()).topics;
    let partitions = topics.into_iter().flat_map(|it| it.partitions);
    partitions.map(|it| [it.replicas, it.adding_replicas, it.removing_replicas].map(ids)).collect()
}

#[test]
fn a_reassignment_is_listed_cancelled_finished_and_given_back() {
    let mut cluster = four_nodes(1);
    let (http, cli) = (cluster.node(1).http(), cluster.node(1).cli());
    let admin = &mut Connection::open(cluster.node(1).address());
    let before = replicas(&http);
    let new = (1..=4).find(|it| !before.contains(it)).unwrap();
    let target = [new, before[0], before[1]];
    admin.configure(BROKER, "", RATE, "1");

    assert_eq!(alter(admin, &reassign("t", 0, Some(&target))), 0);
    let all = [&target[..], &before[2..]].concat();
    assert_eq!(listed(admin), [[all.clone(), vec![new], vec![before[2]]]]);
    let shown =
        json!({ "topic": "t", "partition": 0, "from": before, "to": target, "requested": true });
    assert_eq!(cli.json("cluster moves")["moves"], json!([shown]));
    assert_eq!(node(&http, new)["incoming_partition_count"], 1);
    assert_eq!(node(&http, before[2])["outgoing_partition_count"], 1);
    let metrics = http.send("GET /metrics", &[], "").1;
    let incoming =
        format!(r#"clattering_node_incoming_partitions{{node="{new}",rack="r{new}"}} 1"#);
    for line in [r#"clattering_topic_moving_partitions{topic="t"} 1"#, &incoming] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
    let wider = reassign("t", 0, Some(&all));
    assert_eq!(alter(admin, &wider.clone().with_allow_replication_factor_change(false)), 38);
    let cancel = reassign("t", 0, None);
    assert_eq!([alter(admin, &cancel), alter(admin, &cancel)], [0, 85]);
    assert_eq!((listed(admin), replicas(&http)), (Vec::new(), before));

    admin.configure(BROKER, "", RATE, "1000000000");
    assert_eq!(alter(admin, &wider), 0);
    await_no_move(&http);
    wait_for("the replicas", || replicas(&http), all);
    assert!(node(&http, new)["copied_bytes"].as_u64() >= Some(RECORDS as u64 * 100_000));

    cli.run("topics place t --replication-factor 3");
    assert_eq!(listed(admin), [] as [[Vec<i32>; 3]; 0]);
    wait_for("the number of replicas", || replicas(&http).len(), 3);
    assert_eq!(Admin::at(&cluster.bootstrap()).read_all("t").len(), RECORDS);
    assert!(cli.refusal("topics place t --replication-factor 5", "").contains("between 1 and 4"));
}

#[test]
fn a_drained_node_holds_nothing_and_can_be_removed() {
    let mut cluster = four_nodes(4);
    let id = replicas(&cluster.node(1).http())[0];
    let other = id % 4 + 1;
    let (http, cli) = (cluster.node(other).http(), cluster.node(other).cli());
    let admin = &mut Connection::open(cluster.node(other).address());
    assert!(cli.refusal("cluster drain 9", "").ends_with("There is no node 9."));
    admin.configure(BROKER, "", RATE, "1");

    let mut watching = cli.spawn(&format!("cluster drain {id}"));
    wait_until("the progress", || watching.stderr(), |it| it.concat().contains("still holds"));
    wait_until("a move", || moves(&http), |it| it[0]["requested"] == false);
    assert!(listed(admin).is_empty());
    assert!(cli.run("cluster nodes")[id as usize].contains("draining"));
    assert!(cli.refusal(&format!("cluster drain {other}"), "").ends_with("Add a node first."));
    cli.run(&format!("cluster drain {id} --cancel"));
    assert_eq!(watching.wait().code(), Some(1));
    assert!(watching.stderr().concat().ends_with("has been cancelled"));

    cli.run(&format!("cluster drain {id} --no-wait"));
    admin.configure(BROKER, "", RATE, "1000000000");
    let outcome = cli.attempt(&format!("cluster drain {id}"), "");
    assert!(outcome.code == Some(0) && outcome.stdout[0].contains("is drained"), "{outcome:?}");
    let drained = node(&http, id);
    assert_eq!((&drained["drained"], &drained["held_partition_count"]), (&json!(true), &json!(0)));
    cluster.node(id).stop();
    let remove = || cli.attempt(&format!("cluster remove {id}"), "").stdout;
    wait_for("the removal", remove, [format!("Removed node {id}.")]);
    assert_eq!(Admin::new(cluster.node(other)).read_all("t").len(), RECORDS);
}

#[test]
fn a_preferred_election_does_not_wait_for_the_clients_of_a_returning_node() {
    let mut cluster = Broker::builder().topic("t", 1).start_cluster();
    let preferred = cluster.await_balance(1, "t", 3)[0];
    let other = preferred % 3 + 1;
    let (http, mut admin) =
        (cluster.node(other).http(), Connection::open(cluster.node(other).address()));
    let partition = || http.json("GET /api/topics/t", "")["partitions"][0].take();
    let mut elect = |request: &ElectLeadersRequest| {
        admin.call(2, request).replica_election_results[0].partition_result[0].error_code
    };
    let request = elect_leader("t", 0);
    assert_eq!(elect(&request), ELECTION_NOT_NEEDED);

    cluster.node(preferred).stop();
    let is_replaced =
        |it: &Value| it["leader"].as_i64().is_some_and(|it| it != i64::from(preferred));
    wait_until("another leader", partition, is_replaced);
    assert_eq!(elect(&request), 80);
    assert_eq!(elect(&request.clone().with_election_type(1)), ELECTION_NOT_NEEDED);

    cluster.node(preferred).restart();
    wait_until("the ISR", partition, |it| it["in_sync"] == it["replicas"]);
    // An election that waited would time out. On a slow machine the wait may be over already.
    let code = elect(&request);
    assert!([0, ELECTION_NOT_NEEDED].contains(&code), "{code}");
    assert_eq!(partition()["leader"], preferred);
}
