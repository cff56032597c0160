//! The data that each release stored opens whole. `tests/stored` has samples of each format, as
//! `kill -9` would leave them. None may ever be changed or removed.
//!
//! `PIN_FORMAT=N` keeps the samples that this version writes, as those of format N.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_test_support::Connection;
use clattering_test_support::share_worker::{ACCEPT, Acquired, REJECT, RELEASE, ShareWorker};
use clattering_tests::{
    Admin, Broker, BrokerBuilder, Member, Producer, TIMEOUT, Tool, free_address, numbered, peer,
    values, wait_for_shares, wait_until,
};
use rdkafka::admin::{NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::producer::{FutureRecord, Producer as _};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

const CLUSTER_ID: &str = "Y2xhdHRlcmluZy1zdG9yZQ";
/// Each protocol's name is also the name of a group.
const PROTOCOLS: [&str; 2] = ["classic", "consumer"];
/// These settings keep the members visible for as long as a test needs, and keep everything from
/// expiring however old a sample is.
const SETTINGS: [(&str, &str); 12] = [
    ("group.consumer.session.timeout.ms", "600000"),
    ("group.consumer.max.session.timeout.ms", "600000"),
    ("offsets.retention.minutes", "2147483647"),
    ("offsets.topic.num.partitions", "2"),
    ("transaction.state.log.num.partitions", "1"),
    ("log.cleaner.backoff.ms", "50"),
    ("log.retention.ms", "-1"),
    ("listeners", "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0"),
    ("sasl.enabled.mechanisms", "SCRAM-SHA-256"),
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("cluster.secret", "for the samples"),
];

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("stored")
}

#[track_caller]
fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn with_settings(builder: BrokerBuilder) -> BrokerBuilder {
    SETTINGS.iter().fold(builder.durable(), |it, (key, value)| it.set(key, value))
}

/// Starts one broker, or a cluster at new addresses.
fn start(builder: BrokerBuilder, dirs: Vec<TempDir>) -> Vec<Broker> {
    let peers = Vec::from_iter((1..=dirs.len() as i32).map(peer));
    start_among(builder, dirs, &peers)
}

/// Starts the first of `peers`, one for each directory.
fn start_among(builder: BrokerBuilder, dirs: Vec<TempDir>, peers: &[String]) -> Vec<Broker> {
    let builder = with_settings(builder);
    let spawn = |(id, dir)| {
        let builder =
            if peers.len() > 1 { builder.clone().node(id, peers) } else { builder.clone() };
        builder.spawn_in(&free_address(), dir)
    };
    let mut nodes = Vec::from_iter((1..).zip(dirs).map(spawn));
    nodes.iter_mut().for_each(Broker::await_ready);
    nodes
}

fn has_stored(node: &Broker, text: &str) -> bool {
    Command::new("grep").args(["-rqF", text]).arg(node.data_dir()).status().unwrap().success()
}

