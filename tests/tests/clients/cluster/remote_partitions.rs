//! In a cluster of more than three, every node answers for the partitions that only others hold.

use std::thread;
use std::time::{Duration, SystemTime};

use clattering::{Broker, Cluster, GroupAction, NewRecord, ResetTo, Until};
use clattering_test_support::requests::{commit, metadata};
use clattering_test_support::share_requests::alter_share_offsets;
use clattering_test_support::{Connection, eventually};
use clattering_tests::{Admin, Http, Producer, TIMEOUT, wait_for, wait_until};
use rdkafka::producer::Producer as _;
use serde_json::{Value, json};

const PARTITIONS: i32 = 6;
const HOUR: Duration = Duration::from_secs(3600);

/// Each node has the registry, the page and the metrics.
fn start(nodes: usize) -> Cluster {
    let builder = Broker::builder().http().topic("t", PARTITIONS).topic("one", 1);
    builder.set("cluster.lease.ms", 2000).start_cluster(nodes).unwrap()
}

fn http(node: &Broker) -> Http {
    Http(node.http_address().unwrap().to_string())
}

fn get(node: &Broker, path: &str) -> Value {
    serde_json::from_str(&http(node).send(&format!("GET {path}"), &[], "").1).unwrap()
}

/// Lists one field of each item.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().into_iter().flatten().map(|it| it[field].clone()).collect()
}

fn replicas(node: &Broker, topic: &str) -> Vec<i32> {
    let reply = Connection::open(node.bootstrap()).call(12, &metadata(&[topic]));
    reply.topics[0].partitions[0].replica_nodes.iter().map(|it| it.0).collect()
}

/// Returns a node that has no replica of the topic's first partition.
fn outsider<'a>(cluster: &'a Cluster, topic: &str) -> &'a Broker {
    let holders = replicas(cluster.leader(topic, 0).unwrap(), topic);
    cluster.nodes().iter().find(|node| !holders.contains(&node.id())).unwrap()
}

/// Returns a group whose coordinator has no replica of the topic `one`.
fn distant_group(cluster: &Cluster, prefix: &str) -> String {
    let holders = replicas(cluster.leader("one", 0).unwrap(), "one");
    let mut names = (0..100).map(|number| format!("{prefix}{number}"));
    names.find(|it| !holders.contains(&cluster.coordinator(it).unwrap().id())).unwrap()
}

fn commit_in_one(cluster: &Cluster, group: &str, offset: i64) {
    eventually("the commit", || {
        let mut coordinator = Connection::open(cluster.coordinator(group).unwrap().bootstrap());
        let reply = coordinator.call(8, &commit(group, "one", offset));
        (reply.topics[0].partitions[0].error_code == 0).then_some(())
    });
}

#[test]
fn each_of_six_nodes_gives_the_same_answers() {
    let cluster = start(6);
    assert_eq!(replicas(cluster.leader("t", 0).unwrap(), "t").len(), 3);
    let began = SystemTime::now() - HOUR;
    records_and_topics(&cluster, began);
    lag_and_metrics(&cluster);
    actions_and_waits(&cluster, began);
    share_group(&cluster);
    doctor(&cluster);
    schemas(&cluster);
    moves(&cluster);

    cluster.advance_clock(HOUR * 24 * 30).unwrap();
    assert!(cluster.nodes().iter().all(|node| node.records("t").unwrap().is_empty()));
}

/// Leaves a record of each node in each partition of `t`. Offset N is N minutes after `began`.
fn records_and_topics(cluster: &Cluster, began: SystemTime) {
    for (offset, node) in (0..).zip(cluster.nodes()) {
        let record = NewRecord::new(node.id().to_string());
        let record = record.timestamp(began + Duration::from_secs(60 * offset));
        node.produce("t", vec![record; PARTITIONS as usize]).unwrap();
        assert_eq!(node.records("t").unwrap().len() as i32, node.id() * PARTITIONS);
    }
    for node in cluster.nodes() {
        assert_eq!(get(node, "/api/topics/t/records")["records"].as_array().unwrap().len(), 36);
        let ends = || column(&get(node, "/api/topics/t")["partitions"], "end_offset");
        wait_for("the ends", ends, json!([6, 6, 6, 6, 6, 6]));
        let found = crate::browsing::search(&http(node), "t", "text=3&limit=1");
        assert_eq!(found, "0@2|1@2|2@2|3@2|4@2|5@2");
        assert_eq!(get(node, "/api/topics/t/partitions/0/records/2")["value"], "3");
        let topics = get(node, "/api/topics")["topics"].take();
        let topic = topics.as_array().unwrap().iter().find(|it| it["topic"] == "t").unwrap();
        assert_eq!(topic["offset_count"], 36);
        assert!(topic["size_bytes"].as_u64() > Some(36 * 60));
        for index in 0..PARTITIONS {
            let last = get(node, &format!("/api/topics/t/partitions/{index}/records?limit=2"));
            assert_eq!(column(&last["records"], "value_text"), json!(["5", "6"]));
        }
        assert_eq!(http(node).send("GET /api/topics/t/partitions/6/records", &[], "").0, 404);
    }
}

