//! One round of small writes to many partitions, made durable by one sync of the journal.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::Partition;
use super::state::Round;
use super::write::{Disk, write_run};
use crate::StorageError;
use crate::file_cache::SegmentFile;
use crate::journal::{Group, Place};
use crate::pool::Lane;
use crate::segment::Tail;

/// So that a commit of offsets does not wait long behind records.
const MAX_GROUP_BYTES: usize = 4 << 20;

struct Member<'a> {
    partition: &'a Arc<Partition>,
    disk: MutexGuard<'a, Disk>,
    file: Arc<SegmentFile>,
    tail: Tail,
    round: Arc<Round>,
}

/// Says for each of `partitions` in which lane it must go on, if it has more to write.
pub(crate) fn write_together(partitions: &[Arc<Partition>]) -> Vec<Option<Lane>> {
    let Some(shared) = partitions.first().map(|first| &first.shared) else { return Vec::new() };
    let is_open = shared.journal.has_room() && shared.reserve.secure().is_ok();
    let (mut group, mut members) = (Group::new(), Vec::new());
    let mut must_go_alone = vec![!is_open; partitions.len()];
    for (partition, alone) in partitions.iter().zip(&mut must_go_alone) {
        if is_open && group.size() < MAX_GROUP_BYTES {
            let member = Member::join(partition, &mut group);
            *alone = member.is_none();
            members.extend(member);
        }
    }
    if !members.is_empty() {
        let named: Vec<_> =
            members.iter().map(|it| (it.partition.address.serial, it.partition)).collect();
        let outcome = shared.journal.commit(
            &mut group,
            named.into_iter(),
            |file| shared.timed(|| file.sync()),
            || members.iter_mut().try_for_each(Member::write),
        );
        members.into_iter().for_each(|member| member.finish(&outcome));
    }
    let next = |(partition, alone): (&Arc<Partition>, bool)| {
        partition.next_lane().map(|lane| if alone { Lane::Alone } else { lane })
    };
    partitions.iter().zip(must_go_alone).map(next).collect()
}

impl<'a> Member<'a> {
    /// `None` if the partition has more to do than to append to an open file.
    fn join(partition: &'a Arc<Partition>, group: &mut Group) -> Option<Self> {
        let address = &partition.address;
        let disk = partition.disk.try_lock().filter(|disk| disk.is_ready())?;
        let tail =
            partition.state.lock().ledger.tail().filter(|_| partition.loss.get().is_none())?;
        let file = partition.segment_if_open(tail.base)?;
        let round = {
            let mut state = partition.state.lock();
            state.has_small_round().then(|| state.begin_round())??
        };
        let place = Place {
            directory: &address.name,
            topic: address.topic,
            segment: tail.base,
            position: tail.size,
        };
        group.add(&place, round.entries.iter().map(|entry| &entry.batch));
        Some(Self { partition, disk, file, tail, round })
    }

    fn write(&mut self) -> Result<(), StorageError> {
        self.disk.debris = true;
        write_run(&self.file, &self.round.entries, self.tail.size)
    }

    fn finish(mut self, outcome: &Result<(), StorageError>) {
        let disk = &mut *self.disk;
        if let Err(failure) = outcome {
            disk.journal_debris = true;
            return self.partition.abandon_round(disk, Some(self.tail), failure.clone());
        }
        self.file.mark_dirty();
        (disk.debris, disk.unsynced) = (false, true);
        self.partition.finish_round(disk, Some(self.tail));
    }
}

impl Partition {
    /// Syncs what only the journal has made durable so far.
    pub(crate) fn sync_journaled(&self) -> Result<(), StorageError> {
        let disk = &mut *self.disk.lock();
        if self.is_deleted() {
            return Ok(());
        }
        let tail = self.state.lock().ledger.tail();
        self.sync_published(disk, tail)?;
        self.checkpoint_if_far_behind(disk);
        Ok(())
    }
}
