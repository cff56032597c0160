//! Starting on files that a crash or a bad disk has left.

use std::path::Path;

use clattering_log::*;
use clattering_records::{LeaderEpoch, Offset, Timestamp};

use crate::rig::*;

const CHECKPOINT: &str = "/data/t-0/checkpoint";

/// Segment 0 with `a` and `b`, and segment 2 with `c` and `d`.
fn two_segments() -> Rig {
    let rig = Rig { segment_bytes: 2 * batch("a").size() as u64, ..Rig::new() };
    assert_eq!(["a", "b", "c", "d"].map(|value| rig.write(batch(value))), [0, 1, 2, 3]);
    rig
}

#[test]
fn an_unsynced_tail_that_is_torn_at_any_byte_is_cut() {
    let fs = two_segments().stop();
    let synced = read_file(&fs, segment(2));
    let tail =
        [4, 5].map(|offset| batch("e").placed(Offset(offset), LeaderEpoch(0)).to_bytes()).concat();
    let size = tail.len() / 2;
    for kept in 0..tail.len() {
        let fs = fs.after_kill();
        write_file(&fs, segment(2), &[&synced, &tail[..kept]].concat());
        let rig = Rig::on(fs);
        assert_eq!(read_file(&rig.fs, segment(2)).len(), synced.len() + kept / size * size);
        let long = "f".repeat(200);
        rig.write(batch(&long));
        let expected = [&["a", "b", "c", "d", "e"][..4 + kept / size], &[&long]].concat();
        assert_eq!(rig.after_power_loss().values(), expected);
    }
}

#[test]
fn synced_bytes_of_the_last_segment_are_never_cut() {
    let rig = two_segments();
    let whole = read_file(&rig.fs, segment(2));
    let shortened = (0..whole.len()).map(|kept| whole[..kept].to_vec());
    // No checksum covers the leader epoch.
    let flipped = (0..whole.len()).filter(|at| !(12..16).contains(&(at % (whole.len() / 2))));
    for damaged in shortened.chain(flipped.map(|at| with_flip(&whole, at))) {
        let fs = rig.fs.after_kill();
        write_file(&fs, segment(2), &damaged);
        for _ in 0..2 {
            // What the checkpoint covers is left for the scan.
            let found = Rig::on(fs.clone()).partition.scan_from(Offset(2));
            assert!(matches!(found, Err(ReadError::Storage(StorageError::Damaged { .. }))));
            assert_eq!(read_file(&fs, segment(2)), damaged);
        }
    }
}

#[test]
fn a_scan_finds_what_recovery_did_not_read_and_the_partition_goes_on() {
    for base in [0, 2] {
        let fs = two_segments().stop();
        write_file(&fs, segment(base), &with_flip(&read_file(&fs, segment(base)), 65));
        let rig = Rig::on(fs);
        assert!(rig.partition.storage_error().is_none());
        let mut from = Offset(0);
        while let Ok(next) = rig.partition.scan_from(from) {
            from = next.expect("the scan reached the end");
        }
        assert!(
            rig.partition
                .storage_error()
                .unwrap()
                .to_string()
                .contains(segment(base).to_str().unwrap())
        );
        assert_eq!(rig.write(batch("e")), 4);
    }
}

#[test]
fn garbage_after_the_last_batch_is_cut() {
    let fs = two_segments().stop();
    let whole = read_file(&fs, segment(2));
    let mut flipped = batch("e").placed(Offset(4), LeaderEpoch(0)).to_bytes().to_vec();
    let mut far_ahead = flipped.clone();
    *flipped.last_mut().unwrap() ^= 1;
    far_ahead[0] = 1;
    for garbage in
        [vec![0; 4096], vec![0xff; 100], vec![0x7f; 100], whole.clone(), flipped, far_ahead]
    {
        write_file(&fs, segment(2), &[&whole[..], &garbage].concat());
        assert_eq!(Rig::on(fs.clone()).values(), ["a", "b", "c", "d"]);
        assert_eq!(read_file(&fs, segment(2)), whole);
    }
}

#[test]
fn an_empty_last_segment_is_used_and_keeps_the_end_offset() {
    let fs = two_segments().stop();
    write_file(&fs, segment(4), b"");
    let alone = fs.after_kill();
    let rig = Rig { segment_bytes: 1, ..Rig::on(fs) };
    assert_eq!(rig.write(batch("e")), 4);
    assert_eq!(rig.after_power_loss().values(), ["a", "b", "c", "d", "e"]);

    for path in [segment(0), segment(2), CHECKPOINT.into()] {
        alone.remove_file(&path).unwrap();
    }
    let view = Rig::on(Rig::on(alone).stop()).partition.view();
    assert_eq!((view.log_start, view.high_watermark), (Offset(4), Offset(4)));
}

