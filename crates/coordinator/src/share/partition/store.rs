//! Turns a share-partition into records of `__share_group_state`, and back.

use std::ops::Range;

use rangemap::RangeSet;

use super::{Delivery, MAX_GIVEN_UP_RANGES, SharePartition, State};
use crate::common::planted_bugs::plant_bug;
use crate::record::{ShareKey, ShareRecord, StoredRange, StoredRanges, StoredState};
use crate::share::replay::Replayed;

/// At most this many deltas follow a snapshot. It is part of the stored format.
const DELTA_SLOTS: i16 = 16;

/// This is what has changed since the share-partition was last saved.
#[derive(Debug)]
pub(super) struct Unsaved {
    pub offsets: RangeSet<i64>,
    /// This counts the ranges that have been given up.
    pub given_up: usize,
    /// This is true for a new start offset that no finished record has led to.
    is_new: bool,
    next_slot: i16,
}

impl Unsaved {
    pub fn everything() -> Self {
        Self { offsets: RangeSet::new(), given_up: 0, is_new: true, next_slot: DELTA_SLOTS }
    }
}

impl SharePartition {
    /// Builds a share-partition whose next change will be saved as a snapshot.
    pub fn restore(start: i64, replayed: Replayed) -> Self {
        let mut partition = Self::new(start);
        for (offsets, (state, count)) in replayed.ranges {
            let state = match state {
                StoredState::Available => State::Available,
                StoredState::Acknowledged => State::Acknowledged,
                StoredState::Archiving(reason) => State::Archiving(reason),
                StoredState::Archived => State::Archived,
            };
            partition.add_batch(offsets.clone());
            partition.records.insert(offsets, Delivery::new(state, count));
        }
        partition.given_up.extend(replayed.given_up.into_values());
        partition.given_up.make_contiguous().sort_by_key(|(serial, _)| *serial);
        partition.unsaved.is_new = false;
        partition
    }

    /// Returns the records that store the changes since the last call.
    pub fn take_changes(&mut self, key: &ShareKey) -> Vec<ShareRecord> {
        let changed = std::mem::take(&mut self.unsaved.offsets);
        if !std::mem::take(&mut self.unsaved.is_new) && changed.is_empty() {
            return Vec::new();
        }
        let given_up = std::mem::take(&mut self.unsaved.given_up);
        let mut records = self.given_up_records(key, given_up);
        let (delta, slot) = (self.stored(changed), self.unsaved.next_slot);
        if slot == DELTA_SLOTS || delta.ranges.len() >= self.records.len() {
            self.unsaved.next_slot = 0;
            records.push(self.snapshot(key));
        } else {
            self.unsaved.next_slot += 1;
            plant_bug!("share-reuses-delta-slot", slot = slot / 2);
            records.push(ShareRecord::Delta(key.clone(), slot, Some(delta)));
        }
        records
    }

    /// Returns records that store the whole share-partition.
    pub fn all_records(&self, key: &ShareKey) -> Vec<ShareRecord> {
        let mut records = self.given_up_records(key, MAX_GIVEN_UP_RANGES);
        records.push(self.snapshot(key));
        records
    }

    /// The snapshot's tombstone comes first, because the other records mean nothing without a snapshot.
    pub fn tombstones(&self, key: &ShareKey) -> Vec<ShareRecord> {
        let deltas = (0..DELTA_SLOTS).map(|slot| ShareRecord::Delta(key.clone(), slot, None));
        let given_up = (self.given_up.iter())
            .map(|(serial, _)| ShareRecord::GivenUp(key.clone(), given_up_slot(*serial), None));
        [ShareRecord::Snapshot(key.clone(), None)]
            .into_iter()
            .chain(deltas)
            .chain(given_up)
            .collect()
    }

    fn snapshot(&self, key: &ShareKey) -> ShareRecord {
        ShareRecord::Snapshot(key.clone(), Some(self.stored(Some(self.start..self.end()))))
    }

    fn given_up_records(&self, key: &ShareKey, newest: usize) -> Vec<ShareRecord> {
        let ranges = self.given_up.iter().skip(self.given_up.len().saturating_sub(newest));
        ranges
            .map(|it| ShareRecord::GivenUp(key.clone(), given_up_slot(it.0), Some(it.clone())))
            .collect()
    }

    fn stored(&self, offsets: impl IntoIterator<Item = Range<i64>>) -> StoredRanges {
        let found = offsets.into_iter().flat_map(|offsets| self.within(offsets));
        let ranges = found.filter_map(|(offsets, delivery)| {
            let (state, delivery_count) = match delivery.state {
                State::Available => (StoredState::Available, delivery.count),
                State::Acquired(_) => (StoredState::Available, delivery.count - 1),
                State::Acknowledged => (StoredState::Acknowledged, delivery.count),
                State::Archiving(reason) => (StoredState::Archiving(reason), delivery.count),
                State::Archived => (StoredState::Archived, delivery.count),
            };
            plant_bug!(
                "share-stores-archiving-as-archived",
                state = if let StoredState::Archiving(_) = state {
                    StoredState::Archived
                } else {
                    state
                }
            );
            let is_new = state == StoredState::Available && delivery_count == 0;
            (!is_new).then_some(StoredRange { offsets, state, delivery_count })
        });
        StoredRanges { start: self.start, ranges: ranges.collect() }
    }
}

fn given_up_slot(serial: i64) -> i16 {
    serial.rem_euclid(MAX_GIVEN_UP_RANGES as i64) as i16
}
