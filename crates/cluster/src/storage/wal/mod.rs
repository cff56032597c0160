//! A shard's Raft log, which is a write-ahead log.
//!
//! Changes take effect in memory at once, and reach the disk in their order, through one writer at
//! a time. Entries that wait together share a sync. After a failure the log must be opened anew.

mod files;
mod record;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use clattering_log::StorageError;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use self::files::{Files, Location};
use self::record::Record;
use super::Disk;
use crate::error::Error;
use crate::format::{Entry, LogId, LogPosition, RaftTypes, StoredVote, Vote};

const HARD_STATE_FILE: &str = "standing";
/// One message to a follower carries at most this much, unless a single entry is larger.
const MAX_READ_BYTES: usize = 4 << 20;
/// Once the cache is larger than this, written entries leave it even if they have not been applied.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// The state that Raft keeps beside the entries. It is always synced.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct HardState {
    vote: Option<StoredVote>,
    /// A checkpoint covers the entries up to here, so they have been removed.
    purged: Option<LogPosition>,
}

#[derive(Clone)]
pub(crate) struct Wal(Arc<Shared>);

struct Shared {
    disk: Disk,
    memory: Mutex<Memory>,
    /// The writer holds this lock.
    files: Mutex<Result<Files, StorageError>>,
}

#[derive(Default)]
struct Memory {
    hard_state: HardState,
    slots: VecDeque<Slot>,
    cached_bytes: usize,
    appended_bytes: u64,
    jobs: VecDeque<(Job, Done)>,
    has_writer: bool,
}

/// An entry of the log. It is cached, or has a location on the disk, or both.
#[derive(Clone)]
struct Slot {
    position: LogPosition,
    size: usize,
    cached: Option<Entry>,
    location: Option<Location>,
}

enum Job {
    Write(Vec<Record>),
    Save(HardState),
}

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

impl Wal {
    /// Creates an empty log that begins after `checkpoint`. This call blocks.
    pub fn create(
        disk: &Disk,
        vote: StoredVote,
        checkpoint: LogPosition,
    ) -> Result<(), StorageError> {
        disk.save(HARD_STATE_FILE, &HardState { vote: Some(vote), purged: Some(checkpoint) })
    }

    /// Returns whether the log has been created, or has stored a vote. This call blocks.
    pub fn exists(disk: &Disk) -> Result<bool, StorageError> {
        Ok(disk.load::<HardState>(HARD_STATE_FILE)?.is_some())
    }

    /// Without `syncs`, an entry counts as stored once the kernel has it. This call blocks.
    pub fn open(disk: &Disk, syncs: bool) -> Result<Self, StorageError> {
        disk.create()?;
        let hard_state = disk.load(HARD_STATE_FILE)?.unwrap_or_default();
        let mut memory = Memory { hard_state, ..Memory::default() };
        let files =
            Files::open(disk.clone(), syncs, |record, location| memory.recover(record, location))?;
        let (memory, files) = (Mutex::new(memory), Mutex::new(Ok(files)));
        Ok(Self(Arc::new(Shared { disk: disk.clone(), memory, files })))
    }

    /// Returns the bytes that the log held when it was opened, plus those appended since.
    pub fn appended_bytes(&self) -> u64 {
        self.0.memory.lock().appended_bytes
    }

    /// Lets the written entries below `index` leave memory.
    pub fn release(&self, index: u64) {
        let Memory { slots, cached_bytes, .. } = &mut *self.0.memory.lock();
        let end = slots.partition_point(|slot| slot.position.index < index);
        let written = slots.range_mut(..end).rev().filter(|slot| slot.location.is_some());
        for slot in written.take_while(|slot| slot.cached.is_some()) {
            (slot.cached, *cached_bytes) = (None, *cached_bytes - slot.size);
        }
    }

    /// Waits until every change that has been submitted is on the disk.
    pub async fn flush(&self) -> io::Result<()> {
        self.submit_and_wait(|_| Job::Write(Vec::new())).await
    }

    /// `change` makes a change in memory, and returns the job that makes the same change on the
    /// disk.
    fn submit(&self, change: impl FnOnce(&mut Memory) -> Job, done: Done) {
        let memory = &mut *self.0.memory.lock();
        let job = change(memory);
        memory.jobs.push_back((job, done));
        if !std::mem::replace(&mut memory.has_writer, true) {
            let shared = self.0.clone();
            let write = move || while shared.write_next() {};
            self.0.disk.work.spawn_blocking(write);
        }
    }

    async fn submit_and_wait(&self, change: impl FnOnce(&mut Memory) -> Job) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.submit(change, Box::new(|result| _ = done.send(result)));
        outcome.await.map_err(io::Error::other)?
    }

    async fn read(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let slots: Vec<Slot> = {
            let slots = &self.0.memory.lock().slots;
            let from = (range.start_bound(), Bound::Unbounded);
            let first = slots.partition_point(|slot| !from.contains(&slot.position.index));
            let mut bytes = 0;
            let is_wanted = |slot: &&Slot| {
                let fits = bytes == 0 || bytes + slot.size <= max_bytes;
                bytes += slot.size;
                fits && range.contains(&slot.position.index)
            };
            slots.range(first..).take_while(is_wanted).cloned().collect()
        };
        if slots.iter().all(|slot| slot.cached.is_some()) {
            return Ok(slots.into_iter().filter_map(|slot| slot.cached).collect());
        }
        let load = |slot: Slot| slot.cached.map(Ok).or_else(|| Some(slot.location?.read()));
        self.0.disk.run(move |_| slots.into_iter().filter_map(load).collect()).await
    }
}

