//! Group commit: small writes to many partitions share one sync.
//!
//! Batches that wait for the same partition always share a write and a sync (see `partition::write`).
//! A sync covers only one file, though. So to share it between partitions, [`commit`] copies their
//! batches into one file, the journal, and syncs only that. The segments are synced later, in bulk.
//! If the power fails before then, the next start replays the journal into them.

mod journal;
mod journal_format;
mod replay;
mod suspects;

use std::io;
use std::sync::Weak;

pub(crate) use self::journal::Journal;
pub(crate) use self::journal_format::{Group, Place};
pub(crate) use self::replay::{ReplayFailures, replay, unreadable_parts};
pub(crate) use self::suspects::{check_not_suspect, clear_suspect};
use crate::{File, StorageError};

/// A group takes no more members beyond this size, so that an offset commit does not wait long behind records.
const MAX_GROUP_BYTES: usize = 4 << 20;

/// One partition's write, as a member of a group.
pub(crate) trait Member {
    /// Returns the number that identifies the partition in its store.
    fn serial(&self) -> u64;
    fn partition(&self) -> Weak<dyn Journaled>;
    /// Copies the write's batches into `group`.
    fn add_to(&self, group: &mut Group);
    /// Appends the batches to the partition's segment, without a sync.
    fn append_to_segment(&mut self) -> Result<(), StorageError>;
    /// Publishes the write if the group has succeeded, and undoes it otherwise.
    fn finish(self, outcome: Result<(), StorageError>);
}

/// A partition that has entries in the journal.
pub(crate) trait Journaled: Send + Sync {
    /// Makes the partition's published batches durable without the journal.
    fn sync_segments(&self) -> Result<(), StorageError>;
}

/// Takes as many of `waiting` as fit in one group, and makes them durable with one call of `sync`.
/// They succeed or fail together.
pub(crate) fn commit(
    journal: &Journal,
    mut waiting: impl Iterator<Item = impl Member>,
    sync: impl FnOnce(&dyn File) -> io::Result<()>,
) {
    let (mut group, mut members) = (Group::new(), Vec::new());
    while group.size() < MAX_GROUP_BYTES
        && let Some(member) = waiting.next()
    {
        member.add_to(&mut group);
        members.push(member);
    }
    if !members.is_empty() {
        let outcome = journal.append(&mut group, &mut members, sync);
        members.into_iter().for_each(|member| member.finish(outcome.clone()));
    }
}
