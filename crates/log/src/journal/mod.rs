//! The journal, through which small writes to many partitions share one sync.
//!
//! It is a second copy of bytes that their segments hold unsynced. A file of it is retired once
//! those segments are synced. Published bytes never change in a last segment, so an entry can be
//! written to its place again at any time. That is why a group that has failed must be cut from
//! the journal before its partitions write anything else.

mod format;
mod replay;
mod suspects;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::IoSlice;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use self::format::Name;
pub(crate) use self::format::{Group, Place};
pub(crate) use self::replay::{Unrestored, replay, unreadable_parts};
pub(crate) use self::suspects::{check_not_suspect, clear_suspect};
use crate::error::During;
use crate::fs::{if_present, zeros};
use crate::parallel::try_all;
use crate::{File, Fs, Partition, StorageError};

/// A sync is much quicker if the file need not grow, so zeros are written ahead of small groups.
const PADDING_BYTES: u64 = 256 << 10;
const PADDED_BELOW_BYTES: u64 = 32 << 10;

pub(crate) struct Journal {
    fs: Arc<dyn Fs>,
    root: PathBuf,
    file_bytes: u64,
    writer: Mutex<Writer>,
    /// Files that await the sync of their partitions. Held through a retirement.
    sealed: Mutex<Vec<Covering>>,
}

struct Writer {
    current: Option<Current>,
    next_number: u64,
}

struct Current {
    file: Box<dyn File>,
    name: Name,
    covering: Covering,
    /// Of the last group that was committed.
    end: u64,
    /// With the padding.
    size: u64,
    /// A group that failed may follow `end`.
    debris: bool,
}

/// A file, and the partitions that have entries in it, by their serial numbers.
struct Covering {
    path: PathBuf,
    partitions: HashMap<u64, Weak<Partition>>,
}

impl Journal {
    /// `names` are those in `root`.
    pub fn new(fs: Arc<dyn Fs>, root: PathBuf, file_bytes: u64, names: &[String]) -> Self {
        let last = names.iter().filter_map(|name| Name::parse(name)).max();
        let next_number = last.map_or(0, |name| name.number.saturating_add(1));
        let writer = Mutex::new(Writer { current: None, next_number });
        Self { fs, root, file_bytes, writer, sealed: Mutex::default() }
    }

    fn used(&self) -> u64 {
        self.writer.lock().current.as_ref().map_or(0, |current| current.end)
    }

    pub fn is_due_to_retire(&self) -> bool {
        self.used() >= self.file_bytes
    }

    /// False if retirement has fallen behind. Partitions then sync their own files.
    pub fn has_room(&self) -> bool {
        self.used() / 2 < self.file_bytes
    }

    /// Makes `group` durable with `sync`, then does `apply`. If either fails, the group is debris.
    pub fn commit<'a>(
        &self,
        group: &mut Group,
        members: impl Iterator<Item = (u64, &'a Arc<Partition>)>,
        sync: impl FnOnce(&dyn File) -> std::io::Result<()>,
        apply: impl FnOnce() -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let writer = &mut *self.writer.lock();
        writer.cut_debris()?;
        let current = match writer.current.take() {
            Some(current) => current,
            None => self.create(writer)?,
        };
        let current = writer.current.insert(current);
        let path = &current.covering.path;
        let bytes = group.seal(current.name.salt);
        let end = current.end + bytes.len() as u64;
        let is_padded = end > current.size && end - current.end < PADDED_BELOW_BYTES;
        let padding = if is_padded { PADDING_BYTES.min(self.file_bytes) } else { 0 };
        let mut parts: Vec<_> = [IoSlice::new(bytes)].into_iter().chain(zeros(padding)).collect();
        current.debris = true;
        current.file.write_at(&mut parts, current.end).during("write", path)?;
        sync(&*current.file).during("sync", path)?;
        apply()?;
        (current.end, current.size, current.debris) = (end, current.size.max(end + padding), false);
        for (serial, partition) in members {
            current.covering.partitions.entry(serial).or_insert_with(|| Arc::downgrade(partition));
        }
        Ok(())
    }

    fn create(&self, writer: &mut Writer) -> Result<Current, StorageError> {
        let name = Name { number: writer.next_number, salt: RandomState::new().hash_one(()) | 1 };
        let path = self.root.join(name.to_string());
        let file = self.fs.create(&path).during("create", &path)?;
        if let Err(failure) = self.fs.sync_dir(&self.root).during("sync", &self.root) {
            let _ = self.fs.remove_file(&path);
            return Err(failure);
        }
        writer.next_number = name.number.saturating_add(1);
        let covering = Covering { path, partitions: HashMap::new() };
        Ok(Current { file, name, covering, end: 0, size: 0, debris: false })
    }

    /// Makes sure that no restart finds a group that has failed.
    pub fn cut_debris(&self) -> Result<(), StorageError> {
        self.writer.lock().cut_debris()
    }

    /// Syncs the partitions that have entries, and removes the files that held those. A file stays
    /// for as long as any of its partitions fails to sync. Blocks.
    pub fn retire(&self) -> Result<(), StorageError> {
        let sealed = &mut *self.sealed.lock();
        {
            let writer = &mut *self.writer.lock();
            writer.cut_debris()?;
            sealed.extend(writer.current.take().map(|current| current.covering));
        }
        let mut outcome = Ok(());
        for covering in mem::take(sealed) {
            if let Err(failure) = self.remove_once_synced(&covering) {
                outcome = Err(failure);
                sealed.push(covering);
            }
        }
        outcome
    }

    fn remove_once_synced(&self, covering: &Covering) -> Result<(), StorageError> {
        let partitions: Vec<_> = covering.partitions.values().filter_map(Weak::upgrade).collect();
        try_all(&partitions, |partition| partition.sync_journaled())?;
        if_present(self.fs.remove_file(&covering.path)).during("remove", &covering.path).map(drop)
    }
}

impl Writer {
    fn cut_debris(&mut self) -> Result<(), StorageError> {
        let Some(current) = self.current.as_mut().filter(|it| it.debris) else { return Ok(()) };
        let Current { file, covering, end, .. } = current;
        file.truncate(*end).and_then(|()| file.sync()).during("truncate", &covering.path)?;
        (current.size, current.debris) = (current.end, false);
        Ok(())
    }
}
