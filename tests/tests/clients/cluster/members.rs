//! Nodes that join, leave, are replaced, or belong to another cluster.

use std::collections::BTreeSet;

use clattering_tests::{
    Admin, Broker, Cluster, Process, Producer, clattering, free_address, peer, wait_for, wait_until,
};
use serde_json::Value;

fn end_offsets(node: &Broker) -> Vec<Value> {
    let topic = node.http().json("GET /api/topics/t", "");
    topic["partitions"].as_array().unwrap().iter().map(|it| it["end_offset"].clone()).collect()
}

fn filled() -> Cluster {
    let cluster = Broker::builder().topic("t", 3).start_cluster();
    let producer = Producer::at(&cluster.bootstrap(), &[("enable.idempotence", "true")]);
    (0..3).for_each(|partition| producer.fill("t", partition, 0..10));
    cluster
}

#[test]
fn each_node_in_turn_is_wiped_and_gets_everything_back() {
    let mut cluster = filled();
    Admin::at(&cluster.bootstrap()).commit("g", "t", 7);
    for id in 1..=3 {
        let node = cluster.node(id);
        node.kill();
        node.wipe();
        node.restart();
        assert_eq!(end_offsets(node), [10, 10, 10]);
        let log = node.process().stderr().join("\n");
        assert!(!log.contains("has not caught up"), "{log}");
    }
    let admin = Admin::at(&cluster.bootstrap());
    assert_eq!((admin.read_all("t").len(), admin.committed("g", "t")[0]), (30, Some(7)));
}

#[test]
fn a_replica_that_has_lost_a_partition_stays_out_and_cannot_be_repaired() {
    let mut cluster = filled();
    // A node that has joined has a checkpoint that covers all earlier data.
    let third = cluster.node(3);
    third.kill();
    third.wipe();
    third.restart();
    third.stop();
    (0..3)
        .for_each(|it| std::fs::remove_dir_all(third.data_dir().join(format!("t-{it}"))).unwrap());
    let mut command = clattering();
    let mut repair =
        Process::spawn("check", command.args(["check", "--repair"]).arg(third.data_dir()));
    assert!(
        !repair.wait().success() && repair.stderr()[0].contains("a repaired replica would differ")
    );

    third.respawn();
    let refusals = || {
        third
            .log()
            .iter()
            .filter(|it| it.contains("ends at offset 0, but was synced up to 10"))
            .count()
    };
    wait_for("the refusals", refusals, 3);
    let producer = Producer::at(&cluster.bootstrap(), &[("enable.idempotence", "true")]);
    (0..3).for_each(|partition| producer.fill("t", partition, 10..11));
}

#[test]
fn a_node_is_added_and_one_that_has_stopped_is_removed() {
    let mut cluster = filled();
    let remove = |cluster: &mut Cluster| cluster.node(2).cli().attempt("cluster remove 1", "");
    let peers = [&cluster.peers[1..], &[peer(4)]].concat();
    assert!(
        remove(&mut cluster)
            .stderr
            .ends_with("node 1 is running, or was a moment ago; stop it first")
    );
    cluster.node(1).stop();
    let too_few = "this cluster keeps at least 3 nodes; add another first";
    wait_until("a refusal", || remove(&mut cluster).stderr, |it| it.ends_with(too_few));

    cluster.nodes.push(Broker::builder().node(4, &peers).spawn(&free_address()));
    cluster.node(4).await_ready();
    assert_eq!(end_offsets(cluster.node(4)), [10, 10, 10]);
    wait_for("the removal", || remove(&mut cluster).stdout, ["Removed node 1."]);
    let leaders = || BTreeSet::from_iter(cluster.await_balance(4, "t", 3));
    wait_for("each node to lead a partition", leaders, BTreeSet::from([2, 3, 4]));

    cluster.node(2).kill();
    let producer = Producer::with(cluster.node(4), &[("enable.idempotence", "true")]);
    (0..3).for_each(|partition| producer.fill("t", partition, 10..11));
}

#[test]
fn a_node_of_another_cluster_is_refused() {
    let (mut ours, mut theirs) = (filled(), Broker::builder().start_cluster());
    ours.node(3).stop();
    let stranger = theirs.node(3);
    stranger.stop();
    stranger.reconfigure(|it| it.node(3, &ours.peers));
    stranger.respawn();
    let refusal = stranger.refusal();
    assert!(refusal.starts_with("error: this node's data belongs to the cluster "), "{refusal}");
    assert_eq!(Admin::new(ours.node(1)).read_all("t").len(), 30);
}

#[test]
fn one_brokers_data_seeds_a_cluster_with_its_offsets_and_groups() {
    let mut seed = Broker::builder().durable().topic("t", 3).start();
    (0..3).for_each(|partition| Producer::new(&seed).fill("t", partition, 0..10));
    Admin::new(&seed).commit("g", "t", 7);
    let id = seed.http().json("GET /api/cluster", "")["id"].take();
    seed.kill();
    let peers = Vec::from_iter((1..=3).map(peer));
    seed.reconfigure(|it| it.node(1, &peers));
    seed.respawn();
    assert!(seed.refusal().ends_with("`clattering cluster seed` makes it the start of a cluster"));

    let mut command = clattering();
    command.args(["cluster", "seed", "--data-dir"]).arg(seed.data_dir());
    assert!(Process::spawn("the seeding", &mut command).wait().success());
    seed.respawn();
    let others = (2..=3).map(|id| Broker::builder().node(id, &peers).spawn(&free_address()));
    let mut cluster = Cluster::once_ready([seed].into_iter().chain(others).collect(), peers);
    cluster.node(1).kill();

    let second = cluster.node(2);
    (0..3).for_each(|partition| {
        Producer::with(second, &[("enable.idempotence", "true")]).fill("t", partition, 10..11)
    });
    let admin = Admin::new(second);
    assert_eq!((admin.read_all("t").len(), admin.committed("g", "t")[0]), (33, Some(7)));
    assert_eq!(second.http().json("GET /api/cluster", "")["id"], id);
}

#[test]
fn peers_that_make_no_sense_are_refused() {
    let refusal = |id, peers: &[&str]| {
        let peers = Vec::from_iter(peers.iter().map(|it| it.to_string()));
        Broker::builder().node(id, &peers).spawn(&free_address()).refusal()
    };
    assert_eq!(
        refusal(2, &["1@127.0.0.1:1"]),
        "error: --peers does not name this node, whose --node-id is 2"
    );
    assert_eq!(refusal(1, &["1@a:1", " 1 @ b:1"]), "error: --peers names node 1 twice");
    assert_eq!(refusal(1, &["1@a:1", "", "2@a:1"]), "error: --peers names a:1 twice");
}
