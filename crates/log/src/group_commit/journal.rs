//! The journal, through which small writes to many partitions share one sync.
//!
//! It is a second copy of bytes that their segments hold unsynced. A journal file is retired, which
//! means removed, once those segments are synced. Published bytes never change in a last segment,
//! so an entry can be written to its place again at any time. That is why a group that has failed
//! must be cut from the journal before its partitions write anything else.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::IoSlice;
use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::journal_format::{Group, Name};
use super::{Journaled, Member};
use crate::error::During;
use crate::fs::{if_present, try_all, zeros};
use crate::{File, Fs, StorageError};

/// A sync is much quicker if the file need not grow, so zeros are written ahead of small groups.
const PADDING_BYTES: u64 = 256 << 10;
const PADDED_BELOW_BYTES: u64 = 32 << 10;
/// A start after a crash must replay the journal, so a small one is better. But retiring it costs a sync
/// of each partition that it has entries for. So it is retired at this size, plus
/// [`BYTES_PER_PARTITION`] for each such partition, unless the store's options set a lower limit.
const LEAST_BYTES: u64 = 4 << 20;
const BYTES_PER_PARTITION: u64 = 512 << 10;

pub(crate) struct Journal {
    fs: Arc<dyn Fs>,
    root: PathBuf,
    file_bytes: u64,
    writer: Mutex<Writer>,
    /// The files that wait for the sync of their partitions. This lock is held while the journal is
    /// retired.
    sealed: Mutex<Vec<JournalFile>>,
}

struct Writer {
    active: Option<ActiveFile>,
    next_number: u64,
}

struct ActiveFile {
    file: Box<dyn File>,
    name: Name,
    journal_file: JournalFile,
    /// The position at which the last committed group ends.
    end: u64,
    /// The size of the file, with its padding.
    size: u64,
    /// A group that failed may follow `end`.
    needs_truncation: bool,
}

/// A file, and the partitions that have entries in it, by their serial numbers.
struct JournalFile {
    path: PathBuf,
    partitions: HashMap<u64, Weak<dyn Journaled>>,
}

impl Journal {
    /// `names` lists the entries of `root`.
    pub fn new(fs: Arc<dyn Fs>, root: PathBuf, file_bytes: u64, names: &[String]) -> Self {
        let last = names.iter().filter_map(|name| Name::parse(name)).max();
        let next_number = last.map_or(0, |name| name.number.saturating_add(1));
        let writer = Mutex::new(Writer { active: None, next_number });
        Self { fs, root, file_bytes, writer, sealed: Mutex::default() }
    }

    fn used(&self) -> u64 {
        self.writer.lock().active.as_ref().map_or(0, |active| active.end)
    }

    pub fn is_due_to_retire(&self) -> bool {
        self.writer.lock().active.as_ref().is_some_and(|active| {
            let partitions = active.journal_file.partitions.len() as u64;
            active.end >= self.file_bytes.min(LEAST_BYTES + partitions * BYTES_PER_PARTITION)
        })
    }

    /// Returns false if retirement has fallen behind. Partitions then sync their own files.
    pub fn has_room(&self) -> bool {
        self.used() / 2 < self.file_bytes
    }

    /// Makes `group` durable with `sync`, and then has each member append to its segment. If any of
    /// that fails, the group is truncated from the journal before the next write.
    pub(super) fn append(
        &self,
        group: &mut Group,
        members: &mut [impl Member],
        sync: impl FnOnce(&dyn File) -> std::io::Result<()>,
    ) -> Result<(), StorageError> {
        let writer = &mut *self.writer.lock();
        writer.truncate_failed_write()?;
        let active = match writer.active.take() {
            Some(active) => active,
            None => self.create(writer)?,
        };
        let active = writer.active.insert(active);
        let path = &active.journal_file.path;
        let bytes = group.finish(active.name.salt);
        let end = active.end + bytes.len() as u64;
        let is_padded = end > active.size && end - active.end < PADDED_BELOW_BYTES;
        let padding = if is_padded { PADDING_BYTES.min(self.file_bytes) } else { 0 };
        let mut parts: Vec<_> = [IoSlice::new(bytes)].into_iter().chain(zeros(padding)).collect();
        active.needs_truncation = true;
        active.file.write_at(&mut parts, active.end).during("write", path)?;
        sync(&*active.file).during("sync", path)?;
        members.iter_mut().try_for_each(Member::append_to_segment)?;
        (active.end, active.size, active.needs_truncation) =
            (end, active.size.max(end + padding), false);
        for member in members {
            active
                .journal_file
                .partitions
                .entry(member.serial())
                .or_insert_with(|| member.partition());
        }
        Ok(())
    }

    fn create(&self, writer: &mut Writer) -> Result<ActiveFile, StorageError> {
        let name = Name { number: writer.next_number, salt: RandomState::new().hash_one(()) | 1 };
        let path = self.root.join(name.to_string());
        let file = self.fs.create(&path).during("create", &path)?;
        if let Err(failure) = self.fs.sync_dir(&self.root).during("sync", &self.root) {
            let _ = self.fs.remove_file(&path);
            return Err(failure);
        }
        writer.next_number = name.number.saturating_add(1);
        let journal_file = JournalFile { path, partitions: HashMap::new() };
        Ok(ActiveFile { file, name, journal_file, end: 0, size: 0, needs_truncation: false })
    }

    /// Makes sure that no restart finds a group that has failed.
    pub fn truncate_failed_write(&self) -> Result<(), StorageError> {
        self.writer.lock().truncate_failed_write()
    }

    /// Syncs the partitions that have entries, and removes the files that held those. A file stays
    /// for as long as any of its partitions fails to sync. This call blocks.
    pub fn retire(&self) -> Result<(), StorageError> {
        let sealed = &mut *self.sealed.lock();
        {
            let writer = &mut *self.writer.lock();
            writer.truncate_failed_write()?;
            sealed.extend(writer.active.take().map(|active| active.journal_file));
        }
        let mut outcome = Ok(());
        for journal_file in mem::take(sealed) {
            if let Err(failure) = self.remove_once_synced(&journal_file) {
                outcome = Err(failure);
                sealed.push(journal_file);
            }
        }
        outcome
    }

    fn remove_once_synced(&self, journal_file: &JournalFile) -> Result<(), StorageError> {
        let partitions: Vec<_> =
            journal_file.partitions.values().filter_map(Weak::upgrade).collect();
        try_all(&partitions, |partition| partition.sync_segments())?;
        if_present(self.fs.remove_file(&journal_file.path))
            .during("remove", &journal_file.path)
            .map(drop)
    }
}

impl Writer {
    fn truncate_failed_write(&mut self) -> Result<(), StorageError> {
        let Some(active) = self.active.as_mut().filter(|it| it.needs_truncation) else {
            return Ok(());
        };
        let ActiveFile { file, journal_file, end, .. } = active;
        file.truncate(*end).and_then(|()| file.sync()).during("truncate", &journal_file.path)?;
        (active.size, active.needs_truncation) = (active.end, false);
        Ok(())
    }
}
