//! The write path: syncs, receipts, wakers and a failing disk.

use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use clattering_log::*;
use clattering_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp};
use tokio::sync::Notify;

use crate::rig::*;

fn is_notified(waker: &Notify) -> bool {
    std::pin::pin!(waker.notified()).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn append_at(offset: i64, value: &str) -> Append {
    let (leader_epoch, now, expect_offset) = (LeaderEpoch(0), Timestamp(0), Some(Offset(offset)));
    Append {
        batch: batch(value),
        leader_epoch,
        now,
        expect_offset,
        roll: Roll { segment_bytes: 1 << 20, segment_age: Duration::MAX },
        guard: None,
    }
}

#[test]
fn a_write_is_neither_acknowledged_nor_visible_before_its_sync() {
    let rig = Rig::new();
    let gate = SyncGate::on(&rig.fs);
    let receipt = rig.submit(batch("a")).unwrap();
    gate.arrival();
    assert!(receipt.outcome().is_none());
    assert_eq!((rig.partition.view().high_watermark, rig.values().len()), (Offset(0), 0));
    gate.pass();
    receipt.wait().unwrap();
    assert_eq!(rig.partition.view().high_watermark, Offset(1));
    assert_eq!(rig.after_power_loss().values(), ["a"]);
}

#[test]
fn writes_that_wait_together_share_one_sync() {
    let rig = Rig::new();
    let gate = SyncGate::on(&rig.fs);
    rig.submit(batch("first")).unwrap();
    gate.arrival();
    let receipts: Vec<_> = (0..50).map(|_| rig.submit(batch("later")).unwrap()).collect();
    let syncs = trace(&rig.fs, Operation::Sync);
    gate.pass();
    receipts.iter().for_each(|receipt| receipt.wait().unwrap());
    assert!(receipts.iter().map(|receipt| receipt.base_offset.0).eq(1..=50));
    assert_eq!(syncs().len(), 1);
}

#[test]
fn coordinator_logs_are_served_before_data() {
    let options = StoreOptions { max_writer_threads: 1, ..StoreOptions::default() };
    let rig = Rig::with(MemoryFs::default(), options);
    let gate = SyncGate::on(&rig.fs);
    rig.submit(batch("holds the only thread")).unwrap();
    gate.arrival();
    for (name, number, role) in [("data", 2, Role::Data), ("groups", 3, Role::Coordinator)] {
        let partition = rig.store.open_partition(name, topic_id(number), 0, role);
        partition.submit(append_at(0, "v")).unwrap();
    }
    gate.pass();
    assert!(gate.arrival().starts_with("/data/groups-0"));
}

#[tokio::test]
async fn one_waker_hears_of_writes_to_any_watched_partition() {
    let rig = Rig::new();
    let other = rig.store.open_partition("t", TOPIC, 1, Role::Data);
    let waker = Arc::new(Notify::new());
    let watches = [rig.partition.watch(&waker), other.watch(&waker)];
    assert!(!is_notified(&waker));

    other.submit(append_at(0, "a")).unwrap().durable().await.unwrap();
    waker.notified().await;
    assert_eq!(other.view().end_position, batch("a").size() as u64);

    drop(watches);
    rig.write(batch("b"));
    rig.store.close().unwrap();
    assert!(!is_notified(&waker));
}

#[test]
fn an_idle_partition_does_not_touch_the_disk() {
    let rig = Rig::new();
    rig.fs.set_hook(|operation, path| panic!("{operation:?} of {path:?}"));
    for index in 0..10_000 {
        let partition = rig.store.open_partition("idle", topic_id(2), index, Role::Data);
        assert_eq!(partition.locate(Offset(0), EVERYTHING).unwrap().size(), 0);
    }
    rig.store.close().unwrap();
    assert!(size_of::<Partition>() <= 512, "{} bytes each", size_of::<Partition>());
}

#[test]
fn a_full_disk_fails_writes_while_reads_go_on_and_then_passes() {
    let rig = Rig::new();
    rig.write(batch("kept"));
    fail(&rig.fs, &[Operation::Write]);
    let failure = rig.submit(batch("lost")).unwrap().wait().unwrap_err();
    assert!(matches!(failure, WriteError::Storage(StorageError::Io { action: "write", .. })));
    assert_eq!(rig.values(), ["kept"]);
    rig.fs.clear_hook();
    assert_eq!(rig.write(batch("next")), 1);
    assert_eq!(rig.after_power_loss().values(), ["kept", "next"]);
}

#[test]
fn a_lack_of_descriptors_fails_a_roll_while_reads_go_on() {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    rig.write(batch("kept"));
    fail(&rig.fs, &[Operation::Open, Operation::Create, Operation::List, Operation::SyncDir]);
    assert!(rig.submit(batch("lost")).unwrap().wait().is_err());
    assert_eq!(rig.values(), ["kept"]);
    rig.fs.clear_hook();
    assert_eq!(rig.write(batch("next")), 1);
}

#[test]
fn a_failed_sync_fails_everything_pending_and_none_of_it_returns() {
    let rig = Rig::new();
    rig.write(batch("kept"));
    let gate = SyncGate::on(&rig.fs);
    let syncing = rig.partition.submit(append_at(1, "lost")).unwrap();
    gate.arrival();
    let queued = rig.partition.submit(append_at(2, "lost too")).unwrap();
    gate.fail();
    assert!(syncing.wait().is_err() && queued.wait().is_err());
    assert_eq!(Rig::on(rig.fs.after_kill()).values(), ["kept"]);

    let late = rig.partition.submit(append_at(3, "built on what was lost"));
    assert!(matches!(late, Err(Rejection::UnexpectedOffset { actual: Offset(1), .. })));
    rig.partition.submit(append_at(1, "next")).unwrap().wait().unwrap();
    assert_eq!(rig.after_power_loss().values(), ["kept", "next"]);
}

#[test]
fn the_backlog_is_bounded() {
    let options = StoreOptions { max_backlog_bytes: 100, ..StoreOptions::default() };
    let rig = Rig::with(MemoryFs::default(), options);
    let gate = SyncGate::on(&rig.fs);
    rig.submit(batch("a")).unwrap();
    let last = rig.submit(batch("b")).unwrap();
    assert!(matches!(rig.submit(batch("c")), Err(Rejection::Backlog)));
    drop(gate);
    last.wait().unwrap();
    assert_eq!(rig.write(batch("c")), 2);
}

#[test]
fn an_empty_batch_is_rejected() {
    let empty = BatchBuilder::new(Codec::None).build();
    assert!(matches!(Rig::new().submit(empty), Err(Rejection::EmptyBatch)));
}

#[test]
fn without_flush_on_ack_only_metadata_is_synced_before_the_close() {
    let rig = Rig::with(MemoryFs::default(), without_flush());
    let syncs = trace(&rig.fs, Operation::Sync);
    rig.write(batch("a"));
    assert!(syncs().is_empty());
    let metadata = rig.store.open_partition("metadata", topic_id(2), 0, Role::Metadata);
    metadata.submit(append_at(0, "m")).unwrap().wait().unwrap();
    assert_eq!(syncs().len(), 1);
    rig.store.close().unwrap();
    assert_eq!(rig.after_power_loss().values(), ["a"]);
}

#[test]
fn an_unsynced_append_that_fails_is_undone_and_the_next_takes_its_place() {
    let rig = Rig::with(MemoryFs::default(), without_flush());
    rig.write(batch("a"));
    fail(&rig.fs, &[Operation::Write]);
    for _ in 0..2 {
        assert!(rig.submit(batch("lost")).unwrap().wait().is_err());
    }
    rig.fs.clear_hook();
    assert_eq!([rig.write(batch("b")), rig.write(batch("c"))], [1, 2]);
    assert_eq!(Rig::on(rig.stop()).values(), ["a", "b", "c"]);
}

#[test]
fn while_the_reserve_is_lent_records_are_refused_and_hold_no_writer() {
    for options in [StoreOptions::default(), without_flush()] {
        let rig = Rig::with(MemoryFs::default(), StoreOptions { max_writer_threads: 1, ..options });
        let metadata = rig.store.open_partition("metadata", topic_id(2), 0, Role::Metadata);
        rig.write(batch("a"));
        rig.store.with_reserve(|| {
            assert!(rig.submit(batch("refused")).unwrap().wait().is_err());
            metadata.submit(append_at(0, "m")).unwrap().wait().unwrap();
        });
        assert_eq!(rig.write(batch("b")), 1);
    }
}

#[test]
fn unsynced_appends_from_many_threads_get_one_offset_each() {
    let rig = Rig::with(MemoryFs::default(), without_flush());
    let write = |thread| {
        Vec::from_iter(
            (0..500).map(|it| format!("{thread}/{it}")).map(|it| (rig.write(batch(&it)), it)),
        )
    };
    let mut written = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || write(thread)));
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    written.sort();
    assert_eq!(rig.values(), Vec::from_iter(written.into_iter().map(|(_, value)| value)));
}

