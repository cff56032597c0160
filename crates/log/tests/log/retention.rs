//! Rolling by age, retention and DeleteRecords.

use std::path::Path;
use std::time::Duration;

use clattering_log::*;
use clattering_records::*;

use crate::consumer::committed;
use crate::rig::*;

const TEN_MS: Duration = Duration::from_millis(10);
const BY_AGE: Retention = Retention { max_age: Some(TEN_MS), max_bytes: None };

/// One segment for each time.
fn segments_at(times: &[i64]) -> Rig {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    for &time in times {
        rig.write(keyed("k=v", time));
    }
    rig
}

#[test]
fn a_segment_rolls_by_the_age_of_its_first_batch_across_restarts() {
    let mut rig = Rig::new();
    for time in [100, 110, 111, 50, 121, 122] {
        let roll = Roll { segment_bytes: 1 << 20, segment_age: TEN_MS };
        let (batch, leader_epoch, now) = (keyed("k=v", time), LeaderEpoch(0), Timestamp(9000));
        let command = Append { batch, leader_epoch, now, expect_offset: None, roll, guard: None };
        rig.partition.submit(command).unwrap().wait().unwrap();
        rig = if time % 2 == 0 { rig.after_power_loss() } else { Rig::on(rig.stop()) };
    }
    assert_eq!(segment_bases(&rig.fs), [0, 2, 5]);
}

#[test]
fn age_removes_the_oldest_segments_up_to_the_first_young_one() {
    let rig = segments_at(&[89, 90, 1, 100]);
    rig.partition.apply_retention(Timestamp(100), BY_AGE).unwrap();
    assert_eq!((bounds(&rig), segment_bases(&rig.fs)), ((1, 4), vec![1, 2, 3]));
    let below = rig.partition.locate(Offset(0), EVERYTHING);
    assert!(matches!(below, Err(ReadError::OffsetOutOfRange(_))));
}

#[test]
fn size_removes_a_segment_only_if_the_limit_is_still_reached_without_it() {
    let (rig, size) = (segments_at(&[1; 4]), keyed("k=v", 1).size() as u64);
    for (max_bytes, left) in [(3 * size + 1, 4), (2 * size, 2), (1, 1), (0, 0)] {
        let retention = Retention { max_age: None, max_bytes: Some(max_bytes) };
        rig.partition.apply_retention(Timestamp(1), retention).unwrap();
        assert_eq!(rig.partition.size_bytes(), left * size);
    }
}

#[test]
fn records_without_timestamps_age_from_their_arrival_or_from_a_restart() {
    let rig = segments_at(&[-1]);
    for (rig, since) in [(rig.after_power_loss(), 500), (rig, 0)] {
        for (now, start) in [(since, 0), (since + 10, 0), (since + 11, 1)] {
            rig.partition.apply_retention(Timestamp(now), BY_AGE).unwrap();
            assert_eq!(bounds(&rig), (start, 1));
        }
    }
}

#[test]
fn an_emptied_partition_keeps_its_end_offset_its_producers_and_its_open_transactions() {
    let rig = Rig::with(MemoryFs::default(), without_flush());
    rig.write(sequenced(0, 0, 2));
    rig.write(transactional(1, 0, "a=0"));
    rig.partition.apply_retention(Timestamp(100), BY_AGE).unwrap();
    for rig in [rig.after_power_loss(), Rig::on(rig.stop())] {
        rig.partition.apply_retention(Timestamp(100), KEEP_ALL).unwrap();
        assert_eq!((bounds(&rig), segment_bases(&rig.fs)), ((3, 3), vec![3]));
        assert_eq!(rig.write(sequenced(0, 0, 2)), 0, "a repeat");
        assert_eq!(rig.write(keyed("b=1", 1)), 3);
        assert_eq!(rig.partition.view().last_stable, Offset(3));
        rig.write(marker(1, false));
        assert_eq!(committed(&rig.partition), ["3:b=1"]);
    }
}

#[test]
fn batches_that_are_queued_while_retention_rolls_go_to_the_new_segment() {
    let rig = segments_at(&[1]);
    let receipt = rig.partition.submit_lazily(append(keyed("a=1", 100), 1000)).unwrap();
    rig.partition.apply_retention(Timestamp(100), BY_AGE).unwrap();
    rig.partition.submit(append(keyed("b=2", 100), 1000)).unwrap().wait().unwrap();
    receipt.wait().unwrap();
    assert_eq!(segment_bases(&rig.fs), [1]);
    assert_eq!(committed(&rig.after_power_loss().partition), ["1:a=1", "2:b=2"]);
}

