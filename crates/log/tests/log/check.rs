//! Checking and repairing a stopped directory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use clattering_log::*;
use clattering_records::{BatchHeader, Offset, Timestamp, split};

use crate::rig::*;

const VALUES: [&str; 6] = ["0", "1", "2", "3", "4", "5"];

/// Segments 0 and 3, of three batches each.
fn two_segments() -> Rig {
    let rig = Rig { segment_bytes: 3 * batch("0").size() as u64, ..Rig::new() };
    VALUES.iter().for_each(|value| _ = rig.write(batch(value)));
    rig
}

fn remedies(fs: &MemoryFs, repairs: bool) -> Vec<Remedy> {
    let dir = DataDir::open_existing(Arc::new(fs.clone()), Path::new("/data")).unwrap();
    check(&dir, repairs).unwrap().findings.into_iter().map(|it| it.remedy).collect()
}

fn contents(fs: &MemoryFs) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| (name.clone(), read_file(fs, format!("/data/t-0/{name}")));
    names(fs, "/data/t-0").into_iter().map(read).collect()
}

/// Each record still has the offset that its value names, and none of those is used again.
#[track_caller]
fn assert_serves(fs: &MemoryFs, expected: &[&str]) {
    let fs = fs.after_power_loss(|unsynced| unsynced);
    assert_eq!(remedies(&fs, false), []);
    let rig = Rig::on(fs);
    assert_eq!(rig.values(), expected);
    let records = rig.partition.replay().flat_map(|batch| batch.unwrap().records());
    assert!(records.map(|it| it.unwrap().offset.to_string()).eq(rig.values()));
    // If the last record is lost, nothing says for certain that it was the last.
    let skipped = if expected.last() == VALUES.last() { 0 } else { 1_000_000_000 };
    assert_eq!(rig.write(batch("6")), 6 + skipped);
}

#[test]
fn a_flip_in_any_byte_is_found_and_costs_only_its_batch_which_is_kept() {
    let (rig, size) = (two_segments(), batch("0").size());
    for intact in [rig.fs.after_kill(), rig.stop()] {
        assert_eq!(remedies(&intact, true), []);
        // No checksum covers the leader epoch.
        for at in (0..6 * size).filter(|at| !(12..16).contains(&(at % size))) {
            let (fs, lost, path) =
                (intact.after_kill(), at / size, segment((at / size / 3 * 3) as i64));
            let damaged = with_flip(&read_file(&fs, &path), at % (3 * size));
            write_file(&fs, &path, &damaged);
            let before = contents(&fs);
            assert_eq!(remedies(&fs, false), [Remedy::NeedsRepair], "byte {at}");
            assert_eq!(contents(&fs), before);

            let [Remedy::Repaired(Some(kept))] = &remedies(&fs, true)[..] else {
                panic!("byte {at}")
            };
            assert_eq!(read_file(&fs, kept), damaged[lost % 3 * size..][..size], "byte {at}");
            assert_serves(&fs, &[&VALUES[..lost], &VALUES[lost + 1..]].concat());
        }
    }
}

#[test]
fn a_segment_that_is_missing_or_short_is_given_up() {
    let (rig, size) = (two_segments(), batch("0").size());
    for intact in [rig.fs.after_kill(), rig.stop()] {
        for (base, kept) in [(0, None), (3, None), (0, Some(1)), (3, Some(1)), (3, Some(0))] {
            let fs = intact.after_kill();
            match kept {
                Some(count) => {
                    write_file(&fs, segment(base), &read_file(&fs, segment(base))[..count * size])
                }
                None => fs.remove_file(&segment(base)).unwrap(),
            }
            assert!(Rig::on(fs.clone()).partition.offline_reason().is_some());
            assert_eq!(remedies(&fs, true), [Remedy::Repaired(None)]);
            let base = base as usize;
            assert_serves(
                &fs,
                &[&VALUES[..base + kept.unwrap_or(0)], &VALUES[base + 3..]].concat(),
            );
        }
    }
}

