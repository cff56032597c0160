//! Puts what a crash has left in the journal into the segments, before any partition is opened.

use std::collections::HashMap;
use std::io::IoSlice;
use std::path::{Path, PathBuf};

use clattering_records::TopicId;
use parking_lot::Mutex;
use tracing::error;

use super::journal_format::{self, Content, Entry, Name};
use super::suspects;
use crate::data_dir::layout::{self, REMOVED, SEGMENT, SYNCED, segment_path};
use crate::error::During;
use crate::fs::{if_present, read_whole, try_all};
use crate::{Fs, StorageError};

/// Maps each partition whose entries could not be restored, by topic and directory, to the cause.
pub(crate) type ReplayFailures = HashMap<(TopicId, String), StorageError>;

/// Replays each journal file and removes it. A damaged file is renamed instead, once the partitions
/// that may have lost a write are marked. `names` lists the entries of `root`.
pub(crate) fn replay(
    fs: &dyn Fs,
    root: &Path,
    names: &[String],
) -> Result<ReplayFailures, StorageError> {
    let replay_failures = Mutex::new(ReplayFailures::new());
    for (path, salt) in files(root, names) {
        let content = read_whole(fs, &path)?.unwrap_or_default();
        let Content { entries, damage, entries_before_damage } =
            journal_format::read(&content, salt);
        let kept = path.with_extension(REMOVED);
        for bytes in &damage {
            error!(
                "{path:?} is damaged in bytes {bytes:?}; only the segments may still hold those writes. It is kept as {kept:?}"
            );
        }
        let unmarked = match damage.is_empty() {
            true => ReplayFailures::new(),
            false => suspects::mark(fs, root, names, &entries[entries_before_damage..]),
        };
        let are_all_marked = unmarked.is_empty();
        replay_failures.lock().extend(unmarked);
        let mut partitions = HashMap::<_, Vec<_>>::new();
        for entry in entries.into_iter().filter(|it| layout::is_partition_name(it.place.directory))
        {
            partitions.entry((entry.place.topic, entry.place.directory)).or_default().push(entry);
        }
        let outcome = try_all(&Vec::from_iter(partitions), |&((topic, name), ref entries)| {
            let key = (topic, name.to_owned());
            // Later entries would claim that the earlier ones are synced.
            let earlier = replay_failures.lock().get(&key).cloned();
            earlier
                .map_or_else(|| restore(fs, &root.join(name), topic, entries), Err)
                .inspect_err(|failure| _ = replay_failures.lock().insert(key, failure.clone()))
        });
        if outcome.is_ok() && are_all_marked {
            let removed =
                if damage.is_empty() { fs.remove_file(&path) } else { fs.rename(&path, &kept) };
            if_present(removed).during("remove", &path)?;
            fs.sync_dir(root).during("sync", root)?;
        }
    }
    Ok(replay_failures.into_inner())
}

/// Says what is damaged in the journal, and changes nothing.
pub(crate) fn unreadable_parts(
    fs: &dyn Fs,
    root: &Path,
    names: &[String],
) -> Result<Vec<StorageError>, StorageError> {
    let mut found = Vec::new();
    for (path, salt) in files(root, names) {
        let unreadable =
            journal_format::read(&read_whole(fs, &path)?.unwrap_or_default(), salt).damage;
        let describe =
            |bytes| StorageError::damaged(&path, format!("bytes {bytes:?} are unreadable"));
        found.extend(unreadable.into_iter().map(describe));
    }
    Ok(found)
}

/// Returns the path and the salt of each journal file, oldest first.
fn files(root: &Path, names: &[String]) -> impl Iterator<Item = (PathBuf, u64)> {
    let mut names: Vec<_> = names.iter().filter_map(|name| Name::parse(name)).collect();
    names.sort_unstable();
    names.into_iter().map(|name| (root.join(name.to_string()), name.salt))
}

/// Writes `entries` into their segment, even those that seem to be there. After a failed sync,
/// Linux shows bytes that the disk lacks.
fn restore(
    fs: &dyn Fs,
    dir: &Path,
    topic: TopicId,
    entries: &[Entry<'_>],
) -> Result<(), StorageError> {
    let Some(last) = entries.last() else { return Ok(()) };
    if layout::checked_owner(fs, dir)? != Some(topic) {
        return Ok(());
    }
    let files = layout::offset_files(fs, dir)?;
    // A sealed segment was synced, and compaction may have replaced it since.
    let base = last.place.segment;
    if layout::greatest(&files, SEGMENT) > Some(base) {
        return Ok(());
    }
    let path = segment_path(dir, base);
    if let Some(file) = if_present(fs.open(&path)).during("open", &path)? {
        let entries = &entries[entries.partition_point(|it| it.place.segment < base)..];
        let adjoin = |a: &Entry<'_>, b: &Entry<'_>| {
            a.place.position.checked_add(a.batches.len() as u64) == Some(b.place.position)
        };
        for run in entries.chunk_by(adjoin) {
            let mut parts: Vec<_> = run.iter().map(|entry| IoSlice::new(entry.batches)).collect();
            file.write_at(&mut parts, run[0].place.position).during("write", &path)?;
        }
        file.sync().during("sync", &path)?;
    }
    layout::mark_synced(fs, dir, &mut layout::greatest(&files, SYNCED), last.end);
    Ok(())
}
