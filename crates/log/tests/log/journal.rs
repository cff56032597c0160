//! Small writes that share a sync through the journal.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_log::*;
use clattering_records::{Offset, split};

use crate::rig::*;

fn journaled(fs: MemoryFs) -> Rig {
    Rig::with(fs, StoreOptions::default())
}

/// `a` has made the segment, and `b` and `c` are only in the journal.
fn three_writes() -> Rig {
    let rig = journaled(MemoryFs::default());
    assert_eq!(["a", "b", "c"].map(|value| rig.write(batch(value))), [0, 1, 2]);
    rig
}

fn journals(fs: &MemoryFs) -> Vec<String> {
    let names = names(fs, "/data").into_iter().filter(|name| name.ends_with(".journal"));
    names.map(|name| format!("/data/{name}")).collect()
}

fn is_journal(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "journal")
}

#[test]
fn writes_to_many_partitions_that_wait_together_share_one_sync() {
    let rig = three_writes();
    let partitions: Vec<_> =
        (1..50).map(|index| rig.store.open_partition("t", TOPIC, index, Role::Data)).collect();
    let write = |value| {
        Vec::from_iter(
            partitions.iter().map(|it| it.submit(append(batch(value), 1 << 20)).unwrap()),
        )
    };
    write("first").iter().for_each(|receipt| receipt.wait().unwrap());
    let ((report, syncs), (release, gate)) = (channel(), channel::<()>());
    let gate = Mutex::new(gate);
    rig.fs.set_hook(move |operation, path| {
        if operation == Operation::Sync && report.send(is_journal(path)).is_ok() {
            let _ = gate.lock().unwrap().recv();
        }
        Ok(())
    });
    rig.submit(batch("d")).unwrap();
    assert!(syncs.recv().unwrap());
    let receipts = write("second");
    drop(release);
    receipts.iter().for_each(|receipt| receipt.wait().unwrap());
    // A partition whose writer had not yet let go of it may have needed another turn.
    assert!(matches!(Vec::from_iter(syncs.try_iter())[..], [true] | [true, true]));

    let after = open_store(&rig.fs.after_power_loss(|_| 0), StoreOptions::default());
    for index in 1..50 {
        assert_eq!(
            values(&after.open_partition("t", TOPIC, index, Role::Data)),
            ["first", "second"]
        );
    }
}

#[test]
fn a_larger_write_that_is_alone_syncs_its_own_segment() {
    let (rig, large) = (three_writes(), "x".repeat(16 << 10));
    let syncs = trace(&rig.fs, Operation::Sync);
    rig.write(batch(&large));
    assert_eq!(syncs(), [segment(0)]);
    rig.write(batch("d"));
    assert_eq!(rig.after_power_loss().values(), ["a", "b", "c", &large, "d"]);
}

/// Returns a rig whose segment has much that only the journal has made durable.
fn with_long_sync_due() -> Rig {
    let rig = journaled(MemoryFs::default());
    (0..100).for_each(|_| _ = rig.write(batch(&"x".repeat(3000))));
    rig
}

#[test]
fn writes_go_on_during_the_long_sync_of_a_retirement() {
    let rig = with_long_sync_due();
    let ((report, syncing), (release, gate)) = (channel(), channel::<()>());
    let gate = Mutex::new(gate);
    rig.fs.set_hook(move |operation, path| {
        if operation == Operation::Sync && is_segment(path) && report.send(()).is_ok() {
            let _ = gate.lock().unwrap().recv();
        }
        Ok(())
    });
    rig.store.retire_journal();
    syncing.recv().unwrap();
    assert_eq!(rig.write(batch("meanwhile")), 100);
    drop(release);
    assert_eq!(rig.after_power_loss().values().len(), 101);
}

#[test]
fn a_long_sync_that_fails_once_stops_the_partition_and_loses_nothing() {
    let (rig, has_failed) = (with_long_sync_due(), AtomicBool::new(false));
    rig.fs.set_hook(move |operation, path| {
        let fails =
            operation == Operation::Sync && is_segment(path) && !has_failed.swap(true, SeqCst);
        if fails { Err(ErrorKind::Other.into()) } else { Ok(()) }
    });
    assert!(rig.partition.sync_to_disk().is_err());
    assert!(rig.submit(batch("refused")).is_err());
    assert_eq!(rig.after_power_loss().values().len(), 100);
}

