//! The partitions that may have lost acknowledged writes to damage in the journal.
//!
//! Nothing says whose the damaged bytes were. A partition with a write after the damage shows a loss by
//! itself, as a hole that recovery finds. Any other would only come up shorter, so it gets a file that
//! keeps it offline until a repair removes the file.

use std::collections::HashSet;
use std::path::Path;

use super::journal_format::Entry;
use super::replay::ReplayFailures;
use crate::data_dir::layout;
use crate::error::During;
use crate::fs::{for_each, if_present};
use crate::{Fs, StorageError};

const FILE: &str = "journal.damaged";
/// The metadata log never writes through the journal.
const METADATA_LOG: &str = "__cluster_metadata-0";

/// Marks the partitions among `names` that have none of the entries `after_damage`. Returns those that
/// could not be marked.
pub(super) fn mark(
    fs: &dyn Fs,
    root: &Path,
    names: &[String],
    after_damage: &[Entry<'_>],
) -> ReplayFailures {
    let written: HashSet<_> =
        after_damage.iter().map(|entry| (entry.place.topic, entry.place.directory)).collect();
    let unmarked = parking_lot::Mutex::new(ReplayFailures::new());
    for_each(names, |name| {
        let dir = root.join(name);
        // Recovery takes a partition without a readable owner offline anyway.
        if layout::is_partition_name(name)
            && name != METADATA_LOG
            && let Ok(Some(topic)) = layout::owner(fs, &dir)
            && !written.contains(&(topic, name))
        {
            let path = dir.join(FILE);
            let marked = fs.create(&path).and_then(|_| fs.sync_dir(&dir)).during("create", &path);
            unmarked.lock().extend(marked.err().map(|failure| ((topic, name.clone()), failure)));
        }
    });
    unmarked.into_inner()
}

/// Fails with [`StorageError::Damaged`] if the partition in `dir` is marked.
pub(crate) fn check_not_suspect(fs: &dyn Fs, dir: &Path) -> Result<(), StorageError> {
    let path = dir.join(FILE);
    match if_present(fs.open(&path)).during("open", &path)? {
        None => Ok(()),
        Some(_) => Err(StorageError::damaged(
            dir,
            "the journal was unreadable in part, so the newest acknowledged records may be missing",
        )),
    }
}

/// Removes the mark from the partition in `dir`.
pub(crate) fn clear_suspect(fs: &dyn Fs, dir: &Path) -> Result<(), StorageError> {
    let path = dir.join(FILE);
    fs.remove_file(&path).and_then(|()| fs.sync_dir(dir)).during("remove", &path)
}