#[test]
fn retention_frees_a_disk_that_takes_no_more_bytes() {
    let rig = Rig::on(segments_at(&[1, 1, 100]).stop());
    fail(&rig.fs, &[Operation::Write]);
    rig.partition.apply_retention(Timestamp(100), BY_AGE).unwrap();
    assert_eq!((bounds(&rig.after_power_loss()), segment_bases(&rig.fs)), ((2, 3), vec![2]));
}

#[test]
fn cleanup_with_nothing_to_do_touches_no_file() {
    let rig = segments_at(&[1, 100]);
    let unwritten = rig.store.open_partition("t", TOPIC, 1, Role::Data);
    let clean_up = |partition: &std::sync::Arc<Partition>| {
        partition.apply_retention(Timestamp(105), BY_AGE).unwrap();
        partition.compact(Timestamp(105), EAGER, &|| false).unwrap();
    };
    clean_up(&rig.partition);
    fail(&rig.fs, &[Operation::Open, Operation::Create, Operation::List, Operation::SyncDir]);
    clean_up(&rig.partition);
    clean_up(&unwritten);
    assert_eq!(unwritten.delete_records(Offset(0)).unwrap(), Offset(0));
}

#[test]
fn the_log_start_may_lie_inside_a_batch_and_never_falls_back() {
    let rig = Rig::with(MemoryFs::default(), without_flush());
    let mut builder = BatchBuilder::new(Codec::Gzip);
    for time in [90, 20, 30] {
        builder.push(Timestamp(time), Some(b"k"), Some(b"v"));
    }
    rig.write(builder.build());
    assert!(matches!(rig.partition.delete_records(Offset(4)), Err(ReadError::OffsetOutOfRange(_))));
    assert_eq!(rig.partition.delete_records(Offset(1)).unwrap(), Offset(1));
    assert_eq!(rig.partition.delete_records(Offset(0)).unwrap(), Offset(1));
    let after_power_loss = rig.after_power_loss();
    let fs = rig.stop();
    fs.remove_file(Path::new("/data/t-0/checkpoint")).unwrap();
    for rig in [after_power_loss, Rig::on(fs)] {
        assert_eq!(committed(&rig.partition), ["1:k=v", "2:k=v"]);
        assert_eq!(rig.partition.replay().map(Result::unwrap).count(), 1);
        assert_eq!(rig.partition.find_timestamp(Timestamp(0)).unwrap().unwrap().offset, Offset(1));
        assert_eq!(rig.partition.find_max_timestamp().unwrap().unwrap().offset, Offset(2));
    }
}

#[test]
fn deleted_records_take_their_segments_and_aborted_transactions_with_them() {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    rig.write(transactional(1, 0, "a=0"));
    rig.write(marker(1, false));
    for (before, aborted) in [(1, 1), (2, 0)] {
        rig.partition.delete_records(Offset(before)).unwrap();
        rig.partition.apply_retention(Timestamp(1), KEEP_ALL).unwrap();
        assert_eq!(segment_bases(&rig.fs), [before]);
        assert_eq!(rig.partition.aborted_in(Offset(0)..Offset(2)).len(), aborted);
    }
    let left = ["00000000000000000002.log", "00000000000000000002.start", "checkpoint"];
    let mut found = names(&rig.fs, "/data/t-0");
    found.retain(|name| !name.ends_with(".synced"));
    assert_eq!(found, [&left[..], &["partition.metadata"]].concat());
}

#[test]
fn a_log_that_has_lost_its_end_goes_on_beyond_its_start_after_a_repair() {
    let rig = segments_at(&[1, 1]);
    rig.partition.delete_records(Offset(2)).unwrap();
    let fs = rig.stop();
    write_file(&fs, segment(1), b"");
    assert!(Rig::on(fs.clone()).partition.offline_reason().is_some());
    let dir = DataDir::open_existing(std::sync::Arc::new(fs.clone()), "/data".as_ref());
    check(&dir.unwrap(), true).unwrap();
    let rig = Rig::on(fs);
    rig.write(keyed("a=0", 1));
    assert_eq!(committed(&rig.after_power_loss().partition), ["1000000002:a=0"]);
}
