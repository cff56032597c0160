//! Simulates a power loss before changes to the disk, all through seeded workloads on a busy
//! broker.
//!
//! `POWER_LOSSES` sets how many losses are tried. A seed fixes a workload's requests, but not the
//! order in which the broker's threads reach the disk.

mod verify;
mod workload;

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex};

use clattering_log::{MemoryFs, Operation};
use fastrand::Rng;

use self::workload::{Expected, Workload};

const LOSSES_IN_CI: usize = 400;
/// An image of the disk is taken before this share of the changes.
const SAMPLED: f64 = 0.1;

type SyncFilter = fn(Operation, &Path) -> bool;

/// The disk before one change, and what the client knew then.
struct CrashPoint {
    disk: MemoryFs,
    expected: Expected,
    next: String,
    /// After a failed sync, Linux still shows the bytes that it has dropped, until a reboot.
    needs_reboot: bool,
}

fn changes_the_disk(operation: Operation) -> bool {
    !matches!(operation, Operation::Open | Operation::Read | Operation::List)
}

/// In every second workload the disk also fails now and then, or is full for a while.
fn crash_points_of(seed: u64, missing_sync: SyncFilter) -> Vec<CrashPoint> {
    let disk = MemoryFs::default();
    disk.skip_syncs(missing_sync);
    let mut workload = Workload::begin(disk.clone(), seed);
    let crash_points = Arc::new(Mutex::new(Vec::new()));
    let (expected, taken, imaged) = (workload.expected.clone(), crash_points.clone(), disk.clone());
    let fault_state = Mutex::new((Rng::with_seed(seed), 0, false));
    disk.set_hook(move |operation, path| {
        let (rng, full_for, needs_reboot) = &mut *fault_state.lock().unwrap();
        if changes_the_disk(operation) && rng.f64() < SAMPLED {
            let expected = expected.lock().unwrap();
            let (disk, next) = (imaged.after_kill(), format!("{operation:?} of {path:?}"));
            let crash_point =
                CrashPoint { disk, expected: expected.clone(), next, needs_reboot: *needs_reboot };
            taken.lock().unwrap().push(crash_point);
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
    workload.run();
    drop(workload);
    disk.clear_hook();
    std::mem::take(&mut *crash_points.lock().unwrap())
}

/// Tries `losses` power losses, and describes the first one that the broker does not survive.
fn first_failure(losses: usize, missing_sync: SyncFilter) -> Option<String> {
    let crash_points = (0..)
        .flat_map(|seed| crash_points_of(seed, missing_sync).into_iter().map(move |it| (seed, it)));
    for (number, (seed, crash_point)) in crash_points.take(losses).enumerate() {
        let mut rng = Rng::with_seed(number as u64);
        if catch_unwind(AssertUnwindSafe(|| verify::survives(&crash_point, &mut rng))).is_err() {
            let next = crash_point.next;
            return Some(format!("loss {number}, in workload {seed}, before the {next}"));
        }
    }
    None
}

#[test]
fn nothing_acknowledged_is_lost() {
    let losses = std::env::var("POWER_LOSSES").map_or(LOSSES_IN_CI, |it| it.parse().unwrap());
    assert_eq!(first_failure(losses, |_, _| false), None);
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
        let failure = first_failure(5000, filter).expect(kind);
        println!("without syncs of {kind}, it fails at {failure}");
    }
}
