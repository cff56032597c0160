//! The sequence at which a producer may start in a partition that does not know it.

use std::path::Path;
use std::time::Duration;

use clattering_log::*;
use clattering_records::*;

use crate::rig::*;

const CHECKPOINT: &str = "/data/t-0/checkpoint";
const A_WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Starts as a broker does, once one node has claimed the ids from 0 and another those from 1,000.
fn start(fs: MemoryFs) -> Rig {
    start_with(fs, without_journal())
}

fn start_with(fs: MemoryFs, options: StoreOptions) -> Rig {
    let store = open_store(&fs, options);
    store.producer_history().note_issued(ProducerId(2000));
    store.producer_history().mark_incomplete();
    let partition = store.open_partition("t", TOPIC, 0, Role::Data);
    Rig { fs, store, partition, segment_bytes: 1 }
}

fn from_producer(id: i64, base_sequence: i32) -> Batch {
    let producer = Producer { id: ProducerId(id), epoch: ProducerEpoch(0), base_sequence };
    let mut builder = BatchBuilder::new(Codec::None).producer(producer);
    builder.push(Timestamp(1), None, Some(b"v"));
    builder.build()
}

fn may_start_anywhere(rig: &Rig, id: i64) -> bool {
    match rig.submit(from_producer(id, 5)) {
        Ok(receipt) => receipt.wait().is_ok(),
        Err(Rejection::OutOfOrderSequence { expected: 0, .. }) => false,
        Err(other) => panic!("{other}"),
    }
}

/// The producers `ids` have each written a batch and have expired, and a later batch has followed.
fn with_expired(ids: impl IntoIterator<Item = i64>) -> Rig {
    let rig = start(MemoryFs::default());
    ids.into_iter().for_each(|id| _ = rig.write(from_producer(id, 0)));
    rig.partition.apply_retention(Timestamp(0) + A_WEEK, KEEP_ALL).unwrap();
    rig.write(batch("later"));
    rig
}

#[test]
fn a_restart_does_not_let_a_first_batch_be_overtaken() {
    let rig = start(MemoryFs::default());
    rig.write(from_producer(1000, 0));
    for fs in [rig.fs.after_power_loss(|_| 0), rig.stop()] {
        assert!(!may_start_anywhere(&start(fs), 7));
    }
}

#[test]
fn only_the_expired_producer_may_start_anywhere_and_restarts_and_copies_know_it() {
    let rig = with_expired([1005]);
    let copy = start(MemoryFs::default());
    let description = rig.partition.describe_for_copy();
    let staged = copy.partition.stage(&description).unwrap();
    for &it in &description.segments {
        staged.write(it, 0, &rig.partition.read_segment(it, 0, it.size).unwrap().unwrap()).unwrap();
    }
    staged.install().unwrap();
    for rig in [start(with_expired([1005]).stop()), copy, rig] {
        assert_eq!(
            [7, 1004, 1006, 1005].map(|id| may_start_anywhere(&rig, id)),
            [false, false, false, true]
        );
    }
}

#[test]
fn many_expired_producers_take_bounded_room_and_none_is_refused() {
    let ids = || (0..300).map(|it| 1000 + it * 3);
    let size =
        |ids: &mut dyn Iterator<Item = i64>| read_file(&with_expired(ids).stop(), CHECKPOINT).len();
    assert!(size(&mut ids()) - size(&mut (1000..1300)) <= 1024);
    let rig = with_expired(ids().chain([3]));
    assert!(!may_start_anywhere(&rig, 7));
    assert!(ids().all(|id| may_start_anywhere(&rig, id)));
}

#[test]
fn a_partition_that_cannot_know_whom_it_forgot_refuses_only_newer_producers() {
    let rig = with_expired([1005]);
    rig.partition.delete_records(Offset(1)).unwrap();
    rig.partition.apply_retention(Timestamp(0), KEEP_ALL).unwrap();
    let stopped = rig.stop();
    let (without_checkpoint, of_format_1) = (stopped.after_kill(), stopped.after_kill());
    without_checkpoint.remove_file(Path::new(CHECKPOINT)).unwrap();
    // The first release ended its checkpoint before the count and the one range of forgotten ids.
    let checkpoint = read_file(&stopped, CHECKPOINT);
    write_file(
        &of_format_1,
        CHECKPOINT,
        &append_checksum(checkpoint[..checkpoint.len() - 28].to_vec()),
    );
    let unsynced = start_with(stopped, without_flush());
    for rig in [start(without_checkpoint), start(of_format_1), unsynced] {
        rig.store.producer_history().note_issued(ProducerId(3000));
        assert_eq!([7, 1005, 2000].map(|id| may_start_anywhere(&rig, id)), [true, true, false]);
    }
}
