//! This is a seeded simulation of one group, its clients, a network, a log and a broker, all
//! faulty.
//!
//! The seed decides everything. In the first part of a run, faults strike at random. In the second
//! part they stop, and the group must settle. The coordinator is driven through its public API
//! alone, on a virtual clock.
//!
//! | Module | Part | Checks |
//! |---|---|---|
//! | `world` | The clock and the network | |
//! | `faults` | The faults | |
//! | `client` | Members of both protocols | No error that a client cannot handle |
//! | `broker`, `log` | The driver and its log | One reply per ticket; replay gives the live state |
//! | `ownership` | Who was told what | No two valid owners; no stale commit |
//! | `offsets` | What was committed | No acknowledged commit is lost |
//! | `operator` | Pauses and moves of offsets | Nothing paused is owned; no move is undone |
//! | `convergence` | The end of a run | The group settles, and stays so |
//!
//! `SIMULATION_SEEDS` sets the number of seeds. `SIMULATION_SEED` runs one, and prints its trace.

mod broker;
mod client;
mod convergence;
mod coverage;
mod faults;
mod log;
mod message;
mod offsets;
mod operator;
mod ownership;
mod topics;
mod world;

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use crate::coverage::Coverage;
use crate::world::World;

const DEFAULT_SEEDS: u64 = 200;

#[test]
fn groups_stay_safe_under_faults_and_then_settle() {
    if let Some(seed) = setting("SIMULATION_SEED") {
        World::new(seed, true).run();
        return;
    }
    let seeds = setting("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let coverage = run_all(seeds).unwrap_or_else(|seed| {
        panic!("seed {seed} failed. For its trace, run: scripts/simulate --groups --seed {seed}")
    });
    println!("{seeds} seeds passed. Of them, so many reached each state:\n{coverage}");
    if seeds >= DEFAULT_SEEDS {
        coverage.assert_broad(seeds);
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..5 {
        let (first, second) = (World::new(seed, false).run(), World::new(seed, false).run());
        assert!(first.broker.log == second.broker.log, "seed {seed} wrote two different logs");
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

/// Runs seeds on every core, up to the first that fails.
fn run_all(seeds: u64) -> Result<Coverage, u64> {
    let next = AtomicU64::new(0);
    let work = || {
        let mut coverage = Coverage::default();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds {
                return Ok(coverage);
            }
            let Ok(reached) = catch_unwind(|| World::new(seed, false).run().reached) else {
                next.store(seeds, Ordering::Relaxed);
                return Err(seed);
            };
            coverage.add(reached);
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    match outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).min() {
        Some(&seed) => Err(seed),
        None => Ok(outcomes.into_iter().flatten().sum()),
    }
}
