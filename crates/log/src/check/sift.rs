//! Tells the valid batches of a segment from the bytes between them.

use std::ops::Range;
use std::path::Path;

use clattering_records::{BatchHeader, Offset};

use crate::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::error::During;
use crate::{Fs, StorageError};

const UNBOUNDED: Offset = Offset(i64::MAX);

pub(super) struct Sifted {
    pub size: u64,
    pub batches: u64,
    /// The offset after the last valid batch.
    pub end: Offset,
    pub faults: Vec<Fault>,
}

pub(super) struct Fault {
    pub bytes: Range<u64>,
    /// From the end of the batch before to the start of the batch after.
    pub offsets: Range<Offset>,
    pub detail: String,
}

/// `limit` is the base of the next segment.
pub(super) fn sift(
    fs: &dyn Fs,
    path: &Path,
    base: Offset,
    limit: Option<Offset>,
) -> Result<Sifted, StorageError> {
    let file = fs.open(path).during("open", path)?;
    let size = file.size().during("measure", path)?;
    let mut sifted = Sifted { size, batches: 0, end: base, faults: Vec::new() };
    let mut cursor = Cursor::new(&*file, path, 0..size, SCAN_WINDOW_BYTES);
    let mut open: Option<Fault> = None;
    while cursor.position() < size {
        // A last segment has no gaps, except where batches were lost.
        let room = sifted.end..limit.unwrap_or(UNBOUNDED);
        match valid_batch(&mut cursor, &room, limit.is_some() || open.is_some()) {
            Ok(header) => {
                if let Some(mut fault) = open.take() {
                    (fault.bytes.end, fault.offsets.end) =
                        (cursor.position(), header.base_offset());
                    sifted.faults.push(fault);
                }
                (sifted.batches, sifted.end) = (sifted.batches + 1, header.next_offset());
                cursor.skip(&header);
            }
            Err(StorageError::Damaged { detail, .. }) => {
                let is_first = open.is_none();
                open.get_or_insert(Fault { bytes: cursor.position()..size, offsets: room, detail });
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
    sifted.faults.extend(open);
    Ok(sifted)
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

/// Trusts a damaged batch's length if a batch or the end follows there, since a record's value may
/// itself look like a batch.
fn step_over(cursor: &mut Cursor<'_>) {
    let mut ahead = cursor.clone();
    let has_true_length = ahead.header().ok().flatten().is_some_and(|header| {
        ahead.skip(&header);
        ahead.header().is_ok()
    });
    if has_true_length { *cursor = ahead } else { cursor.skip_bytes(1) }
}
