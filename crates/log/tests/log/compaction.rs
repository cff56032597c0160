//! Compaction's rules, one at a time.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use clattering_log::*;
use clattering_records::*;

use crate::consumer::{committed, consume};
use crate::rig::*;

const NEXT_DAY: i64 = 25 * 60 * 60 * 1000;
const SEALED_ONLY: Compaction = Compaction { max_lag: Duration::MAX, ..EAGER };

/// One segment for each record.
fn log_of(records: &[&str]) -> Rig {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    for record in records {
        rig.write(keyed(record, 1));
    }
    rig
}

fn compact(rig: &Rig, now: i64, compaction: Compaction) -> Vec<String> {
    rig.partition.compact(Timestamp(now), compaction, &|| false).unwrap();
    committed(&rig.partition)
}

/// Each stored batch's offset and number of records.
fn batches(rig: &Rig) -> Vec<(i64, i32)> {
    let batches = rig.partition.replay().map(Result::unwrap);
    batches.map(|batch| (batch.base_offset().0, batch.record_count())).collect()
}

#[test]
fn sealed_segments_are_cleaned_and_merged_and_the_last_only_when_overdue() {
    let rig = log_of(&["a=0", "b=1", "a=2", "b=3"]);
    assert_eq!(compact(&rig, 10, SEALED_ONLY), ["1:b=1", "2:a=2", "3:b=3"]);
    assert_eq!((bounds(&rig), segment_bases(&rig.fs)), ((0, 4), vec![0, 3]));
    let overdue = Compaction { max_lag: Duration::from_millis(9), min_dirty_ratio: 1.0, ..EAGER };
    assert_eq!(compact(&rig, 10, overdue).len(), 3);
    assert_eq!(compact(&rig, 11, overdue), ["2:a=2", "3:b=3"]);
    assert_eq!(segment_bases(&rig.fs), [0, 4]);
}

#[test]
fn the_minimum_lag_and_the_dirty_ratio_hold_compaction_back_across_restarts() {
    let rig = log_of(&["a=0", "a=1", "b=2", "c=3", "a=4"]);
    let lagging = Compaction { min_lag: Duration::from_millis(10), ..SEALED_ONLY };
    assert_eq!(compact(&rig, 10, lagging).len(), 5);
    assert_eq!(compact(&rig, 11, lagging).len(), 4);
    rig.write(keyed("d=5", 1));
    let rig = rig.after_power_loss();
    assert_eq!(compact(&rig, 11, Compaction { min_dirty_ratio: 0.3, ..SEALED_ONLY }).len(), 5);
    assert_eq!(compact(&rig, 11, Compaction { min_dirty_ratio: 0.2, ..SEALED_ONLY }).len(), 4);
}

#[test]
fn a_tombstone_stays_for_the_delete_retention_and_the_last_compacted_batch_stays_empty() {
    let rig = log_of(&["a=0", "b=1", "a"]);
    assert_eq!(compact(&rig, 1000, EAGER), ["1:b=1", "2:a"]);
    let rig = rig.after_power_loss();
    assert_eq!(compact(&rig, 1099, EAGER), ["1:b=1", "2:a"]);
    assert_eq!(compact(&rig, 1100, EAGER), ["1:b=1"]);
    assert_eq!(batches(&rig), [(1, 1), (2, 0)]);
    assert_eq!(rig.partition.find_max_timestamp().unwrap().unwrap().offset, Offset(1));
}

#[test]
fn a_delete_horizon_that_a_producer_set_counts_for_nothing() {
    let (rig, tombstone) = (Rig::new(), keyed("a", 1));
    let mut forged = BatchRewriter::new(&tombstone, Some(Timestamp(0)));
    forged.keep(&tombstone.records().next().unwrap().unwrap());
    rig.write(forged.build());
    assert_eq!([10, 109, 110].map(|now| compact(&rig, now, EAGER).len()), [1, 1, 0]);
}

