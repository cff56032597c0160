//! A crash, and a failure, at each file operation of one story.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use clattering_log::*;

use crate::rig::*;

const VALUES: [&str; 7] = ["0", "1", "2", "3", "4", "5", "6"];

fn rig_with_small_segments(fs: MemoryFs, options: StoreOptions) -> Rig {
    Rig { segment_bytes: 2 * batch("0").size() as u64, ..Rig::with(fs, options) }
}

#[derive(Clone)]
struct Moment {
    fs: MemoryFs,
    acknowledged: usize,
    next: Option<Operation>,
}

/// Writes [`VALUES`] from a fresh start to a clean stop, with operation number `failing` failing.
/// Returns the moment before each operation, and the one at the end.
fn story(options: StoreOptions, failing: Option<usize>) -> Vec<Moment> {
    let rig = rig_with_small_segments(MemoryFs::default(), options);
    let (images, acknowledged) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicUsize::new(0)));
    let (fs, taken, count) = (rig.fs.clone(), images.clone(), acknowledged.clone());
    rig.fs.set_hook(move |operation, _| {
        let mut taken = taken.lock().unwrap();
        let acknowledged = count.load(Ordering::SeqCst);
        taken.push(Moment { fs: fs.after_kill(), acknowledged, next: Some(operation) });
        if Some(taken.len() - 1) == failing {
            Err(std::io::Error::other("injected"))
        } else {
            Ok(())
        }
    });
    for value in VALUES {
        let attempt = || rig.submit(batch(value)).unwrap().wait();
        attempt().or_else(|_| attempt()).unwrap();
        acknowledged.fetch_add(1, Ordering::SeqCst);
    }
    let fs = rig.stop();
    fs.clear_hook();
    let mut images = images.lock().unwrap().clone();
    images.push(Moment { fs, acknowledged: VALUES.len(), next: None });
    images
}

/// Checks that the log is a prefix of [`VALUES`], and that it stays and grows durably.
fn check_recovery(fs: MemoryFs, at_least: usize) {
    let rig = Rig::on(fs);
    let mut recovered = rig.values();
    assert!(recovered.len() >= at_least, "{recovered:?} lacks some of {at_least}");
    assert_eq!(recovered, VALUES[..recovered.len()]);
    assert_eq!(rig.after_power_loss().values(), recovered, "what was shown must be durable");
    rig.write(batch("next"));
    recovered.push("next".into());
    assert_eq!(rig.after_power_loss().values(), recovered);
}

#[test]
fn nothing_acknowledged_is_lost_wherever_a_failure_and_then_a_crash_strike() {
    let operations = story(without_journal(), None).len();
    assert!(operations > 40);
    for failing in 0..operations - 1 {
        let images = story(without_journal(), Some(failing));
        let mut awaiting_cut = images[failing].next == Some(Operation::Sync);
        for Moment { fs, acknowledged, next } in images.into_iter().skip(failing + 1) {
            check_recovery(fs.after_power_loss(|_| 0), acknowledged);
            check_recovery(fs.after_power_loss(|unsynced| unsynced / 2), acknowledged);
            // Between a failed sync and the cut after it, nothing on disk says that it failed.
            if !awaiting_cut {
                check_recovery(fs, acknowledged);
            }
            awaiting_cut &= !matches!(next, Some(Operation::Truncate | Operation::Remove));
        }
    }
}

#[test]
fn without_flush_on_ack_a_kill_loses_nothing_and_a_power_loss_only_the_end() {
    for Moment { fs, acknowledged, .. } in story(without_flush(), None) {
        let sealed = acknowledged.saturating_sub(1) / 2 * 2;
        check_recovery(fs.after_power_loss(|_| 0), sealed);
        check_recovery(fs.after_power_loss(|unsynced| unsynced / 2), sealed);
        check_recovery(fs, acknowledged);
    }
}
