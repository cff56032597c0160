//! This is a seeded simulation of one share-partition, with its workers, its data and its stored state.
//!
//! In the first part of a run, workers stall, leave and lose replies, the broker crashes and loses what
//! it has not synced, and retention and compaction remove records. In the second part the faults stop,
//! and the workers must finish every record.
//!
//! | Module | Part | Checks |
//! |---|---|---|
//! | `world` | The workers, the clock and the faults | The state is bounded; the work ends |
//! | `broker` | The driver and `__share_group_state` | Compaction bounds the log |
//! | `data` | The partition that the group reads | |
//! | `model` | The state of each offset | No accepted record comes back, and no other is lost |
//!
//! `SIMULATION_SEEDS` sets the number of seeds. `SIMULATION_SEED` runs one, and prints its trace.

mod broker;
mod data;
mod model;
mod world;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use crate::world::World;

const DEFAULT_SEEDS: u64 = 60;
const STATES: [&str; 7] = [
    "at the limit on locks",
    "crash that loses a write",
    "dead letter",
    "delivery limit",
    "lock expired",
    "refused acknowledgement",
    "retention passed the start offset",
];

#[test]
fn share_partitions_stay_safe_under_faults_and_then_finish() {
    let setting = |name| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    if let Some(seed) = setting("SIMULATION_SEED") {
        World::new(seed, true).run();
        return;
    }
    let seeds = setting("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let mut coverage = BTreeMap::from(STATES.map(|state| (state, 0)));
    for seed in 0..seeds {
        let reached = catch_unwind(|| World::new(seed, false).run()).unwrap_or_else(|_| {
            panic!("seed {seed} failed. For its trace, run: scripts/simulate --share --seed {seed}")
        });
        reached.iter().for_each(|state| *coverage.get_mut(state).unwrap() += 1);
    }
    println!("{seeds} seeds passed. Of them, so many reached each state:\n{coverage:#?}");
    let is_broad = coverage.values().all(|count| count * 10 >= seeds);
    assert!(is_broad || seeds < DEFAULT_SEEDS, "a state is reached too seldom");
}
