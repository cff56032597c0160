//! A shard's manifest, which serves as its Raft snapshot.

use std::collections::BTreeSet;

use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{Snapshot, SnapshotMeta, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{LogPosition, RaftTypes, StoredMembers};

/// Who leads a shard, and who is in sync with the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leadership {
    /// This is the node that began the epoch.
    pub leader: Option<i32>,
    pub epoch: i32,
    pub in_sync: BTreeSet<i32>,
    /// An operator has chosen this node to lead, in place of the node whose turn it is.
    pub preferred: Option<i32>,
}

/// A shard's state apart from its partitions, as of the entry `applied`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub applied: Option<LogPosition>,
    pub members_since: Option<LogPosition>,
    pub members: StoredMembers,
    pub leadership: Leadership,
}

impl Manifest {
    pub fn new(meta: &SnapshotMetaOf<RaftTypes>, leadership: Leadership) -> Self {
        let members_since = meta.last_membership.log_id().map(Into::into);
        let members = meta.last_membership.membership().into();
        Self { applied: meta.last_log_id.map(Into::into), members_since, members, leadership }
    }

    pub fn into_snapshot(self) -> SnapshotOf<RaftTypes, Leadership> {
        let last_membership =
            StoredMembership::new(self.members_since.map(Into::into), self.members.into());
        let meta = SnapshotMeta { last_log_id: self.applied.map(Into::into), last_membership };
        Snapshot { meta, snapshot: self.leadership }
    }
}
