//! Room that is kept on the volume, so that a topic can be deleted when all the rest is full.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::During;
use crate::fs::{if_present, zeros};
use crate::{Fs, StorageError};

const FILE: &str = "reserve";
const BYTES: u64 = 256 << 10;

pub(crate) struct Reserve {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    is_whole: Mutex<bool>,
}

impl Reserve {
    pub fn new(fs: Arc<dyn Fs>, root: &Path) -> Self {
        Self { fs, path: root.join(FILE), is_whole: Mutex::new(false) }
    }

    /// Must succeed before records take any room. Blocks.
    pub fn secure(&self) -> Result<(), StorageError> {
        let is_whole = &mut *self.is_whole.lock();
        if !*is_whole {
            self.fill().during("write", &self.path)?;
            *is_whole = true;
        }
        Ok(())
    }

    /// Gives `work` the room, while records wait. Blocks.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_whole = &mut *self.is_whole.lock();
        // If the room cannot be freed, `work` fails for the lack of it.
        let _ = self.fs.remove_file(&self.path);
        let outcome = work();
        *is_whole = self.fill().is_ok();
        outcome
    }

    /// A failure keeps as much room as there was.
    fn fill(&self) -> std::io::Result<()> {
        let present = if_present(self.fs.open(&self.path))?;
        let file = present.map_or_else(|| self.fs.create(&self.path), Ok)?;
        match file.size()? {
            BYTES.. => Ok(()),
            size => file.write_at(&mut Vec::from_iter(zeros(BYTES - size)), size),
        }
    }
}
