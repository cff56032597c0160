//! The search for damage in a partition that is in use, one short step at a time.

use clattering_records::Offset;

use super::Partition;
use crate::cursor::SCAN_WINDOW_BYTES;
use crate::{ReadError, StorageError};

impl Partition {
    /// Verifies about a mebibyte of batches, starting with 0 or with what the last step returned.
    /// `None` is the end. Blocks.
    pub fn scan_from(&self, from: Offset) -> Result<Option<Offset>, ReadError> {
        let outcome = self.verify_from(from);
        if let Err(ReadError::Storage(failure)) = &outcome {
            self.note_damage(failure);
        }
        outcome
    }

    /// For when a whole scan has found nothing, as after retention has removed a damaged segment.
    pub fn forget_damage(&self) {
        *self.found_damage.lock() = None;
    }

    fn verify_from(&self, from: Offset) -> Result<Option<Offset>, ReadError> {
        let _layout = self.layout.read();
        let Some(readable) = self.next_segment(from, self.readable_view()?, |_| true)? else {
            return Ok(None);
        };
        let (base, end) = (readable.segment.base, readable.segment.next_offset);
        let start = if from > base { self.batch_holding(&readable, from)?.start } else { 0 };
        let (mut cursor, mut next) = (readable.cursor(start, SCAN_WINDOW_BYTES), from.max(base));
        while cursor.position() - start < SCAN_WINDOW_BYTES as u64
            && let Some(batch) = cursor.batch_within(next..end)?
        {
            next = batch.next_offset();
            cursor.skip(&batch);
        }
        Ok(Some(next))
    }

    pub(super) fn note_damage(&self, failure: &StorageError) {
        if matches!(failure, StorageError::Damaged { .. }) {
            *self.found_damage.lock() = Some(Box::new(failure.clone()));
        }
    }

    /// What keeps the partition offline or from taking writes, or else what compaction or a scan
    /// has found in it.
    pub fn trouble(&self) -> Option<StorageError> {
        let found = || self.found_damage.lock().as_deref().cloned();
        self.fault().or(self.loss.get()).cloned().or_else(found)
    }
}
