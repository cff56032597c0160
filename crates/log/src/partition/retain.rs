//! Retention and DeleteRecords.
//!
//! Both move the log start, which is durable before anyone sees it. Segments go only once they lie
//! wholly below it. The last one is rolled first, so an empty segment keeps the end offset.

use std::sync::Arc;
use std::time::Duration;

use clattering_records::{Offset, Timestamp};

use super::Partition;
use super::upkeep::{Halt, Upkeep};
use crate::directory::{START, move_sign};
use crate::ledger::Ledger;
use crate::{ReadError, StorageError};

/// How much of a partition to keep. `None` is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// `retention.ms`: a segment goes once its newest record is older.
    pub max_age: Option<Duration>,
    /// `retention.bytes`: a segment goes if at least this much is left without it.
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// Where the log should start.
    fn start_of(self, ledger: &Ledger, now: Timestamp) -> Offset {
        let mut kept = &ledger.segments[ledger.sealed_below(ledger.start)..];
        let mut size: u64 = kept.iter().map(|each| each.size).sum();
        while let [oldest, rest @ ..] = kept
            && (self.max_bytes.is_some_and(|max| size - oldest.size >= max)
                || self.max_age.is_some_and(|max| now - oldest.newest_date() > max))
        {
            (kept, size) = (rest, size - oldest.size);
        }
        kept.first().map_or(ledger.view().high_watermark, |first| first.base)
    }
}

impl Partition {
    /// Where `retention` would have the log start.
    pub fn retained_from(&self, now: Timestamp, retention: Retention) -> Offset {
        let ledger = &mut self.state.lock().ledger;
        ledger.segments.iter_mut().for_each(|each| each.date_if_undated(now));
        retention.start_of(ledger, now)
    }

    /// Removes the oldest segments as far as `retention` or the log start asks, and forgets idle
    /// producers. Blocks, but touches no file if there is nothing to remove.
    pub fn apply_retention(
        self: &Arc<Self>,
        now: Timestamp,
        retention: Retention,
    ) -> Result<(), StorageError> {
        self.keep_up(now, |upkeep| {
            let start = retention.start_of(&self.state.lock().ledger, now);
            if start > self.view().log_start {
                self.advance_start(start)?;
            }
            // Sealed segments first: on a full disk, they make room for the roll.
            self.remove_sealed(upkeep)?;
            if self.is_all_deleted() {
                self.roll(&mut *self.open_disk()?)?;
                self.remove_sealed(upkeep)?;
            }
            Ok(())
        })
    }

    /// Moves the log start up to `before`, durably, and returns the log start. The next
    /// [`apply_retention`](Self::apply_retention) frees the space. Blocks.
    pub fn delete_records(self: &Arc<Self>, before: Offset) -> Result<Offset, ReadError> {
        let view = self.readable_view()?;
        if before > view.high_watermark {
            return Err(ReadError::OffsetOutOfRange(view));
        }
        match self.advance_start(before) {
            Ok(()) => Ok(self.view().log_start),
            Err(Halt::Failed(failure)) => Err(failure.into()),
            Err(Halt::Stopped) if self.is_deleted() => Err(ReadError::Deleted),
            Err(Halt::Stopped) => Err(self.closed("delete records from").into()),
        }
    }

    fn advance_start(&self, start: Offset) -> Result<(), Halt> {
        if self.record_start(start)? {
            let _layout = self.layout.write();
            let mut state = self.state.lock();
            state.ledger.advance_start(start);
            state.wake_watchers();
        }
        Ok(())
    }

    /// Makes sure that no restart finds a lower start. Returns whether this one is new.
    fn record_start(&self, start: Offset) -> Result<bool, Halt> {
        let (fs, dir) = (&self.shared.fs, &self.address.dir);
        let disk = &mut *self.open_disk()?;
        let (tail, recorded) = {
            let ledger = &self.state.lock().ledger;
            (ledger.tail(), ledger.start)
        };
        if tail.is_some() && !disk.names_synced {
            self.shared.directories.sync(dir)?;
            disk.names_synced = true;
        }
        if start <= recorded {
            return Ok(false);
        }
        // The end must not fall below the start in a power loss.
        self.sync_published(disk, tail)?;
        move_sign(&**fs, dir, START, Some(recorded), start)?;
        self.sync_names()?;
        Ok(true)
    }

    fn is_all_deleted(&self) -> bool {
        let ledger = &self.state.lock().ledger;
        ledger.segments.last().is_some_and(|last| last.size > 0 && last.next_offset <= ledger.start)
    }

    fn remove_sealed(&self, upkeep: &mut Upkeep) -> Result<(), Halt> {
        let count = {
            let ledger = &self.state.lock().ledger;
            ledger.sealed_below(ledger.start)
        };
        if count == 0 {
            return Ok(());
        }
        let first_kept = {
            let _layout = self.layout.write();
            let segments = &mut self.state.lock().ledger.segments;
            segments.drain(..count);
            segments[0].base
        };
        self.shared.files.discard(self.address.serial, Offset(0)..first_kept);
        upkeep.litter = true;
        self.tidy(upkeep)
    }
}
