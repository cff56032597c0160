//! Reads that the model does not cover: bounds, gaps, epochs, races and real files.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::*;
use clattering_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp, split};

use crate::rig::*;

fn base_offsets(partition: &Partition, from: i64, limit: ReadLimit) -> Vec<i64> {
    let bytes = partition.locate(Offset(from), limit).unwrap().read().unwrap();
    split(bytes).map(|batch| batch.unwrap().base_offset().0).collect()
}

#[test]
fn only_offsets_from_the_start_to_the_end_can_be_read() {
    let rig = Rig::new();
    rig.write(batch("a"));
    assert!(base_offsets(&rig.partition, 1, EVERYTHING).is_empty());
    for offset in [i64::MIN, -1, 2, i64::MAX] {
        let outcome = rig.partition.locate(Offset(offset), EVERYTHING);
        assert!(
            matches!(outcome, Err(ReadError::OffsetOutOfRange(view)) if view == rig.partition.view())
        );
    }
}

#[test]
fn reads_carry_on_across_gaps_and_empty_segments() {
    let rig = Rig::new();
    rig.write(batch("replaced below"));
    let fs = rig.fs.after_kill();
    let at = |offset| batch("v").placed(Offset(offset), LeaderEpoch(0)).to_bytes();
    write_file(&fs, segment(0), &[at(2), at(5)].concat());
    write_file(&fs, segment(10), b"");
    write_file(&fs, segment(20), &at(20));
    let rig = Rig::on(fs);
    assert_eq!(base_offsets(&rig.partition, 0, EVERYTHING), [2, 5]);
    assert_eq!(base_offsets(&rig.partition, 3, EVERYTHING), [5]);
    assert_eq!(
        base_offsets(&rig.partition, 6, ReadLimit { max_bytes: 0, at_least_one: true }),
        [20]
    );
    assert_eq!(rig.values().len(), 3);
}

#[test]
fn one_read_ends_with_its_segment() {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    (0..40).for_each(|offset| assert_eq!(rig.write(batch("v")), offset));
    assert_eq!(base_offsets(&rig.partition, 0, EVERYTHING), [0]);
    assert_eq!(rig.values().len(), 40);
}

#[test]
fn the_index_spares_a_read_from_walking_the_segment() {
    let rig = Rig { segment_bytes: 1 << 20, ..Rig::new() };
    (0..1500).for_each(|_| drop(rig.submit(batch(&"v".repeat(1000))).unwrap()));
    let fs = rig.stop();
    let index = segment(0).with_extension("idx");
    let saved = read_file(&fs, &index);
    let reads_to_find = |offset| {
        let rig = Rig::on(fs.clone());
        let reads = trace(&fs, Operation::Read);
        let one = ReadLimit { max_bytes: 1, at_least_one: true };
        assert_eq!(base_offsets(&rig.partition, offset, one), [offset]);
        reads().len()
    };
    assert!(reads_to_find(900) < 10 && reads_to_find(1499) < 10);

    for damaged in
        [&[][..], &saved[..saved.len() - 1], &[&saved[..60], &[9], &saved[61..]].concat()]
    {
        write_file(&fs, &index, damaged);
        reads_to_find(900);
        assert_eq!(read_file(&fs, &index), saved, "it is rebuilt");
    }
}

#[test]
fn the_max_timestamp_of_records_without_one_is_the_first_record() {
    let rig = Rig::new();
    assert_eq!(rig.partition.find_max_timestamp().unwrap(), None);
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp::NONE, None, None);
    rig.write(builder.build());
    let found = rig.partition.find_max_timestamp().unwrap().unwrap();
    assert_eq!((found.offset, found.timestamp), (Offset(0), Timestamp::NONE));
}

#[test]
fn each_epoch_ends_where_the_next_begins() {
    let rig = Rig::new();
    let end_of = |rig: &Rig, asked, current| {
        let end = rig.partition.end_of_epoch(LeaderEpoch(asked), LeaderEpoch(current));
        end.map(|(epoch, offset)| (epoch.0, offset.0))
    };
    assert_eq!(end_of(&rig, 0, 0), Some((0, 0)));
    for epoch in [2, 2, 5] {
        let command = Append {
            batch: batch("v"),
            leader_epoch: LeaderEpoch(epoch),
            now: Timestamp(0),
            expect_offset: None,
            roll: Roll { segment_bytes: 1 << 20, segment_age: Duration::MAX },
            guard: None,
        };
        rig.partition.submit(command).unwrap().wait().unwrap();
    }
    for rig in [rig.after_power_loss(), Rig::on(rig.stop())] {
        assert_eq!(
            [-1, 1, 2, 4, 5, 6, 7, 8].map(|asked| end_of(&rig, asked, 7)),
            [
                None,
                Some((1, 0)),
                Some((2, 2)),
                Some((2, 2)),
                Some((5, 3)),
                Some((5, 3)),
                Some((7, 3)),
                None
            ]
        );
        assert_eq!(
            [0, 1, 2, 3].map(|offset| rig.partition.epoch_at(Offset(offset)).unwrap().0),
            [2, 2, 5, 5]
        );
    }
}

#[test]
fn readers_racing_writers_on_real_files_see_every_batch_in_order() {
    const BATCHES: i64 = 3000;
    let temp = tempfile::tempdir().unwrap();
    let open = || {
        let dir = DataDir::open(Arc::new(DiskFs::DURABLE), temp.path(), &SINGLE, || "id".into());
        let options = StoreOptions { max_open_files: 2, ..StoreOptions::default() };
        let store = Store::open(dir.unwrap(), options).unwrap();
        let partition = store.open_partition("t", TOPIC, 0, Role::Data);
        (store, partition)
    };
    let (store, partition) = open();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                for _ in 0..BATCHES / 2 {
                    partition.submit(append(batch(&"v".repeat(50)), 100_000)).unwrap();
                }
            });
            scope.spawn(|| {
                let mut next = 0;
                while next < BATCHES {
                    let limit = ReadLimit { max_bytes: 40_000, at_least_one: true };
                    for offset in base_offsets(&partition, next, limit) {
                        assert_eq!(offset, next);
                        next += 1;
                    }
                    std::thread::yield_now();
                }
            });
        }
    });
    drop(store);
    assert_eq!(values(&open().1).len(), BATCHES as usize);
}
