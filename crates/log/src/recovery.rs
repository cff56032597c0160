//! Rebuilds a partition's ledger from its directory.
//!
//! A segment is synced before the next one is made, so only the last can be torn by a crash, and
//! only the last is ever cut. Recovery needs no free space.

use std::path::Path;

use clattering_records::{Offset, Timestamp};
use tracing::warn;

use crate::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::directory::{self, DRAFT, Numbered, SEGMENT, START, draft_path, segment_path};
use crate::error::During;
use crate::ledger::Ledger;
use crate::{Fs, StorageError, checkpoint};

#[derive(Default)]
pub(crate) struct Recovered {
    pub ledger: Ledger,
    /// Whether there was more than the checkpoint knew of.
    pub beyond_checkpoint: bool,
    /// Whether the checkpoint covers every sealed segment.
    pub sealed_checkpointed: bool,
    /// Whether retention or compaction has left files that are no part of the log.
    pub litter: bool,
}

/// Reads what the checkpoint does not cover, cuts a torn tail and syncs the rest.
pub(crate) fn recover(fs: &dyn Fs, dir: &Path) -> Result<Recovered, StorageError> {
    let files = directory::numbered(fs, dir)?;
    let offsets = |kind| files.iter().filter(move |file| file.is(kind)).map(|file| file.offset);
    let start = offsets(START).max().unwrap_or(Offset(0));
    let mut bases: Vec<Offset> = offsets(SEGMENT).collect();
    let mut saved = checkpoint::load(fs, dir)?;
    if let Some(ledger) = &mut saved {
        ledger.segments.drain(..ledger.sealed_below(start));
        finish_swaps(fs, dir, ledger, &files)?;
        bases.retain(|&base| !is_superseded(base, ledger, start));
    }
    let mut ledger = trusted_checkpoint(fs, dir, saved, &bases)?.unwrap_or_default();
    let covered = (ledger.segments.len(), ledger.view());
    for (number, &base) in bases.iter().enumerate().skip(covered.0.saturating_sub(1)) {
        let path = segment_path(dir, base);
        if number >= covered.0 && base < ledger.view().high_watermark {
            return Err(StorageError::damaged(&path, "it overlaps the segment before it"));
        }
        ledger.enter_segment(base);
        scan(fs, &path, base, number + 1 == bases.len(), &mut ledger)?;
    }
    // Only damage leaves the end below the start. New records must not count as deleted.
    if ledger.view().high_watermark < start {
        let path = segment_path(dir, start);
        fs.create(&path).during("create", &path)?;
        ledger.enter_segment(start);
    }
    let beyond_checkpoint = covered != (ledger.segments.len(), ledger.view());
    ledger.advance_start(start);
    let litter = files.iter().any(|file| is_litter(file, &ledger));
    let sealed_checkpointed = covered.0 == ledger.segments.len();
    Ok(Recovered { ledger, beyond_checkpoint, sealed_checkpointed, litter })
}

/// Whether the log has no more use for `file`. No compaction may be under way.
pub(crate) fn is_litter(file: &Numbered, ledger: &Ledger) -> bool {
    if file.is(START) {
        return file.offset < ledger.start;
    }
    let place = ledger.segments.binary_search_by_key(&file.offset, |each| each.base);
    file.is(DRAFT) || place.is_err_and(|place| place < ledger.segments.len())
}

/// Whether the segment at `base` was deleted, or merged into the one before it.
fn is_superseded(base: Offset, saved: &Ledger, start: Offset) -> bool {
    match saved.segments.binary_search_by_key(&base, |each| each.base) {
        Ok(_) => false,
        Err(0) => base < start,
        Err(place) => saved.segments[place - 1].generation > 0 && place < saved.segments.len(),
    }
}

/// Gives the compacted segments that the checkpoint names their final names.
fn finish_swaps(
    fs: &dyn Fs,
    dir: &Path,
    saved: &Ledger,
    files: &[Numbered],
) -> Result<(), StorageError> {
    for Numbered { offset, path } in files.iter().filter(|file| file.is(DRAFT)) {
        if saved.segments.iter().any(|each| draft_path(dir, each.base, each.generation) == *path) {
            // A killed process may not have made the checkpoint's name durable.
            fs.sync_dir(dir).during("sync", dir)?;
            fs.rename(path, &segment_path(dir, *offset)).during("rename", path)?;
        }
    }
    Ok(())
}

/// The checkpoint, if the files are as it describes them.
fn trusted_checkpoint(
    fs: &dyn Fs,
    dir: &Path,
    saved: Option<Ledger>,
    bases: &[Offset],
) -> Result<Option<Ledger>, StorageError> {
    let Some(ledger) = saved else { return Ok(None) };
    for (number, segment) in ledger.segments.iter().enumerate() {
        let path = segment_path(dir, segment.base);
        if bases.get(number) != Some(&segment.base) {
            return Err(StorageError::damaged(
                &path,
                "it is missing, or follows an unknown segment",
            ));
        }
        let size = fs.open(&path).and_then(|file| file.size()).during("open", &path)?;
        let may_have_grown = number + 1 == ledger.segments.len();
        if size == segment.size || (size > segment.size && may_have_grown) {
            continue;
        }
        let detail = format!("it has {size} bytes, but {} were written", segment.size);
        if number + 1 < bases.len() {
            return Err(StorageError::damaged(&path, detail));
        }
        warn!("{path:?} has lost its end: {detail}");
        // Left in place, the checkpoint would look true once the segment had grown back.
        let stale = dir.join(checkpoint::FILE);
        fs.remove_file(&stale).and_then(|()| fs.sync_dir(dir)).during("remove", &stale)?;
        return Ok(None);
    }
    Ok(Some(ledger))
}

/// Folds the unread part of the ledger's last segment.
fn scan(
    fs: &dyn Fs,
    path: &Path,
    base: Offset,
    is_last: bool,
    ledger: &mut Ledger,
) -> Result<(), StorageError> {
    let file = fs.open(path).during("open", path)?;
    let unread = ledger.tail().map_or(0, |tail| tail.size)..file.size().during("measure", path)?;
    if unread.is_empty() {
        return Ok(());
    }
    let mut cursor = Cursor::new(&*file, path, unread.clone(), SCAN_WINDOW_BYTES);
    match fold_batches(&mut cursor, base, is_last, ledger) {
        Err(StorageError::Damaged { detail, .. }) if is_last => {
            let cut = unread.end - cursor.position();
            let end = ledger.view().high_watermark;
            warn!("cutting a torn tail of {cut} bytes from {path:?} at offset {end}: {detail}");
            file.truncate(cursor.position()).during("truncate", path)?;
        }
        other => other?,
    }
    // A killed process leaves bytes that can be read but are not on the disk yet.
    if is_last { file.sync().during("sync", path) } else { Ok(()) }
}

fn fold_batches(
    cursor: &mut Cursor<'_>,
    base: Offset,
    is_last: bool,
    ledger: &mut Ledger,
) -> Result<(), StorageError> {
    while let Some(batch) = cursor.batch()? {
        // The checksum leaves out the base offset. Only a sealed segment can have gaps.
        let (found, next) = (batch.base_offset(), ledger.view().high_watermark);
        if found < next || (is_last && found > next) || batch.last_offset() < found {
            return Err(cursor.damage(format!("a batch has offset {found} where {next} is next")));
        }
        ledger.fold(base, &batch, Timestamp::NONE);
        cursor.skip(&batch);
    }
    Ok(())
}
