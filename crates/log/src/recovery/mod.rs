//! Rebuilds a partition's [`LogState`] from its directory.
//!
//! A segment is synced before the next one is made, so only the last can be torn by a crash. It is
//! cut only beyond what is known to have been synced. Recovery needs no free space.

pub(crate) mod checkpoint;

use std::path::Path;

use clattering_records::{Offset, Timestamp};
use tracing::warn;

use crate::data_dir::layout::{
    self, CLEANED, OffsetFile, SEGMENT, START, SYNCED, cleaned_path, segment_path,
};
use crate::error::During;
use crate::log_state::LogState;
use crate::producers::forgotten::ForgottenProducers;
use crate::segment::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::{Fs, StorageError};

#[derive(Default)]
pub(crate) struct Recovered {
    pub log: LogState,
    /// Whether the segments held batches that the checkpoint did not cover.
    pub beyond_checkpoint: bool,
    /// Whether the checkpoint covers every sealed segment.
    pub sealed_checkpointed: bool,
    /// Whether retention or compaction has left files that are no part of the log.
    pub has_obsolete_files: bool,
    /// The last segment may hold bytes that are not on the disk.
    pub unsynced: bool,
    /// The offset in the name of the [`SYNCED`] file.
    pub mark: Option<Offset>,
}

/// What a partition's file names and checkpoint say, before any segment is read.
pub(crate) struct DirectoryListing {
    pub files: Vec<OffsetFile>,
    /// The base offsets of the segments that are part of the log.
    pub bases: Vec<Offset>,
    pub saved: Option<LogState>,
    pub start: Offset,
    /// The log cannot end below this.
    pub synced: Offset,
}

impl DirectoryListing {
    pub fn of(fs: &dyn Fs, dir: &Path) -> Result<Self, StorageError> {
        let files = layout::offset_files(fs, dir)?;
        let start = layout::greatest(&files, START).unwrap_or(Offset(0));
        let mut bases: Vec<_> =
            files.iter().filter(|it| it.is(SEGMENT)).map(|it| it.offset).collect();
        let mut synced = layout::greatest(&files, SYNCED).unwrap_or(start).max(start);
        let mut saved = checkpoint::load(fs, dir)?;
        if let Some(log) = &mut saved {
            log.segments.drain(..log.sealed_below(start));
            bases.retain(|&base| !is_superseded(base, log, start));
            synced = synced.max(log.view().high_watermark);
        }
        Ok(Self { files, bases, saved, start, synced })
    }

    /// Returns the compacted segments that the checkpoint names, but that lack their final names.
    pub fn unfinished_swaps(&self, dir: &Path) -> impl Iterator<Item = &OffsetFile> {
        self.files.iter().filter(|file| file.is(CLEANED)).filter(move |file| {
            let mut segments = self.saved.iter().flat_map(|saved| &saved.segments);
            segments.any(|each| cleaned_path(dir, each.base, each.generation) == file.path)
        })
    }

    pub fn finish_swaps(&self, fs: &dyn Fs, dir: &Path) -> Result<(), StorageError> {
        for OffsetFile { offset, path } in self.unfinished_swaps(dir) {
            // A killed process may not have made the checkpoint's name durable.
            fs.sync_dir(dir).during("sync", dir)?;
            fs.rename(path, &segment_path(dir, *offset)).during("rename", path)?;
        }
        Ok(())
    }
}

/// Reads what the checkpoint does not cover, cuts a torn tail, and with `syncs` syncs the rest.
pub(crate) fn recover(fs: &dyn Fs, dir: &Path, syncs: bool) -> Result<Recovered, StorageError> {
    let listing = DirectoryListing::of(fs, dir)?;
    listing.finish_swaps(fs, dir)?;
    let DirectoryListing { files, bases, saved, start, synced } = listing;
    let mut log = saved.unwrap_or_default();
    compare(fs, dir, &log, &bases)?;
    let covered = (log.segments.len(), log.view());
    for (number, &base) in bases.iter().enumerate().skip(covered.0.saturating_sub(1)) {
        let path = segment_path(dir, base);
        if number >= covered.0 && base < log.view().high_watermark {
            return Err(StorageError::damaged(&path, "it overlaps the segment before it"));
        }
        if base > log.view().high_watermark {
            log.forgotten = ForgottenProducers::Unknown;
        }
        log.enter_segment(base);
        scan(fs, &path, base, (number + 1 == bases.len()).then_some(synced), syncs, &mut log)?;
    }
    let end = log.view().high_watermark;
    if end < synced {
        return Err(ends_early(dir, end, synced));
    }
    let beyond_checkpoint = covered != (log.segments.len(), log.view());
    log.advance_start(start);
    let has_obsolete_files = files.iter().any(|file| is_obsolete(file, &log));
    let sealed_checkpointed = covered.0 == log.segments.len();
    let mark = layout::greatest(&files, SYNCED);
    Ok(Recovered {
        log,
        beyond_checkpoint,
        sealed_checkpointed,
        has_obsolete_files,
        unsynced: beyond_checkpoint && !syncs,
        mark,
    })
}