/// Writes a sample into `archive`, with a directory for each node.
fn write(count: usize, archive: &Path) {
    let builder =
        Broker::builder().through(&["env", &format!("CLUSTER_ID={CLUSTER_ID}")]).arg("--kafka-env");
    let builder = builder.topic("orders", 2).topic("payments", 1).topic("gone", 1);
    let mut nodes = start(builder, Vec::from_iter((0..count).map(|_| TempDir::new().unwrap())));
    write_topics_and_rights(&nodes[0]);
    // A clean stop leaves checkpoints. What is written after it is only in the journal or in Raft's
    // logs.
    nodes.iter_mut().for_each(Broker::stop);
    nodes.iter_mut().for_each(Broker::respawn);
    nodes.iter_mut().for_each(Broker::await_ready);

    let (broker, admin) = (&nodes[0], Admin::new(&nodes[0]));
    admin.delete_topic("gone").unwrap();
    Producer::new(broker).fill("orders", 0, 5..8);
    admin.commit("archive", "orders", 4);
    let _members = PROTOCOLS.map(|protocol| {
        let builder = Member::builder(broker.address(), protocol).set("group.protocol", protocol);
        let builder = builder.set("group.instance.id", "ash").set("enable.auto.commit", "false");
        let timeout = [("session.timeout.ms", "300000")];
        let member = builder
            .set_all(if protocol == "classic" { &timeout } else { &[] })
            .subscribe(&["orders"]);
        wait_for_shares(&[(&member, 2)]);
        member.commit("orders", 0, 3).unwrap();
        member
    });
    let payer = Producer::transactional(broker, "payer");
    for value in ["committed", "aborted", "open"] {
        payer.client().begin_transaction().unwrap();
        payer.send_values("payments", 0, &[value.into()]);
        match value {
            "committed" => payer.client().commit_transaction(TIMEOUT).unwrap(),
            "aborted" => payer.client().abort_transaction(TIMEOUT).unwrap(),
            _ => {}
        }
    }
    let earliest = ("share.auto.offset.reset", "earliest");
    Connection::open(broker.address()).configure(32, ShareWorker::GROUP, earliest.0, earliest.1);
    let (mut worker, acquired) = acquire_orders(&nodes);
    assert_eq!(acquired, [(0, 7, 1)]);
    for (offset, kind) in [(0, ACCEPT), (2, REJECT), (3, RELEASE), (7, ACCEPT)] {
        worker.acknowledge(offset, offset, kind);
    }
    let pause = || {
        broker.http().send("POST /api/groups/archive/pause", &[("Authorization", &login())], "{}")
    };
    wait_until("the pause", pause, |(status, _)| *status == 200);
    let has_action = |node| has_stored(node, r#""kind":"pause""#);
    wait_until("the history on every disk", || nodes.iter().all(has_action), |it| *it);

    let copies = TempDir::new().unwrap();
    nodes.iter().for_each(|node| node.process().signal(Signal::STOP));
    for (id, node) in (1..).zip(&nodes) {
        run(Command::new("cp")
            .arg("-R")
            .arg(node.data_dir())
            .arg(copies.path().join(format!("{id}"))));
    }
    nodes.iter().for_each(|node| node.process().signal(Signal::CONT));
    run(Command::new("tar").arg("-czf").arg(archive).arg("-C").arg(copies.path()).arg("."));
}

fn write_topics_and_rights(broker: &Broker) {
    let (admin, producer) =
        (Admin::new(broker), Producer::with(broker, &[("enable.idempotence", "true")]));
    (0..2).for_each(|partition| producer.fill("orders", partition, 0..5));
    let prices =
        NewTopic::new("prices", 1, TopicReplication::Fixed(1)).set("cleanup.policy", "compact");
    admin
        .create_topic(&prices.set("segment.ms", "1").set("min.cleanable.dirty.ratio", "0"))
        .unwrap();
    for (second, (key, price)) in
        (1..).zip([("tea", "1"), ("jam", "2"), ("tea", "3"), ("bun", "4")])
    {
        producer.send(FutureRecord::to("prices").key(key).payload(price).timestamp(second * 1000));
    }
    wait_until("compaction", || admin.read_all("prices").len(), |count| *count == 3);

    let request = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &request,
        r#"{"version": 1, "partitions": [{"topic": "orders", "partition": 1, "offset": 2}]}"#,
    )
    .unwrap();
    Tool::against(
        broker,
        &format!("delete-records --offset-json-file {}", request.path().display()),
    )
    .run();
    let user = "configs --alter --entity-type users --entity-name alice";
    Tool::against(broker, user).arg("--add-config=SCRAM-SHA-256=[password=for-the-samples]").run();
    Tool::against(broker, "configs --alter --entity-type brokers --entity-default --add-config message.max.bytes=77777").run();
    Tool::against(
        broker,
        "acls --add --allow-principal User:alice --operation Describe --topic orders --group *",
    )
    .run();
    let may_pause =
        "acls --add --allow-principal User:alice --operation Read --topic orders --group archive";
    Tool::against(broker, may_pause).run();
}

/// Fetches `orders-0` for a share group, from whichever node leads it.
fn acquire_orders(nodes: &[Broker]) -> (ShareWorker, Vec<Acquired>) {
    let (mut workers, mut turns) = (Vec::new(), nodes.iter().cycle());
    let fetch = || {
        let mut worker = ShareWorker::new(turns.next().unwrap().address(), "ash", "orders", 0);
        worker.send_fetch(100);
        let partitions = worker.receive_fetch().responses.into_iter().flat_map(|it| it.partitions);
        workers = vec![worker];
        let ranges = partitions.flat_map(|it| it.acquired_records);
        Vec::from_iter(ranges.map(|it| (it.first_offset, it.last_offset, it.delivery_count)))
    };
    let acquired = wait_until("the orders", fetch, |acquired| !acquired.is_empty());
    (workers.remove(0), acquired)
}

