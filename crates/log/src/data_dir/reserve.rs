//! A file that reserves disk space, so that a topic can still be deleted when the volume is full.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::error::During;
use crate::fs::{if_present, zeros};
use crate::{Fs, StorageError};

const FILE: &str = "reserve";
const BYTES: u64 = 256 << 10;

pub(crate) struct Reserve {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    is_whole: AtomicBool,
    /// This lock is held while the file is filled. It is not held while the space is lent, because
    /// the borrower needs a writer thread, which may be waiting for it.
    is_lent: Mutex<bool>,
}

impl Reserve {
    pub fn new(fs: Arc<dyn Fs>, root: &Path) -> Self {
        Self { fs, path: root.join(FILE), is_whole: false.into(), is_lent: false.into() }
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole.load(Ordering::Acquire)
    }

    /// Allocates the reserve unless it exists. This must succeed before any record is written. This
    /// call blocks.
    pub fn ensure_allocated(&self) -> Result<(), StorageError> {
        if !self.is_whole() {
            let is_lent = self.is_lent.lock();
            let filled = if *is_lent { Err(ErrorKind::StorageFull.into()) } else { self.fill() };
            filled.during("write", &self.path)?;
            self.is_whole.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Frees the reserved space for `work`, and refuses records meanwhile. Calls must not overlap.
    /// This call blocks.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        *self.is_lent.lock() = true;
        self.is_whole.store(false, Ordering::Release);
        // If the room cannot be freed, `work` fails for the lack of it.
        let _ = self.fs.remove_file(&self.path);
        let outcome = work();
        *self.is_lent.lock() = false;
        let _ = self.ensure_allocated();
        outcome
    }

    /// Grows the file to its full size. A failure does not shrink it.
    fn fill(&self) -> io::Result<()> {
        let present = if_present(self.fs.open(&self.path))?;
        let file = present.map_or_else(|| self.fs.create(&self.path), Ok)?;
        match file.size()? {
            BYTES.. => Ok(()),
            size => file.write_at(&mut Vec::from_iter(zeros(BYTES - size)), size),
        }
    }
}
