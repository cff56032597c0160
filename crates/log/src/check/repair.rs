//! Takes what is damaged out of a partition. Valid batches are copied byte for byte, no offset is
//! used again, and a repair that was cut short can be run again.

use std::io::IoSlice;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clattering_records::{Batch, LeaderEpoch, Offset};

use super::CheckedSegment;
use super::verify_segment::DamagedRange;
use crate::data_dir::layout::{REMOVED, SEGMENT, segment_path};
use crate::error::During;
use crate::fs::{if_present, replace_durably};
use crate::recovery::{DirectoryListing, checkpoint};
use crate::segment::cursor::SCAN_WINDOW_BYTES;
use crate::{Fs, StorageError};

/// When the end of a log is lost, nothing says how far it reached. New records start this many offsets
/// later, which is far more than the journal or the last seconds of writes can hold. Otherwise a
/// consumer that had read the lost records would skip the new ones.
const SKIPPED_OFFSETS: i32 = 1_000_000_000;

pub(super) fn removed_bytes_path(dir: &Path, base: Offset, damage: &DamagedRange) -> PathBuf {
    let Range { start, end } = damage.bytes;
    segment_path(dir, base)
        .with_extension(format!("{}.{start}-{end}.{REMOVED}", damage.offsets.start))
}

/// `is_suspect` says that a damaged journal may have held later records than the segments do.
pub(super) fn repair(
    fs: &dyn Fs,
    dir: &Path,
    listing: &DirectoryListing,
    segments: &[CheckedSegment],
    is_suspect: bool,
) -> Result<(), StorageError> {
    let sync_directory = || fs.sync_dir(dir).during("sync", dir);
    // Only the checkpoint knows that these are no part of the log.
    listing.finish_swaps(fs, dir)?;
    sync_directory()?;
    for file in
        listing.files.iter().filter(|it| it.is(SEGMENT) && !listing.bases.contains(&it.offset))
    {
        fs.remove_file(&file.path).during("remove", &file.path)?;
    }
    if let Some(path) = segments.last().map(|last| segment_path(dir, last.base)) {
        fs.open(&path).and_then(|file| file.sync()).during("sync", &path)?;
    }
    // Only a sealed segment may have gaps, so a new segment keeps the end offset.
    let last = segments.last();
    let found_end = last.map_or(Offset(0), |last| last.checked.end);
    let end = found_end.max(listing.synced);
    if found_end < listing.synced || (is_suspect && last.is_some()) {
        let base = last.map_or(end, |last| end.max(last.base + 1));
        let filler = Batch::empty(SKIPPED_OFFSETS).placed(base, LeaderEpoch::NONE);
        replace_durably(fs, &segment_path(dir, base), &filler.to_bytes())?;
    } else if last.is_none_or(|last| last.base < end) {
        let path = segment_path(dir, end);
        fs.create(&path).during("create", &path)?;
    }
    sync_directory()?;
    for CheckedSegment { base, checked, .. } in
        segments.iter().filter(|it| !it.checked.damaged_ranges.is_empty())
    {
        let path = segment_path(dir, *base);
        for damage in &checked.damaged_ranges {
            copy(
                fs,
                &path,
                std::iter::once(damage.bytes.clone()),
                &removed_bytes_path(dir, *base, damage),
            )?;
        }
        let starts = std::iter::once(0).chain(checked.damaged_ranges.iter().map(|it| it.bytes.end));
        let ends = checked.damaged_ranges.iter().map(|it| it.bytes.start).chain([checked.size]);
        let temporary = path.with_extension("tmp");
        copy(fs, &path, starts.zip(ends).map(|(start, end)| start..end), &temporary)?;
        sync_directory()?;
        fs.rename(&temporary, &path).during("rename", &temporary)?;
    }
    sync_directory()
}

/// Makes the next start read all the segments, which no longer match the checkpoint.
pub(super) fn discard_checkpoint(fs: &dyn Fs, dir: &Path) -> Result<(), StorageError> {
    let saved = dir.join(checkpoint::FILE);
    if_present(fs.rename(&saved, &saved.with_extension(REMOVED))).during("rename", &saved)?;
    fs.sync_dir(dir).during("sync", dir)
}

fn copy(
    fs: &dyn Fs,
    from: &Path,
    ranges: impl Iterator<Item = Range<u64>>,
    to: &Path,
) -> Result<(), StorageError> {
    let (source, target) =
        (fs.open(from).during("open", from)?, fs.create(to).during("create", to)?);
    let (mut buffer, mut written) = (Vec::new(), 0);
    for range in ranges {
        for start in range.clone().step_by(SCAN_WINDOW_BYTES) {
            buffer.resize(SCAN_WINDOW_BYTES.min((range.end - start) as usize), 0);
            source.read_at(&mut buffer, start).during("read", from)?;
            target.write_at(&mut [IoSlice::new(&buffer)], written).during("write", to)?;
            written += buffer.len() as u64;
        }
    }
    target.sync().during("sync", to)
}