fn login() -> String {
    format!("Basic {}", BASE64_STANDARD.encode("alice:for-the-samples"))
}

/// Returns a copy of each directory of a sample, and whether the sample has the history of groups.
fn unpack(archive: &Path) -> (Vec<TempDir>, bool) {
    let unpacked = TempDir::new().unwrap();
    run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(unpacked.path()));
    let copy = |id: usize| {
        let dir = TempDir::new().unwrap();
        run(Command::new("cp")
            .arg("-R")
            .arg(unpacked.path().join(format!("{id}/.")))
            .arg(dir.path()));
        dir
    };
    let identity = fs::read_to_string(unpacked.path().join("1/clattering.properties")).unwrap();
    let has_history = !identity.contains("format.version=1\n");
    let count = fs::read_dir(&unpacked).unwrap().count();
    (Vec::from_iter((1..=count).map(copy)), has_history)
}

fn open(archive: &Path) -> (Vec<Broker>, bool) {
    let (dirs, has_history) = unpack(archive);
    (start(Broker::builder(), dirs), has_history)
}

fn check(archive: &Path) {
    let (nodes, has_history) = open(archive);
    check_contents(nodes, has_history);
}

fn check_contents(mut nodes: Vec<Broker>, has_history: bool) {
    let (broker, admin) = (&nodes[0], Admin::new(&nodes[0]));

    let orders = [numbered("orders", 0, 0..8), numbered("orders", 1, 2..5)].concat();
    assert_eq!(values(&admin.read_all("orders")), orders);
    assert_eq!(values(&admin.read_all("prices")), ["2", "3", "4"]);
    assert_eq!(admin.partition_count("gone"), None);
    let setting =
        |resource, name: &str| admin.configs(resource).remove(name).unwrap().value.unwrap();
    assert_eq!(setting(ResourceSpecifier::Topic("prices"), "cleanup.policy"), "compact");
    assert_eq!(setting(ResourceSpecifier::Broker(1), "message.max.bytes"), "77777");

    // The stored user logs in, and its ACLs show it the groups and one topic.
    let login = login();
    let ask = |path: &str| -> Value {
        let ask =
            || broker.http().send(&format!("GET /api/{path}"), &[("Authorization", &login)], "");
        wait_until(path, ask, |(status, _)| *status != 503 && *status != 404).1.parse().unwrap()
    };
    assert_eq!(ask("cluster")["id"], CLUSTER_ID);
    let topics = ask("topics")["topics"].take();
    assert_eq!((&topics[0]["topic"], &topics[1]), (&json!("orders"), &Value::Null));
    assert_eq!(admin.committed("archive", "orders"), [Some(4), Some(4)]);
    for protocol in PROTOCOLS {
        assert_eq!(admin.committed(protocol, "orders"), [Some(3), None]);
        let group = ask(&format!("groups/{protocol}"));
        let (member, partitions) = (&group["members"][0], &group["partitions"]);
        assert_eq!(
            [&group["protocol"], &group["state"], &member["instance_id"]],
            [protocol, "Stable", "ash"]
        );
        assert_eq!([0, 1].map(|it| &partitions[it]["member_id"]), [&member["member_id"]; 2]);
        if has_history {
            let first = &ask(&format!("groups/{protocol}/rebalances"))[0];
            assert_eq!(
                [&first["cause"]["kind"], &first["outcome"], &first["moved"][1]["to"]["label"]],
                ["member-joined", "stable", "ash"]
            );
        }
    }
    let archive = ask("groups/archive");
    assert_eq!(archive["paused"], has_history);
    if has_history {
        assert_eq!(archive["actions"][0]["summary"], r#""User:alice" paused the whole group."#);
        assert_eq!(acquire_orders(&nodes).1, [(1, 1, 1), (3, 3, 2), (4, 6, 1)]);
    }

    // This aborts the open transaction, unless it has timed out already.
    let payer = Producer::transactional(broker, "payer");
    payer.client().begin_transaction().unwrap();
    payer.send_values("payments", 0, &["new".into()]);
    payer.client().commit_transaction(TIMEOUT).unwrap();
    let read = wait_until("the commit", || values(&admin.read_all("payments")), |it| it.len() > 1);
    assert_eq!(read, ["committed", "new"]);
    Producer::new(broker).fill("orders", 1, 5..6);

    drop((admin, payer));
    nodes.iter_mut().for_each(Broker::stop);
    for node in &nodes {
        run(clattering_tests::clattering().args(["check", "--data-dir"]).arg(node.data_dir()));
    }
}

fn check_every_format(layout: &str, nodes: usize) {
    let scratch = TempDir::new().unwrap();
    let pinned =
        env::var("PIN_FORMAT").map(|format| samples().join(format!("{format}-{layout}.tar.gz")));
    let fresh = pinned.unwrap_or(scratch.path().join("fresh.tar.gz"));
    assert!(!fresh.exists(), "{fresh:?} has been pinned already");
    write(nodes, &fresh);
    check(&fresh);

    let all = fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().path());
    let kept = Vec::from_iter(
        all.filter(|it| it.to_str().unwrap().ends_with(&format!("-{layout}.tar.gz"))),
    );
    assert!(!kept.is_empty());
    kept.iter().for_each(|archive| check(archive));
}

