//! The start and the end of each rebalance, and why it happened.
//!
//! Every [`Progress::Began`] is followed by one end with the same generation and cause, unless
//! the coordinator is unloaded first. `Display` writes one line, whatever text clients have sent.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::messages::GroupId;
use clattering_protocol::{Quoted, StrBytes};

/// A step of one rebalance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub group_id: GroupId,
    pub kind: GroupKind,
    /// The generation, or a consumer group's epoch, that the rebalance leads to.
    pub generation: i32,
    pub progress: Progress,
    pub cause: Cause,
    /// The members that it waited for in vain, and removed.
    pub dropped: Vec<MemberIdentity>,
}

/// The protocol by which a group rebalances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    Classic,
    /// KIP-848
    Consumer,
}

/// How far a rebalance has come. Each variant but `Began` ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Began,
    /// Every member has been given its work.
    Stable {
        members: usize,
        took: Duration,
    },
    /// No member is left.
    Empty {
        took: Duration,
    },
    /// The next rebalance began first, or the group changed its kind.
    Abandoned {
        took: Duration,
    },
}

/// What set a rebalance off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub kind: CauseKind,
    /// `None` for a change of the topics, and for a forced rebalance.
    pub member: Option<MemberIdentity>,
    /// The client's own words (KIP-800).
    pub reason: Option<StrBytes>,
}

/// What the member behind a rebalance did or failed to do, or what happened to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CauseKind {
    Joined,
    Left,
    /// An administrator removed it.
    Removed,
    /// No heartbeat came within this session timeout.
    SessionExpired(Duration),
    /// No SyncGroup came within the rebalance timeout.
    SyncMissed,
    /// It joined again with other protocols or metadata, such as a new subscription.
    MetadataChanged,
    /// The leader joined again, which is how it asks for a new assignment.
    LeaderRejoined,
    /// A static member came back, and the assignment could not simply be handed on.
    Restarted,
    /// It did not give up partitions within this rebalance timeout.
    RevocationMissed(Duration),
    /// It was told to send JoinGroup, and did not within this rebalance timeout.
    JoinMissed(Duration),
    /// Its choice of a server-side assignor has changed the group's.
    AssignorChanged,
    TopicCreated(Arc<str>),
    PartitionsAdded(Arc<str>),
    TopicDeleted(Arc<str>),
    /// The subscribed topics are not those that the group was stored with.
    TopicsChanged,
    /// A test asked for it.
    Forced,
}

/// The names by which people know a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberIdentity {
    pub member_id: StrBytes,
    /// Set for a static member (KIP-345).
    pub instance_id: Option<StrBytes>,
    pub client_id: StrBytes,
    /// In Kafka's spelling, such as `/127.0.0.1`.
    pub client_host: StrBytes,
}

impl Cause {
    const MAX_REASON_BYTES: usize = 255;
    /// What every Java client says when it joins.
    const ROUTINE_REASON: &str = "need to re-join with the given member-id";

    pub(crate) fn new(kind: CauseKind, member: MemberIdentity, reason: Option<&str>) -> Self {
        let reason = reason
            .filter(|text| !text.is_empty() && !text.starts_with(Self::ROUTINE_REASON))
            .map(|text| text[..text.floor_char_boundary(Self::MAX_REASON_BYTES)].to_owned().into());
        Self { kind, member: Some(member), reason }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group_id, kind, generation, progress, cause, dropped } = self;
        let counter = if *kind == GroupKind::Classic { "generation" } else { "epoch" };
        write!(f, "group {} {counter} {generation} {progress}: {cause}", Quoted(group_id))?;
        match dropped.as_slice() {
            [] => Ok(()),
            [only] => write!(f, "; {only} did not rejoin in time"),
            [first, rest @ ..] => {
                write!(f, "; {first} and {} more did not rejoin in time", rest.len())
            }
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Began => f.write_str("is forming"),
            Self::Stable { members, took } => {
                let noun = if members == 1 { "member" } else { "members" };
                write!(f, "is stable with {members} {noun} after {} ms", took.as_millis())
            }
            Self::Empty { took } => write!(f, "is empty after {} ms", took.as_millis()),
            Self::Abandoned { took } => write!(f, "was abandoned after {} ms", took.as_millis()),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(member) = &self.member {
            write!(f, "{member} ")?;
        }
        self.kind.fmt(f)?;
        match &self.reason {
            Some(reason) => write!(f, ", saying {}", Quoted(reason)),
            None => Ok(()),
        }
    }
}

impl fmt::Display for CauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joined => f.write_str("joined"),
            Self::Left => f.write_str("left"),
            Self::Removed => f.write_str("was removed by an administrator"),
            Self::SessionExpired(timeout) => {
                write!(f, "sent no heartbeat for {} ms", timeout.as_millis())
            }
            Self::SyncMissed => f.write_str("sent no SyncGroup within the rebalance timeout"),
            Self::MetadataChanged => f.write_str("changed its subscription or metadata"),
            Self::LeaderRejoined => f.write_str("rejoined as the leader"),
            Self::Restarted => f.write_str("restarted"),
            Self::RevocationMissed(timeout) => {
                write!(f, "did not give up its partitions within {} ms", timeout.as_millis())
            }
            Self::JoinMissed(timeout) => {
                write!(f, "did not rejoin within {} ms", timeout.as_millis())
            }
            Self::AssignorChanged => f.write_str("asked for another assignor"),
            Self::TopicCreated(name) => write!(f, "topic {} was created", Quoted(name)),
            Self::PartitionsAdded(name) => write!(f, "topic {} got more partitions", Quoted(name)),
            Self::TopicDeleted(name) => write!(f, "topic {} was deleted", Quoted(name)),
            Self::TopicsChanged => f.write_str("its topics changed"),
            Self::Forced => f.write_str("it was forced on demand"),
        }
    }
}

impl fmt::Display for MemberIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "member {} (", Quoted(&self.member_id))?;
        if let Some(instance_id) = &self.instance_id {
            write!(f, "instance {}, ", Quoted(instance_id))?;
        }
        let host = self.client_host.trim_start_matches('/').escape_debug();
        write!(f, "client {} at {host})", Quoted(&self.client_id))
    }
}
