//! Decides whether the application kept its promise, from the evidence alone.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use clattering_protocol::Count;

use super::evidence::Evidence;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Promise {
    /// No record is lost
    AtLeastOnce,
    /// No record is lost or repeated
    ExactlyOnce,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no promise is hidden").get_name())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    /// The drill proves nothing, for this reason.
    Incomplete(String),
}

/// Each list has indexes into the evidence's records.
pub struct Verdict {
    pub outcome: Outcome,
    /// These were never processed, and the group's offset is past them.
    pub lost: Vec<usize>,
    pub repeated: Vec<usize>,
    /// Each of these was first processed after a later record of its partition, in the same stream.
    pub out_of_order: Vec<usize>,
}

pub fn judge(evidence: &Evidence, promise: Promise) -> Verdict {
    let records = &evidence.records;
    let (mut lost, unfinished): (Vec<_>, Vec<_>) =
        (0..records.len()).filter(|index| records[*index].first.is_none()).partition(|index| {
            let record = &records[*index];
            evidence.committed.get(&record.partition).is_some_and(|it| *it > record.offset)
        });
    // A copy that was cut short might still have processed them. And if no id has ever shown, the
    // drill is more likely looking in the wrong place.
    let has_seen_any = lost.len() + unfinished.len() < records.len();
    if evidence.was_cut_short || !has_seen_any {
        lost.clear();
    }
    let repeated = Vec::from_iter((0..records.len()).filter(|it| records[*it].times_processed > 1));
    let outcome = if !lost.is_empty() || promise == Promise::ExactlyOnce && !repeated.is_empty() {
        Outcome::Failed
    } else if let Some(trouble) = &evidence.trouble {
        Outcome::Incomplete(trouble.clone())
    } else if evidence.was_cut_short || !has_seen_any || !unfinished.is_empty() {
        let missing = Count(records.iter().filter(|it| it.first.is_none()).count(), "record");
        Outcome::Incomplete(format!("the application did not get to {missing}"))
    } else {
        Outcome::Passed
    };
    Verdict { outcome, lost, repeated, out_of_order: out_of_order(evidence) }
}

fn out_of_order(evidence: &Evidence) -> Vec<usize> {
    // Going from the last record to the first, this has the earliest sighting of any later record.
    let mut earliest = BTreeMap::new();
    let mut late = Vec::new();
    for (index, record) in evidence.records.iter().enumerate().rev() {
        let Some(first) = record.first else { continue };
        let earliest = earliest.entry((record.partition, first.stream)).or_insert(first.sequence);
        if *earliest < first.sequence {
            late.push(index);
        }
        *earliest = first.sequence.min(*earliest);
    }
    late.reverse();
    late
}
