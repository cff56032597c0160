//! Finds records by their timestamps, for ListOffsets.

use clattering_records::{LeaderEpoch, Offset, Timestamp};

use crate::segment::Segment;
use crate::segment::cursor::{Cursor, SCAN_WINDOW_BYTES, SEEK_WINDOW_BYTES};
use crate::{Partition, ReadError, StorageError, View};

/// A record that was looked up by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampMatch {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

impl Partition {
    /// Returns the first record whose timestamp is `target` or later. This call blocks.
    pub fn find_timestamp(&self, target: Timestamp) -> Result<Option<TimestampMatch>, ReadError> {
        let _layout = self.layout.read();
        self.find_in(self.readable_view()?, target)
    }

    fn find_in(&self, view: View, target: Timestamp) -> Result<Option<TimestampMatch>, ReadError> {
        let mut next = view.log_start;
        while let Some(open) =
            self.next_segment(next, view, |segment| segment.max_timestamp >= target)?
        {
            let index = self.index(&open)?;
            let start = index.before_time(target).max(index.before_offset(view.log_start));
            let cursor = open.cursor(start, SEEK_WINDOW_BYTES);
            if let Some(found) = first_at_time(cursor, target, view.log_start)? {
                return Ok(Some(found));
            }
            next = open.segment.next_offset;
        }
        Ok(None)
    }

    /// Returns the first record with the largest timestamp (KIP-734), even if that is -1. This call
    /// blocks.
    pub fn find_max_timestamp(&self) -> Result<Option<TimestampMatch>, ReadError> {
        let _layout = self.layout.read();
        let (start, whole) = {
            let log = &self.state.lock().log;
            let start = log.view().log_start;
            let whole = log.segments.iter().filter(|each| each.base >= start);
            (start, whole.map(|each| each.max_timestamp).max())
        };
        let view = self.readable_view()?;
        let mut newest = whole.unwrap_or(Timestamp::NONE);
        let is_cut = |each: &Segment| each.base < start && each.max_timestamp > newest;
        if let Some(cut) = self.next_segment(start, view, is_cut)? {
            let cursor = cut.cursor(self.index(&cut)?.before_offset(start), SCAN_WINDOW_BYTES);
            newest = newest.max(newest_from(cursor, start)?);
        }
        self.find_in(view, newest)
    }
}

/// Returns the largest timestamp of the records from `from` on.
fn newest_from(mut cursor: Cursor<'_>, from: Offset) -> Result<Timestamp, StorageError> {
    let mut newest = Timestamp::NONE;
    while let Some(header) =
        cursor.seek(|header, _| header.next_offset() > from && header.record_count() > 0)?
    {
        if header.base_offset() >= from {
            newest = newest.max(header.max_timestamp());
        } else if let Some(batch) = cursor.batch()? {
            for record in batch.records() {
                let record = record.map_err(|cause| cursor.damage(cause))?;
                if record.offset >= from {
                    newest = newest.max(record.timestamp);
                }
            }
        }
        cursor.skip(&header);
    }
    Ok(newest)
}

fn first_at_time(
    mut cursor: Cursor<'_>,
    target: Timestamp,
    from: Offset,
) -> Result<Option<TimestampMatch>, StorageError> {
    while cursor.seek(|header, _| header.max_timestamp() >= target)?.is_some()
        && let Some(batch) = cursor.batch()?
    {
        let found = batch.find_timestamp(target, from).map_err(|cause| cursor.damage(cause))?;
        if let Some((offset, timestamp)) = found {
            return Ok(Some(TimestampMatch {
                offset,
                timestamp,
                leader_epoch: batch.leader_epoch(),
            }));
        }
        cursor.skip(&batch);
    }
    Ok(None)
}
