//! Gives a new shard its first members.

use std::collections::BTreeMap;

use clattering_log::StorageError;

use super::state_machine::save_manifest;
use crate::format::{LogPosition, Manifest, Member, RaftId, StoredMembers, StoredVote};
use crate::storage::{Disk, Wal};

/// Starts a replica at a checkpoint that has these voters. Each of them must do the same. A later member
/// is sent a checkpoint, and with it whatever data the partitions had before. This call blocks.
pub(crate) fn found_shard(
    disk: &Disk,
    voters: BTreeMap<RaftId, Member>,
) -> Result<(), StorageError> {
    let first = LogPosition { term: 1, index: 1 };
    let candidate = voters.keys().next().copied().unwrap_or_default();
    let manifest = Manifest {
        applied: Some(first),
        members_since: Some(first),
        members: StoredMembers { voters: vec![voters.keys().copied().collect()], all: voters },
        ..Manifest::default()
    };
    disk.create()?;
    save_manifest(disk, &manifest, &[])?;
    Wal::create(disk, StoredVote { term: 1, candidate, is_committed: false }, first)
}
