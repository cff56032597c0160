//! Retention and DeleteRecords.
//!
//! Both move the log start, which is durable before anyone sees it. Segments go only once they lie
//! wholly below it. The last one is rolled first, so an empty segment keeps the end offset.

use std::sync::Arc;
use std::time::Duration;

use clattering_records::{Offset, Timestamp};

use super::{CleanupError, CleanupState};
use crate::data_dir::layout::{START, move_offset_file};
use crate::log_state::LogState;
use crate::{Partition, ReadError, StorageError};

/// How much of a partition to keep. `None` is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// `retention.ms`: a segment goes once its newest record is older.
    pub max_age: Option<Duration>,
    /// `retention.bytes`: a segment goes if at least this much is left without it.
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// Returns where the log should start.
    fn start_of(self, log: &LogState, now: Timestamp) -> Offset {
        let mut kept = &log.segments[log.sealed_below(log.start)..];
        let mut size: u64 = kept.iter().map(|each| each.size).sum();
        while let [oldest, rest @ ..] = kept
            && (self.max_bytes.is_some_and(|max| size - oldest.size >= max)
                || self.max_age.is_some_and(|max| now - oldest.retention_timestamp() > max))
        {
            (kept, size) = (rest, size - oldest.size);
        }
        kept.first().map_or(log.view().high_watermark, |first| first.base)
    }
}

impl Partition {
    /// Returns where `retention` would have the log start.
    pub fn retained_from(&self, now: Timestamp, retention: Retention) -> Offset {
        let log = &mut self.state.lock().log;
        log.segments.iter_mut().for_each(|each| each.fill_missing_timestamps(now));
        retention.start_of(log, now)
    }

    /// Removes the oldest segments as far as `retention` or the log start asks, and forgets idle
    /// producers. This call blocks, but touches no file if there is nothing to remove.
    pub fn apply_retention(
        self: &Arc<Self>,
        now: Timestamp,
        retention: Retention,
    ) -> Result<(), StorageError> {
        self.run_cleanup(now, |cleanup| {
            let start = retention.start_of(&self.state.lock().log, now);
            if start > self.view().log_start {
                self.advance_start(start)?;
            }
            // Sealed segments are removed first, because on a full disk they make room for the
            // roll.
            self.remove_sealed(cleanup)?;
            if self.is_all_deleted() {
                self.roll(&mut *self.lock_disk_if_open()?)?;
                self.remove_sealed(cleanup)?;
            }
            Ok(())
        })
    }

    /// Moves the log start up to `before`, durably, and returns the log start. The next
    /// [`apply_retention`](Self::apply_retention) frees the space. This call blocks.
    pub fn delete_records(self: &Arc<Self>, before: Offset) -> Result<Offset, ReadError> {
        let view = self.readable_view()?;
        if before > view.high_watermark {
            return Err(ReadError::OffsetOutOfRange(view));
        }
        match self.advance_start(before) {
            Ok(()) => Ok(self.view().log_start),
            Err(CleanupError::Failed(failure)) => Err(failure.into()),
            Err(CleanupError::Stopped) if self.is_deleted() => Err(ReadError::Deleted),
            Err(CleanupError::Stopped) => Err(self.closed("delete records from").into()),
        }
    }

    fn advance_start(&self, start: Offset) -> Result<(), CleanupError> {
        if self.record_start(start)? {
            let _layout = self.layout.write();
            let mut state = self.state.lock();
            state.log.advance_start(start);
            state.wake_watchers();
        }
        Ok(())
    }

    /// Makes sure that no restart finds a lower start. Returns whether this one is new.
    fn record_start(&self, start: Offset) -> Result<bool, CleanupError> {
        let (fs, dir) = (&self.shared.fs, &self.info.dir);
        let disk = &mut *self.lock_disk_if_open()?;
        let (tail, recorded) = {
            let log = &self.state.lock().log;
            (log.tail(), log.start)
        };
        if tail.is_some() && !disk.is_directory_synced {
            self.shared.directories.sync(dir)?;
            disk.is_directory_synced = true;
        }
        if start <= recorded {
            return Ok(false);
        }
        // The end must not fall below the start in a power loss.
        self.sync_published(disk, tail)?;
        move_offset_file(&**fs, dir, START, Some(recorded), start)?;
        self.sync_directory()?;
        Ok(true)
    }

    fn is_all_deleted(&self) -> bool {
        let log = &self.state.lock().log;
        log.segments.last().is_some_and(|last| last.size > 0 && last.next_offset <= log.start)
    }

    fn remove_sealed(&self, cleanup: &mut CleanupState) -> Result<(), CleanupError> {
        let count = {
            let log = &self.state.lock().log;
            log.sealed_below(log.start)
        };
        if count == 0 {
            return Ok(());
        }
        let first_kept = {
            let _layout = self.layout.write();
            let segments = &mut self.state.lock().log.segments;
            segments.drain(..count);
            segments[0].base
        };
        self.shared.files.discard(self.info.serial, Offset(0)..first_kept);
        cleanup.has_obsolete_files = true;
        self.remove_obsolete_files(cleanup)
    }
}
