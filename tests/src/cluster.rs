//! Several brokers as a test's own cluster.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Broker, BrokerBuilder, wait_until};

pub struct Cluster {
    /// The nodes' ids count from 1.
    pub nodes: Vec<Broker>,
    pub peers: Vec<String>,
}

impl BrokerBuilder {
    /// Starts three nodes on loopback.
    pub fn start_cluster(self) -> Cluster {
        let peers = Vec::from_iter((1..=3).map(peer));
        let nodes =
            (1..=3).map(|id| self.clone().node(id, &peers).spawn(&free_address())).collect();
        Cluster::once_ready(nodes, peers)
    }
}

impl Cluster {
    pub fn once_ready(mut nodes: Vec<Broker>, peers: Vec<String>) -> Self {
        nodes.iter_mut().for_each(Broker::await_ready);
        Self { nodes, peers }
    }

    pub fn bootstrap(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(Broker::address)).join(",")
    }

    pub fn node(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }

    /// Waits until node `asked` sees each of the topic's partitions on `replicas` replicas, all in
    /// sync and led by the first replica. Returns the leaders.
    #[track_caller]
    pub fn await_balance(&mut self, asked: i32, topic: &str, replicas: usize) -> Vec<i32> {
        let (http, request) = (self.node(asked).http(), format!("GET /api/topics/{topic}"));
        let partitions = || http.json(&request, "")["partitions"].as_array().unwrap().clone();
        let balanced = wait_until("a balanced cluster", partitions, |partitions| {
            partitions.iter().all(|it| {
                it["in_sync"] == it["replicas"]
                    && it["replicas"].as_array().unwrap().len() == replicas
                    && it["leader"] == it["replicas"][0]
            })
        });
        balanced.iter().map(|it| it["leader"].as_i64().unwrap() as i32).collect()
    }
}

/// Makes an item of `--peers`.
pub fn peer(id: i32) -> String {
    format!("{id}@{}", free_address())
}

/// Picks a port below those that the system hands out, so that it stays free while its node is
/// down.
pub fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        20_000 + (std::process::id() % 40 * 300 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000
    };
    let addresses = std::iter::repeat_with(next).map(|port| format!("127.0.0.1:{port}"));
    addresses.take(1000).find(|it| TcpListener::bind(it).is_ok()).expect("a port is free")
}
