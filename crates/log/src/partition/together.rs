//! One round of small writes to many partitions, made durable by one sync of the journal.

use std::sync::Arc;

use super::Partition;
use super::state::SMALL_ROUND_BYTES;
use super::write::{PlainAppend, write_run};
use crate::StorageError;
use crate::journal::{Group, Place};
use crate::pool::Lane;

/// So that a commit of offsets does not wait long behind records.
const MAX_GROUP_BYTES: usize = 4 << 20;

struct Member<'a> {
    partition: &'a Arc<Partition>,
    append: PlainAppend<'a>,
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
    fn join(partition: &'a Arc<Partition>, group: &mut Group) -> Option<Self> {
        let (address, append) =
            (&partition.address, partition.begin_plain_append(SMALL_ROUND_BYTES)?);
        let place = Place {
            directory: &address.name,
            topic: address.topic,
            segment: append.tail.base,
            position: append.tail.size,
        };
        group.add(&place, append.round.entries.iter().map(|entry| &entry.batch));
        Some(Self { partition, append })
    }

    fn write(&mut self) -> Result<(), StorageError> {
        let PlainAppend { disk, file, tail, round } = &mut self.append;
        disk.debris = true;
        write_run(file, &round.entries, tail.size)
    }

    fn finish(self, outcome: &Result<(), StorageError>) {
        let PlainAppend { mut disk, file, tail, .. } = self.append;
        if let Err(failure) = outcome {
            disk.journal_debris = true;
            return self.partition.abandon_round(&mut disk, Some(tail), failure.clone());
        }
        file.mark_dirty();
        (disk.debris, disk.unsynced) = (false, true);
        self.partition.finish_round(&mut disk, Some(tail));
    }
}

impl Partition {
    /// Syncs what only the journal, or a cluster's log, has made durable so far. Blocks.
    pub fn sync_journaled(&self) -> Result<(), StorageError> {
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
