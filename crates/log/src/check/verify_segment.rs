//! Finds the valid batches of a segment, and the damaged bytes between them.

use std::ops::Range;
use std::path::Path;

use clattering_records::{BatchHeader, Offset};

use crate::error::During;
use crate::segment::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::{Fs, StorageError};

const UNBOUNDED: Offset = Offset(i64::MAX);

pub(super) struct SegmentReport {
    pub size: u64,
    pub batches: u64,
    /// The offset after the last valid batch.
    pub end: Offset,
    pub damaged_ranges: Vec<DamagedRange>,
}

pub(super) struct DamagedRange {
    pub bytes: Range<u64>,
    /// The offsets between the last valid batch before the damage and the first one after it.
    pub offsets: Range<Offset>,
    pub detail: String,
}

/// Verifies every batch of the segment at `path`. `limit` is the base offset of the next segment.
pub(super) fn verify_segment(
    fs: &dyn Fs,
    path: &Path,
    base: Offset,
    limit: Option<Offset>,
) -> Result<SegmentReport, StorageError> {
    let file = fs.open(path).during("open", path)?;
    let size = file.size().during("measure", path)?;
    let mut checked = SegmentReport { size, batches: 0, end: base, damaged_ranges: Vec::new() };
    let mut cursor = Cursor::new(&*file, path, 0..size, SCAN_WINDOW_BYTES);
    let mut open: Option<DamagedRange> = None;
    while cursor.position() < size {
        // A last segment has no gaps, except where batches were lost.
        let room = checked.end..limit.unwrap_or(UNBOUNDED);
        match valid_batch(&mut cursor, &room, limit.is_some() || open.is_some()) {
            Ok(header) => {
                if let Some(mut damage) = open.take() {
                    (damage.bytes.end, damage.offsets.end) =
                        (cursor.position(), header.base_offset());
                    checked.damaged_ranges.push(damage);
                }
                (checked.batches, checked.end) = (checked.batches + 1, header.next_offset());
                cursor.skip(&header);
            }
            Err(StorageError::Damaged { detail, .. }) => {
                let is_first = open.is_none();
                open.get_or_insert(DamagedRange {
                    bytes: cursor.position()..size,
                    offsets: room,
                    detail,
                });
                if is_first {
                    step_over(&mut cursor)
                } else {
                    cursor.skip_bytes(1)
                }
                cursor.skip_to_a_header()?;
            }
            Err(failure) => return Err(failure),
        }
    }
    checked.damaged_ranges.extend(open);
    Ok(checked)
}

fn valid_batch(
    cursor: &mut Cursor<'_>,
    room: &Range<Offset>,
    may_follow_a_gap: bool,
) -> Result<BatchHeader, StorageError> {
    let header = cursor.header()?.ok_or_else(|| cursor.damage("the file ends"))?;
    // The checksum leaves out the base offset. If that has risen, the next batch lies below it.
    let (found, end) = (header.base_offset(), header.next_offset());
    if found < room.start
        || end <= found
        || end > room.end
        || (found > room.start && (!may_follow_a_gap || cursor.overlaps_next(&header, room.start)))
    {
        return Err(
            cursor.damage(format!("a batch has offset {found} where {} is next", room.start))
        );
    }
    cursor.batch().map(|_| header)
}

/// Steps over a damaged batch. Its length is trusted if another batch or the end of the file
/// follows there. A search byte by byte is the last resort, because a record's value may look like
/// a batch.
fn step_over(cursor: &mut Cursor<'_>) {
    let mut ahead = cursor.clone();
    let has_true_length = ahead.header().ok().flatten().is_some_and(|header| {
        ahead.skip(&header);
        ahead.header().is_ok()
    });
    if has_true_length { *cursor = ahead } else { cursor.skip_bytes(1) }
}
