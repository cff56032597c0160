//! What is known of one segment without reading it.

use std::sync::Arc;

use clattering_records::{BatchHeader, Offset, Timestamp};

use crate::file_cache::SegmentFile;
use crate::index::Index;
use crate::summed::{Decoder, Encoder};

const NEVER: Timestamp = Timestamp(i64::MAX);

#[derive(Clone)]
pub(crate) struct Segment {
    pub base: Offset,
    pub next_offset: Offset,
    pub size: u64,
    /// Of its records.
    pub max_timestamp: Timestamp,
    /// The [dates](date_of) of its first and last batch. -1 if recovery, which has no clock,
    /// found no timestamp.
    pub first_date: Timestamp,
    pub last_date: Timestamp,
    /// The earliest time at which a tombstone or a marker in it may go.
    pub delete_horizon: Timestamp,
    /// How often compaction has rewritten it.
    pub generation: i64,
    /// Where it starts on the scale of [`View::end_position`](crate::View::end_position).
    pub start_position: u64,
    /// `None` once the segment is sealed and its index is on disk.
    pub index: Option<Arc<Index>>,
    /// The file that compaction wrote, until it has the segment's name.
    pub draft: Option<Arc<SegmentFile>>,
}

/// The end of the last segment.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    pub base: Offset,
    pub size: u64,
    pub first_date: Timestamp,
    /// Whether any batch has a timestamp. Its age then goes by timestamps alone.
    pub is_dated: bool,
}

/// The time from which a batch ages: its timestamp, or its arrival if it has none.
pub(crate) fn date_of(batch: &BatchHeader, arrival: Timestamp) -> Timestamp {
    if batch.max_timestamp().0 >= 0 { batch.max_timestamp() } else { arrival }
}

impl Segment {
    pub fn empty(base: Offset, start_position: u64) -> Self {
        Self {
            base,
            next_offset: base,
            size: 0,
            max_timestamp: Timestamp::NONE,
            first_date: Timestamp::NONE,
            last_date: Timestamp::NONE,
            delete_horizon: NEVER,
            generation: 0,
            start_position,
            index: Some(Arc::default()),
            draft: None,
        }
    }

    pub fn extend(&mut self, batch: &BatchHeader, arrival: Timestamp) {
        if let Some(index) = &self.index {
            index.note(self.size, batch.base_offset(), self.max_timestamp);
        }
        self.last_date = date_of(batch, arrival);
        if self.size == 0 {
            self.first_date = self.last_date;
        }
        self.size += batch.size() as u64;
        self.next_offset = batch.next_offset();
        self.delete_horizon = self.delete_horizon.min(batch.delete_horizon().unwrap_or(NEVER));
        if batch.record_count() > 0 {
            self.max_timestamp = self.max_timestamp.max(batch.max_timestamp());
        }
    }

    /// Lets what recovery could not date age from `now`.
    pub fn date_if_undated(&mut self, now: Timestamp) {
        for date in [&mut self.first_date, &mut self.last_date] {
            if *date == Timestamp::NONE && self.size > 0 {
                *date = now;
            }
        }
    }

    /// The time from which the whole segment ages.
    pub fn newest_date(&self) -> Timestamp {
        if self.max_timestamp.0 >= 0 { self.max_timestamp } else { self.last_date }
    }

    pub fn tail(&self) -> Tail {
        Tail {
            base: self.base,
            size: self.size,
            first_date: self.first_date,
            is_dated: self.max_timestamp.0 >= 0,
        }
    }

    /// What ties an index to its segment.
    pub fn summary(&self) -> [i64; 5] {
        [self.base.0, self.next_offset.0, self.size as i64, self.max_timestamp.0, self.generation]
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put(self.summary());
        out.put([self.first_date.0, self.last_date.0, self.delete_horizon.0]);
        out.put([self.start_position as i64]);
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let [base, next_offset, size, max_timestamp, generation] = input.take()?;
        let [first_date, last_date, delete_horizon] = input.take()?.map(Timestamp);
        let [start_position] = input.take()?;
        Some(Self {
            base: Offset(base),
            next_offset: Offset(next_offset),
            size: size.try_into().ok()?,
            max_timestamp: Timestamp(max_timestamp),
            first_date,
            last_date,
            delete_horizon,
            generation,
            start_position: start_position.try_into().ok()?,
            index: None,
            draft: None,
        })
    }
}
