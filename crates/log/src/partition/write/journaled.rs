//! Hands the small writes of many partitions to [group commit](crate::group_commit).

use std::sync::{Arc, Weak};

use super::ActiveWrite;
use super::writer_pool::SyncMode;
use crate::group_commit::{self, Group, Journaled, Member, Place};
use crate::partition::state::SMALL_WRITE_BYTES;
use crate::{Partition, StorageError};

/// A write that is alone goes through the journal only up to this size.
const MAX_LONE_BYTES: usize = 4 << 10;

/// Commits one group. Returns, for each of `partitions`, how its next write is synced, if it has one.
pub(super) fn write_group(partitions: &[Arc<Partition>]) -> Vec<Option<SyncMode>> {
    let Some(shared) = partitions.first().map(|first| &first.shared) else { return Vec::new() };
    // The next group gathers meanwhile, as it would during a sync of the journal.
    if let [alone] = partitions
        && alone.is_quicker_without_journal()
    {
        return vec![alone.write_queued()];
    }
    let is_usable = shared.journal.has_room() && shared.reserve.ensure_allocated().is_ok();
    let mut needs_own_sync = vec![!is_usable; partitions.len()];
    if is_usable {
        let writes = partitions.iter().zip(&mut needs_own_sync).filter_map(|(partition, own)| {
            let write = partition.try_begin_plain_write(SMALL_WRITE_BYTES);
            *own = write.is_none();
            Some(JournaledWrite { partition, write: write? })
        });
        group_commit::commit(&shared.journal, writes, |file| shared.timed(|| file.sync()));
    }
    let next = |(partition, own): (&Arc<Partition>, bool)| {
        partition.next_sync_mode().map(|mode| if own { SyncMode::OwnSegment } else { mode })
    };
    partitions.iter().zip(needs_own_sync).map(next).collect()
}

impl Partition {
    /// The journal helps a write that is alone only because a sync is quicker if the file need not grow.
    /// For a larger write, the second copy costs more than that saves.
    fn is_quicker_without_journal(&self) -> bool {
        let is_midsized = {
            let state = self.state.lock();
            state.has_small_write() && !state.has_plain_write_within(MAX_LONE_BYTES)
        };
        is_midsized
            && self.disk.try_lock().is_some_and(|disk| disk.is_ready())
            && self.last_segment_if_open().is_some_and(|file| !file.has_long_sync())
    }
}

struct JournaledWrite<'a> {
    partition: &'a Arc<Partition>,
    write: ActiveWrite<'a>,
}

impl Member for JournaledWrite<'_> {
    fn serial(&self) -> u64 {
        self.partition.info.serial
    }

    fn partition(&self) -> Weak<dyn Journaled> {
        Arc::<Partition>::downgrade(self.partition)
    }

    fn add_to(&self, group: &mut Group) {
        let info = &self.partition.info;
        let tail = self.write.tail.expect("a plain write goes to an existing segment");
        let (segment, position) = (tail.base, tail.size);
        let place = Place { directory: &info.name, topic: info.topic, segment, position };
        group.add(&place, self.write.pending.entries.iter().map(|entry| &entry.batch));
    }

    fn append_to_segment(&mut self) -> Result<(), StorageError> {
        self.write.append(false)
    }

    fn finish(mut self, outcome: Result<(), StorageError>) {
        self.write.disk.journal_needs_truncation = outcome.is_err();
        self.write.finish(outcome);
    }
}

impl Journaled for Partition {
    fn sync_segments(&self) -> Result<(), StorageError> {
        self.sync_to_disk()
    }
}