#[test]
fn no_write_is_left_behind_by_a_thread_that_ends() {
    let started = Arc::new(AtomicUsize::new(0));
    let counter = started.clone();
    let options = StoreOptions {
        max_writer_idle: Duration::ZERO,
        on_thread_start: Arc::new(move || _ = counter.fetch_add(1, SeqCst)),
        ..StoreOptions::default()
    };
    let (most_at_once, rig) = (options.max_writer_threads, Rig::with(MemoryFs::default(), options));
    let mut written = 0;
    while started.load(SeqCst) < 10 * most_at_once {
        assert_eq!(rig.write(batch("a")), written);
        written += 1;
        assert!(written < 1_000_000, "idle threads do not end");
    }
    assert_eq!(rig.after_power_loss().values().len(), written as usize);
}

#[test]
fn a_start_and_a_clean_stop_each_leave_no_journal() {
    let rig = three_writes();
    assert_eq!(journals(&rig.fs).len(), 1);
    for fs in [rig.after_power_loss().fs.after_kill(), rig.stop()] {
        assert_eq!(journals(&fs).len(), 0);
        assert_eq!(Rig::on(fs.after_power_loss(|_| 0)).values(), ["a", "b", "c"]);
    }
}

#[test]
fn a_busy_journal_stays_bounded() {
    let rig =
        Rig::with(MemoryFs::default(), StoreOptions { journal_bytes: 1000, ..Default::default() });
    for number in 0..500 {
        rig.write(batch(&number.to_string()));
        let image = rig.fs.after_kill();
        assert!(
            journals(&image).iter().map(|it| read_file(&image, it).len()).sum::<usize>() < 7000
        );
    }
    assert_eq!(rig.after_power_loss().values().len(), 500);
}

