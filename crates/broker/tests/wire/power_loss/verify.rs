//! Starts a broker on what a power loss has left, and compares it with what the client knew.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;
use std::sync::{Arc, Mutex};

use clattering_log::{DataDir, MemoryFs, Remedy, check};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};
use fastrand::Rng;

use super::workload::{
    Expected, JOURNAL_BYTES, KEPT_BY_RETENTION, SETTINGS, State, last_plain_write, write,
};
use super::{CrashPoint, changes_the_disk};
use crate::support::TestBroker;
use crate::transactions::{Writer, committed_values, stable_offset};

#[derive(Debug, PartialEq)]
struct Seen {
    plain: [Vec<String>; 3],
    table: BTreeMap<String, String>,
    /// The offset of the first record in `aging`, and the values from there on.
    aging: (usize, Vec<String>),
    commit: Option<i64>,
    transacted: (Vec<String>, Option<i64>),
    extra_topics: BTreeSet<String>,
}

pub(super) fn survives(crash_point: &CrashPoint, rng: &mut Rng) {
    // Some power losses come while the broker recovers from a kill, or from an earlier power loss.
    let disk = match rng.u8(..6) {
        0 if !crash_point.needs_reboot => {
            midway_through_a_start(crash_point.disk.after_kill(), rng)
        }
        1 => midway_through_a_start(lose_power(&crash_point.disk, rng), rng),
        _ => crash_point.disk.clone(),
    };
    let disk = lose_power(&disk, rng);
    let dir = DataDir::open_existing(Arc::new(disk.clone()), Path::new("data")).unwrap();
    let findings = check(&dir, false).unwrap().findings;
    assert!(findings.iter().all(|it| it.remedy == Remedy::NextStart), "{findings:?}");
    drop(dir);

    let broker = start(disk);
    let mut seen = read_state(&broker);
    compare(&seen, &crash_point.expected);
    let attempted = &crash_point.expected.attempted.plain;
    if !attempted.is_empty() {
        write(&mut broker.connect(), &last_plain_write(&crash_point.expected)).unwrap();
        seen.plain.fill(attempted.clone());
    }
    // What the broker has shown survives a second power loss, and a retried batch is stored once.
    assert!(read_state(&start(lose_power(&broker.disk, rng))) == seen, "a second loss changed it");
}

fn lose_power(disk: &MemoryFs, rng: &mut Rng) -> MemoryFs {
    match rng.u8(..4) {
        0 => disk.after_power_loss(|_| 0),
        _ => disk.after_disorderly_power_loss(|bound| rng.usize(..bound)),
    }
}

fn start(disk: MemoryFs) -> TestBroker {
    TestBroker::start_on(disk, TestBroker::settings(&SETTINGS), JOURNAL_BYTES)
}

fn midway_through_a_start(disk: MemoryFs, rng: &mut Rng) -> MemoryFs {
    let images = Arc::new(Mutex::new(vec![disk.after_kill()]));
    let (taken, imaged) = (images.clone(), disk.clone());
    disk.set_hook(move |operation, _| {
        taken.lock().unwrap().extend(changes_the_disk(operation).then(|| imaged.after_kill()));
        Ok(())
    });
    drop(start(disk.clone()));
    disk.clear_hook();
    let images = images.lock().unwrap();
    images[rng.usize(..images.len())].clone()
}

fn read_state(broker: &TestBroker) -> Seen {
    let topics = broker.control().topics();
    let troubles = topics.iter().flat_map(|it| &it.partitions).filter_map(|it| it.trouble.as_ref());
    assert_eq!(troubles.map(ToString::to_string).next(), None);
    assert!(["plain", "aging", "table"].iter().all(|it| broker.control().topic(it).is_ok()));
    let connection = &mut broker.connect();
    // This ends the transaction that was open.
    Writer::start(connection, "x", false);
    let start = connection.call(6, &list_offsets("aging", -2)).topics[0].partitions[0].offset;
    let offset = eventually("the transaction's end", || stable_offset(connection).ok());
    let names = topics.iter().map(|it| it.metadata.name.to_string());
    Seen {
        plain: [0, 1, 2].map(|index| connection.read("plain", index)),
        table: table(connection),
        aging: (
            start as usize,
            connection.fetch_from("aging", 0, start, 0).iter().flat_map(values).collect(),
        ),
        commit: Some(connection.committed("alone", "plain")).filter(|it| *it >= 0),
        transacted: (committed_values(connection), Some(offset).filter(|it| *it >= 0)),
        extra_topics: names.filter(|name| name.starts_with("extra")).collect(),
    }
}

fn table(connection: &mut Connection) -> BTreeMap<String, String> {
    let text = |bytes: bytes::Bytes| String::from_utf8(bytes.into()).unwrap();
    let mut table = BTreeMap::new();
    for record in
        connection.fetch_all("table", 0, 0).iter().flat_map(batches).flat_map(|it| it.records())
    {
        let record = record.unwrap();
        match (text(record.key.unwrap()), record.value) {
            (key, Some(value)) => table.insert(key, text(value)),
            (key, None) => table.remove(&key),
        };
    }
    table
}

fn compare(seen: &Seen, expected: &Expected) {
    #[track_caller]
    fn either<T: PartialEq + Debug>(seen: &T, expected: &Expected, part: fn(&State) -> &T) {
        let (before, after) = (part(&expected.acknowledged), part(&expected.attempted));
        assert!(seen == before || seen == after, "found {seen:.8?} in place of {after:.8?}");
    }
    seen.plain.iter().for_each(|partition| either(partition, expected, |it| &it.plain));
    either(&seen.table, expected, |it| &it.table);
    either(&seen.commit, expected, |it| &it.commit);
    either(&seen.transacted, expected, |it| &it.transacted);
    either(&seen.extra_topics, expected, |it| &it.extra_topics);

    let (start, kept) = &seen.aging;
    either(&[&expected.attempted.aging[..*start], kept].concat(), expected, |it| &it.aging);
    assert!(*start >= expected.acknowledged.deleted_below, "deleted records are back");
    assert!(*start <= expected.attempted.deleted_below || kept.len() >= KEPT_BY_RETENTION);
}
