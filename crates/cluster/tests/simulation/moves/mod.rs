//! These stories move replicas under load, with faults in the middle of the moves.
//!
//! Each step of a story begins on a cluster at rest. It asks for a change, injects faults, and waits
//! until the cluster is at rest again. `scripts/simulate --moves` runs the long stories.

mod checks;
mod faults;
mod observer;
mod share_consumer;
mod steps;

use fastrand::Rng;

use self::observer::Observer;
use self::share_consumer::ShareConsumer;
use self::steps::Step;
use crate::load::Load;
use crate::replay;
use crate::world::{Setup, World};

/// A child process runs this test, which calls [`replay::run_if_child`].
const CHILD_TEST: &str = "moves::a_reassignment_loses_nothing_in_spite_of_faults";
const DEFAULT_SEEDS: &str = "0..4";

// These are the names of the stories. In a long story, the seed chooses the steps.
const REASSIGNMENT: &str = "reassignment";
const DRAIN: &str = "drain";
const LONG: &str = "long";

const SETTINGS: [(&str, &str); 2] = [
    // At this rate a move takes long enough for a fault to hit it.
    ("cluster.move.bytes.per.second", "20000"),
    ("cluster.repair.delay.ms", "12000"),
];

struct Story {
    world: World,
    rng: Rng,
    observer: Observer,
    /// This is the id of the node that was added last.
    last_id: i32,
}

/// Returns the number of nodes with which a story begins, and its steps.
fn plot(name: &str, seed: u64, rng: &mut Rng) -> (i32, Vec<Step>) {
    use Step::*;
    match (name, seed % 4) {
        (REASSIGNMENT, _) => (4, vec![Reassign]),
        (DRAIN, _) => (4, vec![Drain(1)]),
        (_, 0) => (3, vec![Grow(3), Drain(3)]),
        (_, 1) => (4, vec![Reassign, ChangeFactor(4)]),
        (_, 2) => (4, vec![AwayAndBack, Repair]),
        _ => {
            let mut steps = vec![Grow(1), Drain(1), Reassign, AwayAndBack, Repair];
            steps.extend([4, 3].map(ChangeFactor));
            rng.shuffle(&mut steps);
            (6, steps)
        }
    }
}

async fn story(name: &str, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (nodes, steps) = plot(name, seed, &mut rng);
    let (racks, settings) = (if rng.bool() { 3 } else { 0 }, SETTINGS.into());
    // With rare checkpoints, a new replica finds most of its records in the Raft log.
    let checkpoint_bytes = if rng.bool() { 1000 } else { 50_000 };
    let world = World::start_with(seed, Setup { nodes, racks, checkpoint_bytes, settings }).await;
    let mut load = Load::start(&world).await;
    let mut consumer = ShareConsumer::start(&world).await;
    load.await_progress().await;
    consumer.await_progress().await;
    checks::await_rest(&world).await;
    let mut story = Story { observer: Observer::start(&world), world, rng, last_id: nodes };
    for step in steps {
        tracing::info!("the next step is {step:?}");
        story.take(step).await;
        story.observer.check();
        load.check_log_ends().await;
        load.await_progress().await;
        consumer.await_progress().await;
    }
    load.finish().await;
    consumer.finish().await;
    checks::await_rest(&story.world).await;
    checks::check_replicas(&story.world);
    story.observer.check();
}

fn run(name: &str, seed: u64) {
    let run = replay::run_in(CHILD_TEST, name, seed, false);
    if let Some(failure) = run.failure {
        println!("{}", run.trace.join("\n"));
        panic!("the {name} story fails with seed {seed}: {failure}");
    }
}

#[test]
fn a_reassignment_loses_nothing_in_spite_of_faults() {
    replay::run_if_child(story);
    run(REASSIGNMENT, 1);
}

#[test]
fn a_drain_loses_nothing_in_spite_of_faults() {
    run(DRAIN, 1);
}

#[test]
#[ignore = "scripts/simulate --moves runs it, because each seed takes a while"]
fn all_kinds_of_moves_lose_nothing_and_end_in_balance() {
    let seeds = std::env::var("MOVE_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("MOVE_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        run(LONG, seed);
        println!("seed {seed} has passed");
    }
}
