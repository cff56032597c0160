//! Power fails before any change to the disk, all through seeded stories of a busy broker.
//!
//! `POWER_LOSSES` sets how many are tried. A seed fixes a story's requests, but not the order in
//! which the broker's threads reach the disk.

mod story;
mod verify;

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex};

use clattering_log::{MemoryFs, Operation};
use fastrand::Rng;

use self::story::{Facts, Story};

const LOSSES_IN_CI: usize = 400;
/// The share of the changes before which an image is taken.
const SAMPLED: f64 = 0.1;

type SyncFilter = fn(Operation, &Path) -> bool;

/// The disk before one change, and what the client knew then.
struct Moment {
    disk: MemoryFs,
    facts: Facts,
    next: String,
    /// Linux shows bytes that a failed sync has dropped, which only a reboot puts right.
    needs_reboot: bool,
}

fn changes_the_disk(operation: Operation) -> bool {
    !matches!(operation, Operation::Open | Operation::Read | Operation::List)
}

/// In every second story the disk also fails now and then, or is full for a while.
fn moments_of(seed: u64, missing_sync: SyncFilter) -> Vec<Moment> {
    let disk = MemoryFs::default();
    disk.skip_syncs(missing_sync);
    let mut story = Story::begin(disk.clone(), seed);
    let moments = Arc::new(Mutex::new(Vec::new()));
    let (facts, taken, imaged) = (story.facts.clone(), moments.clone(), disk.clone());
    let weather = Mutex::new((Rng::with_seed(seed), 0, false));
    disk.set_hook(move |operation, path| {
        let (rng, full_for, needs_reboot) = &mut *weather.lock().unwrap();
        if changes_the_disk(operation) && rng.f64() < SAMPLED {
            let facts = facts.lock().unwrap();
            let (disk, next) = (imaged.after_kill(), format!("{operation:?} of {path:?}"));
            let moment = Moment { disk, facts: facts.clone(), next, needs_reboot: *needs_reboot };
            taken.lock().unwrap().push(moment);
        }
        if *full_for > 0 && matches!(operation, Operation::Write | Operation::CreateDir) {
            *full_for -= 1;
            return Err(ErrorKind::StorageFull.into());
        }
        match rng.u32(..400) {
            0 if seed % 2 == 1 => *full_for = rng.u32(1..12),
            1..=3 if seed % 2 == 1 => {
                *needs_reboot |= operation == Operation::Sync;
                return Err(std::io::Error::other("the disk failed"));
            }
            _ => {}
        }
        Ok(())
    });
    story.tell();
    drop(story);
    disk.clear_hook();
    std::mem::take(&mut *moments.lock().unwrap())
}

/// The first failure, if there is one among so many power losses.
fn simulate(losses: usize, missing_sync: SyncFilter) -> Result<(), String> {
    let moments =
        (0..).flat_map(|seed| moments_of(seed, missing_sync).into_iter().map(move |it| (seed, it)));
    for (number, (seed, moment)) in moments.take(losses).enumerate() {
        let mut rng = Rng::with_seed(number as u64);
        catch_unwind(AssertUnwindSafe(|| verify::survives(&moment, &mut rng)))
            .map_err(|_| format!("loss {number}, in story {seed}, before the {}", moment.next))?;
    }
    Ok(())
}

#[test]
fn nothing_acknowledged_is_lost() {
    let losses = std::env::var("POWER_LOSSES").map_or(LOSSES_IN_CI, |it| it.parse().unwrap());
    assert_eq!(simulate(losses, |_, _| false), Ok(()));
    println!("{losses} power losses lost nothing that was acknowledged");
}

fn ends(path: &Path, ending: &str) -> bool {
    path.to_string_lossy().ends_with(ending)
}

#[test]
fn the_simulation_fails_without_any_one_kind_of_sync() {
    use Operation::{Sync, SyncDir};
    let kinds: [(&str, SyncFilter); 8] = [
        ("segments of records", |it, path| {
            it == Sync && ends(path, ".log") && path.starts_with("data/plain-0")
        }),
        ("the metadata log", |it, path| {
            it == Sync && path.starts_with("data/__cluster_metadata-0")
        }),
        ("the journal", |it, path| it == Sync && ends(path, ".journal")),
        ("compacted segments", |it, path| it == Sync && ends(path, ".cleaned")),
        ("checkpoints", |it, path| {
            it == Sync && (ends(path, "checkpoint.tmp") || ends(path, "checkpoint"))
        }),
        ("partition.metadata", |it, path| it == Sync && ends(path, "partition.metadata")),
        ("a partition's directory", |it, path| it == SyncDir && ends(path, "aging-0")),
        ("the data directory", |it, path| it == SyncDir && ends(path, "data")),
    ];
    for (kind, filter) in kinds {
        let failure = simulate(5000, filter).expect_err(kind);
        println!("without syncs of {kind}, it fails at {failure}");
    }
}
