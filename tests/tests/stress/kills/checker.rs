//! Compares what clients were told with what a `read_committed` reader finds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use clattering_tests::Record;

use super::load::{History, Place};

fn place(record: &Record) -> Place {
    (record.partition, record.offset)
}

/// Describes the first fault. `log` must be sorted by partition and offset.
fn fault(history: &History, log: &[Record]) -> Option<String> {
    let aborted: BTreeSet<_> = history.aborted.iter().map(String::as_str).collect();
    let (mut found, mut latest) = (HashMap::new(), HashMap::new());
    for record in log {
        let key = record.key.as_deref().unwrap();
        let stream = (record.partition, key.split_once(' ').unwrap().0);
        let faults = [
            ("aborted", aborted.contains(key)),
            ("altered", record.value != Some(key.repeat(8))),
            ("repeated", found.insert(key, place(record)).is_some()),
            ("reordered", latest.insert(stream, key) > Some(key)),
        ];
        if let Some((fault, _)) = faults.iter().find(|it| it.1) {
            return Some(format!("{fault}: {key} at {:?}", place(record)));
        }
    }
    for (key, acknowledged) in &history.acknowledged {
        match found.remove(key.as_str()) {
            None => return Some(format!("lost: {key} at {acknowledged:?}")),
            Some(actual) if actual != *acknowledged => {
                return Some(format!("moved: {key} from {acknowledged:?} to {actual:?}"));
            }
            Some(_) => {}
        }
    }
    found.keys().next().map(|key| format!("never acknowledged: {key}"))
}

pub fn check_log(history: &History, log: &[Record]) {
    assert_eq!(fault(history, log), None);
}

pub fn check_that_it_can_fail(history: &History, log: &[Record]) {
    let corrupt = |corrupt: &dyn Fn(&mut Vec<Record>)| {
        let mut log = log.to_vec();
        corrupt(&mut log);
        fault(history, &log).unwrap().split_once(':').unwrap().0.to_owned()
    };
    assert_eq!(corrupt(&|log| drop(log.remove(7))), "lost");
    assert_eq!(corrupt(&|log| log.insert(7, log[7].clone())), "repeated");
    assert_eq!(corrupt(&|log| log.reverse()), "reordered");
    assert_eq!(corrupt(&|log| log.iter_mut().for_each(|it| it.offset += 1)), "moved");
    assert_eq!(corrupt(&|log| log[7].key = Some(history.aborted[0].clone())), "aborted");
}

/// Checks that each record that a group read is in the log at the same offset. Returns how many
/// distinct records the group read.
pub fn check_reads(log: &[Record], reads: &[Record]) -> usize {
    let stored: BTreeMap<_, _> = log.iter().map(|record| (place(record), record)).collect();
    for read in reads {
        assert_eq!(stored.get(&place(read)), Some(&read), "a member read what is not in the log");
    }
    reads.iter().map(place).collect::<BTreeSet<_>>().len()
}
