//! Retention and compaction, and the removal of the files that they make obsolete.
//!
//! Both change the log's state in memory first and leave the old files in place, so the old
//! checkpoint stays true. The files follow in steps that can each be tried again after a failure,
//! or finished by recovery.

mod cleaner;
pub(crate) mod compaction;
mod offset_map;
pub(crate) mod retention;

use clattering_records::Timestamp;
use parking_lot::MutexGuard;

use super::state::Status;
use crate::data_dir::layout::{self, segment_path};
use crate::error::During;
use crate::fs::if_present;
use crate::partition::write::files::DiskState;
use crate::recovery::{checkpoint, is_obsolete};
use crate::{Partition, StorageError};

pub(super) struct CleanupState {
    /// The directory may hold files that are no longer part of the log.
    pub has_obsolete_files: bool,
}

/// Says why a cleanup ended early.
pub(super) enum CleanupError {
    /// The caller asked it to stop, or the partition is no longer open.
    Stopped,
    Failed(StorageError),
}

impl From<StorageError> for CleanupError {
    fn from(failure: StorageError) -> Self {
        Self::Failed(failure)
    }
}

impl Partition {
    /// Runs `work`, and removes obsolete files both before and after it.
    pub(super) fn run_cleanup(
        &self,
        now: Timestamp,
        work: impl FnOnce(&mut CleanupState) -> Result<(), CleanupError>,
    ) -> Result<(), StorageError> {
        let cleanup = &mut *self.cleanup.lock();
        {
            let mut state = self.state.lock();
            state.expire_producers(now, self.shared.options.producer_expiry);
            state.log.segments.iter_mut().for_each(|each| each.fill_missing_timestamps(now));
        }
        let outcome = self
            .remove_obsolete_files(cleanup)
            .and_then(|()| work(cleanup).and(self.remove_obsolete_files(cleanup)));
        match outcome {
            Ok(()) | Err(CleanupError::Stopped) => Ok(()),
            Err(CleanupError::Failed(failure)) => {
                self.note_damage(&failure);
                Err(failure)
            }
        }
    }

    /// Takes the `disk` lock. Fails once the topic is deleted or the store is closed, as the
    /// directory must not change then.
    pub(super) fn lock_disk_if_open(&self) -> Result<MutexGuard<'_, DiskState>, CleanupError> {
        let disk = self.disk.lock();
        self.check_open().map(|()| disk)
    }

    pub(super) fn check_open(&self) -> Result<(), CleanupError> {
        if self.state.lock().status == Status::Open { Ok(()) } else { Err(CleanupError::Stopped) }
    }

    pub(super) fn sync_directory(&self) -> Result<(), StorageError> {
        self.shared.fs.sync_dir(&self.info.dir).during("sync", &self.info.dir)
    }

    /// Gives cleaned segments their final names, and removes the files that are no longer part of
    /// the log.
    pub(super) fn remove_obsolete_files(
        &self,
        cleanup: &mut CleanupState,
    ) -> Result<(), CleanupError> {
        if !cleanup.has_obsolete_files {
            return Ok(());
        }
        let fs = &*self.shared.fs;
        let mut files = {
            let disk = &mut *self.lock_disk_if_open()?;
            self.ensure_durable_checkpoint(disk)?;
            self.rename_cleaned_files()?;
            layout::offset_files(fs, &self.info.dir)?
        };
        {
            let log = &self.state.lock().log;
            files.retain(|file| is_obsolete(file, log));
        }
        for path in files.iter().map(|file| &file.path) {
            let disk = self.lock_disk_if_open()?;
            // Freeing a large file is slow and happens when it closes, so it is closed after the
            // lock is released.
            let held = fs.open(path);
            if_present(fs.remove_file(path)).during("remove", path)?;
            drop(disk);
            drop(held);
        }
        cleanup.has_obsolete_files = false;
        Ok(())
    }

    /// Makes sure that there is a durable checkpoint that needs no obsolete file. An existing one
    /// is reused if possible, so that retention can free a full disk.
    fn ensure_durable_checkpoint(&self, disk: &mut DiskState) -> Result<(), StorageError> {
        let has_cleaned_file =
            self.state.lock().log.segments.iter().any(|each| each.cleaned_file.is_some());
        if has_cleaned_file || !disk.sealed_checkpointed {
            self.save_checkpoint(disk, true)?;
        } else {
            let path = self.info.dir.join(checkpoint::FILE);
            let synced = self.shared.fs.open(&path).and_then(|file| file.sync());
            disk.sealed_checkpointed = synced.is_ok();
            synced.during("sync", &path)?;
        }
        self.sync_directory()
    }

    fn rename_cleaned_files(&self) -> Result<(), StorageError> {
        let cleaned_files: Vec<_> = {
            let segments = &self.state.lock().log.segments;
            segments
                .iter()
                .filter_map(|each| Some((each.base, each.cleaned_file.clone()?)))
                .collect()
        };
        for (base, cleaned_file) in cleaned_files {
            let path = segment_path(&self.info.dir, base);
            self.shared
                .fs
                .rename(&cleaned_file.path, &path)
                .during("rename", &cleaned_file.path)?;
            let segments = &mut self.state.lock().log.segments;
            segments
                .iter_mut()
                .filter(|each| each.base == base)
                .for_each(|each| each.cleaned_file = None);
        }
        Ok(())
    }
}
