//! Puts what a crash has left in the journal into the segments, before any partition is opened.

use std::collections::HashMap;
use std::io::IoSlice;
use std::path::{Path, PathBuf};

use clattering_records::TopicId;
use parking_lot::Mutex;
use tracing::error;

use super::format::{self, Content, Entry, Name};
use super::suspects;
use crate::directory::{self, REMOVED, SEGMENT, SYNCED, segment_path};
use crate::error::During;
use crate::fs::{if_present, read_whole};
use crate::parallel::try_all;
use crate::{Fs, StorageError};

/// The partitions whose entries could not be put in place, by topic and directory.
pub(crate) type Unrestored = HashMap<(TopicId, String), StorageError>;

/// Removes each file that has been replayed. A damaged one is set aside, once the partitions that it
/// may have cost a write are marked. `names` are those in `root`.
pub(crate) fn replay(
    fs: &dyn Fs,
    root: &Path,
    names: &[String],
) -> Result<Unrestored, StorageError> {
    let unrestored = Mutex::new(Unrestored::new());
    for (path, salt) in files(root, names) {
        let content = read_whole(fs, &path)?.unwrap_or_default();
        let Content { entries, damage, entries_before_damage } = format::read(&content, salt);
        let kept = path.with_extension(REMOVED);
        for bytes in &damage {
            error!(
                "{path:?} is damaged in bytes {bytes:?}; only the segments may still hold those writes. It is kept as {kept:?}"
            );
        }
        let unmarked = match damage.is_empty() {
            true => Unrestored::new(),
            false => suspects::mark(fs, root, names, &entries[entries_before_damage..]),
        };
        let are_all_marked = unmarked.is_empty();
        unrestored.lock().extend(unmarked);
        let mut partitions = HashMap::<_, Vec<_>>::new();
        for entry in
            entries.into_iter().filter(|it| directory::is_partition_name(it.place.directory))
        {
            partitions.entry((entry.place.topic, entry.place.directory)).or_default().push(entry);
        }
        let outcome = try_all(&Vec::from_iter(partitions), |&((topic, name), ref entries)| {
            let key = (topic, name.to_owned());
            // Later entries would claim that the earlier ones are synced.
            let earlier = unrestored.lock().get(&key).cloned();
            earlier
                .map_or_else(|| restore(fs, &root.join(name), topic, entries), Err)
                .inspect_err(|failure| _ = unrestored.lock().insert(key, failure.clone()))
        });
        if outcome.is_ok() && are_all_marked {
            let removed =
                if damage.is_empty() { fs.remove_file(&path) } else { fs.rename(&path, &kept) };
            if_present(removed).during("remove", &path)?;
            fs.sync_dir(root).during("sync", root)?;
        }
    }
    Ok(unrestored.into_inner())
}

/// Says what is damaged in the journal, and changes nothing.
pub(crate) fn unreadable_parts(
    fs: &dyn Fs,
    root: &Path,
    names: &[String],
) -> Result<Vec<StorageError>, StorageError> {
    let mut found = Vec::new();
    for (path, salt) in files(root, names) {
        let unreadable = format::read(&read_whole(fs, &path)?.unwrap_or_default(), salt).damage;
        let describe =
            |bytes| StorageError::damaged(&path, format!("bytes {bytes:?} are unreadable"));
        found.extend(unreadable.into_iter().map(describe));
    }
    Ok(found)
}

/// Each with its salt, oldest first.
fn files(root: &Path, names: &[String]) -> impl Iterator<Item = (PathBuf, u64)> {
    let mut names: Vec<_> = names.iter().filter_map(|name| Name::parse(name)).collect();
    names.sort_unstable();
    names.into_iter().map(|name| (root.join(name.to_string()), name.salt))
}

/// Writes even what seems to be there: after a failed sync, Linux shows bytes that the disk lacks.
fn restore(
    fs: &dyn Fs,
    dir: &Path,
    topic: TopicId,
    entries: &[Entry<'_>],
) -> Result<(), StorageError> {
    let Some(last) = entries.last() else { return Ok(()) };
    if directory::checked_owner(fs, dir)? != Some(topic) {
        return Ok(());
    }
    let files = directory::numbered(fs, dir)?;
    // A sealed segment was synced, and compaction may have replaced it since.
    let base = last.place.segment;
    if directory::greatest(&files, SEGMENT) > Some(base) {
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
    directory::mark_synced(fs, dir, &mut directory::greatest(&files, SYNCED), last.end);
    Ok(())
}
