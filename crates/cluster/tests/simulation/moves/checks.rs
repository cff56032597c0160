//! What must be true of a cluster once its moves have ended.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clattering_log::{Fs, MemoryFs};
use clattering_metadata::{Image, placement};
use clattering_records::split;
use tokio::time::{Instant, sleep};

use crate::world::{MAX_WAIT, World};

/// Returns the nodes that should hold a partition.
pub fn replicas(image: &Image, topic: &str, index: i32) -> Vec<i32> {
    let shard = image.topic(topic).unwrap().placement.of(index).unwrap().shard;
    image.shard(shard).unwrap().nodes().collect()
}

/// Returns a partition's segment files, oldest first.
pub fn segments(disk: &MemoryFs, topic: &str, index: i32) -> Vec<PathBuf> {
    let dir = PathBuf::from(format!("data/{topic}-{index}"));
    let names = disk.list(&dir).unwrap_or_default();
    names.iter().filter(|it| it.ends_with(".log")).map(|it| dir.join(it)).collect()
}

/// Waits until the cluster is whole and balanced, and no node has files that it should not have.
pub async fn await_rest(world: &World) -> Image {
    let deadline = Instant::now() + MAX_WAIT;
    loop {
        let Some(unrest) = unrest(world) else { return world.controls()[0].image() };
        if Instant::now() > deadline {
            for control in world.controls() {
                describe(control.node_id(), &control.image());
            }
            panic!("the cluster does not come to rest: {unrest}");
        }
        sleep(Duration::from_millis(250)).await;
    }
}

fn describe(node: i32, image: &Image) {
    for number in 0..=image.shards().len() {
        let (shard, state) = (image.shard(number), image.shard_state(number));
        tracing::info!("node {node} sees shard {number} as {shard:?}, {state:?}");
    }
    for topic in image.topics() {
        let moving = topic.placement.iter().filter(|(_, it)| it.moving.is_some());
        moving.for_each(|it| tracing::info!("node {node} sees {} move: {it:?}", topic.name));
    }
}

/// Returns the first reason why the cluster is not at rest.
fn unrest(world: &World) -> Option<String> {
    if !world.is_whole() {
        let serving = Vec::from_iter(world.controls().iter().map(|it| it.node_id()));
        return Some(format!("it is not whole, and the nodes {serving:?} serve"));
    }
    world.controls().iter().find_map(|control| {
        let (node, image) = (control.node_id(), control.image());
        let is_settled = |number| {
            let (shard, state) = (image.shard(number).unwrap(), image.shard_state(number));
            image.has_settled(number)
                && state.is_some_and(|it| {
                    shard.nodes().next() == Some(it.leader)
                        && it.in_sync.len() == shard.nodes().len()
                })
        };
        if let Some(number) = (1..=image.shards().len()).find(|&it| !is_settled(it)) {
            return Some(format!("node {node} sees that shard {number} has not settled"));
        }
        if !placement::is_balanced(&image) {
            return Some(format!("node {node} sees moves to come"));
        }
        imbalance(world, &image).or_else(|| stray_files(&world.disk(node), node, &image))
    })
}

/// Judges the automatic shards of three replicas, without the help of the code that placed them.
fn imbalance(world: &World, image: &Image) -> Option<String> {
    let nodes = Vec::from_iter(world.nodes().into_iter().filter(|&it| !image.is_draining(it)));
    let shards = image.shards().filter(|(_, it)| !it.is_manual && it.factor == 3);
    let lists = Vec::from_iter(shards.map(|(_, it)| Vec::from_iter(it.nodes())));
    let racks = |nodes: &[i32]| BTreeSet::from_iter(nodes.iter().map(|&it| world.rack(it))).len();
    if let Some(list) = lists.iter().find(|it| it.len() != 3 || racks(it) < racks(&nodes)) {
        return Some(format!("a shard is on the nodes {list:?}"));
    }
    // Racks may differ in size, so only the nodes of one rack hold equally much.
    let held = |node| lists.iter().filter(|it| it.contains(node)).count();
    let mut pairs = nodes.iter().flat_map(|a| nodes.iter().map(move |b| (a, b)));
    let (more, fewer) =
        pairs.find(|&(a, b)| world.rack(*a) == world.rack(*b) && held(a) > held(b) + 1)?;
    Some(format!("node {more} holds more shards than node {fewer}: {lists:?}"))
}

fn stray_files(disk: &MemoryFs, node: i32, image: &Image) -> Option<String> {
    let mut wanted = BTreeSet::from(["shard.0".to_owned(), "__cluster_metadata-0".to_owned()]);
    for (number, shard) in image.shards() {
        wanted.extend(shard.held_by(node).map(|replica| match replica.since {
            0 => format!("shard.{number}"),
            since => format!("shard.{number}.{since}"),
        }));
    }
    for topic in image.topics() {
        let held =
            (0..topic.partitions).filter(|&it| replicas(image, &topic.name, it).contains(&node));
        wanted.extend(held.map(|index| format!("{}-{index}", topic.name)));
    }
    let is_stray =
        |name: &String| !wanted.contains(name) && disk.list(&Path::new("data").join(name)).is_ok();
    let stray = disk.list("data".as_ref()).unwrap().into_iter().find(is_stray)?;
    Some(format!("node {node} keeps the directory {stray}"))
}

/// Checks that the replicas of the partitions that keep all records have the same bytes, and that their
/// leader epochs never fall.
pub fn check_replicas(world: &World) {
    let image = world.controls()[0].image();
    for topic in ["plain", "transacted"] {
        for index in 0..image.topic(topic).unwrap().partitions {
            let stored = |node| {
                let disk = world.disk(node);
                let read = |path: &PathBuf| {
                    let file = disk.open(path).unwrap();
                    let mut bytes = vec![0; file.size().unwrap() as usize];
                    file.read_at(&mut bytes, 0).unwrap();
                    bytes
                };
                Vec::from_iter(segments(&disk, topic, index).iter().flat_map(read))
            };
            let copies = Vec::from_iter(replicas(&image, topic, index).into_iter().map(stored));
            assert!(!copies[0].is_empty(), "{topic}-{index} has no records");
            assert!(
                copies.iter().all(|it| *it == copies[0]),
                "the replicas of {topic}-{index} differ"
            );
            let epochs = split(copies[0].clone().into()).map(|it| it.unwrap().leader_epoch());
            assert!(epochs.is_sorted(), "the leader epochs in {topic}-{index} fall");
        }
    }
}
