//! The state of one share-partition.
//!
//! The records from the start offset to the end offset are in flight, and neighbours in the same state
//! are one range. No new record is acquired while that span is at the limit on locks. So the state stays
//! bounded even if the first record is never acknowledged.

mod acknowledge;
mod acquire;
mod inspect;
mod store;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use clattering_metadata::ShareGroupSettings;
use clattering_records::Timestamp;
use rangemap::RangeMap;

pub use self::acquire::{AcquireMode, AcquireRequest, AcquiredRange, LogBatch, NextRead};
use self::store::Unsaved;
use super::view::{ReturnReason, ShareCounters};
use crate::common::planted_bugs::plant_bug;
use crate::record::{GiveUpReason, GivenUpRange};

const MAX_GIVEN_UP_RANGES: usize = 100;

#[derive(Debug)]
pub(super) struct SharePartition {
    /// Every record below this offset is finished.
    start: i64,
    /// An offset that is missing here has never been delivered, or only under a lock that a crash lost.
    records: RangeMap<i64, Delivery>,
    /// This maps each offset of `records` to its in-flight batch, which is the records that were first
    /// acquired with it. As in Kafka, they are also delivered again together.
    batches: RangeMap<i64, Range<i64>>,
    /// Each range has its serial number. The oldest comes first.
    given_up: VecDeque<(i64, GivenUpRange)>,
    unsaved: Unsaved,
    /// No lock expires before this time.
    pub first_expiry: Option<Timestamp>,
    /// This is true if a record has become available since the coordinator last looked.
    pub has_returned_records: bool,
    counters: ShareCounters,
    last_delivery: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Delivery {
    state: State,
    count: i16,
    /// This member holds the record, or held it last.
    member: Option<Arc<str>>,
    last_return: Option<ReturnReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Available,
    Acquired(Lock),
    Acknowledged,
    /// The record is archived once it has been copied to the dead-letter topic.
    Archiving(GiveUpReason),
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lock {
    /// This time is monotonic. The other two are the wall clock's.
    deadline: Timestamp,
    acquired_at: Timestamp,
    expires_at: Timestamp,
}

/// Each change of a share-partition depends on the time and on its group's settings.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub now: Timestamp,
    pub wall: Timestamp,
    pub settings: &'a ShareGroupSettings,
}

impl Delivery {
    fn new(state: State, count: i16) -> Self {
        Self { state, count, member: None, last_return: None }
    }

    fn is_finished(&self) -> bool {
        matches!(self.state, State::Acknowledged | State::Archived)
    }

    fn is_held_by(&self, member: &str) -> bool {
        matches!(self.state, State::Acquired(_)) && self.member.as_deref() == Some(member)
    }
}

impl SharePartition {
    pub fn new(start: i64) -> Self {
        Self {
            start,
            records: RangeMap::new(),
            batches: RangeMap::new(),
            given_up: VecDeque::new(),
            unsaved: Unsaved::everything(),
            first_expiry: None,
            has_returned_records: false,
            counters: ShareCounters::default(),
            last_delivery: None,
        }
    }

    /// Forgets the records in flight, and goes on from `start`.
    pub fn restart_at(&mut self, start: i64) {
        let given_up = std::mem::take(&mut self.given_up);
        *self = Self { given_up, counters: self.counters, ..Self::new(start) };
        self.has_returned_records = true;
    }

    /// Returns the offset after the records in flight.
    fn end(&self) -> i64 {
        self.records.last_range_value().map_or(self.start, |(offsets, _)| offsets.end)
    }

    /// Returns how many more records the limit on locks allows. It is negative beyond the limit.
    pub fn room(&self, settings: &ShareGroupSettings) -> i64 {
        settings.max_record_locks as i64 - (self.end() - self.start)
    }

    /// Estimates the memory that the share-partition takes.
    pub fn bytes(&self) -> usize {
        512 + 128 * (self.records.len() + self.batches.len()) + 192 * self.given_up.len()
    }

    /// Returns the state of the records within `offsets`.
    fn within(&self, offsets: Range<i64>) -> impl Iterator<Item = (Range<i64>, &Delivery)> {
        (self.records.overlapping(offsets.clone()))
            .map(move |(found, delivery)| (overlap(found, &offsets), delivery))
            .filter(|(found, _)| !found.is_empty())
    }

    /// Returns a copy of the ranges within `offsets` that are `wanted`, so that they can be changed.
    fn select(
        &self,
        offsets: Range<i64>,
        wanted: impl Fn(&Delivery) -> bool,
    ) -> Vec<(Range<i64>, Delivery)> {
        let found = self.within(offsets).filter(|(_, delivery)| wanted(delivery));
        found.map(|(offsets, delivery)| (offsets, delivery.clone())).collect()
    }

    /// Makes a change that must be stored.
    fn set(&mut self, offsets: Range<i64>, delivery: Delivery) {
        self.unsaved.offsets.insert(offsets.clone());
        self.records.insert(offsets, delivery);
    }

    fn add_batch(&mut self, offsets: Range<i64>) {
        self.batches.insert(offsets.clone(), offsets);
    }

    /// Archives the records within `offsets` that are `wanted`, and those that were never delivered.
    fn archive(&mut self, offsets: Range<i64>, wanted: impl Fn(&Delivery) -> bool) {
        let offsets = offsets.start.max(self.start)..offsets.end;
        if offsets.is_empty() {
            return;
        }
        for (found, _) in self.select(offsets.clone(), wanted) {
            self.set(found, Delivery::new(State::Archived, 0));
        }
        for gap in Vec::from_iter(self.records.gaps(&offsets)) {
            self.add_batch(gap.clone());
            self.set(gap, Delivery::new(State::Archived, 0));
        }
    }

    /// Moves the start offset past the finished records, and forgets them.
    fn advance_start(&mut self) {
        let before = self.start;
        while let Some((offsets, delivery)) = self.records.get_key_value(&self.start)
            && delivery.is_finished()
        {
            self.start = offsets.end;
        }
        plant_bug!(
            "share-start-jumps-gap",
            self.start = self
                .records
                .iter()
                .find(|it| it.0.end > self.start)
                .map_or(self.start, |it| it.0.start)
        );
        if self.start > before {
            self.records.remove(before..self.start);
            self.batches.remove(before..self.start);
        }
    }

    fn lock(&mut self, context: Context<'_>) -> Lock {
        let duration = context.settings.record_lock_duration;
        let deadline = context.now + duration;
        self.first_expiry = Some(self.first_expiry.map_or(deadline, |it| it.min(deadline)));
        Lock { deadline, acquired_at: context.wall, expires_at: context.wall + duration }
    }
}

fn overlap(one: &Range<i64>, other: &Range<i64>) -> Range<i64> {
    one.start.max(other.start)..one.end.min(other.end)
}

fn length(offsets: &Range<i64>) -> i64 {
    offsets.end - offsets.start
}
