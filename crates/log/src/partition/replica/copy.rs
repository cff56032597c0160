//! Replaces a replica with a copy of another one. That is needed when the batches that it lacks
//! have been deleted or compacted. The copy includes the checkpoint, which knows of producers whose
//! batches are gone.

use std::io::{self, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use clattering_records::Offset;

use crate::data_dir::layout::{START, move_offset_file, segment_path};
use crate::error::During;
use crate::partition::cleanup::{CleanupError, CleanupState};
use crate::partition::state::Status;
use crate::partition::write::files::DiskState;
use crate::recovery::{checkpoint, recover};
use crate::segment::Segment;
use crate::{Partition, ReadError, StorageError, WriteError};

/// Describes a partition at one moment. It holds everything but the bytes of the segments.
pub struct PartitionDescription {
    pub checkpoint: Vec<u8>,
    pub start: Offset,
    pub segments: Vec<SegmentDescription>,
}

#[derive(Clone, Copy)]
pub struct SegmentDescription {
    pub base: Offset,
    /// The number of times that compaction has rewritten the segment.
    pub generation: i64,
    pub size: u64,
}

/// A copy that is being received. A partition may have only one at a time.
pub struct StagedCopy {
    partition: Arc<Partition>,
    dir: PathBuf,
}

impl Partition {
    /// Returns the offset from which the log still has every batch as it was written.
    pub fn intact_from(&self) -> Offset {
        self.state.lock().log.intact_from()
    }

    pub fn describe_for_copy(&self) -> PartitionDescription {
        let log = &self.state.lock().log;
        let segments = log.segments.iter().map(|it| SegmentDescription {
            base: it.base,
            generation: it.generation,
            size: it.size,
        });
        let checkpoint = checkpoint::encode(log);
        PartitionDescription { checkpoint, start: log.start, segments: segments.collect() }
    }

    /// Reads up to `max_bytes` of a segment. Returns `None` if the segment has been removed or
    /// rewritten. This call blocks.
    pub fn read_segment(
        &self,
        wanted: SegmentDescription,
        position: u64,
        max_bytes: u64,
    ) -> Result<Option<Bytes>, ReadError> {
        let _layout = self.layout.read();
        let is_wanted =
            |it: &&Segment| (it.base, it.generation) == (wanted.base, wanted.generation);
        let found = self.state.lock().log.segments.iter().find(is_wanted).cloned();
        let Some(segment) = found else { return Ok(None) };
        let file = segment.cleaned_file.map_or_else(|| self.open_segment(segment.base), Ok)?;
        let size = wanted.size.min(segment.size).saturating_sub(position).min(max_bytes);
        let mut bytes = vec![0; size as usize];
        file.file.read_at(&mut bytes, position).during("read", &file.path)?;
        self.readable_view().map(|_| Some(bytes.into()))
    }

    /// Begins a copy, with its segments empty. This call blocks.
    pub fn stage(
        self: &Arc<Self>,
        description: &PartitionDescription,
    ) -> Result<StagedCopy, StorageError> {
        let (fs, (topic, index)) = (&*self.shared.fs, self.id());
        let dir = self.shared.directories.stage(&self.info.name, topic, index)?;
        for path in description.segments.iter().map(|it| segment_path(&dir, it.base)) {
            fs.create(&path).during("create", &path)?;
        }
        checkpoint::save(fs, &dir, &description.checkpoint, true)?;
        move_offset_file(fs, &dir, START, None, description.start)?;
        Ok(StagedCopy { partition: self.clone(), dir })
    }

    fn replace_with(&self, staged: &StagedCopy) -> Result<(), CleanupError> {
        let (fs, (topic, index)) = (&*self.shared.fs, self.id());
        let copy = recover(fs, &staged.dir, true)?;
        let cleanup = &mut *self.cleanup.lock();
        let _layout = self.layout.write();
        let disk = &mut *self.lock_disk_if_open()?;
        if copy.log.view().high_watermark <= self.view().high_watermark {
            return Err(CleanupError::Stopped);
        }
        let outcome = self.shared.directories.install(&staged.dir, topic, index);
        self.discard_open_files();
        // After a failure the directory may hold the old files or the copy, and only a restart can
        // tell which.
        outcome.inspect_err(|failure| _ = self.fatal_error.set(failure.clone()))?;
        (*disk, *cleanup) =
            (DiskState::after(&copy), CleanupState { has_obsolete_files: copy.has_obsolete_files });
        let mut state = self.state.lock();
        state.log = copy.log;
        state.log.forgotten.bound_by(self.shared.producer_history.next_id());
        state.copies = state.copies.wrapping_add(1);
        self.shared.producer_history.mark_incomplete();
        if state.status == Status::Open {
            state.roll_back(&WriteError::NotLeader);
        }
        state.wake_watchers();
        Ok(())
    }

    /// Returns a number that changes whenever a copy replaces the partition.
    pub fn copies(&self) -> u16 {
        self.state.lock().copies
    }
}

impl StagedCopy {
    /// Writes a part of a segment. The parts must come in order. This call blocks.
    pub fn write(
        &self,
        segment: SegmentDescription,
        position: u64,
        bytes: &[u8],
    ) -> Result<(), StorageError> {
        let path = segment_path(&self.dir, segment.base);
        let write = || -> io::Result<()> {
            let file = self.partition.shared.fs.open(&path)?;
            file.write_at(&mut [IoSlice::new(bytes)], position)?;
            // Linux reports a failed write-back only to a file that is still open.
            file.sync()
        };
        write().during("write", &path)
    }

    /// Puts the copy in the partition's place, unless the partition has caught up meanwhile. This
    /// call blocks.
    pub fn install(&self) -> Result<(), StorageError> {
        match self.partition.replace_with(self) {
            Ok(()) => Ok(()),
            Err(CleanupError::Failed(failure)) => Err(failure),
            Err(CleanupError::Stopped) => self.discard(),
        }
    }

    /// Removes the copy. This call blocks.
    pub fn discard(&self) -> Result<(), StorageError> {
        self.partition.shared.fs.remove_dir(&self.dir).during("remove", &self.dir)
    }
}
