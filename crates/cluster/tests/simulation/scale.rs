//! A node's work follows its own share of the partitions, and not the size of its cluster.
//!
//! The test gives each node of two clusters the same share and the same writes, and counts what the nodes do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use clattering_log::Operation;
use clattering_metadata::METADATA_SHARD;
use clattering_protocol::messages::{DescribeLogDirsRequest, ProduceRequest};
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::client::Client;
use crate::requests::{batch, create_topic, error_codes, metadata, produce};
use crate::world::{Setup, World, until};

const TOPIC_PARTITIONS: i32 = 1000;
const IDLE_SECONDS: i64 = 10;
/// Each node takes so many writes, each to so many of the partitions that it leads.
const WRITES: i64 = 20;
const WRITTEN_PARTITIONS: usize = 20;
/// The accepting node has one task for a connection, and the simulated network has four.
const TASKS_PER_CONNECTION: i64 = 5;
/// These are the defaults, which the other simulations shorten.
const SETTINGS: [(&str, &str); 3] = [
    ("log.cleaner.backoff.ms", "15000"),
    ("log.initial.task.delay.ms", "30000"),
    ("log.retention.check.interval.ms", "300000"),
];

/// The first four figures are averages, because the nodes share one process. The others are those of the
/// busiest node that is not the controller, which sends the metadata shard's heartbeats to every node.
#[derive(Debug)]
struct Figures {
    bytes_without_topics: i64,
    bytes_for_topics: i64,
    connections: i64,
    other_tasks: i64,
    open_partitions: i64,
    idle_messages_per_second: i64,
    idle_syncs: i64,
    messages_for_writes: i64,
    syncs_for_writes: i64,
    controller_idle_messages_per_second: i64,
}

async fn measure(nodes: i32, partitions: i32) -> Figures {
    let (average, empty) =
        (|total: i64| total / i64::from(nodes), HEAP_BYTES.load(Ordering::Relaxed));
    let setup = Setup { nodes, racks: 3, checkpoint_bytes: 32 << 20, settings: SETTINGS.into() };
    let world = World::start_with(0, setup).await;
    let is_balanced = || clattering_metadata::placement::is_balanced(&world.controls()[0].image());
    until("the shards to be spread", is_balanced).await;
    let (without_topics, mut client) = (HEAP_BYTES.load(Ordering::Relaxed), Client::new(&world));
    for topic in 0..partitions / TOPIC_PARTITIONS {
        let request = create_topic(&format!("t{topic}"), TOPIC_PARTITIONS);
        client.write(5, &request, |it| it.topics[0].error_code).await;
    }
    // Returning nodes and new shards have found their leaders after this time.
    sleep(Duration::from_secs(5)).await;
    let with_topics = HEAP_BYTES.load(Ordering::Relaxed);
    let connections = world.network.connections();
    let tasks = Handle::current().metrics().num_alive_tasks() as i64;

    let mut open = Vec::new();
    for node in world.nodes() {
        let all = DescribeLogDirsRequest::default().with_topics(None);
        let reply = client.call(node, 4, &all).await.unwrap();
        open.push(reply.results[0].topics.iter().map(|it| it.partitions.len() as i64).sum::<i64>());
    }
    assert_eq!(open.iter().sum::<i64>(), 3 * i64::from(partitions), "{open:?}");

    let requests = writes(&world, &client).await;
    let write = async |times| {
        let on_node = async |(node, request): &(i32, ProduceRequest)| {
            for _ in 0..times {
                let reply = client.call(*node, 9, request).await.unwrap();
                assert!(error_codes(&reply).eq([0; WRITTEN_PARTITIONS]), "{reply:?}");
            }
        };
        join_all(requests.iter().map(on_node)).await;
    };
    let idle = count(&world, sleep(Duration::from_secs(IDLE_SECONDS as u64))).await;
    // A partition's first write makes its directory.
    write(1).await;
    sleep(Duration::from_secs(1)).await;
    let busy = count(&world, write(WRITES)).await;

    let controller = world.controls()[0].image().shard_state(METADATA_SHARD).unwrap().leader;
    let most = |counts: &[Counts], figure: fn(&Counts) -> i64| {
        counts.iter().filter(|it| it.node != controller).map(figure).max().unwrap()
    };
    let of_controller = idle.iter().find(|it| it.node == controller).unwrap();
    Figures {
        bytes_without_topics: average(without_topics - empty),
        bytes_for_topics: average(with_topics - without_topics),
        connections: average(connections),
        other_tasks: average(tasks - connections * TASKS_PER_CONNECTION),
        open_partitions: open.into_iter().max().unwrap(),
        idle_messages_per_second: most(&idle, |it| it.messages) / IDLE_SECONDS,
        idle_syncs: most(&idle, |it| it.syncs),
        messages_for_writes: most(&busy, |it| it.messages),
        syncs_for_writes: most(&busy, |it| it.syncs),
        controller_idle_messages_per_second: of_controller.messages / IDLE_SECONDS,
    }
}

