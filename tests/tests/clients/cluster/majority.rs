//! A node that has lost the others says what it knows, and what it does not.

use clattering_tests::{Admin, Broker, Cluster, Http, Producer, clattering, wait_for, wait_until};
use rdkafka::producer::Producer as _;
use serde_json::{Value, json};

const GROUPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const NO_MAJORITY: &str = "has no contact with a majority";

/// Starts a cluster in which each node coordinates some of the groups.
fn cluster_with_groups() -> Cluster {
    let cluster = Broker::builder().topic("t", 3).start_cluster();
    let admin = Admin::at(&cluster.bootstrap());
    GROUPS.iter().for_each(|group| admin.commit(group, "t", 0));
    cluster
}

fn get(http: &Http, path: &str) -> (u16, Value) {
    let (status, body) = http.send(&format!("GET {path}"), &[], "");
    (status, body.parse().unwrap())
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Waits for the list of groups, and fails if a successful reply ever has only part of it.
#[track_caller]
fn await_every_group(http: &Http) {
    let (_, listed) = wait_until("the groups", || get(http, "/api/groups"), |it| it.0 == 200);
    assert_eq!(column(&listed["groups"], "group"), json!(GROUPS));
}

#[test]
fn the_last_node_of_three_says_what_it_does_not_know() {
    let mut cluster = cluster_with_groups();
    let (http, cli) = (cluster.node(1).http(), cluster.node(1).cli());
    await_every_group(&http);
    [2, 3].into_iter().for_each(|id| cluster.node(id).kill());

    wait_for("/ready", || http.send("GET /ready", &[], "").0, 503);
    assert_eq!(http.send("GET /health", &[], "").0, 200);
    let health = clattering().args(["health", "--http", &http.0]).output().unwrap();
    assert_eq!(health.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&health.stderr).contains(NO_MAJORITY), "{health:?}");

    let nodes = http.json("GET /api/nodes", "");
    assert_eq!(column(&nodes["nodes"], "live"), json!([true, null, null]));
    for count in ["led_partition_count", "in_sync_partition_count"] {
        assert_eq!(column(&nodes["nodes"], count), json!([null, null, null]));
    }
    let partitions = http.json("GET /api/topics/t", "")["partitions"].take();
    for field in ["leader", "in_sync"] {
        assert_eq!(column(&partitions, field), json!([null, null, null]));
    }
    for path in ["nodes", "topics", "topics/t", "topics/t/partitions/0/records"] {
        let (status, reply) = get(&http, &format!("/api/{path}"));
        assert!(status == 200 && reply["warning"].to_string().contains(NO_MAJORITY), "{reply}");
    }
    // The others may have gone on without this node, so it cannot say that something is absent.
    for path in ["groups", "groups/a", "groups/new", "groups/a/doctor", "topics/new"] {
        let (status, reply) = get(&http, &format!("/api/{path}"));
        assert!(status == 503 && reply["error"].to_string().contains(NO_MAJORITY), "{reply}");
    }

    let metrics = http.send("GET /metrics", &[], "").1;
    for line in [
        "clattering_has_majority 0",
        "clattering_unavailable_group_coordinators 50",
        "kafka_brokers 1",
        r#"kafka_topic_partition_leader{partition="0",topic="t"} -1"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains("_in_sync_replica") && !metrics.contains("_under_replicated"));

    let shown = cli.attempt("cluster nodes", "");
    assert!(shown.stderr.contains(NO_MAJORITY), "{shown:?}");
    assert!(shown.stdout[1].contains("true") && shown.stdout[2].contains("unknown"), "{shown:?}");
    let topics = cli.attempt("topics list", "");
    assert!(topics.code == Some(0) && topics.stderr.contains(NO_MAJORITY), "{topics:?}");
    for command in ["groups list", "groups why a"] {
        assert!(cli.refusal(command, "").contains(NO_MAJORITY), "{command}");
    }

    cluster.node(2).restart();
    wait_for("/ready", || http.send("GET /ready", &[], "").0, 200);
    await_every_group(&http);
    let nodes = || http.json("GET /api/nodes", "");
    let nodes = wait_until("node 3 to be away", nodes, |it| it["nodes"][2]["live"] == false);
    assert_eq!(nodes.get("warning"), None);
    assert!(http.send("GET /metrics", &[], "").1.contains("\nclattering_has_majority 1\n"));
}

#[test]
fn the_groups_of_a_node_that_has_just_died_are_not_silently_left_out() {
    // The long lease delays the fail-over, so that the test asks for the list before the fail-over.
    let builder = Broker::builder().topic("t", 1).set("cluster.lease.ms", "3000");
    let mut cluster = builder.start_cluster();
    let (admin, http) = (Admin::at(&cluster.bootstrap()), cluster.node(1).http());
    GROUPS.iter().for_each(|group| admin.commit(group, "t", 0));
    cluster.await_balance(1, "__consumer_offsets", 3);
    cluster.node(3).kill();

    let (status, reply) = get(&http, "/api/groups");
    if status == 200 {
        assert_eq!(column(&reply["groups"], "group"), json!(GROUPS));
    } else {
        assert_eq!((status, reply.get("groups")), (503, None));
        assert_eq!(reply["known_groups"].as_array().unwrap().len(), 4, "{reply}");
    }
    assert_eq!(http.send("GET /ready", &[], "").0, 200);
    await_every_group(&http);
}

#[test]
fn the_doctor_does_not_overlook_a_transaction_whose_coordinator_has_just_died() {
    let builder = Broker::builder().topic("t", 3).set("cluster.lease.ms", "3000");
    let mut cluster = builder.start_cluster();
    // Each node coordinates one of these transactions, and one of these groups.
    let (ids, admin) = (&GROUPS[..3], Admin::at(&cluster.bootstrap()));
    let open = |(index, id): (i32, &&str)| {
        admin.commit(id, "t", 0);
        let producer = Producer::transactional(&cluster.nodes[0], id);
        producer.client().begin_transaction().unwrap();
        producer.fill("t", index, 0..1);
        producer
    };
    let _producers = Vec::from_iter((0..).zip(ids).map(open));
    let http = cluster.node(1).http();
    let examine = |id| get(&http, &format!("/api/groups/{id}/doctor?patience_seconds=0"));
    let blocked = |reply: &Value| reply["findings"].to_string().matches("open-transaction").count();
    ids.iter().for_each(|id| wait_for("the findings", || blocked(&examine(id).1), 3));
    cluster.node(3).kill();

    let answered = Vec::from_iter(ids.iter().map(examine).filter(|(status, _)| *status == 200));
    assert!(answered.len() >= 2 && answered.iter().all(|it| blocked(&it.1) == 3), "{answered:?}");
}