fn lag_and_metrics(cluster: &Cluster) {
    Admin::at(cluster.bootstrap()).commit("g", "t", 2);
    for node in cluster.nodes() {
        wait_for("the lags", || column(&get(node, "/api/groups")["groups"], "lag"), json!([24]));
        let ages = column(&get(node, "/api/groups/g")["partitions"], "lag_seconds");
        let minutes = ages.as_array().unwrap().iter().map(|it| it.as_f64().unwrap() / 60.0);
        assert_eq!(minutes.filter(|it| (58.0..68.0).contains(it)).count(), 6, "{ages}");

        let metrics = http(node).send("GET /metrics", &[], "").1;
        for (name, end) in [
            ("kafka_topic_partition_current_offset{", r#"topic="t"} 6"#),
            ("kafka_consumergroup_lag{", r#"topic="t"} 4"#),
            ("clattering_consumergroup_lag_seconds{", ""),
        ] {
            let series = metrics.lines().filter(|it| it.starts_with(name) && it.ends_with(end));
            assert_eq!(series.count(), 6, "{name} on node {}", node.id());
        }
    }
}

fn actions_and_waits(cluster: &Cluster, began: SystemTime) {
    let reset = |to| {
        let changes = cluster.apply(GroupAction::reset_offsets("g", to)).unwrap().partitions;
        Vec::from_iter(changes.iter().map(|it| it.new_offset.unwrap()))
    };
    assert_eq!(reset(ResetTo::Time(began + Duration::from_secs(270))), [5; 6]);
    for index in 0..PARTITIONS {
        let early = cluster.wait(Until::caught_up("g").within(Duration::ZERO)).unwrap_err();
        assert!(early.to_string().contains("t-5 has the commit 5 and ends at 6"), "{early}");
        let report = cluster.apply(GroupAction::skip("g", "t", index)).unwrap();
        assert_eq!(report.skipped.unwrap().value.unwrap(), b"6");
    }
    cluster.wait(Until::caught_up("g")).unwrap();
    assert_eq!(cluster.coordinator("g").unwrap().group("g").unwrap().lag, Some(0));
    assert_eq!((reset(ResetTo::Earliest), reset(ResetTo::Latest)), (vec![0; 6], vec![6; 6]));
}

fn share_group(cluster: &Cluster) {
    let (group, leader) = (&distant_group(cluster, "share"), cluster.leader("one", 0).unwrap());
    leader.produce("one", ["a"]).unwrap();
    let mut coordinator = Connection::open(cluster.coordinator(group).unwrap().bootstrap());
    eventually("the start offset", || {
        let reply = coordinator.call(0, &alter_share_offsets(group, "one", 0));
        reply.responses.first().filter(|it| it.partitions[0].error_code == 0).map(drop)
    });
    let early = cluster.wait(Until::caught_up(group).within(Duration::ZERO)).unwrap_err();
    assert!(early.to_string().contains("records to deliver from offset 0"), "{early}");
    for node in cluster.nodes() {
        let described = get(node, &format!("/api/groups/{group}"));
        assert!(described["lag"] == 1 && described["lag_seconds"].is_number(), "{described}");
    }
    Connection::open(leader.bootstrap()).acquire_and_acknowledge(group, "one", 0, &[1]);
    cluster.wait(Until::caught_up(group)).unwrap();
}

fn doctor(cluster: &Cluster) {
    let (group, node) = (distant_group(cluster, "examined"), &cluster.nodes()[0]);
    let path = format!("/api/groups/{group}/doctor?patience_seconds=0");
    let evidence = || column(&get(node, &path)["findings"], "evidence").to_string();
    // The commit that creates a group leaves no sample.
    commit_in_one(cluster, &group, 0);
    commit_in_one(cluster, &group, 1);
    // The age of these records says nothing, so only the sample of the commit shows their rate.
    let write = || {
        node.produce("one", [NewRecord::new("b").timestamp(SystemTime::now() + HOUR / 2)]).unwrap();
        evidence()
    };
    wait_until("the trend", write, |it| it.contains("and grows by"));

    let settings = [("transactional.id", "open"), ("transaction.timeout.ms", "600000")];
    let producer = Producer::at(cluster.bootstrap(), &settings);
    producer.client().init_transactions(TIMEOUT).unwrap();
    producer.client().begin_transaction().unwrap();
    producer.send_values("one", 0, &["aborted".into()]);
    (0..PARTITIONS).for_each(|index| _ = producer.send_values("t", index, &["aborted".into()]));
    wait_until("the transaction", evidence, |it| it.contains(r#"Transaction \"open\""#));
    producer.client().abort_transaction(TIMEOUT).unwrap();
    // Its markers are no records, so the group has still read everything.
    cluster.wait(Until::caught_up("g")).unwrap();
    assert!(cluster.nodes().iter().all(|node| node.records("t").unwrap().len() == 36));
}

#[track_caller]
fn register(node: &Broker, name: &str) -> Value {
    let schema = json!({"type": "record", "name": name, "fields": []});
    let body = json!({ "schema": schema.to_string() }).to_string();
    http(node).json(&format!("POST /subjects/{name}/versions"), &body)["id"].take()
}

fn schemas(cluster: &Cluster) {
    for node in cluster.nodes() {
        let (id, name) = (node.id(), format!("S{}", node.id()));
        assert_eq!(register(node, &name), id);
        for other in cluster.nodes() {
            assert_eq!(get(other, &format!("/schemas/ids/{id}/schema"))["name"], name);
        }
    }
    let (leader, outsider) =
        (cluster.leader("_schemas", 0).unwrap(), outsider(cluster, "_schemas"));
    http(leader).json("DELETE /subjects/S1", "");
    http(leader).json("DELETE /subjects/S1?permanent=true", "");
    wait_for("the deleted id", || get(outsider, "/schemas/ids/1")["error_code"].take(), 40403);
}

/// Moves the leaders of two partitions to nodes that do not hold them, while every node is asked.
fn moves(cluster: &Cluster) {
    thread::scope(|scope| {
        let mover = scope.spawn(|| {
            for topic in ["_schemas", "t"] {
                let to = outsider(cluster, topic).id();
                cluster.move_leader(topic, 0, to).unwrap();
                assert_eq!(cluster.leader(topic, 0).unwrap().id(), to);
            }
        });
        let mut ids = 7..;
        loop {
            let is_last_round = mover.is_finished();
            for (node, id) in cluster.nodes().iter().zip(&mut ids) {
                assert_eq!(register(node, &format!("S{id}")), id);
                assert_eq!(node.records("t").unwrap().len(), 36);
                assert_eq!(get(node, "/api/topics/t")["offset_count"], 48);
            }
            if is_last_round {
                break;
            }
        }
    });
}

/// Seven nodes keep their majority without the three that hold a partition.
#[test]
fn a_partition_that_no_replica_answers_for_is_unknown() {
    let cluster = start(7);
    let holders = replicas(cluster.leader("one", 0).unwrap(), "one");
    let node = outsider(&cluster, "one");
    node.produce("one", ["a", "b"]).unwrap();
    // Each move replaces one replica, so the group's offsets end up on nodes that go on running.
    for other in cluster.nodes().iter().rev().filter(|it| !holders.contains(&it.id())) {
        cluster.move_coordinator("g", other.id()).unwrap();
    }
    commit_in_one(&cluster, "g", 2);
    cluster.wait(Until::caught_up("g")).unwrap();

    let stop = |id: &i32| cluster.node(*id).unwrap().stop().unwrap();
    holders[..2].iter().for_each(stop);
    wait_for("the last replica", || get(node, "/api/topics/one")["offset_count"].take(), 2);
    stop(&holders[2]);
    let has_majority = |it: &Value| it["partition_count"] == 1 && it["warning"].is_null();
    let topic = wait_until("the topic", || get(node, "/api/topics/one"), has_majority);
    assert_eq!([&topic["offset_count"], &topic["partitions"][0]["end_offset"]], [&Value::Null; 2]);
    let group = wait_until("the group", || get(node, "/api/groups/g"), |it| it["group"] == "g");
    assert_eq!([&group["lag"], &group["lag_seconds"]], [&Value::Null; 2]);
    assert_eq!(group["partitions"][0]["committed_offset"], 2);
    let findings = get(node, "/api/groups/g/doctor")["findings"].take();
    assert_eq!(column(&findings, "kind"), json!(["partition-unavailable"]));
    let metrics = http(node).send("GET /metrics", &[], "").1;
    let has = |name| metrics.lines().any(|it| it.starts_with(name) && it.contains(r#""one""#));
    assert!(has("kafka_consumergroup_current_offset{") && !has("kafka_consumergroup_lag{"));
    assert!(!has("kafka_topic_partition_current_offset{") && !has("clattering_topic_size_bytes{"));
    let waited = cluster.wait(Until::caught_up("g").within(Duration::ZERO)).unwrap_err();
    assert!(waited.to_string().contains("the leader of one-0 does not answer"), "{waited}");
}
