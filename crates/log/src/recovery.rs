//! Rebuilds a partition's ledger from its directory.
//!
//! A segment is synced before the next one is made, so only the last can be torn by a crash, and
//! only the last is ever cut. Recovery needs no free space.

use std::path::Path;

use clattering_records::{Offset, Timestamp};
use tracing::warn;

use crate::cursor::{Cursor, SCAN_WINDOW_BYTES};
use crate::directory::{self, segment_path};
use crate::error::During;
use crate::ledger::Ledger;
use crate::{Fs, StorageError, checkpoint};

#[derive(Default)]
pub(crate) struct Recovered {
    pub ledger: Ledger,
    /// Whether there was more than the checkpoint knew of.
    pub beyond_checkpoint: bool,
}

/// Reads what the checkpoint does not cover, cuts a torn tail and syncs the rest.
pub(crate) fn recover(fs: &dyn Fs, dir: &Path) -> Result<Recovered, StorageError> {
    let bases = directory::segments(fs, dir)?;
    let mut ledger = trusted_checkpoint(fs, dir, &bases)?.unwrap_or_default();
    let covered = (ledger.segments.len(), ledger.view());
    for (number, &base) in bases.iter().enumerate().skip(covered.0.saturating_sub(1)) {
        let path = segment_path(dir, base);
        if number >= covered.0 && base < ledger.view().high_watermark {
            return Err(StorageError::damaged(&path, "it overlaps the segment before it"));
        }
        ledger.enter_segment(base);
        scan(fs, &path, base, number + 1 == bases.len(), &mut ledger)?;
    }
    Ok(Recovered { beyond_checkpoint: covered != (ledger.segments.len(), ledger.view()), ledger })
}

/// The checkpoint, if the files are as it describes them.
fn trusted_checkpoint(
    fs: &dyn Fs,
    dir: &Path,
    bases: &[Offset],
) -> Result<Option<Ledger>, StorageError> {
    let Some(ledger) = checkpoint::load(fs, dir)? else { return Ok(None) };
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
