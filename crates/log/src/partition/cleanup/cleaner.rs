//! Decides what one pass of compaction keeps of each batch. It does no I/O.
//!
//! A pass sees the log from its first batch, in order. A tombstone gets its delete horizon in the
//! pass that removes the values before it, and a marker in the pass that removes the last batch of
//! its transaction. Only a later pass removes them (KIP-534).

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use clattering_records::{Batch, BatchError, BatchRewriter, Offset, ProducerId, Record, Timestamp};

use crate::partition::cleanup::offset_map::OffsetMap;

/// What the rest of the log says about a batch.
#[derive(Clone, Copy)]
pub(crate) struct BatchStatus {
    pub is_aborted: bool,
    /// The batch's header must stay, even without records.
    pub is_needed: bool,
}

pub(crate) struct Cleaner {
    keys: OffsetMap,
    /// The offsets that `keys` covers. Those below were cleaned by an earlier pass.
    mapped: Range<Offset>,
    now: Timestamp,
    delete_retention: Duration,
    /// The producers of which a transactional batch has been kept since their last marker.
    awaiting_marker: HashSet<ProducerId>,
}

impl Cleaner {
    pub fn new(
        keys: OffsetMap,
        mapped: Range<Offset>,
        now: Timestamp,
        delete_retention: Duration,
    ) -> Self {
        Self { keys, mapped, now, delete_retention, awaiting_marker: HashSet::new() }
    }

    /// Returns what compaction keeps of `batch`, if anything.
    pub fn clean(
        &mut self,
        batch: &Batch,
        batch_status: BatchStatus,
    ) -> Result<Option<Batch>, BatchError> {
        if batch.base_offset() >= self.mapped.end {
            return Ok(Some(batch.clone()));
        }
        let transaction = batch.producer().filter(|_| batch.is_transactional()).map(|it| it.id);
        if batch.is_control() && transaction.is_some_and(|id| self.awaiting_marker.remove(&id)) {
            return Ok(Some(batch.clone()));
        }
        let kept = self.filter(batch, batch_status)?;
        if !batch.is_control() && kept.is_some() {
            self.awaiting_marker.extend(transaction);
        }
        Ok(kept)
    }

    fn filter(
        &self,
        batch: &Batch,
        batch_status: BatchStatus,
    ) -> Result<Option<Batch>, BatchError> {
        // A horizon on a batch that no pass has finished with may be the producer's own.
        let horizon = batch.delete_horizon().filter(|_| batch.next_offset() <= self.mapped.start);
        let has_expired = horizon.is_some_and(|horizon| horizon <= self.now);
        let is_deletion = |record: &Record| batch.is_control() || record.value.is_none();
        let stays = |record: &Record| {
            let is_current =
                |key| !batch_status.is_aborted && !self.keys.has_later(key, record.offset);
            !(has_expired && is_deletion(record))
                && (batch.is_control() || record.key.as_deref().is_some_and(is_current))
        };
        let (mut survivors, mut has_deletion) = (0, false);
        for record in batch.records() {
            let record = record?;
            if stays(&record) {
                survivors += 1;
                has_deletion |= is_deletion(&record);
            }
        }
        if survivors == 0 && !batch_status.is_needed {
            return Ok(None);
        }
        let horizon = (has_deletion && batch.next_offset() <= self.mapped.end)
            .then(|| horizon.unwrap_or(self.now + self.delete_retention));
        if survivors == batch.record_count() && horizon == batch.delete_horizon() {
            return Ok(Some(batch.clone()));
        }
        let mut rewriter = BatchRewriter::new(batch, horizon);
        for record in batch.records() {
            let record = record?;
            if stays(&record) {
                rewriter.keep(&record);
            }
        }
        Ok(Some(rewriter.build()))
    }
}
