//! Takes what is damaged out of a partition. Valid batches are copied byte for byte, no offset is
//! used again, and a repair that was cut short can be run again.

use std::io::IoSlice;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clattering_records::{Batch, LeaderEpoch, Offset};

use super::Examined;
use super::sift::Fault;
use crate::cursor::SCAN_WINDOW_BYTES;
use crate::directory::{REMOVED, SEGMENT, segment_path};
use crate::error::During;
use crate::fs::{if_present, replace_durably};
use crate::recovery::Survey;
use crate::{Fs, StorageError, checkpoint};

/// When the end of a log is lost, nothing says how far it reached. New records start this many offsets
/// later, which is far more than the journal or the last seconds of writes can hold. Otherwise a
/// consumer that had read the lost records would skip the new ones.
const SKIPPED_OFFSETS: i32 = 1_000_000_000;

pub(super) fn keeping_path(dir: &Path, base: Offset, fault: &Fault) -> PathBuf {
    let Range { start, end } = fault.bytes;
    segment_path(dir, base)
        .with_extension(format!("{}.{start}-{end}.{REMOVED}", fault.offsets.start))
}

/// `is_suspect` says that a damaged journal may have held later records than the segments do.
pub(super) fn repair(
    fs: &dyn Fs,
    dir: &Path,
    survey: &Survey,
    segments: &[Examined],
    is_suspect: bool,
) -> Result<(), StorageError> {
    let sync_names = || fs.sync_dir(dir).during("sync", dir);
    // Only the checkpoint knows that these are no part of the log.
    survey.finish_swaps(fs, dir)?;
    sync_names()?;
    for file in
        survey.files.iter().filter(|it| it.is(SEGMENT) && !survey.bases.contains(&it.offset))
    {
        fs.remove_file(&file.path).during("remove", &file.path)?;
    }
    if let Some(path) = segments.last().map(|last| segment_path(dir, last.base)) {
        fs.open(&path).and_then(|file| file.sync()).during("sync", &path)?;
    }
    // Only a sealed segment may have gaps, so a new segment keeps the end offset.
    let last = segments.last();
    let found_end = last.map_or(Offset(0), |last| last.sifted.end);
    let end = found_end.max(survey.synced);
    if found_end < survey.synced || (is_suspect && last.is_some()) {
        let base = last.map_or(end, |last| end.max(last.base + 1));
        let filler = Batch::empty(SKIPPED_OFFSETS).placed(base, LeaderEpoch::NONE);
        replace_durably(fs, &segment_path(dir, base), &filler.to_bytes())?;
    } else if last.is_none_or(|last| last.base < end) {
        let path = segment_path(dir, end);
        fs.create(&path).during("create", &path)?;
    }
    sync_names()?;
    for Examined { base, sifted, .. } in segments.iter().filter(|it| !it.sifted.faults.is_empty()) {
        let path = segment_path(dir, *base);
        for fault in &sifted.faults {
            copy(
                fs,
                &path,
                std::iter::once(fault.bytes.clone()),
                &keeping_path(dir, *base, fault),
            )?;
        }
        let starts = std::iter::once(0).chain(sifted.faults.iter().map(|it| it.bytes.end));
        let ends = sifted.faults.iter().map(|it| it.bytes.start).chain([sifted.size]);
        let draft = path.with_extension("tmp");
        copy(fs, &path, starts.zip(ends).map(|(start, end)| start..end), &draft)?;
        sync_names()?;
        fs.rename(&draft, &path).during("rename", &draft)?;
    }
    sync_names()
}

/// Has the next start read all the segments, which no longer match the checkpoint.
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
