//! Partition directories: their names, and which topic each belongs to.
//!
//! A name says nothing of ownership, since topics are deleted and made again. The topic id in
//! `partition.metadata` does, and it is durable before the first segment exists. A directory is
//! renamed before it is emptied, so a crash never leaves half of one under a partition's name.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clattering_records::{Offset, TopicId};
use parking_lot::{Mutex, MutexGuard};
use tracing::{info, warn};

use crate::error::During;
use crate::fs::{if_present, read_whole, write_whole};
use crate::parallel::try_all;
use crate::{Fs, StorageError};

/// The longest name that common file systems take.
pub(crate) const MAX_NAME_BYTES: usize = 255;

const OWNER_FILE: &str = "partition.metadata";
/// Ends the name of a directory that is being removed.
const DELETED: &str = "deleted";
/// Ends the name of a directory that had to make way for a new topic of the same name.
const STRAY: &str = "stray";
/// Ends the name of a directory that takes in a copy of another replica.
const COPYING: &str = "copying";
/// The same, once it is whole and durable. A start finishes putting it in place.
const COPIED: &str = "copied";

pub(crate) const SEGMENT: &str = "log";
pub(crate) const INDEX: &str = "idx";
/// An empty file whose name is the log start, so that a full disk can still take it.
pub(crate) const START: &str = "start";
/// An empty file whose name is an offset below which the segments are known to be synced. It is
/// not synced itself, so after a power loss it may say less than is true, but never more.
pub(crate) const SYNCED: &str = "synced";
/// A segment that compaction writes, until it takes the place of the original.
pub(crate) const DRAFT: &str = "cleaned";

/// Ends the name of each file that keeps damaged bytes.
pub(crate) const REMOVED: &str = "removed";

pub(crate) fn segment_path(dir: &Path, base: Offset) -> PathBuf {
    dir.join(format!("{:020}.{SEGMENT}", base.0))
}

pub(crate) fn draft_path(dir: &Path, base: Offset, generation: i64) -> PathBuf {
    segment_path(dir, base).with_extension(format!("{generation}.{DRAFT}"))
}

/// A file that is named after an offset.
pub(crate) struct Numbered {
    pub offset: Offset,
    pub path: PathBuf,
}

impl Numbered {
    pub fn is(&self, kind: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension == kind)
    }
}

/// The numbered files in `dir`, in order.
pub(crate) fn numbered(fs: &dyn Fs, dir: &Path) -> Result<Vec<Numbered>, StorageError> {
    let parse = |name: &String| {
        let (digits, kind) = name.split_once('.')?;
        let is_ours = [SEGMENT, INDEX, START, SYNCED].contains(&kind)
            || kind
                .split_once('.')
                .is_some_and(|(number, kind)| is_number(number) && kind == DRAFT);
        let offset = Offset(digits.parse().ok()?);
        (is_ours && digits.len() == 20 && is_number(digits))
            .then(|| Numbered { offset, path: dir.join(name) })
    };
    let names = if_present(fs.list(dir)).during("list", dir)?.unwrap_or_default();
    let mut files: Vec<Numbered> = names.iter().filter_map(parse).collect();
    files.sort_unstable_by_key(|file| file.offset);
    Ok(files)
}

/// The offset of the last file of a `kind`.
pub(crate) fn greatest(files: &[Numbered], kind: &str) -> Option<Offset> {
    files.iter().rfind(|file| file.is(kind)).map(|file| file.offset)
}

/// Renames the empty file of a `kind` from one offset to another, or makes it.
pub(crate) fn move_sign(
    fs: &dyn Fs,
    dir: &Path,
    kind: &str,
    from: Option<Offset>,
    to: Offset,
) -> Result<(), StorageError> {
    let path = |offset| segment_path(dir, offset).with_extension(kind);
    let new = path(to);
    let renamed =
        from.map(|from| if_present(fs.rename(&path(from), &new)).during("rename to", &new));
    if renamed.transpose()?.flatten().is_none() {
        fs.create(&new).during("create", &new)?;
    }
    Ok(())
}

/// Moves the [`SYNCED`] file from `mark` up to `end`. If that fails, it stays true where it is.
pub(crate) fn mark_synced(fs: &dyn Fs, dir: &Path, mark: &mut Option<Offset>, end: Offset) {
    if Some(end) > *mark && move_sign(fs, dir, SYNCED, *mark, end).is_ok() {
        *mark = Some(end);
    }
}

/// The base offsets of the segments in `dir`, in order.
pub(crate) fn segments(fs: &dyn Fs, dir: &Path) -> Result<Vec<Offset>, StorageError> {
    Ok(numbered(fs, dir)?.iter().filter(|file| file.is(SEGMENT)).map(|file| file.offset).collect())
}

pub(crate) fn is_partition_name(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(topic, index)| is_topic_name(topic) && is_number(index))
}

