//! Idempotent producers. The rules are those of Apache Kafka 4.4, except for a first batch.

use std::time::Duration;

use clattering_log::*;
use clattering_records::{LeaderEpoch, Offset, Timestamp};

use crate::rig::*;

fn is_out_of_order(outcome: Result<Receipt, Rejection>) -> bool {
    matches!(outcome, Err(Rejection::OutOfOrderSequence { .. }))
}

#[test]
fn the_last_five_batches_are_remembered_across_any_restart() {
    let rig = Rig::new();
    (0..6).for_each(|number| {
        assert_eq!(rig.write(sequenced(0, number * 2, 2)), i64::from(number) * 2)
    });
    let check = |rig: &Rig| {
        (1..6).for_each(|number| {
            assert_eq!(rig.write(sequenced(0, number * 2, 2)), i64::from(number) * 2)
        });
        assert!(is_out_of_order(rig.submit(sequenced(0, 0, 2))), "forgotten");
        assert!(is_out_of_order(rig.submit(sequenced(0, 10, 1))), "not the same batch");
        assert!(is_out_of_order(rig.submit(sequenced(0, 13, 1))), "a gap");
        assert_eq!(rig.partition.view().high_watermark, Offset(12));
    };
    check(&rig);
    check(&rig.after_power_loss());
    check(&Rig::on(rig.stop()));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
    let rig = Rig::new();
    rig.write(sequenced(0, 0, 1));
    assert!(is_out_of_order(rig.submit(sequenced(1, 1, 1))));
    assert_eq!(rig.write(sequenced(1, 0, 1)), 1);
    for sequence in [0, 1] {
        let fenced = rig.submit(sequenced(0, sequence, 1));
        assert!(matches!(fenced, Err(Rejection::InvalidProducerEpoch { .. })));
    }
}

#[test]
fn an_unknown_producer_may_start_anywhere_in_a_written_partition_and_sequences_wrap() {
    let rig = Rig::new();
    let refused = rig.submit(sequenced(3, i32::MAX - 1, 2));
    assert!(matches!(refused, Err(Rejection::UnknownProducer(_))));
    rig.write(batch("no producer"));
    assert_eq!(rig.write(sequenced(3, i32::MAX - 1, 2)), 1);
    assert_eq!(rig.write(sequenced(3, 0, 1)), 3);
}

#[test]
fn a_repeat_gets_the_originals_timestamp() {
    let rig = Rig::new();
    assert_eq!(rig.submit(sequenced(0, 0, 1)).unwrap().log_append_time, Timestamp::NONE);
    assert_eq!(rig.submit(sequenced(0, 0, 1)).unwrap().log_append_time, Timestamp(1));
}

#[test]
fn a_repeat_shares_the_fate_of_its_originals_sync() {
    let rig = Rig::new();
    rig.write(sequenced(0, 0, 1));
    let gate = SyncGate::on(&rig.fs);
    rig.submit(sequenced(0, 1, 1)).unwrap();
    gate.arrival();
    rig.submit(sequenced(0, 2, 1)).unwrap();
    let [published, syncing, queued] = [0, 1, 2].map(|n| rig.submit(sequenced(0, n, 1)).unwrap());
    assert!(matches!(published.outcome(), Some(Ok(()))));
    assert!(syncing.outcome().is_none() && queued.outcome().is_none());
    gate.pass();
    syncing.wait().unwrap();
    gate.arrival();
    gate.fail();
    assert!(queued.wait().is_err());
    assert_eq!(rig.write(sequenced(0, 2, 1)), 2);
    assert_eq!(rig.values().len(), 3);
}

#[test]
fn a_later_batch_cannot_overtake_a_first_one_that_failed() {
    let rig = Rig::new();
    fail(&rig.fs, &[Operation::Write]);
    assert!(rig.submit(sequenced(0, 0, 1)).unwrap().wait().is_err());
    rig.fs.clear_hook();
    assert!(is_out_of_order(rig.submit(sequenced(0, 1, 1))));
    assert_eq!([0, 1].map(|sequence| rig.write(sequenced(0, sequence, 1))), [0, 1]);
}

#[test]
fn an_expired_producer_may_go_on_at_any_sequence() {
    let options = StoreOptions { producer_expiry: Duration::from_secs(3600), ..Default::default() };
    let submit = |rig: &Rig, sequence, minute: i64| {
        rig.partition.submit(Append {
            batch: sequenced(0, sequence, 1),
            leader_epoch: LeaderEpoch(0),
            now: Timestamp(minute * 60_000),
            expect_offset: None,
            roll: Roll { segment_bytes: 1 << 20, segment_age: Duration::MAX },
            guard: None,
        })
    };
    let rig = Rig::with(MemoryFs::default(), options.clone());
    submit(&rig, 0, 1000).unwrap().wait().unwrap();
    assert!(is_out_of_order(submit(&rig, 9, 1050)));
    submit(&rig, 9, 1060).unwrap().wait().unwrap();

    let rig = Rig::with(rig.fs.after_kill(), options);
    assert!(is_out_of_order(submit(&rig, 20, 1070)), "old record timestamps do not age it");
    assert!(submit(&rig, 20, 1130).is_ok());
}

#[test]
fn a_producer_beyond_the_limit_is_refused_until_others_have_expired() {
    let options = StoreOptions { max_producers: 2, ..StoreOptions::default() };
    let rig = Rig::with(MemoryFs::default(), options.clone());
    let other = rig.store.open_partition("t", TOPIC, 1, Role::Data);
    other.submit(append(sequenced(0, 0, 1), 1 << 20)).unwrap().wait().unwrap();
    rig.write(sequenced(0, 0, 1));
    assert!(matches!(rig.submit(transactional(8, 0, "k=v")), Err(Rejection::TooManyProducers(2))));
    rig.write(sequenced(0, 1, 1));
    rig.write(batch("no producer"));
    other
        .apply_retention(clattering_records::Timestamp(0) + options.producer_expiry, KEEP_ALL)
        .unwrap();
    rig.write(transactional(8, 0, "k=v"));
}
