//! The log as openraft reads and writes it.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use super::record::Record;
use super::{Job, Memory, Wal};
use crate::format::{Entry, LogId, RaftTypes, Vote};

/// One message to a follower carries at most this much, unless a single entry is larger.
const MAX_READ_BYTES: usize = 4 << 20;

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
