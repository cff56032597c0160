//! Appends to a partition's files, and its checkpoints.
//!
//! The files hold the published batches and, after a failure, perhaps some debris beyond them.
//! Debris is cut before anything else is written. Bytes whose sync failed are never published:
//! they are cut, or, if they were acknowledged already, the partition stops taking writes.

use std::io::IoSlice;
use std::sync::Arc;

use clattering_records::Offset;
use parking_lot::MutexGuard;
use tracing::{error, info, warn};

use super::state::{Entry, Round};
use super::{Address, Partition, Role};
use crate::directory::{self, segment_path};
use crate::error::During;
use crate::file_cache::SegmentFile;
use crate::pool::Lane;
use crate::recovery::Recovered;
use crate::segment::{Segment, Tail};
use crate::{StorageError, checkpoint};

const CHECKPOINT_DISTANCE_BYTES: u64 = 4 << 20;
const MAX_BYTES_AT_ONCE: usize = 2 << 20;

/// What is known of the files.
#[derive(Default)]
pub(super) struct Disk {
    /// The directory exists, and durably names this topic.
    claimed: bool,
    /// The directory has been synced since the start. A killed process may not have done that.
    pub names_synced: bool,
    /// The last segment has published bytes that are not synced.
    pub unsynced: bool,
    /// Where the file stands that says how far the segments are synced.
    mark: Option<Offset>,
    /// A failed round may have left bytes or segments beyond the published end.
    pub debris: bool,
    /// Or an entry in the journal.
    pub journal_debris: bool,
    /// The ledger has moved on since the checkpoint.
    pub checkpoint_behind: bool,
    /// Where the log ended at the checkpoint, as a [`View::end_position`](crate::View::end_position).
    checkpointed_end: u64,
    /// The checkpoint covers every sealed segment.
    pub sealed_checkpointed: bool,
    /// The last round failed, and that has been logged.
    failing: bool,
}

impl Disk {
    pub fn after(recovered: &Recovered) -> Self {
        let claimed = recovered.ledger.tail().is_some();
        Self {
            claimed,
            mark: recovered.mark,
            unsynced: recovered.unsynced,
            checkpointed_end: if recovered.beyond_checkpoint {
                0
            } else {
                recovered.ledger.view().end_position
            },
            checkpoint_behind: recovered.beyond_checkpoint,
            sealed_checkpointed: recovered.sealed_checkpointed,
            ..Self::default()
        }
    }

    /// Whether an append needs nothing done first, and is not likely to fail.
    pub fn is_ready(&self) -> bool {
        self.claimed && self.names_synced && !self.debris && !self.journal_debris && !self.failing
    }
}

/// A round that has begun, and goes at the end of an open file.
pub(super) struct PlainAppend<'a> {
    pub disk: MutexGuard<'a, Disk>,
    pub file: Arc<SegmentFile>,
    pub tail: Tail,
    pub round: Arc<Round>,
}

impl Partition {
    /// Writes all that is queued, with one sync. Says where to go on if more has come since.
    pub(crate) fn write_round(&self) -> Option<Lane> {
        let disk = &mut *self.disk.lock();
        let (round, tail) = {
            let mut state = self.state.lock();
            (state.begin_round(), state.ledger.tail())
        };
        if let Some(round) = round {
            match self.write_entries(disk, tail, &round.entries) {
                Ok(()) => self.finish_round(disk, tail),
                Err(failure) => self.abandon_round(disk, tail, failure),
            }
        }
        self.next_lane()
    }

