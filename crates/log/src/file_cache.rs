//! A bounded cache of open segment files.
//!
//! A file closes when the cache and its last user have let go of it, and never under the cache's
//! lock. A dirty file is synced first, since only an open file hears that its write-back failed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use clattering_records::Offset;
use parking_lot::Mutex;
use tracing::error;

use crate::error::During;
use crate::index::Index;
use crate::{File, StorageError};

/// Set once a partition may have lost acknowledged bytes. It then takes no more writes.
pub(crate) type Loss = Arc<OnceLock<StorageError>>;

pub(crate) struct SegmentFile {
    pub file: Box<dyn File>,
    pub path: PathBuf,
    /// A sealed segment's index, which stays in memory for as long as the file is open.
    pub index: OnceLock<Arc<Index>>,
    dirty: AtomicBool,
    loss: Loss,
}

impl SegmentFile {
    pub fn new(file: Box<dyn File>, path: PathBuf, loss: Loss) -> Self {
        Self { file, path, index: OnceLock::new(), dirty: AtomicBool::new(false), loss }
    }

    /// Notes that the file holds bytes that are acknowledged without a sync.
    pub fn mark_dirty(&self) {
        self.dirty.store(true, Ordering::Release);
    }

    pub fn sync(&self) -> Result<(), StorageError> {
        self.dirty.store(false, Ordering::Release);
        self.file.sync().during("sync", &self.path)
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        if *self.dirty.get_mut()
            && let Err(failure) = self.sync()
        {
            error!("{failure}; the partition takes no more writes until a restart");
            let _ = self.loss.set(failure);
        }
    }
}

/// A partition's serial number in its store, and a segment's base offset.
pub(crate) type FileKey = (u64, Offset);

pub(crate) struct FileCache {
    capacity: usize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// Each file, and the tick of its last use.
    files: BTreeMap<FileKey, (Arc<SegmentFile>, u64)>,
    tick: u64,
}

impl FileCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    pub fn get(&self, key: FileKey) -> Option<Arc<SegmentFile>> {
        let Entries { files, tick } = &mut *self.entries.lock();
        let (file, last_use) = files.get_mut(&key)?;
        *tick += 1;
        *last_use = *tick;
        Some(file.clone())
    }

    /// Adds a file, and lets go of the least recently used one if there are too many.
    pub fn insert(&self, key: FileKey, file: SegmentFile) -> Arc<SegmentFile> {
        let file = Arc::new(file);
        let mut entries = self.entries.lock();
        let Entries { files, tick } = &mut *entries;
        *tick += 1;
        let mut evicted = files.insert(key, (file.clone(), *tick));
        if files.len() > self.capacity {
            let oldest = files.iter().min_by_key(|(_, (_, last_use))| *last_use);
            evicted = oldest.map(|(&key, _)| key).and_then(|key| files.remove(&key));
        }
        drop(entries);
        drop(evicted);
        file
    }

    /// Lets go of a partition's files whose base offsets lie in `bases`, without syncing them.
    pub fn discard(&self, serial: u64, bases: Range<Offset>) {
        let range = (serial, bases.start)..(serial, bases.end);
        let removed: Vec<_> = self.entries.lock().files.extract_if(range, |_, _| true).collect();
        for (_, (file, _)) in removed {
            file.dirty.store(false, Ordering::Release);
        }
    }
}
