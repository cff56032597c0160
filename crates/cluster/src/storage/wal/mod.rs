//! A shard's Raft log, which is a write-ahead log.
//!
//! Changes take effect in memory at once, and reach the disk in their order, through one writer at
//! a time. Entries that wait together share a sync. After a failure the log must be opened anew.

mod files;
mod raft_storage;
mod record;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use clattering_log::StorageError;
use openraft::EntryPayload;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::files::{Files, Location};
use self::record::Record;
use super::Disk;
use crate::error::Error;
use crate::format::{Entry, LogPosition, StoredVote};

const HARD_STATE_FILE: &str = "standing";
/// Once the cache is larger than this, written entries leave it even if they have not been applied.
const MAX_CACHED_BYTES: usize = 16 << 20;
/// An idle log whose last write was slow tries its disk again after this long.
const RETRY_SLOW_DISK: Duration = Duration::from_secs(5);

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
    /// This much of `appended_bytes` is not on the disk yet.
    unwritten_bytes: usize,
    /// This is when the writer began the job that it is doing.
    job_started: Option<Instant>,
    /// This is when the last job ended, and how long it took.
    last_job: Option<(Instant, Duration)>,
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

/// This is told how long each sync of entries has taken.
pub(crate) type SyncObserver = Box<dyn Fn(Duration) + Send>;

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
    pub fn open(disk: &Disk, syncs: bool, on_sync: SyncObserver) -> Result<Self, StorageError> {
        disk.create()?;
        let hard_state = disk.load(HARD_STATE_FILE)?.unwrap_or_default();
        let mut memory = Memory { hard_state, ..Memory::default() };
        let recover = |record: &Record, location| memory.recover(record, location);
        let files = Files::open(disk.clone(), syncs, on_sync, recover)?;
        let (memory, files) = (Mutex::new(memory), Mutex::new(Ok(files)));
        Ok(Self(Arc::new(Shared { disk: disk.clone(), memory, files })))
    }

    /// Returns the bytes that the log held when it was opened, plus those appended since.
    pub fn appended_bytes(&self) -> u64 {
        self.0.memory.lock().appended_bytes
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.0.memory.lock().unwritten_bytes
    }

    /// Returns whether the last or the current write has taken longer than `limit`. If that was a
    /// while ago, this makes another write, so that a later call learns whether the disk has
    /// recovered.
    pub fn is_slow(&self, limit: Duration) -> bool {
        let Memory { job_started, last_job, has_writer, .. } = *self.0.memory.lock();
        let slow_job = last_job.filter(|(_, took)| *took > limit);
        if !has_writer && slow_job.is_some_and(|(ended, _)| ended.elapsed() > RETRY_SLOW_DISK) {
            self.submit(|memory| Job::Save(memory.hard_state), Box::new(drop));
        }
        slow_job.is_some() || job_started.is_some_and(|at| at.elapsed() > limit)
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
        if matches!(&job, Job::Write(records) if records.is_empty()) {
            return Ok(());
        }
        let started = *self.memory.lock().job_started.insert(Instant::now());
        match job {
            Job::Save(hard_state) => {
                self.disk.save(HARD_STATE_FILE, &hard_state)?;
                files.remove_below(hard_state.purged.map_or(0, |it| it.index + 1))?;
            }
            Job::Write(records) => {
                let locations = files.append(&records)?;
                let memory = &mut *self.memory.lock();
                records
                    .iter()
                    .zip(locations)
                    .for_each(|(record, location)| memory.set_location(record, location));
            }
        }
        let memory = &mut *self.memory.lock();
        (memory.job_started, memory.last_job) = (None, Some((Instant::now(), started.elapsed())));
        Ok(())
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
        let size = size_of_entry(entry);
        self.unwritten_bytes += size;
        self.cached_bytes += size;
        self.appended_bytes += size as u64;
        let (position, cached) = (entry.log_id.into(), Some(entry.clone()));
        self.slots.push_back(Slot { position, size, cached, location: None });
    }

    fn set_location(&mut self, record: &Record, location: Location) {
        let Record::Entry(entry) = record else { return };
        self.unwritten_bytes -= size_of_entry(entry);
        if let Ok(index) = self.slots.binary_search_by_key(&entry.log_id.into(), |it| it.position) {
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

fn size_of_entry(entry: &Entry) -> usize {
    1 + if let EntryPayload::Normal(proposal) = &entry.payload { proposal.0.len() } else { 0 }
}