/// Returns a write for each node, to partitions that it leads.
async fn writes(world: &World, client: &Client) -> Vec<(i32, ProduceRequest)> {
    let found = client.call(1, 12, &metadata(&["t0"])).await.unwrap();
    let write = |node| {
        let led = found.topics[0].partitions.iter().filter(|it| it.leader_id.0 == node);
        let mut request = produce("t0", 0, batch(&["v"]));
        let data = &mut request.topic_data[0].partition_data;
        let each = led.map(|it| data[0].clone().with_index(it.partition_index));
        *data = each.take(WRITTEN_PARTITIONS).collect();
        (node, request)
    };
    world.nodes().into_iter().map(write).collect()
}

struct Counts {
    node: i32,
    messages: i64,
    syncs: i64,
}

/// Counts what each node sends and syncs during `work`.
async fn count(world: &World, work: impl Future<Output = ()>) -> Vec<Counts> {
    let begin = |node| {
        let syncs = Arc::new(AtomicI64::new(0));
        let counted = syncs.clone();
        world.disk(node).set_hook(move |operation, _| {
            let is_sync = matches!(operation, Operation::Sync | Operation::SyncDir);
            counted.fetch_add(is_sync.into(), Ordering::Relaxed);
            Ok(())
        });
        (node, world.network.deliveries_from(node), syncs)
    };
    let begun = Vec::from_iter(world.nodes().into_iter().map(begin));
    work.await;
    let end = |(node, before, syncs): (i32, i64, Arc<AtomicI64>)| Counts {
        node,
        messages: world.network.deliveries_from(node) - before,
        syncs: syncs.load(Ordering::Relaxed),
    };
    begun.into_iter().map(end).collect()
}

#[test]
#[ignore = "scripts/simulate --scale runs it, because it takes long and must have the process to itself"]
fn a_node_of_30_does_no_more_than_a_node_of_6_with_the_same_share() {
    IS_COUNTING.store(true, Ordering::Relaxed);
    let [small, large] = [(6, 20_000), (30, 100_000)].map(|(nodes, partitions)| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        let figures = runtime.block_on(measure(nodes, partitions));
        println!("{nodes} nodes and {partitions} partitions: {figures:#?}");
        figures
    });
    let stays = |what: &str, figure: fn(&Figures) -> i64| {
        let (small, large) = (figure(&small), figure(&large));
        assert!(small > 0 && large * 2 <= small * 3, "the {what} grew from {small} to {large}");
    };
    stays("open partitions", |it| it.open_partitions);
    stays("idle messages", |it| it.idle_messages_per_second);
    stays("messages for writes", |it| it.messages_for_writes);
    stays("syncs for writes", |it| it.syncs_for_writes);
    stays("other tasks", |it| it.other_tasks);
    // A node greets each of the 24 further peers when it starts, and keeps those connections for a while.
    let connections = large.connections - small.connections;
    assert!(connections <= 24, "a node has {connections} more connections");
    assert_eq!((small.idle_syncs, large.idle_syncs), (0, 0));
    // Every node has the metadata of the 80,000 further partitions.
    let per_partition = (large.bytes_for_topics - small.bytes_for_topics) / 80_000;
    assert!(per_partition < 150, "a partition of other nodes costs {per_partition} bytes");
    stays("memory without topics", |it| it.bytes_without_topics);
    let controller = [small, large].map(|it| it.controller_idle_messages_per_second);
    assert!(controller[1] < controller[0] * 5, "the controller sends {controller:?} messages");
}

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HEAP_BYTES: AtomicI64 = AtomicI64::new(0);

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// This is the system's allocator, which also keeps [`HEAP_BYTES`].
struct CountingAllocator;

fn count_bytes(bytes: i64) {
    if IS_COUNTING.load(Ordering::Relaxed) {
        HEAP_BYTES.fetch_add(bytes, Ordering::Relaxed);
    }
}

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: Each call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count_bytes(layout.size() as i64);
        // SAFETY: The caller makes the same promises to this function.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count_bytes(-(layout.size() as i64));
        // SAFETY: The caller makes the same promises to this function.
        unsafe { System.dealloc(pointer, layout) }
    }
}
