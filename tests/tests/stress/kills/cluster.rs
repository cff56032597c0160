//! The same load on three nodes, each in a network namespace of its own.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use clattering_test_support::Connection;
use clattering_tests::{Broker, Cluster, Process, wait_until};
use fastrand::Rng;
use rustix::process::Signal;

use super::load::Load;
use super::{PARTITIONS, TOPIC, under_load};

const FAULTS: usize = 100;
/// The topic has so many partitions that every node leads some.
const PROBES: (&str, i32) = ("probes", 6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    KillAll,
    Stop,
    Pause,
    Wipe,
    Isolated,
    NoInbound,
    NoOutbound,
    /// The node is cut off from only one of the others.
    Cut,
}

pub const ALL_FAULTS: [Fault; 10] = {
    use Fault::*;
    [Kill, Kill, KillAll, Stop, Pause, Wipe, Isolated, NoInbound, NoOutbound, Cut]
};

/// The processes that hold the nodes' network namespaces. A bridge in the test's own namespace
/// joins them.
pub struct Hosts(Vec<Process>);

fn ip_of(node: i32) -> String {
    format!("10.77.0.{node}")
}

#[track_caller]
fn run(line: &str) -> String {
    let words = Vec::from_iter(line.split(' '));
    let output = Command::new(words[0]).args(&words[1..]).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Hosts {
    pub fn new(nodes: i32) -> Self {
        let links = run("ip -brief link show up");
        assert_eq!(
            links.lines().count(),
            1,
            "scripts/stress gives this a network of its own:\n{links}"
        );
        run("ip link add hub up type bridge");
        run(&format!("ip address add {}/24 dev hub", ip_of(100)));
        let hold = |_| Process::spawn("a host", Command::new("unshare").args(["--net", "cat"]));
        let hosts = Self((1..=nodes).map(hold).collect());
        for (node, host) in (1..).zip(&hosts.0) {
            let namespace =
                |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
            wait_until(
                "a namespace",
                || namespace(&host.id().to_string()),
                |it| *it != namespace("self"),
            );
            run(&format!(
                "ip link add name to{node} up master hub type veth peer name eth0 netns {}",
                host.id()
            ));
            hosts.ip(node, &format!("address add {}/24 dev eth0", ip_of(node)));
            hosts.ip(node, "link set eth0 up");
            hosts.ip(node, "link set lo up");
        }
        hosts
    }

    /// Starts a node on each host.
    pub fn start_cluster(&self) -> Cluster {
        let ids = 1..=self.0.len() as i32;
        let peers = Vec::from_iter(ids.clone().map(|id| format!("{id}@{}:9093", ip_of(id))));
        let builder = Broker::builder().topic(TOPIC, PARTITIONS).topic(PROBES.0, PROBES.1);
        let builder =
            builder.set("log.segment.bytes", "1048576").set("log.cleaner.backoff.ms", "200");
        let builder = builder.set("cluster.secret", "for the namespaces");
        let spawn = |id| {
            let entering = self.entering(id);
            let builder = builder.clone().through(&Vec::from_iter(entering.split(' ')));
            builder.node(id, &peers).spawn(&format!("{}:9092", ip_of(id)))
        };
        Cluster::once_ready(ids.map(spawn).collect(), peers)
    }

    pub fn entering(&self, node: i32) -> String {
        format!("nsenter --net --target {}", self.0[node as usize - 1].id())
    }

    fn ip(&self, node: i32, arguments: &str) {
        run(&format!("{} ip {arguments}", self.entering(node)));
    }

    /// The packets go to a hardware address that nobody has, so the sender is told nothing.
    fn cut(&self, (from, to): (i32, i32)) {
        self.ip(
            from,
            &format!(
                "neighbour replace {} dev eth0 lladdr 02:00:00:00:00:00 nud permanent",
                ip_of(to)
            ),
        );
    }

    fn heal(&self, (from, to): (i32, i32)) {
        self.ip(from, &format!("neighbour delete {} dev eth0", ip_of(to)));
    }
}

impl Drop for Hosts {
    /// The next test makes links of the same names.
    fn drop(&mut self) {
        (1..=self.0.len()).for_each(|node| _ = run(&format!("ip link delete to{node}")));
        run("ip link delete hub");
    }
}

/// Returns all bytes of a node's replica of one partition of the load.
pub fn stored(node: &Broker, partition: i32) -> Vec<u8> {
    node.segments(TOPIC, partition).iter().flat_map(|it| fs::read(it).unwrap()).collect()
}

/// Counts the partitions for which the node acknowledges a write.
fn acknowledgements(node: &Broker) -> usize {
    let mut connection = Connection::open(node.address());
    (0..PROBES.1)
        .filter(|&partition| connection.append(PROBES.0, partition, &["probe"]).error_code == 0)
        .count()
}

pub fn inject(cluster: &mut Cluster, hosts: &Hosts, fault: Fault, rng: &mut Rng) {
    let nodes = cluster.nodes.len() as i32;
    let id = rng.usize(..nodes as usize) as i32 + 1;
    let others = (id..id + nodes - 1).map(|it| it % nodes + 1);
    let (inward, outward): (Vec<_>, Vec<_>) = others.map(|it| ((it, id), (id, it))).unzip();
    let last = || thread::sleep(Duration::from_millis(rng.clone().u64(..3500)));
    println!("{fault:?}: node {id}");
    let node = cluster.node(id);
    let cuts = match fault {
        Fault::Kill | Fault::Stop | Fault::Wipe => {
            if fault == Fault::Stop {
                node.stop()
            } else {
                node.kill()
            }
            if fault == Fault::Wipe {
                node.wipe();
            }
            last();
            return node.restart();
        }
        Fault::KillAll => {
            cluster.nodes.iter_mut().for_each(Broker::kill);
            cluster.nodes.iter_mut().for_each(Broker::respawn);
            return cluster.nodes.iter_mut().for_each(Broker::await_ready);
        }
        Fault::Pause => {
            node.process().signal(Signal::STOP);
            last();
            return node.process().signal(Signal::CONT);
        }
        Fault::Isolated => [inward, outward].concat(),
        Fault::NoInbound => inward,
        Fault::NoOutbound => outward,
        Fault::Cut => vec![inward[0], outward[0]],
    };
    // In the larger cluster, the node may have been drained.
    if nodes == 3 {
        wait_until("the node to lead", || acknowledgements(node), |count| *count > 0);
    }
    cuts.iter().for_each(|way| hosts.cut(*way));
    if fault != Fault::Cut {
        assert_eq!(acknowledgements(node), 0, "a minority has acknowledged a write");
    }
    last();
    cuts.iter().for_each(|way| hosts.heal(*way));
}

#[test]
fn three_nodes_lose_nothing_through_kills_pauses_wipes_and_cuts() {
    let hosts = Hosts::new(3);
    let mut cluster = hosts.start_cluster();
    let (mut rng, mut counts) = (Rng::with_seed(1), BTreeMap::<_, usize>::new());
    let mut faults = ALL_FAULTS.repeat(FAULTS / ALL_FAULTS.len());
    rng.shuffle(&mut faults);
    let history = under_load(&cluster.bootstrap(), |load: &Load| {
        for fault in faults {
            load.wait_for_progress();
            inject(&mut cluster, &hosts, fault, &mut rng);
            *counts.entry(fault).or_default() += 1;
        }
    });

    for partition in 0..PARTITIONS {
        let bytes = |node| stored(node, partition);
        let agree = || cluster.nodes.iter().all(|node| bytes(node) == bytes(&cluster.nodes[0]));
        wait_until("the replicas to hold the same bytes", agree, |agree| *agree);
    }
    println!("{counts:?}: {history}");
}