fn is_topic_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(is_name_byte)
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The value of `key` in a text of `key<separator>value` lines.
pub(crate) fn field<'a>(text: &'a str, separator: char, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
}

fn owner_text(topic: TopicId) -> String {
    format!("version: 0\ntopic_id: {topic}")
}

/// The topic that `dir` says it belongs to.
pub(crate) fn owner(fs: &dyn Fs, dir: &Path) -> Result<Option<TopicId>, StorageError> {
    let text = read_whole(fs, &dir.join(OWNER_FILE))?.unwrap_or_default();
    Ok(field(&String::from_utf8_lossy(&text), ':', "topic_id").and_then(TopicId::parse))
}

/// Like [`owner`], but segments that nobody owns are an error.
pub(crate) fn checked_owner(fs: &dyn Fs, dir: &Path) -> Result<Option<TopicId>, StorageError> {
    let owner = owner(fs, dir)?;
    if owner.is_none() && !segments(fs, dir)?.is_empty() {
        return Err(StorageError::damaged(
            dir,
            format!("it has segments but no valid {OWNER_FILE}"),
        ));
    }
    Ok(owner)
}

/// Hands out the names in the data directory.
pub(crate) struct Directories {
    fs: Arc<dyn Fs>,
    root: PathBuf,
    /// The topics that may still write.
    pub live: Mutex<HashSet<TopicId>>,
    /// The deleted topics whose directories are still to be removed.
    pub deleted: Mutex<HashSet<TopicId>>,
    /// Held from reading a directory's owner until acting on it.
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

    /// Makes `dir`, which holds no segment of `topic` yet, durably that topic's.
    pub fn claim(&self, dir: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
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

    /// Makes a directory for a copy of the partition whose own is called `name`.
    pub fn stage(&self, name: &str, topic: TopicId, index: i32) -> Result<PathBuf, StorageError> {
        let dir = self.aside(topic, index, COPYING);
        if_present(self.fs.remove_dir(&dir)).during("remove", &dir)?;
        self.fs.create_dir(&dir).during("create the directory", &dir)?;
        let (path, text) = (dir.join(OWNER_FILE), owner_text(topic) + "\ndirectory: " + name);
        write_whole(&*self.fs, &path, text.as_bytes())?.sync().during("sync", &path)?;
        Ok(dir)
    }

    /// Puts a staged directory, whose files are synced, in place of its partition's.
    pub fn install(&self, staged: &Path, topic: TopicId, index: i32) -> Result<(), StorageError> {
        let copied = self.aside(topic, index, COPIED);
        self.sync(staged)?;
        self.fs.rename(staged, &copied).during("rename", staged)?;
        self.sync(&copied)?;
        self.put_in_place(&copied, topic, index)
    }

    /// Finishes the installs among `names` that a crash has cut short.
    pub fn finish_installs(&self, names: &[String]) -> Result<(), StorageError> {
        for name in names {
            let copied = self.root.join(name);
            if let Some((index, COPIED)) = parse_aside(name)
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
        // Claiming it first clears away whatever else has that name.
        if owner(&*self.fs, &dir)? != Some(topic) {
            self.claim(&dir, topic, index)?;
        }
        let doomed = self.aside(topic, index, DELETED);
        if_present(self.fs.remove_dir(&doomed)).during("remove", &doomed)?;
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
        let stray = self.aside(owner, index, STRAY);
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
    /// Removing many files at once slows every sync on the volume. So `in_background` it uses one
    /// thread.
    pub fn remove_all(
        &self,
        dirs: &[(&Path, TopicId, i32)],
        in_background: bool,
    ) -> Result<(), StorageError> {
        let mut renamed = Vec::new();
        let rename = |&(dir, topic, index): &(&Path, TopicId, i32)| {
            let naming = self.naming.lock();
            if owner(&*self.fs, dir)? == Some(topic) {
                let doomed = self.aside(topic, index, DELETED);
                self.fs.rename(dir, &doomed).during("rename", dir)?;
                renamed.push(doomed);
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

    /// A name that is short whatever the topic's, and that no partition can have.
    fn aside(&self, topic: TopicId, index: i32, suffix: &str) -> PathBuf {
        self.root.join(format!("{topic}.{index}.{suffix}"))
    }

    /// Removes the entry `name` if it is what remains of a deleted topic.
    pub fn sweep(
        &self,
        name: &str,
        is_deleted: &dyn Fn(TopicId) -> bool,
    ) -> Result<(), StorageError> {
        let dir = self.root.join(name);
        let index = match parse_aside(name) {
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

/// The partition index and the suffix of a name from [`Directories::aside`].
fn parse_aside(name: &str) -> Option<(i32, &str)> {
    let (topic, rest) = name.split_once('.')?;
    let (index, suffix) = rest.split_once('.')?;
    TopicId::parse(topic).and(Some((index.parse().ok()?, suffix)))
}
