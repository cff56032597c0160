//! Replacing a replica with a copy of another, when the batches between their ends are deleted or
//! compacted. The copy carries the ledger, which knows of producers whose batches are gone.

use std::io::{self, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use clattering_records::Offset;

use super::Partition;
use super::state::Status;
use super::upkeep::{Halt, Upkeep};
use super::write::Disk;
use crate::directory::{START, move_sign, segment_path};
use crate::error::During;
use crate::recovery::recover;
use crate::segment::Segment;
use crate::{ReadError, StorageError, WriteError, checkpoint};

/// A partition at one moment, less the bytes of its segments.
pub struct Outline {
    pub checkpoint: Vec<u8>,
    pub start: Offset,
    pub segments: Vec<SegmentOutline>,
}

#[derive(Clone, Copy)]
pub struct SegmentOutline {
    pub base: Offset,
    /// How often compaction has rewritten it.
    pub generation: i64,
    pub size: u64,
}

/// A copy that is being made. Only one for a partition may be.
pub struct Staged {
    partition: Arc<Partition>,
    dir: PathBuf,
}

impl Partition {
    /// From here on, the log has every batch as it was written.
    pub fn intact_from(&self) -> Offset {
        self.state.lock().ledger.intact_from()
    }

    pub fn outline(&self) -> Outline {
        let ledger = &self.state.lock().ledger;
        let segments = ledger.segments.iter().map(|it| SegmentOutline {
            base: it.base,
            generation: it.generation,
            size: it.size,
        });
        let checkpoint = checkpoint::encode(ledger);
        Outline { checkpoint, start: ledger.start, segments: segments.collect() }
    }

    /// Up to `max_bytes` of a segment. `None` if it has been removed or rewritten. Blocks.
    pub fn read_segment(
        &self,
        wanted: SegmentOutline,
        position: u64,
        max_bytes: u64,
    ) -> Result<Option<Bytes>, ReadError> {
        let _layout = self.layout.read();
        let is_wanted =
            |it: &&Segment| (it.base, it.generation) == (wanted.base, wanted.generation);
        let found = self.state.lock().ledger.segments.iter().find(is_wanted).cloned();
        let Some(segment) = found else { return Ok(None) };
        let file = segment.draft.map_or_else(|| self.open_segment(segment.base), Ok)?;
        let size = wanted.size.min(segment.size).saturating_sub(position).min(max_bytes);
        let mut bytes = vec![0; size as usize];
        file.file.read_at(&mut bytes, position).during("read", &file.path)?;
        self.readable_view().map(|_| Some(bytes.into()))
    }

    /// Begins a copy, with its segments empty. Blocks.
    pub fn stage(self: &Arc<Self>, outline: &Outline) -> Result<Staged, StorageError> {
        let (fs, (topic, index)) = (&*self.shared.fs, self.id());
        let dir = self.shared.directories.stage(&self.address.name, topic, index)?;
        for path in outline.segments.iter().map(|it| segment_path(&dir, it.base)) {
            fs.create(&path).during("create", &path)?;
        }
        checkpoint::save(fs, &dir, &outline.checkpoint, true)?;
        move_sign(fs, &dir, START, None, outline.start)?;
        Ok(Staged { partition: self.clone(), dir })
    }

    fn replace_with(&self, staged: &Staged) -> Result<(), Halt> {
        let (fs, (topic, index)) = (&*self.shared.fs, self.id());
        let copy = recover(fs, &staged.dir, true)?;
        let upkeep = &mut *self.upkeep.lock();
        let _layout = self.layout.write();
        let disk = &mut *self.open_disk()?;
        if copy.ledger.view().high_watermark <= self.view().high_watermark {
            return Err(Halt::Stopped);
        }
        let outcome = self.shared.directories.install(&staged.dir, topic, index);
        self.discard_open_files();
        // The files may now be either's, which only a start can tell.
        outcome.inspect_err(|failure| _ = self.loss.set(failure.clone()))?;
        (*disk, *upkeep) = (Disk::after(&copy), Upkeep { litter: copy.litter });
        let mut state = self.state.lock();
        state.ledger = copy.ledger;
        state.ledger.forgotten.bound_by(self.shared.producer_history.next_id());
        state.copies += 1;
        self.shared.producer_history.forget_all();
        if state.status == Status::Open {
            state.roll_back(&WriteError::NotLeader);
        }
        state.wake_watchers();
        Ok(())
    }

    /// How often it has been replaced since the start.
    pub fn copies(&self) -> u32 {
        self.state.lock().copies
    }
}

impl Staged {
    /// A segment's parts must come in order. Blocks.
    pub fn write(
        &self,
        segment: SegmentOutline,
        position: u64,
        bytes: &[u8],
    ) -> Result<(), StorageError> {
        let path = segment_path(&self.dir, segment.base);
        let write = || -> io::Result<()> {
            let file = self.partition.shared.fs.open(&path)?;
            file.write_at(&mut [IoSlice::new(bytes)], position)?;
            // Only an open file hears that its write-back failed.
            file.sync()
        };
        write().during("write", &path)
    }

    /// Puts the copy in the partition's place, unless that has got as far by itself. Blocks.
    pub fn install(self) -> Result<(), StorageError> {
        match self.partition.replace_with(&self) {
            Ok(()) => Ok(()),
            Err(Halt::Failed(failure)) => Err(failure),
            Err(Halt::Stopped) => {
                self.partition.shared.fs.remove_dir(&self.dir).during("remove", &self.dir)
            }
        }
    }
}
