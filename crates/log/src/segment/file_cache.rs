//! A bounded cache of open segment files.
//!
//! A file closes when the cache and its last user have let go of it, and never under the cache's
//! lock. A dirty file is synced first, since Linux reports a failed write-back only to a file that
//! is still open.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use clattering_records::Offset;
use parking_lot::Mutex;
use tracing::error;

use crate::error::During;
use crate::segment::index::Index;
use crate::{File, StorageError};

const LONG_SYNC_BYTES: usize = 256 << 10;

/// This is set once a partition may have lost acknowledged bytes. The partition then takes no more
/// writes.
pub(crate) type FatalError = Arc<OnceLock<StorageError>>;

pub(crate) struct SegmentFile {
    pub file: Box<dyn File>,
    pub path: PathBuf,
    /// A sealed segment's index, which stays in memory for as long as the file is open.
    pub index: OnceLock<Arc<Index>>,
    /// So many bytes are acknowledged, and not synced.
    dirty_bytes: AtomicUsize,
    /// This is held through each sync. Of two syncs that overlap, only one may hear of a failure.
    syncing: Mutex<()>,
    is_cached: AtomicBool,
    /// True if the file has been used since the cache last looked, without going through the cache.
    is_used: AtomicBool,
    /// Each [`Extent`](crate::Extent) of the file holds a clone of this.
    pin: Arc<()>,
    fatal_error: FatalError,
}

impl SegmentFile {
    pub fn new(file: Box<dyn File>, path: PathBuf, fatal_error: FatalError) -> Self {
        let (index, dirty_bytes, syncing, is_cached, is_used, pin) = Default::default();
        Self { file, path, index, dirty_bytes, syncing, is_cached, is_used, pin, fatal_error }
    }

    /// Records a use without taking the cache's lock. Returns false if the file has been evicted.
    pub fn use_again(&self) -> bool {
        self.is_used.store(true, Ordering::Relaxed);
        self.is_cached.load(Ordering::Acquire)
    }

    /// Notes that the file holds bytes that are acknowledged without a sync.
    pub fn mark_dirty(&self, bytes: usize) {
        self.dirty_bytes.fetch_add(bytes, Ordering::Release);
    }

    /// Says whether so many bytes are not synced that they would slow a sync down.
    pub fn has_long_sync(&self) -> bool {
        self.dirty_bytes.load(Ordering::Relaxed) >= LONG_SYNC_BYTES
    }

    pub fn sync(&self) -> Result<(), StorageError> {
        let _syncing = self.syncing.lock();
        self.dirty_bytes.store(0, Ordering::Release);
        self.file.sync().during("sync", &self.path)
    }

    /// Syncs the bytes that are acknowledged already. A failure sets the partition's fatal error,
    /// before any later sync of this handle can succeed.
    pub fn sync_if_dirty(&self) {
        let _syncing = self.syncing.lock();
        if self.dirty_bytes.swap(0, Ordering::AcqRel) > 0
            && let Err(failure) = self.file.sync().during("sync", &self.path)
        {
            let _ = self.fatal_error.set(failure.clone());
            error!("{failure}; the partition takes no more writes until a restart");
        }
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        self.sync_if_dirty();
    }
}

/// A partition's serial number in its store, and a segment's base offset.
pub(crate) type FileKey = (u64, Offset);

/// Keeps a file in the cache, so that a slow reader holds no descriptor beyond the bound.
#[derive(Clone)]
pub(crate) struct Pin {
    _of_file: Arc<()>,
    _of_cache: Arc<()>,
}

pub(crate) struct FileCache {
    capacity: usize,
    entries: Mutex<Entries>,
    /// Each [`Pin`] holds a clone of this, so its reference count is the number of pins.
    pins: Arc<()>,
}

#[derive(Default)]
struct Entries {
    /// Each file, and the tick of its last use.
    files: BTreeMap<FileKey, (Arc<SegmentFile>, u64)>,
    by_last_use: BTreeMap<u64, FileKey>,
    tick: u64,
}

impl Entries {
    /// Returns the file that this one replaces.
    fn put(&mut self, key: FileKey, file: Arc<SegmentFile>) -> Option<Arc<SegmentFile>> {
        self.tick += 1;
        self.by_last_use.insert(self.tick, key);
        let (replaced, last_use) = self.files.insert(key, (file, self.tick))?;
        self.by_last_use.remove(&last_use);
        Some(replaced)
    }

    fn take_oldest(&mut self) -> Option<Arc<SegmentFile>> {
        for _ in 0..2 * self.files.len() {
            let key = *self.by_last_use.first_key_value()?.1;
            let file = self.files.get(&key)?.0.clone();
            if !file.is_used.swap(false, Ordering::Relaxed) && Arc::strong_count(&file.pin) == 1 {
                break;
            }
            self.put(key, file);
        }
        let (_, key) = self.by_last_use.pop_first()?;
        Some(self.files.remove(&key)?.0)
    }
}

impl FileCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default(), pins: Arc::default() }
    }

    /// Pins a file. Returns `None` if it is not in the cache, or if half of the cache may be pinned
    /// already.
    pub fn pin(&self, file: &SegmentFile) -> Option<Pin> {
        let has_room = Arc::strong_count(&self.pins) <= self.capacity / 2;
        (has_room && file.use_again())
            .then(|| Pin { _of_file: file.pin.clone(), _of_cache: self.pins.clone() })
    }

    pub fn get(&self, key: FileKey) -> Option<Arc<SegmentFile>> {
        let mut entries = self.entries.lock();
        let file = entries.files.get(&key)?.0.clone();
        entries.put(key, file)
    }

    /// Adds a file, and evicts the least recently used one if there are too many.
    pub fn insert(&self, key: FileKey, file: SegmentFile) -> Arc<SegmentFile> {
        let file = Arc::new(file);
        file.is_cached.store(true, Ordering::Release);
        let mut entries = self.entries.lock();
        let mut evicted = entries.put(key, file.clone());
        if entries.files.len() > self.capacity {
            evicted = entries.take_oldest();
        }
        evicted.iter().for_each(|file| file.is_cached.store(false, Ordering::Release));
        drop(entries);
        drop(evicted);
        file
    }

    /// Evicts a partition's files whose base offsets lie in `bases`, without syncing them.
    pub fn discard(&self, serial: u64, bases: Range<Offset>) {
        let range = (serial, bases.start)..(serial, bases.end);
        let mut entries = self.entries.lock();
        let removed: Vec<_> = entries.files.extract_if(range, |_, _| true).collect();
        removed.iter().for_each(|(_, (_, last_use))| _ = entries.by_last_use.remove(last_use));
        drop(entries);
        for (_, (file, _)) in removed {
            file.is_cached.store(false, Ordering::Release);
            file.dirty_bytes.store(0, Ordering::Release);
        }
    }
}
