//! A story runs clients against a cluster, injects random faults, and checks what has survived.

use std::path::Path;
use std::time::Duration;

use clattering_log::Operation;
use fastrand::Rng;
use tokio::time::sleep;

use crate::fault::Fault;
use crate::load::{LOST, Load};
use crate::replay;
use crate::support::end;
use crate::world::{End, NODES, World};

const DEFAULT_SEEDS: &str = "0..3";

// These are the names of the stories.
const ALL_FAULTS: &str = "all-faults";
const ALL_FAULTS_TWICE: &str = "all-faults-twice";
const BLACKOUTS: &str = "blackouts";
/// This story has a planted bug: the simulated disks ignore the syncs of the Raft logs of records.
const BLACKOUTS_WITHOUT_SYNCS: &str = "blackouts-without-syncs";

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

async fn inject(world: &World, fault: Fault, rng: &mut Rng) {
    let node = NODES[rng.usize(..NODES.len())];
    fault.begin(world, (node, &NODES), rng, |others, _| others[0]).await;
    sleep(Duration::from_millis(rng.u64(..5000))).await;
    world.heal();
}

async fn story(name: &str, seed: u64) {
    let (mut rng, world) = (Rng::with_seed(seed), World::start(seed).await);
    if seed % 2 == 1 {
        // Between distant nodes, the faults strike while several entries are in flight.
        world.network.set_latency(Duration::from_millis(5));
    }
    let mut load = Load::start(&world).await;
    load.await_progress().await;
    if name == BLACKOUTS_WITHOUT_SYNCS {
        world.skip_syncs(is_sync_of_records);
    }
    let mut faults = match name {
        ALL_FAULTS => FAULTS.to_vec(),
        ALL_FAULTS_TWICE => FAULTS.repeat(2),
        _ => vec![Fault::Blackout; 2],
    };
    rng.shuffle(&mut faults);
    for fault in faults {
        // Now and then a fault comes during the recovery from the last. A wipe never does, because
        // two nodes would then lack data.
        if rng.u8(..4) > 0 || matches!(fault, Fault::Down(End::Wipe)) {
            load.check_log_ends().await;
            load.await_progress().await;
            world.await_whole().await;
        }
        sleep(Duration::from_millis(rng.u64(..300))).await;
        inject(&world, fault, &mut rng).await;
    }
    load.check_log_ends().await;
    load.await_progress().await;
    world.await_whole().await;
    load.finish().await;
}

fn is_sync_of_records(operation: Operation, path: &Path) -> bool {
    let is_metadata = path.starts_with("data/shard.0");
    operation == Operation::Sync && path.extension() == Some("wal".as_ref()) && !is_metadata
}

#[test]
fn nothing_acknowledged_is_lost_and_the_replicas_agree() {
    replay::run_if_child(story);
    let seeds = std::env::var("CLUSTER_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("CLUSTER_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let run = replay::run(ALL_FAULTS, seed, false);
        if let Some(failure) = run.failure {
            println!("{}", run.trace.join("\n"));
            panic!("{failure}\nCLUSTER_SEEDS={seed}..{} replays this failure", seed + 1);
        }
    }
}

/// A replayed story never runs disk work beside a task, so it cannot find a race between the two.
#[tokio::test(start_paused = true)]
async fn nothing_is_lost_while_disk_threads_race_with_the_tasks() {
    story(ALL_FAULTS_TWICE, 0).await;
}

#[cfg(target_os = "linux")]
#[test]
fn two_runs_of_one_seed_give_the_same_trace() {
    let [first, second] = [(); 2].map(|()| replay::run(ALL_FAULTS, 100, true));
    assert_eq!(first.failure, None);
    for detail in ["delivers", "replies"] {
        assert!(first.trace.iter().any(|line| line.contains(detail)), "no line has {detail:?}");
    }
    for (number, lines) in first.trace.iter().zip(&second.trace).enumerate() {
        assert_eq!(lines.0, lines.1, "the traces differ at line {number}");
    }
    assert_eq!(first.trace.len(), second.trace.len());
}

#[test]
fn a_story_finds_the_loss_if_replicas_acknowledge_before_they_sync() {
    // With some seeds the replicas notice the damage and stop, which does not count as finding it.
    let finds_the_loss = |&seed: &u64| {
        let failure = replay::run(BLACKOUTS_WITHOUT_SYNCS, seed, false).failure;
        println!("seed {seed}: {failure:?}");
        failure.is_some_and(|it| it.starts_with(LOST))
    };
    let seed = (0..10).find(finds_the_loss).expect("no seed finds the planted loss");
    assert_eq!(replay::run(BLACKOUTS, seed, false).failure, None, "without the planted bug");
}

/// The node opens its shards again only after a pause, and stays in the ISR for the first part of it.
#[tokio::test(start_paused = true)]
async fn a_node_whose_disk_was_full_for_a_moment_catches_up() {
    let world = World::start(0).await;
    let mut load = Load::start(&world).await;
    // A node that has just returned leads nothing, so its failure holds up no client.
    end(&world, 1, End::Stop).await;
    sleep(Duration::from_secs(10)).await;
    world.heal();
    world.await_whole().await;
    world.fill_disk(1);
    // Each producer writes every 200 ms.
    sleep(Duration::from_millis(250)).await;
    world.heal();
    load.await_progress().await;
    world.await_whole().await;
    load.finish().await;
}
