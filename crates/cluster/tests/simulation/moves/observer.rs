//! Watches throughout a story for what must never happen, not even for a moment.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_log::Fs;
use clattering_protocol::messages::MetadataRequest;
use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::checks::segments;
use crate::client::Client;
use crate::load::pass_on_panic;
use crate::world::World;

const INTERVAL: Duration = Duration::from_millis(100);
/// A replica that is in sync may be three leases behind. So many intervals are longer than that.
const LAG_IN_INTERVALS: usize = 40;
/// These partitions only grow, so the size of a copy says how much it has.
const PARTITIONS: [(&str, i32); 3] = [("plain", 0), ("plain", 1), ("transacted", 0)];

pub struct Observer {
    copies: Arc<Mutex<[Copies; PARTITIONS.len()]>>,
    tasks: [JoinHandle<()>; 2],
}

/// This is what the disks have of one partition.
#[derive(Default)]
struct Copies {
    holders: Vec<i32>,
    /// These are the latest sizes of the third largest copy.
    third_sizes: VecDeque<u64>,
    /// For so many more intervals, a node may be acting on a move that ended before a wipe.
    intervals_after_wipe: usize,
}

impl Observer {
    pub fn start(world: &World) -> Self {
        let copies = Arc::<Mutex<[Copies; PARTITIONS.len()]>>::default();
        let (watched, counted) = (world.clone(), copies.clone());
        let count_copies = async move {
            loop {
                for (copies, partition) in counted.lock().unwrap().iter_mut().zip(PARTITIONS) {
                    copies.count(&watched, partition);
                }
                sleep(INTERVAL).await;
            }
        };
        let tasks = [tokio::spawn(count_copies), tokio::spawn(watch_epochs(world.clone()))];
        Self { copies, tasks }
    }

    /// Call this when a fault has taken data from a disk, so that no move is blamed.
    pub fn forget_copies(&mut self) {
        self.check();
        *self.copies.lock().unwrap() = Default::default();
    }

    /// Call this after a wipe. It may have taken one of the three copies with which a move has just ended.
    pub fn allow_for_wipe(&self) {
        self.copies
            .lock()
            .unwrap()
            .iter_mut()
            .for_each(|it| it.intervals_after_wipe = LAG_IN_INTERVALS);
    }

    /// Fails if the observer has seen something wrong.
    pub fn check(&mut self) {
        self.tasks.iter_mut().filter_map(|it| it.now_or_never()).for_each(pass_on_panic);
    }
}

impl Copies {
    /// When a node deletes its copy, three others must have what three nodes had shortly before.
    fn count(&mut self, world: &World, (topic, index): (&str, i32)) {
        let size = |node| {
            let disk = world.disk(node);
            let size = |path: &std::path::PathBuf| disk.open(path).unwrap().size().unwrap();
            // After a power loss, recovery may cut a segment to nothing. That is no deletion, because
            // the Raft log still has the records.
            Some((segments(&disk, topic, index).iter().map(size).reduce(|a, b| a + b)?, node))
        };
        let mut sizes = Vec::from_iter(world.nodes().into_iter().filter_map(size));
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let (third, holders) =
            (sizes.get(2).map_or(0, |it| it.0), Vec::from_iter(sizes.iter().map(|it| it.1)));
        if let Some(node) = self.holders.iter().find(|it| !holders.contains(it)) {
            let before = self.third_sizes.iter().copied().min().unwrap_or(0);
            let second = sizes.get(1).map_or(0, |it| it.0);
            assert!(
                third >= before || (self.intervals_after_wipe > 0 && second >= before),
                "node {node} deleted a copy of {topic}-{index} that was needed: three nodes had \
                 {before} bytes, and now the sizes and nodes are {sizes:?}"
            );
        }
        self.holders = holders;
        self.intervals_after_wipe = self.intervals_after_wipe.saturating_sub(1);
        if self.third_sizes.is_empty() {
            // At first it is only known whether there are three copies at all.
            self.third_sizes.resize(LAG_IN_INTERVALS, third.min(1));
        }
        self.third_sizes.pop_front();
        self.third_sizes.push_back(third);
    }
}

/// Asks each node in turn for the metadata. No node may lower a leader epoch that it has told of, and
/// no two nodes may name different leaders for one epoch.
async fn watch_epochs(world: World) {
    let (client, request) = (Client::new(&world), MetadataRequest::default().with_topics(None));
    let (mut epochs, mut leaders) = (BTreeMap::new(), BTreeMap::new());
    for turn in 0.. {
        sleep(INTERVAL).await;
        let nodes = world.nodes();
        let node = nodes[turn % nodes.len()];
        let Ok(Some(reply)) = timeout(INTERVAL, client.call(node, 12, &request)).await else {
            continue;
        };
        for topic in &reply.topics {
            for partition in topic.partitions.iter().filter(|it| it.leader_epoch >= 0) {
                let (id, epoch) =
                    ((topic.topic_id, partition.partition_index), partition.leader_epoch);
                let name = || format!("{}-{}", topic.name.as_ref().unwrap().0, id.1);
                let before = epochs.insert((node, id), epoch).unwrap_or(0);
                assert!(
                    before <= epoch,
                    "the leader epoch of {} fell from {before} to {epoch} on node {node}",
                    name()
                );
                let leader = partition.leader_id.0;
                if leader >= 0 && epoch > 0 {
                    let first = *leaders.entry((id, epoch)).or_insert(leader);
                    assert_eq!(first, leader, "{} has two leaders in epoch {epoch}", name());
                }
            }
        }
    }
}
