//! Verifies a partition that is in use: in every read, and step by step in the background.
//!
//! Kafka leaves checksums to the consumer, but librdkafka does not verify them by default.

use std::ops::Range;

use clattering_records::{BatchHeader, LeaderEpoch, Offset};

use super::{LocatedBatches, OpenSegment};
use crate::segment::cursor::{SCAN_WINDOW_BYTES, SEEK_WINDOW_BYTES};
use crate::{Partition, ReadError, StorageError};

/// A window of this size is still in the processor's cache when its checksums are computed.
const VERIFY_WINDOW_BYTES: u64 = 128 << 10;
/// A read of up to this size keeps the bytes that it has verified, instead of reading them again.
const MAX_BUFFERED_BYTES: u64 = 32 << 10;

impl Partition {
    /// Verifies about a mebibyte of batches. `from` is 0, or the offset that the last call
    /// returned. Returns `None` at the end of the log. This call blocks.
    pub fn scan_from(&self, from: Offset) -> Result<Option<Offset>, ReadError> {
        self.verify_from(from).inspect_err(|failure| self.note_read_failure(failure))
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
    pub(super) fn verify_range(
        &self,
        open: &OpenSegment,
        from: Offset,
        bytes: Range<u64>,
        located: &mut LocatedBatches,
    ) -> Result<(u64, Offset), ReadError> {
        let (base, end) = (open.segment.base, open.segment.next_offset);
        let reach = bytes.end.min(open.segment.size);
        let window = (reach - bytes.start + BatchHeader::SIZE as u64).min(VERIFY_WINDOW_BYTES);
        let mut cursor = open.cursor(bytes.start, window as usize);
        let first = cursor.header()?.map_or(from, |first| first.base_offset());
        if window <= MAX_BUFFERED_BYTES {
            located.buffered = cursor.buffered();
        }
        let mut next = first;
        if first > from {
            // The gap is real only if the search has not stepped over a batch with damaged offsets.
            cursor = open.cursor(self.index(open)?.before_offset(from), SEEK_WINDOW_BYTES);
            next = base;
        }
        let mut epoch: Option<(LeaderEpoch, Offset)> = None;
        loop {
            let position = cursor.position();
            let batch = match cursor.header() {
                Ok(Some(header)) if position + header.size() as u64 > reach => {
                    located.partial_batch_bytes = reach - position;
                    return Ok((position, next));
                }
                header => header.and_then(|_| cursor.batch_within(next..end)),
            };
            let batch = match batch {
                Ok(Some(batch)) => batch,
                Err(failure) if position <= bytes.start => return Err(failure.into()),
                _ => return Ok((position, next)),
            };
            next = batch.next_offset();
            cursor.skip(&batch);
            if let Some(headers) = located.headers.as_mut().filter(|_| position >= bytes.start) {
                headers.push(*batch.header());
            }
            // The checksum leaves out the leader epoch, but the log's state has it too.
            if epoch.is_none_or(|(_, epoch_end)| epoch_end < next) {
                epoch = self.state.lock().log.epoch_with_end_at(batch.last_offset());
            }
            if let Some((right, _)) = epoch.filter(|it| it.0 != batch.leader_epoch())
                && let Some(at) = position.checked_sub(bytes.start)
            {
                let base_offset = batch.base_offset();
                located.corrections.push((at as usize, *batch.placed(base_offset, right)));
            }
        }
    }

    pub(super) fn note_read_failure(&self, failure: &ReadError) {
        if let ReadError::Storage(failure) = failure {
            self.note_damage(failure);
        }
    }

    pub(crate) fn note_damage(&self, failure: &StorageError) {
        if matches!(failure, StorageError::Damaged { .. }) {
            self.state.lock().found_damage = Some(Box::new(failure.clone()));
        }
    }

    /// Returns the error that keeps the partition offline or from taking writes, or else the damage
    /// that a read, compaction or a scan has found.
    pub fn storage_error(&self) -> Option<StorageError> {
        let found = || self.state.lock().found_damage.as_deref().cloned();
        self.offline_reason().or(self.fatal_error.get()).cloned().or_else(found)
    }
}
