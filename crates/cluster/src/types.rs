//! openraft's types, and the forms in which they are stored and sent. Those forms are our own, so
//! that a new version of openraft changes no file and no message.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use serde::{Deserialize, Serialize};

use crate::machine::Machine;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Proposal,
        R = i32,
        NodeId = RaftId,
        Node = Member,
        LeaderId = LeaderId<u64, RaftId>,
);

/// Drawn at random for each data directory, so that a wiped node is never taken for its old self.
pub(crate) type RaftId = u64;
pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type Vote = VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<RaftId, Member>;

/// An encoded [`Step`](crate::step::Step). Its outcome is the shard's epoch after it.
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
    /// The id that users and clients know.
    pub node: i32,
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub term: u64,
    pub index: u64,
}

impl From<LogId> for Position {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<Position> for LogId {
    fn from(Position { term, index }: Position) -> Self {
        Self::new_term_index(term, index)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ballot {
    pub term: u64,
    pub candidate: RaftId,
    pub has_won: bool,
}

impl From<Vote> for Ballot {
    fn from(vote: Vote) -> Self {
        let LeaderId { term, voted_for } = vote.leader_id;
        Self { term, candidate: voted_for, has_won: vote.committed }
    }
}

impl From<Ballot> for Vote {
    fn from(Ballot { term, candidate, has_won }: Ballot) -> Self {
        Self { leader_id: LeaderId { term, voted_for: candidate }, committed: has_won }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Members {
    /// Two sets while the voters change.
    pub voters: Vec<BTreeSet<RaftId>>,
    pub all: BTreeMap<RaftId, Member>,
}

impl From<&Membership> for Members {
    fn from(membership: &Membership) -> Self {
        let all = membership.nodes().map(|(id, member)| (*id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), all }
    }
}

impl From<Members> for Membership {
    fn from(Members { voters, all }: Members) -> Self {
        if voters.is_empty() {
            return Self::default();
        }
        // This fails only for a voter that is no member, which openraft never gives.
        Self::new(voters, all).unwrap_or_default()
    }
}

/// An entry, less the bytes of a proposal. Those follow it.
#[derive(Serialize, Deserialize)]
pub(crate) struct EntryHead {
    position: Position,
    kind: Kind,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Blank,
    Proposal { bytes: usize },
    Members(Members),
}

impl EntryHead {
    pub fn split(entry: &Entry) -> (Self, Bytes) {
        let (kind, tail) = match &entry.payload {
            EntryPayload::Blank => (Kind::Blank, Bytes::new()),
            EntryPayload::Normal(Proposal(it)) => (Kind::Proposal { bytes: it.len() }, it.clone()),
            EntryPayload::Membership(membership) => {
                (Kind::Members(membership.into()), Bytes::new())
            }
        };
        (Self { position: entry.log_id.into(), kind }, tail)
    }

    /// Takes its part from the start of `tail`.
    pub fn join(self, tail: &mut Bytes) -> io::Result<Entry> {
        let payload = match self.kind {
            Kind::Blank => EntryPayload::Blank,
            Kind::Proposal { bytes } => EntryPayload::Normal(Proposal(take(tail, bytes)?)),
            Kind::Members(members) => EntryPayload::Membership(members.into()),
        };
        Ok(Entry { log_id: self.position.into(), payload })
    }
}

pub(crate) fn take(tail: &mut Bytes, count: usize) -> io::Result<Bytes> {
    (count <= tail.len()).then(|| tail.split_to(count)).ok_or(io::ErrorKind::UnexpectedEof.into())
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("these types have a form")
}

/// Takes a value from the start of `bytes`.
pub(crate) fn decode<T: serde::de::DeserializeOwned>(bytes: &mut Bytes) -> io::Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
    *bytes = bytes.slice(bytes.len() - rest.len()..);
    Ok(value)
}
