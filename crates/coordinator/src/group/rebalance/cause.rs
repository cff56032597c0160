//! A cause says what started a rebalance, and which member was behind it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::{Quoted, StrBytes};

use crate::{ActionKind, MemberIdentity};

/// A cause says what started a rebalance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub kind: CauseKind,
    /// This is `None` for a change of the topics, and for a forced rebalance.
    pub member: Option<MemberIdentity>,
    /// This is the reason that the client itself gave (KIP-800).
    pub reason: Option<StrBytes>,
    /// If the kind was inferred, this names the evidence.
    pub inferred_from: Option<Cow<'static, str>>,
}

/// This says what the member behind a rebalance did or failed to do, or what happened to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CauseKind {
    Joined,
    Left,
    /// The member left without a reason and stayed connected, after it had been a member for longer
    /// than this `max.poll.interval.ms`. It either unsubscribed or overran that interval, and the
    /// protocol does not say which. The history derives this kind from `Left`.
    LeftConnected(Duration),
    /// An administrator removed the member.
    Removed,
    /// No heartbeat came within this session timeout.
    SessionExpired(Duration),
    /// No SyncGroup came within the rebalance timeout.
    SyncMissed,
    /// The member joined again with other protocols or metadata, such as a new subscription.
    MetadataChanged,
    /// The member changed its subscription. The history derives this kind from `MetadataChanged`.
    Resubscribed {
        added: Vec<Arc<str>>,
        removed: Vec<Arc<str>>,
    },
    /// The member left, and said that it had not polled within this interval. The history derives
    /// this kind from `Left`.
    PollOverrun(Duration),
    /// The leader joined again, which is how it asks for a new assignment.
    LeaderRejoined,
    /// A static member came back, and the assignment could not simply be handed on.
    Restarted,
    /// The member did not give up partitions within this rebalance timeout.
    RevocationMissed(Duration),
    /// The member was told to send JoinGroup, and did not do so within this rebalance timeout.
    JoinMissed(Duration),
    /// The member's choice of a server-side assignor has changed the group's assignor.
    AssignorChanged,
    TopicCreated(Arc<str>),
    PartitionsAdded(Arc<str>),
    TopicDeleted(Arc<str>),
    /// The subscribed topics are not those that the group was stored with.
    TopicsChanged,
    /// A user forced the rebalance, usually from a test.
    Forced,
    /// A user has paused or resumed partitions, or is moving their offsets.
    Requested {
        action: ActionKind,
        actor: Arc<str>,
    },
    /// A user's action was given up, or a restart cut off the rebalance that it had started.
    ActionInterrupted,
}

impl Cause {
    const MAX_REASON_BYTES: usize = 255;
    /// Every Java client gives this reason when it joins, so it explains nothing.
    const ROUTINE_REASON: &str = "need to re-join with the given member-id";

    pub(crate) fn new(kind: CauseKind, member: MemberIdentity, reason: Option<&str>) -> Self {
        let reason = reason
            .filter(|text| !text.is_empty() && !text.starts_with(Self::ROUTINE_REASON))
            .map(|text| text[..text.floor_char_boundary(Self::MAX_REASON_BYTES)].to_owned().into());
        Self { member: Some(member), reason, ..Self::without_member(kind) }
    }

    pub(crate) fn without_member(kind: CauseKind) -> Self {
        Self { kind, member: None, reason: None, inferred_from: None }
    }
}

impl CauseKind {
    /// Returns the name that JSON and the metrics use.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Joined => "member-joined",
            Self::Left | Self::LeftConnected(_) => "member-left",
            Self::Removed => "member-removed",
            Self::Restarted => "member-restarted",
            Self::MetadataChanged | Self::LeaderRejoined => "member-rejoined",
            Self::SessionExpired(_) => "session-timeout",
            Self::PollOverrun(_) => "poll-timeout",
            Self::SyncMissed | Self::RevocationMissed(_) | Self::JoinMissed(_) => {
                "rebalance-timeout"
            }
            Self::Resubscribed { .. } => "subscription-changed",
            Self::AssignorChanged => "assignor-changed",
            Self::TopicCreated(_) => "topic-created",
            Self::PartitionsAdded(_) => "partitions-added",
            Self::TopicDeleted(_) => "topic-deleted",
            Self::TopicsChanged => "topics-changed",
            Self::Forced => "forced",
            Self::Requested { action, .. } => action.name(),
            Self::ActionInterrupted => "action-interrupted",
        }
    }

    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::TopicCreated(name) | Self::PartitionsAdded(name) | Self::TopicDeleted(name) => {
                Some(name)
            }
            _ => None,
        }
    }

    /// Returns true if the member ran out of time.
    pub fn is_timeout(&self) -> bool {
        use CauseKind::{JoinMissed, PollOverrun, RevocationMissed, SessionExpired, SyncMissed};
        matches!(
            self,
            SessionExpired(_) | PollOverrun(_) | SyncMissed | RevocationMissed(_) | JoinMissed(_)
        )
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.member {
            Some(member) if self.kind.topic().is_some() => {
                write!(f, "{}, and {member} noticed", self.kind)
            }
            Some(member) => write!(f, "{member} {}", self.kind),
            None => self.kind.fmt(f),
        }?;
        if self.inferred_from.is_some() {
            f.write_str(" (inferred)")?;
        }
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
            Self::Left | Self::LeftConnected(_) => f.write_str("left"),
            Self::Removed => f.write_str("was removed by an administrator"),
            Self::SessionExpired(timeout) => {
                write!(f, "sent no heartbeat for {} ms", timeout.as_millis())
            }
            Self::SyncMissed => f.write_str("sent no SyncGroup within the rebalance timeout"),
            Self::MetadataChanged => f.write_str("changed its subscription or metadata"),
            Self::Resubscribed { added, removed } => {
                f.write_str("changed its subscription")?;
                for (verb, topics) in [("adding", added), ("dropping", removed)] {
                    let names: Vec<_> =
                        topics.iter().map(|name| Quoted(name).to_string()).collect();
                    if !names.is_empty() {
                        write!(f, ", {verb} {}", names.join(" and "))?;
                    }
                }
                Ok(())
            }
            Self::PollOverrun(interval) => {
                write!(
                    f,
                    "did not poll within its max.poll.interval.ms of {}",
                    interval.as_millis()
                )
            }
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
            Self::Requested { action, actor } => {
                write!(f, "{} asked to {}", Quoted(actor), action.request())
            }
            Self::ActionInterrupted => {
                f.write_str("a pause, a resume or a move of offsets was interrupted")
            }
        }
    }
}