#[test]
fn a_repair_that_a_power_loss_cuts_short_can_be_run_again() {
    let fs = two_segments().stop();
    for base in [0, 3] {
        write_file(&fs, segment(base), &with_flip(&read_file(&fs, segment(base)), 100));
    }
    let fs = fs.after_power_loss(|unsynced| unsynced);
    let images = Arc::new(Mutex::new(Vec::new()));
    let (taken, imaged) = (images.clone(), fs.clone());
    fs.set_hook(move |_, _| {
        taken.lock().unwrap().push(imaged.after_kill());
        Ok(())
    });
    remedies(&fs, true);
    fs.clear_hook();
    let mut rng = fastrand::Rng::with_seed(1);
    for image in images.lock().unwrap().iter().flat_map(|image| [image; 5]) {
        let fs = image.after_disorderly_power_loss(|bound| rng.usize(..bound));
        remedies(&fs, true);
        assert_serves(&fs, &["0", "2", "3", "5"]);
        assert_eq!(
            contents(&fs)
                .iter()
                .filter(|(name, it)| name.ends_with("removed") && it.len() == batch("0").size())
                .count(),
            2
        );
    }
}

#[test]
fn a_torn_tail_and_the_gaps_of_compaction_are_no_damage() {
    let rig = Rig { segment_bytes: 1, ..Rig::new() };
    ["a=1", "b=1", "a=2", "c=1", "c=2"].iter().for_each(|it| _ = rig.write(keyed(it, 1)));
    rig.partition.compact(Timestamp(9), EAGER, &|| false).unwrap();
    let fs = rig.stop();
    assert_eq!(remedies(&fs, false), []);
    write_file(&fs, segment(5), b"torn");
    assert_eq!(remedies(&fs, true), [Remedy::NextStart]);
}

#[test]
fn segments_without_an_owner_are_reported_and_left() {
    let fs = two_segments().stop();
    fs.remove_file(Path::new("/data/t-0/partition.metadata")).unwrap();
    assert_eq!(remedies(&fs, true), [Remedy::None]);
    segment_bases(&fs).into_iter().for_each(|base| fs.remove_file(&segment(base)).unwrap());
    assert_eq!(remedies(&fs, true), [Remedy::None]);
    assert_eq!(segment_bases(&fs), []);
}

#[test]
fn no_read_returns_a_damaged_batch_or_skips_it() {
    let (rig, size) = (Rig::new(), batch("0").size());
    VALUES.iter().for_each(|value| _ = rig.write(batch(value)));
    let intact = rig.stop();
    let whole = read_file(&intact, segment(0));
    for (at, bit) in (0..size).flat_map(|at| [(at, 1), (at, 0x80)]) {
        let (fs, mut damaged) = (intact.after_kill(), whole.clone());
        damaged[2 * size + at] ^= bit;
        write_file(&fs, segment(0), &damaged);
        let partition = Rig::on(fs);
        let partition = &partition.partition;
        let limit = ReadLimit { max_bytes: 4 * size + 10, at_least_one: true };
        let read = |from| {
            partition.locate(Offset(from), limit).map(|it| it.cut_at_the_limit().read().unwrap())
        };
        // No checksum covers the leader epoch, but the partition knows its right value.
        if (12..16).contains(&at) {
            assert_eq!(read(0).unwrap(), whole[..4 * size + 10], "byte {at}");
            assert!(partition.extent(&partition.locate(Offset(0), limit).unwrap()).is_none());
            continue;
        }
        let sent = read(0).unwrap();
        assert_eq!(sent[..2 * size], whole[..2 * size], "byte {at}");
        // A batch whose length has grown beyond the limit is cut, and no client decodes a cut batch.
        let rest = &sent[2 * size..];
        assert!(
            rest.is_empty() || BatchHeader::parse(rest).unwrap().size() > rest.len(),
            "byte {at}"
        );
        assert!(matches!(read(2), Err(ReadError::Storage(_))), "byte {at}");
        assert!(partition.storage_error().is_some(), "byte {at}");
        assert!(partition.scan_from(Offset(0)).is_err(), "byte {at}");
        if at >= 61 {
            assert_eq!(split(read(3).unwrap()).count(), 3, "byte {at}");
        }
    }
}
