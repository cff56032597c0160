//! Takes what is damaged out of a partition. Valid batches are copied byte for byte, no offset is
//! used again, and a repair that was cut short can be run again.

use std::io::IoSlice;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clattering_records::Offset;

use super::Examined;
use super::sift::Fault;
use crate::cursor::SCAN_WINDOW_BYTES;
use crate::directory::{REMOVED, SEGMENT, segment_path};
use crate::error::During;
use crate::fs::if_present;
use crate::recovery::Survey;
use crate::{Fs, StorageError, checkpoint};

pub(super) fn keeping_path(dir: &Path, base: Offset, fault: &Fault) -> PathBuf {
    let Range { start, end } = fault.bytes;
    segment_path(dir, base)
        .with_extension(format!("{}.{start}-{end}.{REMOVED}", fault.offsets.start))
}

pub(super) fn repair(
    fs: &dyn Fs,
    dir: &Path,
    survey: &Survey,
    segments: &[Examined],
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
    // Only a sealed segment may have gaps, and an empty one keeps the end offset.
    let end = segments.last().map_or(survey.synced, |last| last.sifted.end.max(survey.synced));
    if segments.last().is_none_or(|last| last.base < end) {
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
    let saved = dir.join(checkpoint::FILE);
    if_present(fs.rename(&saved, &saved.with_extension(REMOVED))).during("rename", &saved)?;
    sync_names()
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
