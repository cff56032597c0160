//! What retention and compaction share: making the files follow the ledger.
//!
//! Both change the ledger first and leave the old files in place, so the old checkpoint stays true.
//! The files follow in steps that can each be tried again after a failure, or finished by recovery.

use clattering_records::Timestamp;
use parking_lot::MutexGuard;

use super::Partition;
use super::state::Status;
use super::write::Disk;
use crate::directory::{self, segment_path};
use crate::error::During;
use crate::fs::if_present;
use crate::recovery::is_litter;
use crate::{StorageError, checkpoint};

pub(super) struct Upkeep {
    /// The directory may hold files that the ledger has no use for.
    pub litter: bool,
}

/// Why upkeep ended early.
pub(super) enum Halt {
    /// It was told to, or the partition is no longer open.
    Stopped,
    Failed(StorageError),
}

impl From<StorageError> for Halt {
    fn from(failure: StorageError) -> Self {
        Self::Failed(failure)
    }
}

impl Partition {
    /// Does `work` with the files in step with the ledger, and removes what it leaves behind.
    pub(super) fn keep_up(
        &self,
        now: Timestamp,
        work: impl FnOnce(&mut Upkeep) -> Result<(), Halt>,
    ) -> Result<(), StorageError> {
        let upkeep = &mut *self.upkeep.lock();
        {
            let mut state = self.state.lock();
            state.expire_producers(now, self.shared.options.producer_expiry);
            state.ledger.segments.iter_mut().for_each(|each| each.date_if_undated(now));
        }
        let outcome = self.tidy(upkeep).and_then(|()| work(upkeep).and(self.tidy(upkeep)));
        match outcome {
            Ok(()) | Err(Halt::Stopped) => Ok(()),
            Err(Halt::Failed(failure)) => {
                self.note_damage(&failure);
                Err(failure)
            }
        }
    }

    /// The right to change the directory, which ends with the topic or the store.
    pub(super) fn open_disk(&self) -> Result<MutexGuard<'_, Disk>, Halt> {
        let disk = self.disk.lock();
        self.check_open().map(|()| disk)
    }

    pub(super) fn check_open(&self) -> Result<(), Halt> {
        if self.state.lock().status == Status::Open { Ok(()) } else { Err(Halt::Stopped) }
    }

    pub(super) fn sync_names(&self) -> Result<(), StorageError> {
        self.shared.fs.sync_dir(&self.address.dir).during("sync", &self.address.dir)
    }

    /// Gives a compacted segment its name, and removes the files that the ledger has let go of.
    pub(super) fn tidy(&self, upkeep: &mut Upkeep) -> Result<(), Halt> {
        if !upkeep.litter {
            return Ok(());
        }
        let fs = &*self.shared.fs;
        let mut files = {
            let disk = &mut *self.open_disk()?;
            self.secure_checkpoint(disk)?;
            self.name_drafts()?;
            directory::numbered(fs, &self.address.dir)?
        };
        {
            let ledger = &self.state.lock().ledger;
            files.retain(|file| is_litter(file, ledger));
        }
        for path in files.iter().map(|file| &file.path) {
            let disk = self.open_disk()?;
            // A large file takes long to free, which happens when it closes: after the lock.
            let held = fs.open(path);
            if_present(fs.remove_file(path)).during("remove", path)?;
            drop(disk);
            drop(held);
        }
        upkeep.litter = false;
        Ok(())
    }

    /// Makes sure of a durable checkpoint that needs no file that the ledger has let go of. One
    /// that is there already will do, so that retention can free a full disk.
    fn secure_checkpoint(&self, disk: &mut Disk) -> Result<(), StorageError> {
        let has_draft = self.state.lock().ledger.segments.iter().any(|each| each.draft.is_some());
        if has_draft || !disk.sealed_checkpointed {
            self.save_checkpoint(disk, true)?;
        } else {
            let path = self.address.dir.join(checkpoint::FILE);
            let synced = self.shared.fs.open(&path).and_then(|file| file.sync());
            disk.sealed_checkpointed = synced.is_ok();
            synced.during("sync", &path)?;
        }
        self.sync_names()
    }

    fn name_drafts(&self) -> Result<(), StorageError> {
        let drafts: Vec<_> = {
            let segments = &self.state.lock().ledger.segments;
            segments.iter().filter_map(|each| Some((each.base, each.draft.clone()?))).collect()
        };
        for (base, draft) in drafts {
            let path = segment_path(&self.address.dir, base);
            self.shared.fs.rename(&draft.path, &path).during("rename", &draft.path)?;
            let segments = &mut self.state.lock().ledger.segments;
            segments.iter_mut().filter(|each| each.base == base).for_each(|each| each.draft = None);
        }
        Ok(())
    }
}
