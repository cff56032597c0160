//! What an operator asks of the cluster in a story, and what must come of it.

use std::time::Duration;

use clattering_broker::Control;
use clattering_metadata::{CONSUMER_OFFSETS, Image, Refusal, TRANSACTION_STATE};
use tokio::time::{Instant, sleep, timeout};

use super::Story;
use super::checks::{await_rest, replicas};
use crate::world::{End, MAX_WAIT, until};

/// The load writes to all of these.
const PARTITIONS: [(&str, i32); 10] = [
    ("plain", 1),
    ("plain", 0),
    ("table", 0),
    ("trimmed", 0),
    ("transacted", 0),
    ("transacted", 2),
    (CONSUMER_OFFSETS, 0),
    (CONSUMER_OFFSETS, 1),
    (TRANSACTION_STATE, 0),
    (TRANSACTION_STATE, 1),
];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// So many nodes join.
    Grow(usize),
    /// So many nodes are drained and removed.
    Drain(usize),
    /// Partitions are reassigned, and some of the reassignments are cancelled.
    Reassign,
    /// Partitions move to other nodes, and then to their first nodes again.
    AwayAndBack,
    ChangeFactor(usize),
    /// A node stays away until its replicas have been made again. It then returns, or is removed.
    Repair,
}

fn holds_nothing(image: &Image, node: i32) -> bool {
    image.shards().all(|(_, shard)| shard.held_by(node).is_none())
}

impl Story {
    pub(super) async fn take(&mut self, step: Step) {
        match step {
            Step::Grow(count) => self.grow(count).await,
            Step::Drain(count) => self.drain(count).await,
            Step::Reassign => self.reassign().await,
            Step::AwayAndBack => self.move_away_and_back().await,
            Step::ChangeFactor(factor) => self.change_factor(factor).await,
            Step::Repair => self.repair().await,
        }
    }

    /// Asks one node after another until the request succeeds.
    async fn ask(&mut self, request: impl AsyncFn(&Control) -> Result<(), Refusal>) {
        let deadline = Instant::now() + MAX_WAIT;
        loop {
            if let Some(control) = self.rng.choice(self.world.controls()) {
                let outcome = timeout(REQUEST_TIMEOUT, request(&control)).await;
                if matches!(outcome, Ok(Ok(()))) {
                    return;
                }
                assert!(Instant::now() < deadline, "a request keeps failing: {outcome:?}");
            }
            assert!(Instant::now() < deadline, "no node serves");
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Injects faults, and returns the metadata once the cluster is at rest.
    async fn finish_in_spite_of_faults(&mut self) -> Image {
        self.inject_faults(None).await;
        await_rest(&self.world).await
    }

    fn random_nodes(&mut self, count: usize) -> Vec<i32> {
        let mut nodes = self.world.nodes();
        self.rng.shuffle(&mut nodes);
        nodes[..count].into()
    }

    /// The share group reads the first of the partitions, so that one is always among them.
    fn random_partitions(&mut self) -> Vec<(&'static str, i32)> {
        let others = self.rng.choose_multiple(PARTITIONS[1..].iter().copied(), 4);
        [vec![PARTITIONS[0]], others].concat()
    }

    async fn grow(&mut self, count: usize) {
        for _ in 0..count {
            self.last_id += 1;
            self.world.add_node(self.last_id);
        }
        self.finish_in_spite_of_faults().await;
    }

    async fn drain(&mut self, count: usize) {
        let nodes = self.random_nodes(count);
        for &node in &nodes {
            self.ask(async |it| it.drain_node(node, true).await).await;
        }
        let image = self.finish_in_spite_of_faults().await;
        for node in nodes {
            assert!(holds_nothing(&image, node), "node {node} is not drained");
            self.world.end(node, End::Stop, &mut self.rng).await;
            self.remove(node).await;
        }
        await_rest(&self.world).await;
    }

    /// The node must be down.
    async fn remove(&mut self, node: i32) {
        self.ask(async |it| it.remove_node(node).await).await;
        self.world.discard_node(node);
        self.observer.forget_copies();
    }

    async fn reassign(&mut self) {
        let (mut wanted, before) = (Vec::new(), self.world.controls()[0].image());
        let lists = [self.random_nodes(3), self.random_nodes(2)];
        for (topic, index) in self.random_partitions() {
            let nodes = &lists[self.rng.usize(..lists.len())];
            self.ask(async |it| it.reassign(topic, index, Some(nodes)).await).await;
            // The share group's partition always moves.
            let is_cancelled = self.rng.u8(..3) == 0 && (topic, index) != PARTITIONS[0];
            wanted.push((topic, index, nodes, is_cancelled));
        }
        self.await_moment().await;
        for &(topic, index, ..) in wanted.iter().filter(|it| it.3) {
            self.ask(async |it| it.reassign(topic, index, None).await).await;
        }
        let image = self.finish_in_spite_of_faults().await;
        for (topic, index, nodes, is_cancelled) in wanted {
            let shard =
                |image: &Image| image.topic(topic).unwrap().placement.of(index).unwrap().shard;
            let is_manual = |image: &Image| image.shard(shard(image)).unwrap().is_manual;
            // The cluster may have balanced a partition that was left in an automatic shard.
            let has_stayed = shard(&image) == shard(&before) || !is_manual(&image);
            let found = replicas(&image, topic, index);
            assert!(
                found.starts_with(nodes) || (is_cancelled && has_stayed),
                "{topic}-{index} is on {found:?}, not on {nodes:?}"
            );
        }
    }

    async fn move_away_and_back(&mut self) {
        let (home, partitions) = (self.random_nodes(3), self.random_partitions());
        let stranger = self.world.nodes().into_iter().find(|it| !home.contains(it)).unwrap();
        let away = vec![stranger, home[2], home[1]];
        for (leg, nodes) in [&home, &away, &home].into_iter().enumerate() {
            for &(topic, index) in &partitions {
                self.ask(async |it| it.reassign(topic, index, Some(nodes)).await).await;
            }
            if leg > 0 {
                self.inject_faults(None).await;
            }
            let image = await_rest(&self.world).await;
            for &(topic, index) in &partitions {
                assert_eq!(replicas(&image, topic, index), *nodes, "{topic}-{index}");
            }
        }
    }

    async fn change_factor(&mut self, factor: usize) {
        let topics = ["plain", "table", "transacted"];
        for topic in topics {
            self.ask(async |it| it.set_replication_factor(topic, factor).await).await;
        }
        let image = self.finish_in_spite_of_faults().await;
        for (topic, index) in PARTITIONS.into_iter().filter(|it| topics.contains(&it.0)) {
            assert_eq!(replicas(&image, topic, index).len(), factor, "{topic}-{index}");
        }
    }

    async fn repair(&mut self) {
        let (node, world) = (self.random_nodes(1)[0], self.world.clone());
        let all_see = |fact: fn(&Image, i32) -> bool| {
            let controls = world.controls();
            !controls.is_empty() && controls.iter().all(|it| fact(&it.image(), node))
        };
        world.end(node, End::Kill, &mut self.rng).await;
        let ended = Instant::now();
        until("the repair to begin", || {
            all_see(|image, node| image.shards().all(|(_, it)| !it.has_replica_on(node)))
        })
        .await;
        assert!(ended.elapsed() >= Duration::from_secs(12), "the repair began before its delay");
        self.inject_faults(Some(node)).await;
        until("the repair to end", || all_see(holds_nothing)).await;
        if self.rng.bool() {
            self.remove(node).await;
        } else {
            world.start_node(node);
        }
        await_rest(&world).await;
    }
}
