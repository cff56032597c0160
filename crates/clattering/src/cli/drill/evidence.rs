//! What a drill has seen. Each time counts from the start of the drill.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::plan::BlowKind;

/// The copies are numbered from 1, in the order in which they started. A restart makes a new copy.
pub type CopyId = usize;
/// Offsets of the input topic, each range with its partition.
pub type Ranges = Vec<(i32, Range<i64>)>;

#[derive(Default)]
pub struct Evidence {
    /// A record's id is made from its index here.
    pub records: Vec<Record>,
    /// The oldest event comes first.
    pub events: Vec<Event>,
    /// These are the group's offsets in the input topic at the end. A share group's are its start
    /// offsets.
    pub committed: BTreeMap<i32, i64>,
    pub uses_transactions: bool,
    pub is_share_group: bool,
    pub exits: Vec<Exit>,
    /// This says why the drill could not deal every blow, or could not wait for every record.
    pub trouble: Option<String>,
    /// This is true if the copies were stopped without the time to finish their records.
    pub was_cut_short: bool,
    /// These are the last lines of one copy, which may explain the trouble.
    pub last_output: Vec<String>,
    pub duration: Duration,
}

#[derive(Default)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub times_processed: u32,
    pub first: Option<Sighting>,
    /// The record was processed for the second time then.
    pub repeated_at: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub at: Duration,
    pub stream: Stream,
    /// This rises with each sighting.
    pub sequence: u64,
}

/// Ids have an order only within one stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Stdout(CopyId),
    OutputPartition(i32),
}

pub struct Event {
    pub at: Duration,
    pub copy: CopyId,
    pub kind: EventKind,
}

pub enum EventKind {
    Reading(Reading),
    Commit(Commit),
    /// A share group has locked these records for the copy.
    Acquisition(Ranges),
    Acknowledgement(Acknowledgement),
    /// The blow fell on this copy, or at a request of this copy.
    Blow(BlowKind),
    /// The copy died while the broker had not yet accepted some of its output.
    OutputUnsent,
    Ended,
}

/// A copy's first fetch from a partition that a rebalance has given it.
pub struct Reading {
    pub partition: i32,
    pub offset: i64,
    /// This was the group's offset at the time.
    pub committed: Option<i64>,
    pub member_id: String,
    pub generation: i32,
}

/// A commit that has taken effect.
pub struct Commit {
    /// The commit moved each of these partitions past these offsets.
    pub passed: BTreeMap<i32, Range<i64>>,
    pub phase: Phase,
    pub is_transactional: bool,
}

/// An acknowledgement that has taken effect.
pub struct Acknowledgement {
    pub accepted: Ranges,
    pub rejected: Ranges,
    pub is_leaving: bool,
}

pub fn covers(ranges: &Ranges, partition: i32, offset: i64) -> bool {
    ranges.iter().any(|it| it.0 == partition && it.1.contains(&offset))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Consuming,
    Revoking,
    ShuttingDown,
}

/// A copy has ended outside the plan.
pub struct Exit {
    pub copy: CopyId,
    pub at: Duration,
    /// This is `None` if the copy hung, and the drill killed it.
    pub code: Option<i32>,
    pub last_output: Vec<String>,
}

impl Evidence {
    pub fn blows(&self) -> impl DoubleEndedIterator<Item = (&Event, BlowKind)> {
        self.events.iter().filter_map(|event| match event.kind {
            EventKind::Blow(kind) => Some((event, kind)),
            _ => None,
        })
    }

    pub fn commits(&self) -> impl Iterator<Item = (&Event, &Commit)> {
        self.events.iter().filter_map(|event| match &event.kind {
            EventKind::Commit(commit) => Some((event, commit)),
            _ => None,
        })
    }

    pub fn acquisitions(&self, partition: i32, offset: i64) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(move |event| {
            matches!(&event.kind, EventKind::Acquisition(it) if covers(it, partition, offset))
        })
    }

    pub fn readings(&self, partition: i32) -> impl DoubleEndedIterator<Item = (&Event, &Reading)> {
        self.events.iter().filter_map(move |event| match &event.kind {
            EventKind::Reading(reading) if reading.partition == partition => Some((event, reading)),
            _ => None,
        })
    }
}