/// Writes to `t-0` without a sync, with room for one open file, and returns another partition.
fn dirty_rig() -> (Rig, Arc<Partition>) {
    let rig = Rig::with(MemoryFs::default(), StoreOptions { max_open_files: 1, ..without_flush() });
    let other = rig.store.open_partition("t", TOPIC, 1, Role::Data);
    other.submit(append_at(0, "b")).unwrap().wait().unwrap();
    rig.write(batch("a"));
    (rig, other)
}

#[test]
fn a_dirty_file_is_synced_when_the_cache_closes_it() {
    let (rig, other) = dirty_rig();
    assert!(rig.after_power_loss().values().is_empty());
    assert_eq!(values(&other), ["b"]);
    assert_eq!(rig.after_power_loss().values(), ["a"]);
}

#[test]
fn a_failed_sync_of_acknowledged_bytes_stops_writes_for_good() {
    let by_eviction = |_: &mut Rig, other: &Partition| assert_eq!(values(other), ["b"]);
    let by_roll = |rig: &mut Rig, _: &Partition| {
        rig.segment_bytes = 1;
        assert!(rig.submit(batch("rolls")).unwrap().wait().is_err());
    };
    for provoke_sync in [by_eviction, by_roll] {
        let (mut rig, other) = dirty_rig();
        fail(&rig.fs, &[Operation::Sync]);
        provoke_sync(&mut rig, &other);
        rig.fs.clear_hook();
        assert!(matches!(rig.submit(batch("c")), Err(Rejection::Storage(_))));
        assert_eq!(rig.values(), ["a"]);
        assert!(rig.store.close().is_err());
    }
}

#[test]
fn closing_finishes_pending_writes_and_rejects_new_ones() {
    let rig = Rig::new();
    let receipts: Vec<_> = (0..100).map(|_| rig.submit(batch("a")).unwrap()).collect();
    rig.store.close().unwrap();
    assert!(receipts.iter().all(|receipt| matches!(receipt.outcome(), Some(Ok(())))));
    assert!(matches!(rig.submit(batch("late")), Err(Rejection::Closed)));
    assert_eq!(Rig::on(rig.fs.clone()).values().len(), 100, "and the directory is unlocked");
}