#[test]
fn one_node_opens_every_format() {
    check_every_format("node", 1);
}

#[test]
fn a_cluster_opens_every_format() {
    check_every_format("cluster", 3);
}

/// Returns the names of the partitions that a node stores, without the metadata log.
fn stored_partitions(node: &Broker) -> BTreeSet<String> {
    let entries = fs::read_dir(node.data_dir()).unwrap().flatten();
    let partitions = entries.filter(|it| it.path().join("partition.metadata").exists());
    let names = partitions.map(|it| it.file_name().into_string().unwrap());
    names.filter(|name| !name.contains('.') && name != "__cluster_metadata-0").collect()
}

#[test]
fn a_cluster_of_the_first_release_spreads_over_three_new_nodes() {
    let (mut nodes, has_history) = open(&samples().join("1-cluster.tar.gz"));
    let peers = [nodes[0].peers(), Vec::from_iter((4..=6).map(peer))].concat();
    let builder = with_settings(Broker::builder());
    nodes.extend((4..=6).map(|id| builder.clone().node(id, &peers).spawn(&free_address())));
    nodes.iter_mut().for_each(Broker::await_ready);

    let observe = || Vec::from_iter(nodes.iter().map(stored_partitions));
    wait_until("three copies of each partition, and a share on each node", observe, |held| {
        let all = BTreeSet::from_iter(held.iter().flatten());
        all.iter().all(|&name| held.iter().filter(|it| it.contains(name)).count() == 3)
            && held.iter().all(|it| (1..all.len()).contains(&it.len()))
    });
    check_contents(nodes, has_history);
}

/// A node of the first release cannot load the records of the history.
#[test]
fn no_history_is_stored_until_every_node_has_been_upgraded() {
    let (mut dirs, peers) = (unpack(&samples().join("1-cluster.tar.gz")).0, [1, 2, 3].map(peer));
    let last = dirs.pop().unwrap();
    let mut nodes = start_among(Broker::builder(), dirs, &peers);
    let rebalance = |node: &Broker| {
        let member = Member::builder(node.address(), "new").subscribe(&["orders"]);
        wait_for_shares(&[(&member, 2)]);
    };
    let has_history = |nodes: &[Broker]| nodes.iter().any(|it| has_stored(it, r#""outcome":"#));
    rebalance(&nodes[0]);
    // A stop writes the history, if it may be written.
    nodes.iter_mut().for_each(Broker::stop);
    assert!(!has_history(&nodes));

    nodes.iter_mut().for_each(Broker::respawn);
    nodes.push(with_settings(Broker::builder()).node(3, &peers).spawn_in(&free_address(), last));
    nodes.iter_mut().for_each(Broker::await_ready);
    rebalance(&nodes[0]);
    wait_until("the history on a disk", || has_history(&nodes), |it| *it);
}
