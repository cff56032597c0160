//! Creates, replaces and removes the directories of partitions.
//!
//! A directory is renamed before it is emptied, so a crash never leaves half of one under a
//! partition's name.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clattering_records::TopicId;
use parking_lot::{Mutex, MutexGuard};
use tracing::{info, warn};

use super::layout::{OWNER_FILE, checked_owner, field, is_partition_name, owner, owner_text};
use crate::error::During;
use crate::fs::{if_present, read_whole, try_all, write_whole};
use crate::{Fs, StorageError};

/// The suffix of a directory that is being removed.
const DELETED: &str = "deleted";
/// The suffix of a directory that had to make way for a new topic of the same name.
const STRAY: &str = "stray";
/// The suffix of a directory that is receiving a copy of another replica.
const COPYING: &str = "copying";
/// The suffix of a copy that is complete and durable. After a crash, the next start puts it in
/// place.
const COPIED: &str = "copied";

/// Decides which topic owns each directory name in the data directory.
pub(crate) struct Directories {
    fs: Arc<dyn Fs>,
    root: PathBuf,
    /// The topics that may still write.
    pub live: Mutex<HashSet<TopicId>>,
    /// The deleted topics whose directories are still to be removed.
    pub deleted: Mutex<HashSet<TopicId>>,
    /// This lock is held from reading a directory's owner until acting on the answer.
    naming: Mutex<()>,
}

impl Directories {
    pub fn new(fs: Arc<dyn Fs>, root: PathBuf) -> Self {
        Self {
            fs,
            root,
            live: Mutex::default(),
            deleted: Mutex::default(),
            naming: Mutex::default(),
        }
    }