pub(crate) fn ends_early(dir: &Path, end: Offset, synced: Offset) -> StorageError {
    StorageError::damaged(dir, format!("it ends at offset {end}, but was synced up to {synced}"))
}

/// Returns whether the log has no more use for `file`. No compaction may be under way.
pub(crate) fn is_obsolete(file: &OffsetFile, log: &LogState) -> bool {
    if file.is(START) || file.is(SYNCED) {
        return file.offset < log.start && file.is(START);
    }
    let place = log.segments.binary_search_by_key(&file.offset, |each| each.base);
    file.is(CLEANED) || place.is_err_and(|place| place < log.segments.len())
}

/// Returns whether the segment at `base` was deleted, or merged into the one before it.
fn is_superseded(base: Offset, saved: &LogState, start: Offset) -> bool {
    match saved.segments.binary_search_by_key(&base, |each| each.base) {
        Ok(_) => false,
        Err(0) => base < start,
        Err(place) => saved.segments[place - 1].generation > 0 && place < saved.segments.len(),
    }
}

/// Fails unless the files are as the checkpoint describes them.
fn compare(
    fs: &dyn Fs,
    dir: &Path,
    saved: &LogState,
    bases: &[Offset],
) -> Result<(), StorageError> {
    for (number, segment) in saved.segments.iter().enumerate() {
        let path = segment_path(dir, segment.base);
        if bases.get(number) != Some(&segment.base) {
            return Err(StorageError::damaged(
                &path,
                "it is missing, or follows an unknown segment",
            ));
        }
        let size = fs.open(&path).and_then(|file| file.size()).during("open", &path)?;
        let may_have_grown = number + 1 == saved.segments.len();
        if size < segment.size || (size > segment.size && !may_have_grown) {
            let detail = format!("it has {size} bytes, but {} were written", segment.size);
            return Err(StorageError::damaged(&path, detail));
        }
    }
    Ok(())
}

/// Applies the part of the segment at `base` that `log` does not cover yet. `torn_from` is set only
/// for the last segment, which may be torn from that offset on.
fn scan(
    fs: &dyn Fs,
    path: &Path,
    base: Offset,
    torn_from: Option<Offset>,
    mut syncs: bool,
    log: &mut LogState,
) -> Result<(), StorageError> {
    let file = fs.open(path).during("open", path)?;
    let unread = log.tail().map_or(0, |tail| tail.size)..file.size().during("measure", path)?;
    if unread.is_empty() {
        return Ok(());
    }
    let mut cursor = Cursor::new(&*file, path, unread.clone(), SCAN_WINDOW_BYTES);
    let outcome = apply_batches(&mut cursor, base, torn_from.is_some(), log);
    let end = log.view().high_watermark;
    match outcome {
        Err(StorageError::Damaged { detail, .. }) if torn_from.is_some_and(|from| end >= from) => {
            let cut = unread.end - cursor.position();
            warn!("cutting a torn tail of {cut} bytes from {path:?} at offset {end}: {detail}");
            file.truncate(cursor.position()).during("truncate", path)?;
            syncs = true;
        }
        other => other?,
    }
    // A killed process leaves bytes that can be read but are not on the disk yet.
    if torn_from.is_some() && syncs { file.sync().during("sync", path) } else { Ok(()) }
}

fn apply_batches(
    cursor: &mut Cursor<'_>,
    base: Offset,
    is_last: bool,
    log: &mut LogState,
) -> Result<(), StorageError> {
    while let Some(batch) = cursor.batch()? {
        // The checksum leaves out the base offset. Only a sealed segment can have gaps.
        let (found, next) = (batch.base_offset(), log.view().high_watermark);
        if found < next || (is_last && found > next) || batch.last_offset() < found {
            return Err(cursor.damage(format!("a batch has offset {found} where {next} is next")));
        }
        // Compaction or a repair has removed batches here.
        if found > next || batch.record_count() == 0 {
            log.forgotten = ForgottenProducers::Unknown;
        }
        log.apply(base, &batch, Timestamp::NONE);
        cursor.skip(&batch);
    }
    Ok(())
}
