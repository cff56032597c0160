//! The types that openraft is given, and the forms in which they are stored and sent. Those forms
//! are our own, so that a new version of openraft changes no file and no message.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use serde::{Deserialize, Serialize};

use super::take;

openraft::declare_raft_types!(
    pub(crate) RaftTypes:
        D = Proposal,
        R = i32,
        NodeId = RaftId,
        Node = Member,
        LeaderId = LeaderId<u64, RaftId>,
);

/// Each data directory draws this id at random, so that a wiped node is never taken for its old
/// self.
pub(crate) type RaftId = u64;
pub(crate) type Metrics = openraft::RaftMetrics<RaftTypes>;
pub(crate) type Entry = EntryOf<RaftTypes>;
pub(crate) type LogId = LogIdOf<RaftTypes>;
pub(crate) type Vote = VoteOf<RaftTypes>;
pub(crate) type Membership = openraft::Membership<RaftId, Member>;

/// Returns the id that a data directory has in a shard, to which it was added in the version `since`.
pub(crate) fn member_id(directory: RaftId, since: u32) -> RaftId {
    directory.wrapping_add(since.into())
}

/// An encoded [`Command`](super::Command). Applying it returns the shard's epoch after it.
#[derive(Clone)]
pub(crate) struct Proposal(pub Bytes);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    /// This is the id that users and clients know.
    pub node: i32,
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LogPosition {
    pub term: u64,
    pub index: u64,
}

impl From<LogId> for LogPosition {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<LogPosition> for LogId {
    fn from(LogPosition { term, index }: LogPosition) -> Self {
        Self::new_term_index(term, index)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StoredVote {
    pub term: u64,
    pub candidate: RaftId,
    pub is_committed: bool,
}

impl From<Vote> for StoredVote {
    fn from(vote: Vote) -> Self {
        let LeaderId { term, voted_for } = vote.leader_id;
        Self { term, candidate: voted_for, is_committed: vote.committed }
    }
}

impl From<StoredVote> for Vote {
    fn from(StoredVote { term, candidate, is_committed }: StoredVote) -> Self {
        Self { leader_id: LeaderId { term, voted_for: candidate }, committed: is_committed }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredMembers {
    /// There are two sets during a joint consensus, while the voters change.
    pub voters: Vec<BTreeSet<RaftId>>,
    pub all: BTreeMap<RaftId, Member>,
}

impl From<&Membership> for StoredMembers {
    fn from(membership: &Membership) -> Self {
        let all = membership.nodes().map(|(id, member)| (*id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), all }
    }
}

impl From<StoredMembers> for Membership {
    fn from(StoredMembers { voters, all }: StoredMembers) -> Self {
        if voters.is_empty() {
            return Self::default();
        }
        // This fails only for a voter that is no member, which openraft never gives.
        Self::new(voters, all).unwrap_or_default()
    }
}

/// A log entry without the bytes of its proposal, which follow it.
#[derive(Serialize, Deserialize)]
pub(crate) struct EntryHead {
    position: LogPosition,
    kind: EntryKind,
}

#[derive(Serialize, Deserialize)]
enum EntryKind {
    Blank,
    Proposal { bytes: usize },
    Members(StoredMembers),
}

impl EntryHead {
    pub fn split(entry: &Entry) -> (Self, Bytes) {
        let (kind, tail) = match &entry.payload {
            EntryPayload::Blank => (EntryKind::Blank, Bytes::new()),
            EntryPayload::Normal(Proposal(it)) => {
                (EntryKind::Proposal { bytes: it.len() }, it.clone())
            }
            EntryPayload::Membership(membership) => {
                (EntryKind::Members(membership.into()), Bytes::new())
            }
        };
        (Self { position: entry.log_id.into(), kind }, tail)
    }

    /// Rebuilds the entry, and takes its proposal from the start of `tail`.
    pub fn join(self, tail: &mut Bytes) -> io::Result<Entry> {
        let payload = match self.kind {
            EntryKind::Blank => EntryPayload::Blank,
            EntryKind::Proposal { bytes } => EntryPayload::Normal(Proposal(take(tail, bytes)?)),
            EntryKind::Members(members) => EntryPayload::Membership(members.into()),
        };
        Ok(Entry { log_id: self.position.into(), payload })
    }
}
