//! The same load and faults on five nodes, while replicas move between them.

use std::collections::BTreeMap;
use std::process::Command;

use clattering_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use clattering_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId};
use clattering_test_support::Connection;
use clattering_test_support::requests::{BROKER, metadata, name, set_config};
use clattering_tests::{Cluster, clattering, wait_for, wait_until};
use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{ALL_FAULTS, Hosts, inject, stored};
use super::{PARTITIONS, TOPIC, under_load};

const NODES: i32 = 5;
/// Each round has one move and two faults. `MOVE_ROUNDS` sets another number.
const ROUNDS: usize = 30;
const SLOW_RATE: &str = "1000";
const FAST_RATE: &str = "1000000000";

/// Runs a command of the binary beside node 1, whose HTTP port is on its own loopback.
fn command(cluster: &Cluster, hosts: &Hosts, arguments: &str) -> Option<Vec<u8>> {
    let (entering, binary) = (hosts.entering(1), clattering());
    let mut words = entering.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(binary.get_program()).args(arguments.split(' '));
    let output = command.args(["--http", &cluster.nodes[0].http().0]).output().unwrap();
    output.status.success().then_some(output.stdout)
}

fn moves(cluster: &Cluster, hosts: &Hosts) -> Option<Value> {
    let output = command(cluster, hosts, "cluster moves --json")?;
    Some(serde_json::from_slice::<Value>(&output).unwrap()["moves"].take())
}

fn throttle(cluster: &Cluster, rate: &str) {
    let request = set_config(BROKER, "", "cluster.move.bytes.per.second", rate);
    let set =
        || Connection::open(cluster.nodes[0].address()).call(1, &request).responses[0].error_code;
    wait_for("the answer to the new rate", set, 0);
}

/// Reassigns each partition of the load to three random nodes, and returns those.
fn reassign(cluster: &Cluster, rng: &mut Rng) -> Vec<Vec<i32>> {
    let lists = Vec::from_iter((0..PARTITIONS).map(|_| {
        let mut nodes = Vec::from_iter(1..=NODES);
        rng.shuffle(&mut nodes);
        nodes.split_off(2)
    }));
    let partitions = (0..).zip(&lists).map(|(index, nodes)| {
        let nodes = nodes.iter().copied().map(BrokerId).collect();
        ReassignablePartition::default().with_partition_index(index).with_replicas(Some(nodes))
    });
    let topic = ReassignableTopic::default().with_name(name(TOPIC));
    let request = AlterPartitionReassignmentsRequest::default()
        .with_topics(vec![topic.with_partitions(partitions.collect())]);
    let is_accepted = || {
        let reply = Connection::open(cluster.nodes[0].address()).call(0, &request);
        let mut partitions = reply.responses.iter().flat_map(|it| &it.partitions);
        reply.error_code == 0 && partitions.all(|it| it.error_code == 0)
    };
    wait_for("the acceptance of the reassignment", is_accepted, true);
    lists
}

/// Waits until nothing moves and the load's replicas are in sync, and returns those.
fn await_rest(cluster: &Cluster, hosts: &Hosts) -> Vec<Vec<i32>> {
    wait_for("the moves", || moves(cluster, hosts), Some(json!([])));
    let partitions = || {
        let mut connection = Connection::open(cluster.nodes[0].address());
        connection.call(12, &metadata(&[TOPIC])).topics.remove(0).partitions
    };
    let partitions = wait_until("three replicas in sync", partitions, |partitions| {
        partitions.iter().all(|it| it.replica_nodes.len() == 3 && it.isr_nodes.len() == 3)
    });
    partitions.iter().map(|it| it.replica_nodes.iter().map(|it| it.0).collect()).collect()
}

#[test]
fn five_nodes_lose_nothing_through_faults_in_the_middle_of_moves() {
    let rounds = std::env::var("MOVE_ROUNDS").map_or(ROUNDS, |it| it.parse().unwrap());
    let hosts = Hosts::new(NODES);
    let mut cluster = hosts.start_cluster();
    let (mut rng, mut counts) = (Rng::with_seed(1), BTreeMap::<_, usize>::new());
    let mut faults = ALL_FAULTS;
    rng.shuffle(&mut faults);
    let mut faults = faults.into_iter().cycle();
    let history = under_load(&cluster.bootstrap(), |load| {
        let mut drained = None;
        for round in 0..rounds {
            load.wait_for_progress();
            // The first fault hits the copying, which at this rate cannot end. The second follows as soon as it can.
            throttle(&cluster, SLOW_RATE);
            let succeed = |cluster: &Cluster, arguments: String| {
                wait_until(&arguments, || command(cluster, &hosts, &arguments), Option::is_some);
            };
            let mut wanted = None;
            if round % 3 == 0 {
                wanted = Some(reassign(&cluster, &mut rng));
            } else if let Some(id) = drained.take() {
                succeed(&cluster, format!("cluster drain {id} --cancel"));
            } else {
                let id = *drained.insert(await_rest(&cluster, &hosts)[0][rng.usize(..3)]);
                succeed(&cluster, format!("cluster drain {id} --no-wait"));
            }
            for (turn, fault) in faults.by_ref().take(2).enumerate() {
                if turn == 1 {
                    throttle(&cluster, FAST_RATE);
                }
                let is_moving = moves(&cluster, &hosts).is_some_and(|it| it != json!([]));
                inject(&mut cluster, &hosts, fault, &mut rng);
                *counts
                    .entry((fault, if is_moving { "in a move" } else { "at rest" }))
                    .or_default() += 1;
            }
            if let Some(id) = drained {
                succeed(&cluster, format!("cluster drain {id}"));
            }
            let replicas = await_rest(&cluster, &hosts);
            assert!(wanted.is_none_or(|it| it == replicas), "the replicas are {replicas:?}");
            assert!(drained.is_none_or(|it| !replicas.concat().contains(&it)), "{replicas:?}");
        }
    });

    for (partition, replicas) in (0..).zip(await_rest(&cluster, &hosts)) {
        let has_files = |id: &i32| {
            cluster.nodes[*id as usize - 1].data_dir().join(format!("{TOPIC}-{partition}")).exists()
        };
        let holders = || Vec::from_iter((1..=NODES).filter(has_files));
        wait_until("only the replicas to have files", holders, |holders| {
            holders.len() == replicas.len() && holders.iter().all(|it| replicas.contains(it))
        });
        let bytes = |id: &i32| stored(&cluster.nodes[*id as usize - 1], partition);
        let agree = || replicas.iter().all(|it| bytes(it) == bytes(&replicas[0]));
        wait_until("the replicas to hold the same bytes", agree, |agree| *agree);
    }
    assert!(counts.keys().any(|it| it.1 == "in a move"), "no fault has hit a move");
    println!("{counts:?}: {history}");
}
