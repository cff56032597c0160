//! Three brokers in one thread, on a virtual clock, with simulated disks and a simulated network.
//!
//! A seed fixes the faults and their times, but not openraft's timeouts or the order of disk threads.
//! `CLUSTER_SEEDS` sets how many stories are told, as in `0..50`.

mod client;
mod load;
mod majority;
mod names;
mod network;
mod returning;
mod support;
mod votes;
mod wide_topics;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use clattering_log::Operation;
use clattering_protocol::messages::FindCoordinatorRequest;
use clattering_test_support::requests;
use fastrand::Rng;
use tokio::time::sleep;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::client::Client;
use self::load::Load;
use self::world::{End, NODES, World, until};

const SEEDS_IN_CI: &str = "0..1";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Down(End),
    /// All three at once.
    Blackout,
    Isolated,
    Deaf,
    Mute,
    /// From one of the others.
    Cut,
    FullDisk,
}

const FAULTS: [Fault; 10] = [
    Fault::Down(End::Stop),
    Fault::Down(End::Kill),
    Fault::Down(End::PowerLoss),
    Fault::Down(End::Wipe),
    Fault::Blackout,
    Fault::Isolated,
    Fault::Deaf,
    Fault::Mute,
    Fault::Cut,
    Fault::FullDisk,
];

async fn strike(world: &World, fault: Fault, rng: &mut Rng) {
    let node = NODES[rng.usize(..NODES.len())];
    let others = Vec::from_iter(NODES.into_iter().filter(|other| *other != node));
    let (inward, outward) =
        (others.iter().map(|&it| (it, node)), others.iter().map(|&it| (node, it)));
    println!("{fault:?}: node {node}");
    match fault {
        Fault::Down(end) => world.end(node, end, rng).await,
        Fault::Blackout => {
            for node in NODES {
                world.end(node, End::PowerLoss, rng).await;
            }
        }
        Fault::Isolated => world.network.cut(inward.chain(outward)),
        Fault::Deaf => world.network.cut(inward),
        Fault::Mute => world.network.cut(outward),
        Fault::Cut => world.network.cut([(node, others[0]), (others[0], node)]),
        Fault::FullDisk => world.fill_disk(node),
    }
    sleep(Duration::from_millis(rng.u64(..5000))).await;
    world.heal();
}

async fn story(seed: u64, faults: &[Fault], plant: fn(&World)) {
    let (mut rng, world) = (Rng::with_seed(seed), World::start(seed).await);
    let mut load = Load::start(&world).await;
    load.await_progress().await;
    plant(&world);
    let mut faults = faults.repeat(2);
    rng.shuffle(&mut faults);
    for fault in faults {
        // Now and then a fault comes in the recovery from the last. A wipe would then be a second loss.
        if rng.u8(..4) > 0 || matches!(fault, Fault::Down(End::Wipe)) {
            load.await_progress().await;
            world.await_whole().await;
        }
        sleep(Duration::from_millis(rng.u64(..300))).await;
        strike(&world, fault, &mut rng).await;
    }
    load.await_progress().await;
    world.await_whole().await;
    load.finish().await;
}

/// Gives the message of a failure.
fn tell(seed: u64, faults: &[Fault], plant: fn(&World)) -> Result<(), String> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().start_paused(true).build().unwrap();
    catch_unwind(AssertUnwindSafe(|| runtime.block_on(story(seed, faults, plant)))).map_err(
        |panic| format!("seed {seed}: {}", panic.downcast_ref::<String>().map_or("", |it| it)),
    )
}

#[test]
fn nothing_acknowledged_is_lost_and_the_replicas_agree() {
    // A failing test shows what the brokers have logged.
    let quiet = Targets::new().with_default(Level::INFO).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::fmt().with_test_writer().without_time().finish().with(quiet).init();
    let seeds = std::env::var("CLUSTER_SEEDS").unwrap_or(SEEDS_IN_CI.into());
    let (first, end) = seeds.split_once("..").expect("CLUSTER_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        assert_eq!(tell(seed, &FAULTS, |_| ()), Ok(()));
    }
}

#[test]
fn it_fails_if_replicas_acknowledge_before_they_have_synced() {
    let plant = |world: &World| {
        world.skip_syncs(|operation, path| {
            let is_of_records = !path.starts_with("data/shard.0");
            operation == Operation::Sync
                && is_of_records
                && path.extension() == Some("wal".as_ref())
        });
    };
    let failure = tell(0, &[Fault::Blackout; 3], plant).unwrap_err();
    // Replicas that notice the loss themselves refuse to go on.
    let is_noticed = failure.ends_with("gave up waiting for every client to go on");
    assert!(failure.contains("acknowledged") || is_noticed, "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_node_keeps_the_history_of_a_group_until_its_coordinator_moves() {
    let world = World::start(0).await;
    let mut client = Client::new(&world);
    client.write(3, &FindCoordinatorRequest::default(), |it| it.error_code).await;
    world.await_whole().await;
    client.write(1, &requests::consumer_join("g", "m"), |it| it.error_code).await;
    let keepers = || {
        let nodes = NODES.into_iter().zip(world.controls());
        Vec::from_iter(nodes.filter(|it| !it.1.past("g").rebalances.is_empty()).map(|it| it.0))
    };
    // Several checks for expiry pass, but not the member's session.
    sleep(Duration::from_secs(10)).await;
    let [coordinator] = keepers()[..] else { panic!("kept by {:?}", keepers()) };

    let others = NODES.into_iter().filter(|it| *it != coordinator);
    world.network.cut(others.flat_map(|it| [(it, coordinator), (coordinator, it)]));
    until("the history to go", || !keepers().contains(&coordinator)).await;
}
