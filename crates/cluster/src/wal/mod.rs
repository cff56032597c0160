//! A shard's Raft log.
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

use self::files::{Files, Place};
use self::record::Record;
use crate::disk::Disk;
use crate::types::{Ballot, Entry, LogId, Position, Types, Vote};

const STANDING_FILE: &str = "standing";
/// The most that one message to a follower carries, unless one entry is larger.
const MAX_READ_BYTES: usize = 4 << 20;
/// Beyond this, written entries leave memory even if they have not been applied.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// What the log keeps beside its entries. It is always synced.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Standing {
    vote: Option<Ballot>,
    /// The entries up to here are covered by a checkpoint, and gone.
    purged: Option<Position>,
}

#[derive(Clone)]
pub(crate) struct Wal(Arc<Shared>);

struct Shared {
    disk: Disk,
    memory: Mutex<Memory>,
    /// Held by the writer.
    files: Mutex<Result<Files, StorageError>>,
}

#[derive(Default)]
struct Memory {
    standing: Standing,
    slots: VecDeque<Slot>,
    cached_bytes: usize,
    appended_bytes: u64,
    jobs: VecDeque<(Job, Done)>,
    has_writer: bool,
}

/// An entry, which is cached or has a place, or both.
#[derive(Clone)]
struct Slot {
    position: Position,
    size: usize,
    cached: Option<Entry>,
    place: Option<Place>,
}

enum Job {
    Write(Vec<Record>),
    Save(Standing),
}

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

impl Wal {
    /// Leaves a log that begins after `checkpoint`. Blocks.
    pub fn found(disk: &Disk, vote: Ballot, checkpoint: Position) -> Result<(), StorageError> {
        disk.save(STANDING_FILE, &Standing { vote: Some(vote), purged: Some(checkpoint) })
    }

    /// Without `syncs`, an entry counts as stored once the kernel has it. Blocks.
    pub fn open(disk: &Disk, syncs: bool) -> Result<Self, StorageError> {
        disk.create()?;
        let standing = disk.load(STANDING_FILE)?.unwrap_or_default();
        let mut memory = Memory { standing, ..Memory::default() };
        let files =
            Files::open(disk.clone(), syncs, |record, place| memory.recover(record, place))?;
        let (memory, files) = (Mutex::new(memory), Mutex::new(Ok(files)));
        Ok(Self(Arc::new(Shared { disk: disk.clone(), memory, files })))
    }

    /// Since it was opened, with what it held then.
    pub fn appended_bytes(&self) -> u64 {
        self.0.memory.lock().appended_bytes
    }

    /// Lets the written entries below `index` leave memory.
    pub fn release(&self, index: u64) {
        let Memory { slots, cached_bytes, .. } = &mut *self.0.memory.lock();
        let end = slots.partition_point(|slot| slot.position.index < index);
        let written = slots.range_mut(..end).rev().filter(|slot| slot.place.is_some());
        for slot in written.take_while(|slot| slot.cached.is_some()) {
            (slot.cached, *cached_bytes) = (None, *cached_bytes - slot.size);
        }
    }

    /// Waits until all that has been asked for is done.
    pub async fn finish(&self) -> io::Result<()> {
        self.carry_out(|_| Job::Write(Vec::new())).await
    }

    /// `change` makes in memory what its job makes on the disk.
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

    async fn carry_out(&self, change: impl FnOnce(&mut Memory) -> Job) -> io::Result<()> {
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
        let load = |slot: Slot| slot.cached.map(Ok).or_else(|| Some(slot.place?.read()));
        self.0.disk.run(move |_| slots.into_iter().filter_map(load).collect()).await
    }
}

impl Shared {
    /// Does the next job, with the writes that follow if it is one. False if there is none.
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
            _ if self.disk.stopped.is_cancelled() => Err("the node is stopping".to_owned()),
            Err(earlier) => Err(earlier.to_string()),
            Ok(open) => self.perform(open, job).map_err(|failure| {
                *files = Err(failure.clone());
                failure.to_string()
            }),
        };
        done.into_iter().for_each(|done| done(outcome.clone().map_err(io::Error::other)));
        true
    }

    fn perform(&self, files: &mut Files, job: Job) -> Result<(), StorageError> {
        match job {
            Job::Save(standing) => {
                self.disk.save(STANDING_FILE, &standing)?;
                files.remove_below(standing.purged.map_or(0, |it| it.index + 1))
            }
            Job::Write(records) if records.is_empty() => Ok(()),
            Job::Write(records) => {
                let places = files.append(&records)?;
                let memory = &mut *self.memory.lock();
                records.iter().zip(places).for_each(|(record, place)| memory.note(record, place));
                Ok(())
            }
        }
    }
}

impl Memory {
    fn last(&self) -> Option<Position> {
        self.slots.back().map(|last| last.position).or(self.standing.purged)
    }

    /// False if the record does not follow from those before it.
    fn recover(&mut self, record: &Record, place: Place) -> bool {
        let position = match record {
            Record::Entry(entry) => Position::from(entry.log_id),
            Record::Truncate(index) => {
                self.keep(..index);
                return true;
            }
        };
        if self.standing.purged.is_some_and(|purged| position.index <= purged.index) {
            self.keep(..position.index);
            return true;
        }
        let follows = self.last().is_none_or(|last| position.index == last.index + 1);
        if follows {
            self.appended_bytes += place.size as u64;
            self.slots.push_back(Slot {
                position,
                size: place.size,
                cached: None,
                place: Some(place),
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
        self.slots.push_back(Slot { position, size, cached, place: None });
    }

    fn note(&mut self, record: &Record, place: Place) {
        if let Record::Entry(entry) = record
            && let Ok(found) =
                self.slots.binary_search_by_key(&entry.log_id.into(), |it| it.position)
        {
            let slot = &mut self.slots[found];
            slot.place = Some(place);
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

impl RaftLogReader<Types> for Wal {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(range, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MAX_READ_BYTES).await
    }

    /// A part at a time, as a node may have much to apply.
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
        Ok(self.0.memory.lock().standing.vote.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Wal {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let memory = self.0.memory.lock();
        let last_purged_log_id = memory.standing.purged.map(Into::into);
        Ok(LogState { last_purged_log_id, last_log_id: memory.last().map(Into::into) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let save = |memory: &mut Memory| {
            memory.standing.vote = Some((*vote).into());
            Job::Save(memory.standing)
        };
        self.carry_out(save).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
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
        self.carry_out(truncate).await
    }

    /// A failure is reported by the next write.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let purge = |memory: &mut Memory| {
            memory.keep(last.index + 1..);
            memory.standing.purged = Some(last.into());
            Job::Save(memory.standing)
        };
        self.submit(purge, Box::new(drop));
        Ok(())
    }
}