#[test]
fn records_keep_the_time_of_their_append() {
    let (rig, mut builder) = (Rig::new(), BatchBuilder::new(Codec::Lz4));
    builder.push(Timestamp(1), Some(b"a"), Some(b"v"));
    builder.push(Timestamp(2), Some(b"a"), None);
    let rules = Rules { timestamp_type: TimestampType::LogAppendTime, ..Rules::default() };
    rig.write(admit(builder.build().to_bytes(), &rules, Timestamp(7)).unwrap());
    assert_eq!(compact(&rig, 10, EAGER), ["1:a"]);
    assert_eq!(consume(&rig.partition, 1)[0].timestamp, Timestamp(7));
}

#[test]
fn a_marker_outlives_its_records_and_an_active_producers_last_batch_stays_empty() {
    let rig = log_of(&[]);
    rig.write(transactional(1, 0, "a=0"));
    rig.write(marker(1, false));
    rig.write(transactional(1, 1, "b=2"));
    rig.write(marker(1, true));
    rig.write(keyed("b=4", 1));
    let stored_at = |now| {
        compact(&rig, now, EAGER);
        batches(&rig)
    };
    assert_eq!(stored_at(10), [(1, 1), (2, 0), (3, 1), (4, 1)]);
    assert_eq!(stored_at(110), [(2, 0), (3, 1), (4, 1)]);
    assert_eq!(rig.partition.aborted_in(Offset(0)..Offset(5)), []);

    let fs = rig.fs.after_kill();
    fs.remove_file(Path::new("/data/t-0/checkpoint")).unwrap();
    assert_eq!(Rig::on(fs).partition.active_producers(), rig.partition.active_producers());

    rig.write(keyed("c=5", 1));
    assert_eq!(stored_at(NEXT_DAY), [(3, 1), (4, 1), (5, 1)]);
    assert_eq!(stored_at(NEXT_DAY + 100), [(4, 1), (5, 1)]);
}

#[test]
fn nothing_from_an_open_transaction_on_is_cleaned_or_replaces_a_value() {
    let rig = log_of(&["a=0"]);
    rig.write(transactional(1, 0, "a=1"));
    rig.write(keyed("b=2", 1));
    rig.write(keyed("b=3", 1));
    compact(&rig, 10, EAGER);
    assert_eq!(batches(&rig), [(0, 1), (1, 1), (2, 1), (3, 1)]);
    rig.write(marker(1, false));
    assert_eq!(compact(&rig, 10, EAGER), ["0:a=0", "3:b=3"]);
}

#[test]
fn a_batch_with_more_keys_than_fit_in_memory_is_cleaned_in_several_passes() {
    for codec in Codec::ALL {
        let (rig, mut builder) = (Rig::new(), BatchBuilder::new(codec));
        for key in ["a", "b", "c", "b", "a"] {
            builder.push(Timestamp(1), Some(key.as_bytes()), Some(b"v"));
        }
        builder.push(Timestamp(1), None, Some(b"keyless"));
        rig.write(builder.build());
        let cramped = Compaction { memory_bytes: 0, ..EAGER };
        assert_eq!(compact(&rig, 10, cramped), ["2:c=v", "3:b=v", "4:a=v"]);
        let batch = rig.partition.replay().next().unwrap().unwrap();
        assert_eq!((batch.codec(), batch.next_offset()), (codec, Offset(6)));
    }
}

#[test]
fn a_cleaned_segment_larger_than_the_buffers_is_read_by_offset_and_by_time() {
    let (rig, value) = (Rig::new(), "v".repeat(10_000));
    for number in 0..400 {
        rig.write(keyed(&format!("{}={value}", number / 2), number));
    }
    assert_eq!(compact(&rig, 1000, EAGER).len(), 200);
    for rig in [rig.after_power_loss(), rig] {
        for number in (0..400).step_by(37) {
            let limit = ReadLimit { max_bytes: 1, at_least_one: true };
            let bytes = rig.partition.locate(Offset(number), limit).unwrap().read().unwrap();
            assert_eq!(Batch::parse(&bytes).unwrap().base_offset(), Offset(number | 1));
            let found = rig.partition.find_timestamp(Timestamp(number)).unwrap().unwrap();
            assert_eq!(found.offset, Offset(number | 1));
        }
    }
}

