//! Rebuilds a partition's ledger from its directory.
//!
//! A segment is synced before the next one is made, so only the last can be torn by a crash. It is
//! cut only beyond what is known to have been synced. Recovery needs no free space.

use std::path::Path;

use clattering_records::{Offset, Timestamp};
use tracing::warn;

use crate::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::directory::{self, DRAFT, Numbered, SEGMENT, START, SYNCED, draft_path, segment_path};
use crate::error::During;
use crate::forgotten_producers::ForgottenProducers;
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
    /// The last segment may hold bytes that are not on the disk.
    pub unsynced: bool,
    /// Where the [`SYNCED`] file stands.
    pub mark: Option<Offset>,
}

/// What a partition's directory says of itself, before any segment is read.
pub(crate) struct Survey {
    pub files: Vec<Numbered>,
    /// Of the segments that are part of the log.
    pub bases: Vec<Offset>,
    pub saved: Option<Ledger>,
    pub start: Offset,
    /// The log cannot end below this.
    pub synced: Offset,
}

impl Survey {
    pub fn of(fs: &dyn Fs, dir: &Path) -> Result<Self, StorageError> {
        let files = directory::numbered(fs, dir)?;
        let start = directory::greatest(&files, START).unwrap_or(Offset(0));
        let mut bases: Vec<_> =
            files.iter().filter(|it| it.is(SEGMENT)).map(|it| it.offset).collect();
        let mut synced = directory::greatest(&files, SYNCED).unwrap_or(start).max(start);
        let mut saved = checkpoint::load(fs, dir)?;
        if let Some(ledger) = &mut saved {
            ledger.segments.drain(..ledger.sealed_below(start));
            bases.retain(|&base| !is_superseded(base, ledger, start));
            synced = synced.max(ledger.view().high_watermark);
        }
        Ok(Self { files, bases, saved, start, synced })
    }

    /// The compacted segments that the checkpoint names, but that lack their final names.
    pub fn unfinished_swaps(&self, dir: &Path) -> impl Iterator<Item = &Numbered> {
        self.files.iter().filter(|file| file.is(DRAFT)).filter(move |file| {
            let mut segments = self.saved.iter().flat_map(|saved| &saved.segments);
            segments.any(|each| draft_path(dir, each.base, each.generation) == file.path)
        })
    }

    pub fn finish_swaps(&self, fs: &dyn Fs, dir: &Path) -> Result<(), StorageError> {
        for Numbered { offset, path } in self.unfinished_swaps(dir) {
            // A killed process may not have made the checkpoint's name durable.
            fs.sync_dir(dir).during("sync", dir)?;
            fs.rename(path, &segment_path(dir, *offset)).during("rename", path)?;
        }
        Ok(())
    }
}

/// Reads what the checkpoint does not cover, cuts a torn tail, and with `syncs` syncs the rest.
pub(crate) fn recover(fs: &dyn Fs, dir: &Path, syncs: bool) -> Result<Recovered, StorageError> {
    let survey = Survey::of(fs, dir)?;
    survey.finish_swaps(fs, dir)?;
    let Survey { files, bases, saved, start, synced } = survey;
    let mut ledger = saved.unwrap_or_default();
    compare(fs, dir, &ledger, &bases)?;
    let covered = (ledger.segments.len(), ledger.view());
    for (number, &base) in bases.iter().enumerate().skip(covered.0.saturating_sub(1)) {
        let path = segment_path(dir, base);
        if number >= covered.0 && base < ledger.view().high_watermark {
            return Err(StorageError::damaged(&path, "it overlaps the segment before it"));
        }
        if base > ledger.view().high_watermark {
            ledger.forgotten = ForgottenProducers::Unknown;
        }
        ledger.enter_segment(base);
        scan(fs, &path, base, (number + 1 == bases.len()).then_some(synced), syncs, &mut ledger)?;
    }
    let end = ledger.view().high_watermark;
    if end < synced {
        return Err(ends_early(dir, end, synced));
    }
    let beyond_checkpoint = covered != (ledger.segments.len(), ledger.view());
    ledger.advance_start(start);
    let litter = files.iter().any(|file| is_litter(file, &ledger));
    let sealed_checkpointed = covered.0 == ledger.segments.len();
    let mark = directory::greatest(&files, SYNCED);
    Ok(Recovered {
        ledger,
        beyond_checkpoint,
        sealed_checkpointed,
        litter,
        unsynced: beyond_checkpoint && !syncs,
        mark,
    })
}

pub(crate) fn ends_early(dir: &Path, end: Offset, synced: Offset) -> StorageError {
    StorageError::damaged(dir, format!("it ends at offset {end}, but was synced up to {synced}"))
}

/// Whether the log has no more use for `file`. No compaction may be under way.
pub(crate) fn is_litter(file: &Numbered, ledger: &Ledger) -> bool {
    if file.is(START) || file.is(SYNCED) {
        return file.offset < ledger.start && file.is(START);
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

/// Fails unless the files are as the checkpoint describes them.
fn compare(fs: &dyn Fs, dir: &Path, saved: &Ledger, bases: &[Offset]) -> Result<(), StorageError> {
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

/// Folds the unread part of the ledger's last segment. Only the log's last segment has an offset
/// from which it may be torn.
fn scan(
    fs: &dyn Fs,
    path: &Path,
    base: Offset,
    torn_from: Option<Offset>,
    mut syncs: bool,
    ledger: &mut Ledger,
) -> Result<(), StorageError> {
    let file = fs.open(path).during("open", path)?;
    let unread = ledger.tail().map_or(0, |tail| tail.size)..file.size().during("measure", path)?;
    if unread.is_empty() {
        return Ok(());
    }
    let mut cursor = Cursor::new(&*file, path, unread.clone(), SCAN_WINDOW_BYTES);
    let outcome = fold_batches(&mut cursor, base, torn_from.is_some(), ledger);
    let end = ledger.view().high_watermark;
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
        // Compaction or a repair has removed batches here.
        if found > next || batch.record_count() == 0 {
            ledger.forgotten = ForgottenProducers::Unknown;
        }
        ledger.fold(base, &batch, Timestamp::NONE);
        cursor.skip(&batch);
    }
    Ok(())
}