impl Shared {
    /// Does the next job, and merges consecutive writes into one. Returns false if there is no job.
    fn write_next(&self) -> bool {
        let (job, done) = {
            let Memory { jobs, has_writer, .. } = &mut *self.memory.lock();
            let Some((mut job, first)) = jobs.pop_front() else {
                *has_writer = false;
                return false;
            };
            let mut done = vec![first];
            while let Job::Write(records) = &mut job
                && let Some((Job::Write(more), next)) =
                    jobs.pop_front_if(|it| matches!(it.0, Job::Write(_)))
            {
                records.extend(more);
                done.push(next);
            }
            (job, done)
        };
        let files = &mut *self.files.lock();
        let outcome = match files {
            _ if self.disk.stopped.is_cancelled() => Err(Arc::new(Error::Stopping)),
            Err(earlier) => Err(Arc::new(earlier.clone().into())),
            Ok(open) => self.perform(open, job).map_err(|failure| {
                *files = Err(failure.clone());
                Arc::new(failure.into())
            }),
        };
        done.into_iter().for_each(|done| done(outcome.clone().map_err(io::Error::other)));
        true
    }

    fn perform(&self, files: &mut Files, job: Job) -> Result<(), StorageError> {
        match job {
            Job::Save(hard_state) => {
                self.disk.save(HARD_STATE_FILE, &hard_state)?;
                files.remove_below(hard_state.purged.map_or(0, |it| it.index + 1))
            }
            Job::Write(records) if records.is_empty() => Ok(()),
            Job::Write(records) => {
                let locations = files.append(&records)?;
                let memory = &mut *self.memory.lock();
                records
                    .iter()
                    .zip(locations)
                    .for_each(|(record, location)| memory.set_location(record, location));
                Ok(())
            }
        }
    }
}

impl Memory {
    fn last(&self) -> Option<LogPosition> {
        self.slots.back().map(|last| last.position).or(self.hard_state.purged)
    }

    /// Takes in a record at the start. Returns false if it does not follow from those before it.
    fn recover(&mut self, record: &Record, location: Location) -> bool {
        let position = match record {
            Record::Entry(entry) => LogPosition::from(entry.log_id),
            Record::Truncate(index) => {
                self.keep(..index);
                return true;
            }
        };
        if self.hard_state.purged.is_some_and(|purged| position.index <= purged.index) {
            self.keep(..position.index);
            return true;
        }
        let follows = self.last().is_none_or(|last| position.index == last.index + 1);
        if follows {
            self.appended_bytes += location.size as u64;
            self.slots.push_back(Slot {
                position,
                size: location.size,
                cached: None,
                location: Some(location),
            });
        }
        follows
    }

    fn push(&mut self, entry: &Entry) {
        let size = 1 + if let EntryPayload::Normal(proposal) = &entry.payload {
            proposal.0.len()
        } else {
            0
        };
        self.cached_bytes += size;
        self.appended_bytes += size as u64;
        let (position, cached) = (entry.log_id.into(), Some(entry.clone()));
        self.slots.push_back(Slot { position, size, cached, location: None });
    }

    fn set_location(&mut self, record: &Record, location: Location) {
        if let Record::Entry(entry) = record
            && let Ok(index) =
                self.slots.binary_search_by_key(&entry.log_id.into(), |it| it.position)
        {
            let slot = &mut self.slots[index];
            slot.location = Some(location);
            if self.cached_bytes > MAX_CACHED_BYTES && slot.cached.take().is_some() {
                self.cached_bytes -= slot.size;
            }
        }
    }

    fn keep(&mut self, indexes: impl RangeBounds<u64>) {
        self.slots.retain(|slot| indexes.contains(&slot.position.index));
        self.cached_bytes =
            self.slots.iter().filter(|it| it.cached.is_some()).map(|it| it.size).sum();
    }
}

impl RaftLogReader<RaftTypes> for Wal {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(range, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MAX_READ_BYTES).await
    }

    /// Reads a part at a time, because a node may have many entries to apply.
    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl Stream<Item = io::Result<Entry>> + Send {
        let (wal, end) = (self.clone(), range.end_bound().cloned());
        let parts = stream::try_unfold(
            (wal, range.start_bound().cloned()),
            move |(wal, start)| async move {
                let part = wal.read((start, end), MAX_READ_BYTES).await?;
                let rest = part.last().map(|last| (wal, Bound::Excluded(last.log_id.index)));
                io::Result::Ok(rest.map(|rest| (stream::iter(part).map(Ok), rest)))
            },
        );
        Box::pin(parts.try_flatten())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.memory.lock().hard_state.vote.map(Into::into))
    }
}

impl RaftLogStorage<RaftTypes> for Wal {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<RaftTypes>> {
        let memory = self.0.memory.lock();
        let last_purged_log_id = memory.hard_state.purged.map(Into::into);
        Ok(LogState { last_purged_log_id, last_log_id: memory.last().map(Into::into) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let save = |memory: &mut Memory| {
            memory.hard_state.vote = Some((*vote).into());
            Job::Save(memory.hard_state)
        };
        self.submit_and_wait(save).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<RaftTypes>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let write = |memory: &mut Memory| {
            Job::Write(
                entries.into_iter().inspect(|it| memory.push(it)).map(Record::Entry).collect(),
            )
        };
        self.submit(write, Box::new(|outcome| flushed.io_completed(outcome)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let index = last.map_or(0, |last| last.index + 1);
        let truncate = |memory: &mut Memory| {
            memory.keep(..index);
            Job::Write(vec![Record::Truncate(index)])
        };
        self.submit_and_wait(truncate).await
    }

    /// This does not wait for the disk. The next write reports a failure.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let purge = |memory: &mut Memory| {
            memory.keep(last.index + 1..);
            memory.hard_state.purged = Some(last.into());
            Job::Save(memory.hard_state)
        };
        self.submit(purge, Box::new(drop));
        Ok(())
    }
}
