//! The last stable offset, the aborted transactions and the guard against late writes.

use std::path::Path;

use clattering_log::*;
use clattering_records::*;

use crate::consumer::committed;
use crate::rig::*;

fn aborted(rig: &Rig, from: i64, to: i64) -> Vec<(i64, i64)> {
    let found = rig.partition.aborted_in(Offset(from)..Offset(to));
    found.iter().map(|it| (it.producer.0, it.first_offset.0)).collect()
}

fn guarded(rig: &Rig, batch: Batch, guard: TransactionGuard) -> Result<Receipt, Rejection> {
    let Append { batch, leader_epoch, now, expect_offset, roll, .. } = append(batch, 1000);
    let guard = Some(guard);
    rig.partition.submit(Append { batch, leader_epoch, now, expect_offset, roll, guard })
}

#[test]
fn the_last_stable_offset_is_an_exclusive_bound_that_the_oldest_transaction_holds() {
    let rig = Rig::new();
    rig.write(keyed("a=0", 1));
    rig.write(transactional(1, 0, "b=1"));
    rig.write(transactional(2, 0, "c=2"));
    rig.write(marker(2, true));
    let view = rig.partition.view();
    assert_eq!(
        (view.last_stable, view.stable_position),
        (Offset(1), keyed("a=0", 1).size() as u64)
    );
    assert_eq!(committed(&rig.partition), ["0:a=0"]);
    let limit = ReadLimit { max_bytes: usize::MAX, at_least_one: true };
    for from in 1..=4 {
        let located = rig.partition.locate_committed(Offset(from), limit).unwrap();
        assert_eq!((located.size(), located.position), (0, view.stable_position));
    }
    rig.write(marker(1, true));
    assert_eq!(committed(&rig.partition), ["0:a=0", "1:b=1", "2:c=2"]);
}

#[test]
fn a_marker_moves_the_last_stable_offset_only_once_it_is_durable() {
    let rig = Rig::new();
    rig.write(transactional(1, 0, "a=0"));
    let gate = SyncGate::on(&rig.fs);
    let receipt = rig.submit(marker(1, false)).unwrap();
    gate.arrival();
    assert_eq!(rig.partition.view().last_stable, Offset(0));
    gate.fail();
    assert!(receipt.wait().is_err());
    assert_eq!((rig.partition.view().last_stable, aborted(&rig, 0, 2)), (Offset(0), vec![]));
    rig.write(marker(1, true));
    assert_eq!(committed(&rig.partition), ["0:a=0"]);
}

#[test]
fn open_and_aborted_transactions_are_recovered_with_and_without_a_checkpoint() {
    let rig = Rig { segment_bytes: 200, ..Rig::new() };
    rig.write(transactional(1, 0, "a=0"));
    rig.write(transactional(2, 0, "b=1"));
    rig.write(marker(2, false));
    rig.write(transactional(2, 1, "b=3"));
    rig.write(marker(2, true));
    rig.write(marker(1, false));
    rig.write(marker(1, false));
    rig.write(transactional(3, 0, "c=7"));
    let (view, producers) = (rig.partition.view(), rig.partition.active_producers());
    let check = |rig: &Rig| {
        assert_eq!((rig.partition.view(), view.last_stable), (view, Offset(7)));
        assert_eq!(rig.partition.active_producers(), producers);
        assert_eq!(aborted(rig, 0, 1), [(1, 0)]);
        assert_eq!(aborted(rig, 0, 7), [(2, 1), (1, 0)]);
        assert_eq!(aborted(rig, 3, 4), [(1, 0)]);
        assert_eq!(aborted(rig, 6, 7), []);
        assert_eq!(committed(&rig.partition), ["3:b=3"]);
    };
    check(&rig);
    check(&rig.after_power_loss());
    let fs = rig.stop();
    check(&Rig::on(fs.after_kill()));
    fs.remove_file(Path::new("/data/t-0/checkpoint")).unwrap();
    check(&Rig::on(fs));
}

#[test]
fn a_write_is_refused_if_a_marker_has_come_since_its_guard_was_taken() {
    let rig = Rig::new();
    let guard = || rig.partition.transaction_guard(ProducerId(1), ProducerEpoch(0));
    let stale = guard();
    assert!(!stale.is_open);
    rig.write(marker(1, false));
    let late = guarded(&rig, transactional(1, 0, "a=0"), stale);
    assert!(matches!(late, Err(Rejection::TransactionEnded(ProducerId(1)))));
    guarded(&rig, transactional(1, 0, "a=0"), guard()).unwrap().wait().unwrap();
    assert!(guard().is_open);
}

#[test]
fn an_open_transaction_refuses_plain_writes_and_an_old_coordinators_marker() {
    let rig = Rig::new();
    rig.write(marker(7, true));
    rig.write(transactional(7, 0, "a=0"));
    assert!(matches!(rig.submit(sequenced(0, 1, 1)), Err(Rejection::OutsideTransaction(_))));
    let old = Marker { coordinator_epoch: 0, ..marker(7, true).marker().unwrap() };
    let fenced = rig.submit(old.to_batch(Timestamp(1)));
    assert!(matches!(fenced, Err(Rejection::CoordinatorFenced { sent: 0, current: 1 })));
}