#[test]
fn sealed_segments_are_not_read_after_a_crash_and_none_after_a_clean_stop() {
    let rig = two_segments();
    for (fs, expected) in [(rig.fs.after_kill(), vec![segment(2)]), (rig.stop(), vec![])] {
        let reads = trace(&fs, Operation::Read);
        assert_eq!(Rig::on(fs).partition.view().high_watermark, Offset(4));
        assert_eq!(reads(), expected);
    }
}

#[test]
fn a_damaged_checkpoint_is_ignored() {
    let fs = two_segments().stop();
    let saved = read_file(&fs, CHECKPOINT);
    for at in 0..saved.len() {
        let mut damaged = saved.clone();
        damaged[at] ^= 0x10;
        write_file(&fs, CHECKPOINT, &damaged);
        assert_eq!(Rig::on(fs.clone()).values(), ["a", "b", "c", "d"]);
    }
}

#[test]
fn a_checkpoint_of_another_version_is_refused_and_kept() {
    let (fs, foreign) = (two_segments().stop(), append_checksum(b"CLTCKP99".into()));
    write_file(&fs, CHECKPOINT, &foreign);
    let rig = Rig::on(fs);
    assert!(rig.partition.storage_error().unwrap().to_string().contains("another version"));
    assert_eq!(read_file(&rig.stop(), CHECKPOINT), foreign);
}

#[test]
fn damage_to_a_sealed_segment_takes_only_that_partition_offline_and_cuts_nothing() {
    let intact = two_segments().stop();
    let whole = read_file(&intact, segment(0));
    let damages: [&dyn Fn(&MemoryFs); 4] = [
        &|fs| write_file(fs, segment(0), &whole[..whole.len() / 2]),
        &|fs| fs.remove_file(&segment(0)).unwrap(),
        &|fs| fs.remove_file(Path::new("/data/t-0/partition.metadata")).unwrap(),
        &|fs| {
            fs.remove_file(Path::new(CHECKPOINT)).unwrap();
            write_file(fs, segment(0), &[&whole[..whole.len() - 1], b"x"].concat());
        },
    ];
    for damage in damages {
        let fs = intact.after_kill();
        damage(&fs);
        let contents = || {
            names(&fs, "/data/t-0")
                .into_iter()
                .map(|name| read_file(&fs, format!("/data/t-0/{name}")))
                .collect::<Vec<_>>()
        };
        let before = contents();
        let rig = Rig::on(fs.clone());
        assert!(matches!(rig.partition.offline_reason(), Some(StorageError::Damaged { .. })));
        assert!(matches!(rig.submit(batch("e")), Err(Rejection::Storage(_))));
        assert!(matches!(rig.partition.locate(Offset(0), EVERYTHING), Err(ReadError::Storage(_))));
        assert!(rig.partition.find_timestamp(Timestamp(0)).is_err());
        assert!(rig.partition.replay().next().unwrap().is_err());
        let other = rig.store.open_partition("t", TOPIC, 1, Role::Data);
        other.submit(append(batch("v"), 1)).unwrap().wait().unwrap();
        rig.stop();
        assert_eq!(contents(), before);
    }
}

#[test]
fn a_replay_stops_with_an_error_at_a_batch_that_has_rotted() {
    let fs = two_segments().stop();
    let whole = read_file(&fs, segment(0));
    write_file(&fs, segment(0), &[&whole[..whole.len() - 1], b"x"].concat());
    assert!(Rig::on(fs).partition.replay().map(|batch| batch.is_ok()).eq([true, false]));
}

#[test]
fn a_read_error_in_recovery_is_not_taken_for_a_torn_tail() {
    let fs = two_segments().fs.after_kill();
    fs.set_hook(|operation, path| match operation == Operation::Read && is_segment(path) {
        true => Err(std::io::Error::other("bad sector")),
        false => Ok(()),
    });
    assert!(matches!(
        Rig::on(fs.clone()).partition.offline_reason(),
        Some(StorageError::Io { .. })
    ));
    fs.clear_hook();
    assert_eq!(Rig::on(fs).values().len(), 4);
}

#[test]
fn a_store_starts_and_stops_on_a_full_disk() {
    let fs = two_segments().fs.after_kill();
    write_file(&fs, segment(4), b"torn");
    fail(&fs, &[Operation::Write, Operation::Create, Operation::CreateDir]);
    let rig = Rig::on(fs);
    assert_eq!(rig.values(), ["a", "b", "c", "d"]);
    rig.stop();
}