#[test]
fn located_batches_and_positions_stay_true_across_a_swap() {
    let rig = log_of(&["a=0", "a=1", "a=2"]);
    let (located, before) =
        (rig.partition.locate(Offset(0), EVERYTHING).unwrap(), rig.partition.view());
    assert_eq!(compact(&rig, 10, EAGER), ["2:a=2"]);
    let first = split(located.read().unwrap()).next().unwrap().unwrap();
    assert_eq!(first.base_offset(), Offset(0));
    assert_eq!(rig.partition.view(), before);
    let after = rig.partition.locate(Offset(0), EVERYTHING).unwrap();
    assert_eq!(before.end_position - after.position, after.size() as u64);
}

#[test]
fn appends_and_reads_go_on_while_segments_are_copied() {
    let rig = log_of(&["a=0", "a=1", "b=2"]);
    let (partition, written) = (rig.partition.clone(), std::sync::atomic::AtomicBool::new(false));
    rig.fs.set_hook(move |operation, path| {
        if operation == Operation::Write
            && path.extension().is_some_and(|extension| extension == "cleaned")
            && !written.swap(true, std::sync::atomic::Ordering::SeqCst)
        {
            partition.submit(append(keyed("c=3", 1), 1)).unwrap().wait().unwrap();
            assert_eq!(committed(&partition).len(), 4);
        }
        Ok(())
    });
    assert_eq!(compact(&rig, 10, SEALED_ONLY), ["1:a=1", "2:b=2", "3:c=3"]);
    rig.fs.clear_hook();
    assert_eq!(committed(&rig.after_power_loss().partition), ["1:a=1", "2:b=2", "3:c=3"]);
}

#[test]
fn a_reader_on_another_thread_always_finds_every_key() {
    let rig = Rig { segment_bytes: 200, ..log_of(&["a=0", "b=0", "c=0"]) };
    std::thread::scope(|scope| {
        let cleaner = scope.spawn(|| {
            for key in ["a", "b", "c"].iter().cycle().take(150) {
                rig.write(keyed(&format!("{key}=1"), 1));
                compact(&rig, 10, Compaction { segment_bytes: 150, ..EAGER });
            }
        });
        while !cleaner.is_finished() {
            let (mut keys, mut next) = (std::collections::HashSet::new(), Offset(0));
            while next < rig.partition.view().high_watermark {
                let bytes = rig.partition.locate(next, EVERYTHING).unwrap().read().unwrap();
                for batch in split(bytes).map(Result::unwrap) {
                    keys.extend(batch.records().map(|it| it.unwrap().key));
                    next = batch.next_offset();
                }
            }
            assert_eq!(keys.len(), 3);
        }
    });
}

#[test]
fn compaction_gives_way_to_a_replay() {
    let rig = log_of(&["a=0", "a"]);
    let replay = rig.partition.replay();
    assert_eq!(compact(&rig, 10, EAGER).len(), 2);
    drop(replay);
    assert_eq!(compact(&rig, 10, EAGER), ["1:a"]);
}

#[test]
fn compaction_that_is_stopped_or_loses_its_topic_at_any_point_leaves_no_file_behind() {
    for checks in 0..8 {
        let (rig, asked) = (log_of(&["a=0", "a=1", "a=2", "b=3"]), Cell::new(0));
        let is_time = || asked.replace(asked.get() + 1) == checks;
        rig.partition.compact(Timestamp(10), SEALED_ONLY, &is_time).unwrap();
        assert_eq!(committed(&rig.partition).len(), 4);
        assert!(!names(&rig.fs, "/data/t-0").iter().any(|name| name.ends_with("cleaned")));
        asked.set(0);
        let delete = || is_time() && rig.store.delete_topic(TOPIC).is_err();
        rig.partition.compact(Timestamp(10), SEALED_ONLY, &delete).unwrap();
        assert!(!names(&rig.fs, "/data").iter().any(|name| name == "t-0"));
    }
}

#[test]
fn damage_is_reported_and_never_rewritten() {
    let rig = log_of(&["a=0", "a=1", "b=2"]);
    compact(&rig, 10, SEALED_ONLY);
    let whole = read_file(&rig.fs, segment(0));
    for at in [7, whole.len() - 2] {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x40;
        write_file(&rig.fs, segment(0), &damaged);
        let outcome = rig.partition.compact(Timestamp(10), EAGER, &|| false);
        assert!(matches!(outcome, Err(StorageError::Damaged { .. })));
        assert_eq!(read_file(&rig.fs, segment(0)), damaged);
    }
}