    /// `None` if the partition has more to do than to append `max_bytes` to an open file.
    pub(super) fn begin_plain_append(&self, max_bytes: usize) -> Option<PlainAppend<'_>> {
        let disk = self.disk.try_lock().filter(|disk| disk.is_ready())?;
        let tail = self.state.lock().ledger.tail().filter(|_| self.loss.get().is_none())?;
        let file = self.segment_if_open(tail.base)?;
        let mut state = self.state.lock();
        let round = state.has_round_within(max_bytes).then(|| state.begin_round())??;
        Some(PlainAppend { disk, file, tail, round })
    }

    /// Writes what is queued, if that is only an append to an open file.
    pub(super) fn write_at_once(&self) {
        let plain =
            self.shared.reserve.is_whole().then(|| self.begin_plain_append(MAX_BYTES_AT_ONCE));
        let Some(PlainAppend { mut disk, file, tail, round }) = plain.flatten() else { return };
        match self.shared.haste.timed(|| write_run(&file, &round.entries, tail.size)) {
            Ok(()) => {
                file.mark_dirty();
                disk.unsynced = true;
                self.finish_round(&mut disk, Some(tail));
            }
            Err(failure) => {
                disk.debris = true;
                self.abandon_round(&mut disk, Some(tail), failure);
            }
        }
    }

    pub(super) fn write_entries(
        &self,
        disk: &mut Disk,
        mut tail: Option<Tail>,
        entries: &[Entry],
    ) -> Result<(), StorageError> {
        let Address { dir, topic, index, .. } = &self.address;
        self.check_no_loss()?;
        self.cut_debris(disk, tail)?;
        if self.role != Role::Metadata {
            self.shared.reserve.secure()?;
        }
        if !disk.claimed {
            self.shared.directories.claim(dir, *topic, *index)?;
        } else if !disk.names_synced {
            self.shared.directories.sync(dir)?;
        }
        (disk.claimed, disk.names_synced) = (true, true);
        disk.debris = true;
        let must_sync = self.shared.must_sync(self.role);
        let mut runs = entries.chunk_by(|a, b| a.segment == b.segment).peekable();
        while let Some(run) = runs.next() {
            let base = run[0].segment;
            let (file, position) = match tail.take() {
                Some(tail) if tail.base == base => (self.open_segment(base)?, tail.size),
                sealed => {
                    self.sync_published(disk, sealed)?;
                    (self.create_segment(base)?, 0)
                }
            };
            self.shared.haste.timed(|| write_run(&file, run, position))?;
            if must_sync || runs.peek().is_some() {
                self.sync(disk, &file)?;
            } else {
                file.mark_dirty();
                disk.unsynced = true;
            }
        }
        disk.debris = false;
        if let Some(last) = entries.last().filter(|_| must_sync) {
            self.mark_synced(disk, last.batch.next_offset());
        }
        Ok(())
    }

    fn mark_synced(&self, disk: &mut Disk, end: Offset) {
        directory::mark_synced(&*self.shared.fs, &self.address.dir, &mut disk.mark, end);
    }

    /// Seals the last segment, unless it is empty, and starts an empty one.
    pub(super) fn roll(&self, disk: &mut Disk) -> Result<(), StorageError> {
        let (tail, end) = {
            let ledger = &self.state.lock().ledger;
            (ledger.tail(), ledger.view().high_watermark)
        };
        if tail.is_none_or(|tail| tail.size == 0) {
            return Ok(());
        }
        self.cut_debris(disk, tail)?;
        self.sync_published(disk, tail)?;
        disk.debris = true;
        self.create_segment(end)?;
        (disk.debris, disk.checkpoint_behind, disk.sealed_checkpointed) = (false, true, false);
        self.state.lock().roll();
        self.save_checkpoint(disk, true)
    }

    fn create_segment(&self, base: Offset) -> Result<Arc<SegmentFile>, StorageError> {
        let (fs, dir) = (&self.shared.fs, &self.address.dir);
        let path = segment_path(dir, base);
        let file = fs.create(&path).during("create", &path)?;
        fs.sync_dir(dir).during("sync", dir)?;
        Ok(self.cache_segment(base, file, path))
    }

    fn sync(&self, disk: &mut Disk, file: &SegmentFile) -> Result<(), StorageError> {
        let outcome = self.shared.timed(|| file.sync());
        if let Err(failure) = &outcome
            && disk.unsynced
            && self.loss.set(failure.clone()).is_ok()
        {
            error!("{failure}; the partition takes no more writes until a restart");
        }
        disk.unsynced = false;
        outcome.and_then(|()| self.check_no_loss())
    }

    pub(super) fn sync_published(
        &self,
        disk: &mut Disk,
        tail: Option<Tail>,
    ) -> Result<(), StorageError> {
        let Some(tail) = tail.filter(|_| disk.unsynced) else { return self.check_no_loss() };
        self.sync(disk, &*self.open_segment(tail.base)?)?;
        self.mark_synced(disk, self.view().high_watermark);
        Ok(())
    }

    fn check_no_loss(&self) -> Result<(), StorageError> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn finish_round(&self, disk: &mut Disk, before: Option<Tail>) {
        let has_sealed = {
            let mut state = self.state.lock();
            let stable = state.ledger.view().last_stable;
            state.publish();
            let new_stable = state.ledger.view().last_stable;
            state.arrivals.get_or_insert_default().note(stable, new_stable);
            let segments = &state.ledger.segments;
            segments.len() > 1 && segments.last().map(|last| last.base) != before.map(|t| t.base)
        };
        disk.checkpoint_behind = true;
        disk.sealed_checkpointed &= !has_sealed;
        if std::mem::take(&mut disk.failing) {
            info!("writes to {:?} succeed again", self.address.dir);
        }
        if has_sealed && let Err(failure) = self.save_checkpoint(disk, true) {
            warn!("{failure}; recovery will have more to read");
        }
        self.checkpoint_if_far_behind(disk);
    }

    /// Only if that needs no sync of the segment. Checkpoints grow with the last segment's index, the
    /// producers, the segments and the aborted transactions, and so does the distance between them.
    pub(super) fn checkpoint_if_far_behind(&self, disk: &mut Disk) {
        if disk.unsynced {
            return;
        }
        let (end, distance, sync) = {
            let ledger = &self.state.lock().ledger;
            let weight = ledger.tail().map_or(0, |tail| tail.size / 32)
                + ledger.producers.len() as u64 * 4096
                + (ledger.segments.len() + ledger.transactions.aborted_count()) as u64 * 1024;
            (
                ledger.view().end_position,
                weight.max(CHECKPOINT_DISTANCE_BYTES),
                ledger.has_lost_batches(),
            )
        };
        if end.saturating_sub(disk.checkpointed_end) >= distance {
            // After a failure, recovery has more to read.
            disk.checkpointed_end = end;
            let _ = self.save_checkpoint(disk, sync);
        }
    }

    /// Cuts before it fails the receipts, so that a write that was reported as failed does not
    /// come back after a crash, unless the disk refuses the cut too.
    pub(super) fn abandon_round(&self, disk: &mut Disk, tail: Option<Tail>, failure: StorageError) {
        if self.is_deleted() {
            return;
        }
        let cut = self.cut_debris(disk, tail);
        if !std::mem::replace(&mut disk.failing, true) {
            // On a full volume, that frees some room.
            self.shared.pool.retire_journal();
            error!("{failure}; writes to this partition fail until that passes");
            if let Err(failure) = cut {
                warn!("{failure}; the failed write is not undone on disk yet");
            }
        }
        self.state.lock().roll_back(&failure.into());
    }

    /// Takes the files back to `tail`, newest first, so that a crash midway leaves no hole.
    fn cut_debris(&self, disk: &mut Disk, tail: Option<Tail>) -> Result<(), StorageError> {
        if disk.journal_debris {
            self.shared.journal.cut_debris()?;
            disk.journal_debris = false;
        }
        if !disk.debris {
            return Ok(());
        }
        let (fs, dir) = (&*self.shared.fs, &self.address.dir);
        let first_unpublished = tail.map_or(Offset(0), |tail| tail.base + 1);
        self.shared.files.discard(self.address.serial, first_unpublished..Offset(i64::MAX));
        // An earlier attempt may have removed a segment without syncing that.
        fs.sync_dir(dir).during("sync", dir)?;
        let bases = directory::segments(fs, dir)?;
        for &base in bases.iter().rev().take_while(|&&base| base >= first_unpublished) {
            let path = segment_path(dir, base);
            fs.remove_file(&path).and_then(|()| fs.sync_dir(dir)).during("remove", &path)?;
        }
        if let Some(tail) = tail {
            let segment = self.open_segment(tail.base)?;
            segment.file.truncate(tail.size).during("truncate", &segment.path)?;
            self.sync(disk, &segment)?;
        }
        disk.debris = false;
        Ok(())
    }

    /// Moves the indexes of sealed segments from memory to disk, and saves the ledger.
    pub(super) fn save_checkpoint(&self, disk: &mut Disk, sync: bool) -> Result<(), StorageError> {
        let (fs, dir) = (&*self.shared.fs, &self.address.dir);
        let (tail, encoded, sealed) = {
            let ledger = &self.state.lock().ledger;
            let sealed = ledger.segments.iter().rev().skip(1);
            let sealed: Vec<Segment> =
                sealed.filter(|each| each.index.is_some()).cloned().collect();
            (ledger.tail(), checkpoint::encode(ledger), sealed)
        };
        self.sync_published(disk, tail)?;
        for segment in sealed {
            if let Some(index) = &segment.index {
                index.save(fs, dir, &segment)?;
                let segments = &mut self.state.lock().ledger.segments;
                let same = segments.iter_mut().rfind(|each| each.summary() == segment.summary());
                same.into_iter().for_each(|each| each.index = None);
            }
        }
        checkpoint::save(fs, dir, &encoded, sync)?;
        (disk.checkpoint_behind, disk.sealed_checkpointed) = (false, true);
        disk.checkpointed_end = self.view().end_position;
        Ok(())
    }

    /// Leaves the files synced and checkpointed. The pool must have finished.
    pub(crate) fn close_files(&self) -> Result<(), StorageError> {
        let disk = &mut *self.disk.lock();
        if self.is_deleted() {
            return Ok(());
        }
        let tail = self.state.lock().ledger.tail();
        let outcome = self.sync_published(disk, tail).and(self.cut_debris(disk, tail));
        // Unsynced if the segments can stand in for it, since a sync for each of thousands of
        // partitions would make stopping slow.
        let sync = self.state.lock().ledger.has_lost_batches();
        if outcome.is_ok()
            && disk.checkpoint_behind
            && let Err(failure) = self.save_checkpoint(disk, sync)
        {
            warn!("{failure}; recovery will have more to read");
        }
        self.discard_open_files();
        outcome
    }

    /// Waits for a deleted partition's write in progress. After that, it changes no file.
    pub(crate) fn release_files(&self) {
        let _disk = self.disk.lock();
        self.discard_open_files();
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }
}

pub(super) fn write_run(
    segment: &SegmentFile,
    run: &[Entry],
    position: u64,
) -> Result<(), StorageError> {
    let headers: Vec<_> = run.iter().map(|entry| entry.batch.header().encode()).collect();
    let mut parts: Vec<IoSlice<'_>> = std::iter::zip(&headers, run)
        .flat_map(|(header, entry)| [IoSlice::new(header), IoSlice::new(entry.batch.body())])
        .collect();
    segment.file.write_at(&mut parts, position).during("write", &segment.path)
}