    /// Creates `dir` for `topic`, which has no segment in it yet, and makes that durable.
    pub fn create_for(&self, dir: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
        let deleted = self.deleted.lock().clone();
        if !deleted.is_empty()
            && let Some(earlier) = owner(&*self.fs, dir)?.filter(|it| deleted.contains(it))
        {
            self.remove(dir, earlier, index)?;
        }
        let path = dir.join(OWNER_FILE);
        let file = {
            let _naming = self.naming.lock();
            if let Some(other) = checked_owner(&*self.fs, dir)?.filter(|&owner| owner != topic) {
                self.move_aside(dir, other, index)?;
            }
            match self.fs.create_dir(dir) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                other => other.during("create the directory", dir)?,
            }
            write_whole(&*self.fs, &path, owner_text(topic).as_bytes())?
        };
        file.sync().during("sync", &path)?;
        self.sync(dir)
    }

    /// Creates a directory for a copy of the partition whose directory is called `name`.
    pub fn stage(&self, name: &str, topic: TopicId, index: i32) -> Result<PathBuf, StorageError> {
        let dir = self.temporary_path(topic, index, COPYING);
        if_present(self.fs.remove_dir(&dir)).during("remove", &dir)?;
        self.fs.create_dir(&dir).during("create the directory", &dir)?;
        let (path, text) = (dir.join(OWNER_FILE), owner_text(topic) + "\ndirectory: " + name);
        write_whole(&*self.fs, &path, text.as_bytes())?.sync().during("sync", &path)?;
        Ok(dir)
    }

    /// Puts a staged directory, whose files are synced, in place of its partition's.
    pub fn install(&self, staged: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
        let copied = self.temporary_path(topic, index, COPIED);
        self.sync(staged)?;
        self.fs.rename(staged, &copied).during("rename", staged)?;
        self.sync(&copied)?;
        self.put_in_place(&copied, topic, index)
    }

    /// Finishes the installs among `names` that a crash has cut short.
    pub fn finish_installs(&self, names: &[String]) -> Result<(), StorageError> {
        for name in names {
            let copied = self.root.join(name);
            if let Some((index, COPIED)) = parse_temporary_name(name)
                && let Some(topic) = owner(&*self.fs, &copied)?
            {
                self.put_in_place(&copied, topic, index)?;
            }
        }
        Ok(())
    }

    fn put_in_place(&self, copied: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
        let text = read_whole(&*self.fs, &copied.join(OWNER_FILE))?.unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let name = field(&text, ':', "directory").filter(|name| is_partition_name(name));
        let name = name.ok_or_else(|| StorageError::damaged(copied, "it names no partition"))?;
        let dir = self.root.join(name);
        // Creating the directory first moves away any other topic's directory of that name.
        if owner(&*self.fs, &dir)? != Some(topic) {
            self.create_for(&dir, topic, index)?;
        }
        let deleted = self.temporary_path(topic, index, DELETED);
        if_present(self.fs.remove_dir(&deleted)).during("remove", &deleted)?;
        self.remove(&dir, topic, index)?;
        self.fs.rename(copied, &dir).during("rename", copied)?;
        self.sync(&dir)
    }

    fn move_aside(&self, dir: &Path, owner: TopicId, index: i32) -> Result<(), StorageError> {
        if self.live.lock().contains(&owner) {
            let detail = format!(
                "it belongs to topic {owner}, whose name this file system does not tell apart"
            );
            return Err(StorageError::damaged(dir, detail));
        }
        let stray = self.temporary_path(owner, index, STRAY);
        warn!("{dir:?} was left by an earlier topic of that name; moving it to {stray:?}");
        self.fs.rename(dir, &stray).during("rename", dir)
    }

    /// Makes the names in `dir`, and its own name, durable.
    pub fn sync(&self, dir: &Path) -> Result<(), StorageError> {
        self.fs.sync_dir(dir).during("sync", dir)?;
        self.fs.sync_dir(&self.root).during("sync", &self.root)
    }

    /// Removes `dir` if it belongs to `topic`.
    pub fn remove(&self, dir: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
        self.remove_all(&[(dir, topic, index)], false)
    }

    /// Removes each directory that belongs to the topic given with it, with one sync for all. A
    /// failure does not keep it from removing the others.
    ///
    /// Removing many files at once slows every sync on the volume, so `in_background` limits this
    /// call to one thread.
    pub fn remove_all(
        &self,
        dirs: &[(&Path, TopicId, i32)],
        in_background: bool,
    ) -> Result<(), StorageError> {
        let mut renamed = Vec::new();
        let rename = |&(dir, topic, index): &(&Path, TopicId, i32)| {
            let naming = self.naming.lock();
            if owner(&*self.fs, dir)? == Some(topic) {
                let deleted = self.temporary_path(topic, index, DELETED);
                self.fs.rename(dir, &deleted).during("rename", dir)?;
                renamed.push(deleted);
            }
            // A partition's first write may be waiting for the lock.
            MutexGuard::unlock_fair(naming);
            Ok(())
        };
        let outcome = dirs.iter().map(rename).fold(Ok(()), Result::and);
        if !renamed.is_empty() {
            self.fs.sync_dir(&self.root).during("sync", &self.root)?;
        }
        let remove = |dir: &PathBuf| self.fs.remove_dir(dir).during("remove", dir);
        if in_background {
            renamed.iter().map(remove).fold(outcome, Result::and)
        } else {
            try_all(&renamed, remove).and(outcome)
        }
    }

    /// Renames `dir` for its removal if it belongs to `topic`, and returns the new path.
    pub fn set_aside(
        &self,
        dir: &Path,
        topic: TopicId,
        index: i32,
    ) -> Result<Option<PathBuf>, StorageError> {
        let _naming = self.naming.lock();
        if owner(&*self.fs, dir)? != Some(topic) {
            return Ok(None);
        }
        let deleted = self.temporary_path(topic, index, DELETED);
        if_present(self.fs.remove_dir(&deleted)).during("remove", &deleted)?;
        self.fs.rename(dir, &deleted).during("rename", dir)?;
        Ok(Some(deleted))
    }

    /// Removes directories that have been [set aside](Self::set_aside).
    pub fn remove_set_aside(&self, dirs: &[PathBuf]) -> Result<(), StorageError> {
        self.fs.sync_dir(&self.root).during("sync", &self.root)?;
        let remove =
            |dir: &PathBuf| if_present(self.fs.remove_dir(dir)).during("remove", dir).map(drop);
        dirs.iter().map(remove).fold(Ok(()), Result::and)
    }

    /// Returns a path whose name is short whatever the topic is called, and that no partition can
    /// have.
    fn temporary_path(&self, topic: TopicId, index: i32, suffix: &str) -> PathBuf {
        self.root.join(format!("{topic}.{index}.{suffix}"))
    }

    /// Removes the entry `name` if it is what remains of a deleted topic.
    pub fn sweep(
        &self,
        name: &str,
        is_deleted: &dyn Fn(TopicId) -> bool,
    ) -> Result<(), StorageError> {
        let dir = self.root.join(name);
        let index = match parse_temporary_name(name) {
            Some((_, DELETED | COPYING)) => return self.fs.remove_dir(&dir).during("remove", &dir),
            Some((index, STRAY)) => Some(index),
            _ if is_partition_name(name) => name.rsplit('-').next().and_then(|n| n.parse().ok()),
            _ => None,
        };
        let Some(index) = index else { return Ok(()) };
        let Some(topic) = owner(&*self.fs, &dir)? else { return Ok(()) };
        if self.live.lock().contains(&topic) {
            return Ok(());
        }
        if !is_deleted(topic) {
            warn!("{dir:?} belongs to the unknown topic {topic}; leaving it alone");
            return Ok(());
        }
        info!("removing {dir:?}, whose topic was deleted");
        self.remove(&dir, topic, index)
    }
}

/// Returns the partition index and the suffix of a name from [`Directories::temporary_path`].
fn parse_temporary_name(name: &str) -> Option<(i32, &str)> {
    let (topic, rest) = name.split_once('.')?;
    let (index, suffix) = rest.split_once('.')?;
    TopicId::parse(topic).and(Some((index.parse().ok()?, suffix)))
}
