//! Verifies a partition that is in use: step by step in the background, and in every read once
//! damage is known.

use std::ops::Range;

use clattering_records::Offset;

use super::OpenSegment;
use crate::segment::cursor::{SCAN_WINDOW_BYTES, SEEK_WINDOW_BYTES};
use crate::{Partition, ReadError, StorageError};

impl Partition {
    /// Verifies about a mebibyte of batches. `from` is 0, or the offset that the last call
    /// returned. Returns `None` at the end of the log. This call blocks.
    pub fn scan_from(&self, from: Offset) -> Result<Option<Offset>, ReadError> {
        let outcome = self.verify_from(from);
        if let Err(ReadError::Storage(failure)) = &outcome {
            self.note_damage(failure);
        }
        outcome
    }

    /// Clears the known damage. Call it when a whole scan has found none, as after retention has
    /// removed a damaged segment.
    pub fn forget_damage(&self) {
        self.state.lock().found_damage = None;
    }

    fn verify_from(&self, from: Offset) -> Result<Option<Offset>, ReadError> {
        let _layout = self.layout.read();
        let Some(open) = self.next_segment(from, self.readable_view()?, |_| true)? else {
            return Ok(None);
        };
        let (base, end) = (open.segment.base, open.segment.next_offset);
        let start = if from > base { self.batch_holding(&open, from)?.start } else { 0 };
        let (mut cursor, mut next) = (open.cursor(start, SCAN_WINDOW_BYTES), from.max(base));
        while cursor.position() - start < SCAN_WINDOW_BYTES as u64
            && let Some(batch) = cursor.batch_within(next..end)?
        {
            next = batch.next_offset();
            cursor.skip(&batch);
        }
        Ok(Some(next))
    }

    /// Verifies the batches in `bytes`, which start with the one that was found for the offset `from`.
    /// Returns the position and the offset at which the valid ones end, and fails if the first is damaged.
    ///
    /// Reads do this once damage is known, because librdkafka does not verify checksums by default.
    pub(super) fn last_verified_boundary(
        &self,
        open: &OpenSegment,
        from: Offset,
        bytes: Range<u64>,
    ) -> Result<(u64, Offset), ReadError> {
        let (base, end) = (open.segment.base, open.segment.next_offset);
        let mut cursor = open.cursor(bytes.start, SEEK_WINDOW_BYTES);
        let mut next = cursor.header()?.map_or(from, |first| first.base_offset().min(from));
        if cursor.header()?.is_some_and(|first| first.base_offset() > from) {
            // The gap is real only if the search has not stepped over a batch with damaged offsets.
            cursor = open.cursor(self.index(open)?.before_offset(from), SEEK_WINDOW_BYTES);
            next = base;
        }
        loop {
            let position = cursor.position();
            match cursor.batch_within(next..end) {
                Ok(Some(batch)) if position + batch.size() as u64 <= bytes.end => {
                    next = batch.next_offset();
                    cursor.skip(&batch);
                }
                Err(failure) if position <= bytes.start => return Err(failure.into()),
                _ => return Ok((position, next)),
            }
        }
    }

    pub(crate) fn note_damage(&self, failure: &StorageError) {
        if matches!(failure, StorageError::Damaged { .. }) {
            self.state.lock().found_damage = Some(Box::new(failure.clone()));
        }
    }

    /// Returns the error that keeps the partition offline or from taking writes, or else the damage
    /// that compaction or a scan has found.
    pub fn storage_error(&self) -> Option<StorageError> {
        let found = || self.state.lock().found_damage.as_deref().cloned();
        self.offline_reason().or(self.fatal_error.get()).cloned().or_else(found)
    }
}
