//! The model keeps a state for each offset, and knows nothing of ranges, batches or stored records.

use std::collections::{BTreeMap, BTreeSet};

use clattering_coordinator::AcquiredRange;

use crate::data::DataLog;

pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;
pub const RENEW: i8 = 4;

#[derive(Clone, Copy, Default)]
struct Record {
    count: i16,
    /// This is the worker that holds it, and the time at which its lock expires.
    lock: Option<(usize, i64)>,
    is_finished: bool,
    is_given_up: bool,
}

/// A crash takes this back to what it was at the last write that survives.
#[derive(Clone, Default)]
pub struct Model {
    records: BTreeMap<i64, Record>,
    pub delivery_limit: i16,
}

/// No crash changes what clients have been told, or what is in the dead-letter topic.
#[derive(Default)]
pub struct Promises {
    /// A worker's fetch has first waited for records from this offset on.
    pub start: Option<i64>,
    pub accepted: BTreeSet<i64>,
    pub dead_letters: BTreeSet<i64>,
}

impl Model {
    pub fn new(delivery_limit: i16) -> Self {
        Self { delivery_limit, records: BTreeMap::new() }
    }

    pub fn acquire(
        &mut self,
        lock: (usize, i64),
        range: AcquiredRange,
        data: &DataLog,
        told: &Promises,
    ) {
        for offset in range.first_offset..=range.last_offset {
            assert!(!told.accepted.contains(&offset), "an accepted record came back: {offset}");
            assert!(!data.is_aborted(offset), "an aborted record was delivered: {offset}");
            let record = self.records.entry(offset).or_default();
            if data.has_record(offset) {
                assert!(!record.is_finished, "a finished record came back: {offset}");
                assert!(record.lock.is_none(), "two workers hold offset {offset}");
                assert_eq!(
                    range.delivery_count,
                    record.count + 1,
                    "wrong delivery count at {offset}"
                );
            }
            *record = Record { count: range.delivery_count, lock: Some(lock), ..Record::default() };
        }
    }

    pub fn is_held_by(&self, worker: usize, offset: i64) -> bool {
        self.records.get(&offset).and_then(|it| it.lock).is_some_and(|lock| lock.0 == worker)
    }

    /// Applies an acknowledgement that the coordinator has taken for a record in flight.
    pub fn acknowledge(&mut self, (worker, expiry): (usize, i64), offset: i64, kind: i8) {
        assert!(self.is_held_by(worker, offset), "a worker acknowledged what it does not hold");
        let record = self.records.get_mut(&offset).unwrap();
        match kind {
            RENEW => record.lock = Some((worker, expiry)),
            RELEASE => record.take_back(self.delivery_limit),
            _ => {
                *record =
                    Record { is_finished: true, is_given_up: kind == REJECT, ..Record::default() }
            }
        }
    }

    /// Takes back the records whose holder and expiry are `wanted`. Says whether there were any.
    pub fn take_back(&mut self, wanted: impl Fn((usize, i64)) -> bool) -> bool {
        let locked = self.records.values_mut().filter(|record| record.lock.is_some_and(&wanted));
        locked.map(|record| record.take_back(self.delivery_limit)).count() > 0
    }

    /// A delivery whose lock a crash has lost does not count.
    pub fn lose_locks(&mut self) {
        for record in self.records.values_mut() {
            record.count -= i16::from(record.lock.take().is_some());
        }
    }

    pub fn assert_complete(&self, data: &DataLog, told: &Promises, has_dead_letter_topic: bool) {
        for offset in (told.start.unwrap()..data.end).filter(|offset| data.has_record(*offset)) {
            let record = self.records.get(&offset).copied().unwrap_or_default();
            assert!(record.is_finished, "a record is lost: {offset}");
            let needs_letter = record.is_given_up && has_dead_letter_topic;
            assert!(!needs_letter || told.dead_letters.contains(&offset), "a dead letter is lost");
        }
    }
}

impl Record {
    fn take_back(&mut self, limit: i16) {
        let is_given_up = self.count >= limit;
        *self = Self { lock: None, is_finished: is_given_up, is_given_up, ..*self };
    }
}
