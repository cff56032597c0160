//! A segment: one file of a partition's log. This module holds what is known of it without reading
//! it.

pub(crate) mod cursor;
pub(crate) mod extent;
pub(crate) mod file_cache;
pub(crate) mod index;

use std::sync::Arc;

use clattering_records::{BatchHeader, Offset, Timestamp};

use crate::fs::checksummed_file::{Decoder, Encoder};
use crate::segment::file_cache::SegmentFile;
use crate::segment::index::Index;

const NEVER: Timestamp = Timestamp(i64::MAX);

#[derive(Clone)]
pub(crate) struct Segment {
    pub base: Offset,
    pub next_offset: Offset,
    pub size: u64,
    /// The largest timestamp of the segment's records.
    pub max_timestamp: Timestamp,
    /// The [effective timestamps](effective_timestamp) of the first and the last batch. They are -1
    /// if recovery, which has no clock, found no timestamp.
    pub first_timestamp: Timestamp,
    pub last_timestamp: Timestamp,
    /// The earliest time at which a tombstone or a marker in it may go.
    pub delete_horizon: Timestamp,
    /// The number of times that compaction has rewritten the segment.
    pub generation: i64,
    /// Where it starts on the scale of [`View::end_position`](crate::View::end_position).
    pub start_position: u64,
    /// This is `None` once the segment is sealed and its index is on disk.
    pub index: Option<Arc<Index>>,
    /// The file that compaction wrote, until it has the segment's name.
    pub cleaned_file: Option<Arc<SegmentFile>>,
}

/// The end of the last segment.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    pub base: Offset,
    pub size: u64,
    pub first_timestamp: Timestamp,
    /// Whether any batch has a timestamp. Its age then goes by timestamps alone.
    pub has_timestamps: bool,
}

/// Returns the time from which a batch ages: its timestamp, or its arrival if it has none.
pub(crate) fn effective_timestamp(batch: &BatchHeader, arrival: Timestamp) -> Timestamp {
    if batch.max_timestamp().0 >= 0 { batch.max_timestamp() } else { arrival }
}

impl Segment {
    pub fn empty(base: Offset, start_position: u64) -> Self {
        Self {
            base,
            next_offset: base,
            size: 0,
            max_timestamp: Timestamp::NONE,
            first_timestamp: Timestamp::NONE,
            last_timestamp: Timestamp::NONE,
            delete_horizon: NEVER,
            generation: 0,
            start_position,
            index: Some(Arc::default()),
            cleaned_file: None,
        }
    }

    pub fn extend(&mut self, batch: &BatchHeader, arrival: Timestamp) {
        if let Some(index) = &self.index {
            index.note(self.size, batch.base_offset(), self.max_timestamp);
        }
        self.last_timestamp = effective_timestamp(batch, arrival);
        if self.size == 0 {
            self.first_timestamp = self.last_timestamp;
        }
        self.size += batch.size() as u64;
        self.next_offset = batch.next_offset();
        self.delete_horizon = self.delete_horizon.min(batch.delete_horizon().unwrap_or(NEVER));
        if batch.record_count() > 0 {
            self.max_timestamp = self.max_timestamp.max(batch.max_timestamp());
        }
    }

    /// Sets the timestamps that recovery could not determine to `now`.
    pub fn fill_missing_timestamps(&mut self, now: Timestamp) {
        for timestamp in [&mut self.first_timestamp, &mut self.last_timestamp] {
            if *timestamp == Timestamp::NONE && self.size > 0 {
                *timestamp = now;
            }
        }
    }

    /// Returns the time from which the whole segment ages.
    pub fn retention_timestamp(&self) -> Timestamp {
        if self.max_timestamp.0 >= 0 { self.max_timestamp } else { self.last_timestamp }
    }

    pub fn tail(&self) -> Tail {
        Tail {
            base: self.base,
            size: self.size,
            first_timestamp: self.first_timestamp,
            has_timestamps: self.max_timestamp.0 >= 0,
        }
    }

    /// Returns the numbers that an index file must repeat to count as this segment's.
    pub fn summary(&self) -> [i64; 5] {
        [self.base.0, self.next_offset.0, self.size as i64, self.max_timestamp.0, self.generation]
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put(self.summary());
        out.put([self.first_timestamp.0, self.last_timestamp.0, self.delete_horizon.0]);
        out.put([self.start_position as i64]);
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let [base, next_offset, size, max_timestamp, generation] = input.take()?;
        let [first_timestamp, last_timestamp, delete_horizon] = input.take()?.map(Timestamp);
        let [start_position] = input.take()?;
        Some(Self {
            base: Offset(base),
            next_offset: Offset(next_offset),
            size: size.try_into().ok()?,
            max_timestamp: Timestamp(max_timestamp),
            first_timestamp,
            last_timestamp,
            delete_horizon,
            generation,
            start_position: start_position.try_into().ok()?,
            index: None,
            cleaned_file: None,
        })
    }
}