#[test]
fn a_write_that_failed_in_the_journal_or_after_it_never_returns() {
    let failures: [fn(Operation, &Path) -> bool; 3] = [
        |operation, path| operation == Operation::Write && is_journal(path),
        |operation, path| operation == Operation::Sync && is_journal(path),
        |operation, path| operation == Operation::Write && is_segment(path),
    ];
    for fails in failures {
        let rig = three_writes();
        rig.fs.set_hook(move |operation, path| {
            if fails(operation, path) { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        });
        assert!(rig.submit(batch("lost")).unwrap().wait().is_err());
        rig.fs.clear_hook();
        rig.write(batch("kept"));
        for fs in [rig.fs.after_kill(), rig.fs.after_power_loss(|all| all)] {
            assert_eq!(journaled(fs).values(), ["a", "b", "c", "kept"]);
        }
    }
}

#[test]
fn it_mends_damage_in_the_bytes_that_it_still_holds() {
    let fs = three_writes().fs.after_kill();
    let whole = read_file(&fs, segment(0));
    write_file(&fs, segment(0), &with_flip(&whole, whole.len() / 2));
    assert_eq!(journaled(fs).values(), ["a", "b", "c"]);
}

#[test]
fn a_write_that_is_in_neither_copy_takes_its_partition_offline() {
    let rig = three_writes();
    let (killed, unpowered) = (rig.fs.after_kill(), rig.fs.after_power_loss(|_| 0));
    for fs in [&killed, &unpowered] {
        let path = &journals(fs)[0];
        write_file(fs, path, &with_flip(&read_file(fs, path), 40));
    }
    assert_eq!(journaled(killed.clone()).values(), ["a", "b", "c"]);
    assert!(names(&killed, "/data").iter().any(|name| name.ends_with(".removed")));
    assert!(matches!(
        journaled(unpowered).partition.offline_reason(),
        Some(StorageError::Damaged { .. })
    ));
}

#[test]
fn it_is_kept_for_a_partition_that_cannot_be_restored_or_synced() {
    let rig = three_writes();
    let fs = rig.fs.after_power_loss(|_| 0);
    fail(&fs, &[Operation::Write]);
    assert!(journaled(fs.clone()).partition.offline_reason().is_some());
    fs.clear_hook();
    assert_eq!(journaled(fs).values(), ["a", "b", "c"]);

    fail(&rig.fs, &[Operation::Sync]);
    assert!(rig.store.close().is_err());
    assert_eq!(rig.after_power_loss().values(), ["a", "b", "c"]);
}

#[test]
fn a_new_topic_of_the_same_name_gets_none_of_its_entries() {
    let rig = three_writes();
    let stale = journals(&rig.fs).remove(0);
    let content = read_file(&rig.fs, &stale);
    rig.store.delete_topic(TOPIC).unwrap();
    let successor =
        |store: &Store| -> Arc<Partition> { store.open_partition("t", topic_id(2), 0, Role::Data) };
    successor(&rig.store).submit(append(batch("new"), 1 << 20)).unwrap().wait().unwrap();
    let fs = rig.stop();
    write_file(&fs, stale, &content);
    assert_eq!(values(&successor(&open_store(&fs, StoreOptions::default()))), ["new"]);
}

/// Three partitions start with `first`. The journal then gets a group for each of `writers`.
/// Returns the disk after a power loss, with a bit flipped in the write to partition `damaged`.
fn with_damaged_journal(writers: &[i32], damaged: i32) -> MemoryFs {
    let rig = journaled(MemoryFs::default());
    let write = |index, value: &str| {
        let partition = rig.store.open_partition("t", TOPIC, index, Role::Data);
        partition.submit(append(batch(value), 1 << 20)).unwrap().wait().unwrap();
    };
    (0..3).for_each(|index| write(index, "first"));
    writers.iter().for_each(|&index| write(index, &format!("second {index}")));
    let fs = rig.fs.after_power_loss(|_| 0);
    let (path, value) = (&journals(&fs)[0], format!("second {damaged}"));
    let content = read_file(&fs, path);
    let at = content.windows(value.len()).position(|bytes| bytes == value.as_bytes()).unwrap();
    write_file(&fs, path, &with_flip(&content, at));
    fs.open(Path::new(path)).unwrap().sync().unwrap();
    fs
}

/// The number of records in each of the three partitions, or `None` for one that is offline.
fn lengths_at_a_start(fs: &MemoryFs) -> [Option<usize>; 3] {
    let store = open_store(fs, StoreOptions::default());
    [0, 1, 2].map(|index| {
        let partition = store.open_partition("t", TOPIC, index, Role::Data);
        partition.offline_reason().is_none().then(|| values(&partition).len())
    })
}

fn remedies(fs: &MemoryFs, repairs: bool) -> Vec<Remedy> {
    let dir = DataDir::open_existing(Arc::new(fs.clone()), Path::new("/data")).unwrap();
    check(&dir, repairs).unwrap().findings.into_iter().map(|it| it.remedy).collect()
}

#[test]
fn a_partition_that_may_have_lost_a_write_to_damage_is_offline_until_it_is_repaired() {
    let fs = with_damaged_journal(&[0, 1], 0);
    assert_eq!(lengths_at_a_start(&fs), [None, Some(2), None]);
    let fs = fs.after_power_loss(|_| 0);
    assert_eq!(remedies(&fs, false), [Remedy::NeedsRepair, Remedy::NeedsRepair]);
    assert_eq!(lengths_at_a_start(&fs), [None, Some(2), None]);
    assert_eq!(remedies(&fs, true), [Remedy::Repaired(None), Remedy::Repaired(None)]);
    assert_eq!(lengths_at_a_start(&fs.after_power_loss(|_| 0)), [Some(1), Some(2), Some(1)]);
}

#[test]
fn damage_to_the_last_group_is_not_taken_for_a_torn_write() {
    let fs = with_damaged_journal(&[0, 1], 1);
    assert_eq!(lengths_at_a_start(&fs.after_kill()), [None; 3]);
    assert_eq!(remedies(&fs, false), [Remedy::NeedsRepair]);
    assert_eq!(remedies(&fs, true).len(), 4, "the journal and each partition are named");
    assert_eq!(lengths_at_a_start(&fs), [Some(2), Some(1), Some(1)]);
}

#[test]
fn no_flipped_bit_shortens_a_partition_and_no_torn_write_takes_it_offline() {
    let unpowered = three_writes().fs.after_power_loss(|_| 0);
    let path = &journals(&unpowered)[0];
    let whole = read_file(&unpowered, path);
    let end = whole.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    let start_with = |content: &[u8]| {
        let fs = unpowered.after_kill();
        write_file(&fs, path, content);
        journaled(fs)
    };
    for at in 0..end {
        let flipped = start_with(&with_flip(&whole[..end + 100], at));
        let is_safe = flipped.partition.offline_reason().is_some() || flipped.values().len() == 3;
        // A byte that has become zero looks the same as one that was never written.
        assert!(is_safe || with_flip(&whole, at)[at] == 0, "a flip in byte {at} went unnoticed");
        let torn = start_with(&[&whole[..at], &[0; 100]].concat());
        assert!(
            torn.partition.offline_reason().is_none(),
            "a tear at byte {at} was taken for damage"
        );
    }
    let last_value = whole.windows(3).rposition(|bytes| bytes == b"\x02c\0").unwrap();
    let mut with_a_hole = whole.clone();
    with_a_hole[last_value - 16..last_value].fill(0);
    assert_eq!(start_with(&with_a_hole).values(), ["a", "b"]);
}

#[test]
fn a_damaged_journal_is_kept_until_the_partitions_are_marked() {
    let fs = with_damaged_journal(&[0, 1], 0);
    fail(&fs, &[Operation::Create]);
    let dir = DataDir::open(Arc::new(fs.clone()), Path::new("/data"), &SINGLE, String::new);
    let store = Store::open(dir.unwrap(), StoreOptions::default()).unwrap();
    assert!(store.open_partition("t", TOPIC, 0, Role::Data).offline_reason().is_some());
    drop(store);
    fs.clear_hook();
    assert_eq!(lengths_at_a_start(&fs), [None, Some(2), None]);
}

#[test]
fn a_panic_in_a_writer_thread_fails_the_write() {
    for options in [StoreOptions::default(), without_journal()] {
        let rig = Rig::with(MemoryFs::default(), options);
        rig.write(batch("a"));
        rig.fs.set_hook(|operation, _| match operation {
            Operation::Sync => panic!("a planted bug"),
            _ => Ok(()),
        });
        let (receipt, (report, outcome)) = (rig.submit(batch("b")).unwrap(), channel());
        std::thread::spawn(move || report.send(receipt.wait()));
        let outcome = outcome.recv_timeout(std::time::Duration::from_secs(30));
        rig.fs.clear_hook();
        assert!(outcome.expect("the write hangs").is_err());
        assert!(rig.submit(batch("c")).is_err());
    }
}

#[test]
fn garbage_at_the_end_is_not_taken_for_a_torn_write() {
    let unpowered = three_writes().fs.after_power_loss(|_| 0);
    let path = &journals(&unpowered)[0];
    let whole = read_file(&unpowered, path);
    let end = whole.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    let mut rng = fastrand::Rng::with_seed(1);
    for (start, stop) in (0..end).flat_map(|start| [(start, end), (start, 4096)]) {
        let (fs, mut content) = (unpowered.after_kill(), whole[..8192].to_vec());
        rng.fill(&mut content[start..stop]);
        write_file(&fs, path, &content);
        let rig = journaled(fs);
        let is_safe = rig.partition.offline_reason().is_some() || rig.values().len() == 3;
        assert!(is_safe, "garbage in bytes {start}..{stop} went unnoticed");
    }
}

#[test]
fn a_repair_does_not_use_the_offsets_of_lost_writes_again() {
    let fs = with_damaged_journal(&[0, 0, 1], 1);
    remedies(&fs, true);
    let store = open_store(&fs.after_power_loss(|_| 0), StoreOptions::default());
    let partition = store.open_partition("t", TOPIC, 1, Role::Data);
    // A consumer had read the lost record at offset 1, and goes on at offset 2.
    let read = || {
        let bytes = partition.locate(Offset(2), EVERYTHING).unwrap().read().unwrap();
        Vec::from_iter(split(bytes).map(Result::unwrap))
    };
    let [empty] = &read()[..] else { panic!("no batch takes the consumer to the end") };
    assert_eq!((empty.record_count(), empty.next_offset()), (0, partition.view().high_watermark));
    partition.submit(append(batch("new"), 1 << 20)).unwrap().wait().unwrap();
    assert_eq!(read().iter().map(|batch| batch.record_count()).sum::<i32>(), 1);
}

#[test]
fn no_mix_of_written_and_unwritten_sectors_is_taken_for_damage() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [1, 300, 4000] {
        let (rig, (report, images)) = (three_writes(), channel());
        let imaged = rig.fs.clone();
        rig.fs.set_hook(move |operation, path| {
            if operation == Operation::Sync && is_journal(path) {
                report.send(imaged.after_kill()).unwrap();
            }
            Ok(())
        });
        rig.write(batch(&"x".repeat(size)));
        rig.fs.clear_hook();
        let before_the_sync = images.recv().unwrap();
        for _ in 0..100 {
            let fs = before_the_sync.after_disorderly_power_loss(|bound| rng.usize(..bound));
            assert_eq!(journaled(fs).values()[..3], ["a", "b", "c"]);
        }
    }
}
