//! The partition that the group reads. It is durable, so a crash does not change it.

use std::ops::Range;

use clattering_coordinator::LogBatch;
use clattering_records::Offset;
use fastrand::Rng;

pub const MAX_BATCH_RECORDS: i64 = 6;

#[derive(Default)]
pub struct DataLog {
    batches: Vec<LogBatch>,
    pub start: i64,
    pub end: i64,
}

impl DataLog {
    pub fn produce(&mut self, rng: &mut Rng) {
        let offsets = Offset(self.end)..Offset(self.end + rng.i64(1..=MAX_BATCH_RECORDS));
        self.end = offsets.end.0;
        self.batches.push(LogBatch { offsets, is_aborted: rng.u8(..10) == 0 });
    }

    /// Removes one of the recent batches, but never the last.
    pub fn compact(&mut self, rng: &mut Rng) {
        if let Some(last) = self.batches.len().checked_sub(1).filter(|last| *last > 0) {
            self.batches.remove(rng.usize(last.saturating_sub(20)..last));
        }
    }

    pub fn delete_before(&mut self, offset: i64) {
        self.start = offset.clamp(self.start, self.end);
        self.batches.retain(|batch| batch.offsets.end.0 > self.start);
    }

    pub fn read(&self, wanted: &Range<Offset>, max_batches: usize) -> Vec<LogBatch> {
        let later =
            &self.batches[self.batches.partition_point(|it| it.offsets.end <= wanted.start)..];
        let count = later.partition_point(|it| it.offsets.start < wanted.end).clamp(1, max_batches);
        later.iter().take(count).cloned().collect()
    }

    fn batch_of(&self, offset: i64) -> Option<&LogBatch> {
        let place = self.batches.partition_point(|it| it.offsets.end.0 <= offset);
        self.batches.get(place).filter(|it| it.offsets.start.0 <= offset && offset >= self.start)
    }

    pub fn is_aborted(&self, offset: i64) -> bool {
        self.batch_of(offset).is_some_and(|batch| batch.is_aborted)
    }

    /// Says whether the offset has a record that an application must get.
    pub fn has_record(&self, offset: i64) -> bool {
        self.batch_of(offset).is_some_and(|batch| !batch.is_aborted)
    }
}
