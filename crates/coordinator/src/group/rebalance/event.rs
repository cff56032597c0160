//! An event reports the start or the end of a rebalance, and why it happened.
//!
//! Every [`Progress::Began`] is followed by one end with the same generation and cause, unless
//! the coordinator is unloaded first. `Display` writes one line, whatever text clients have sent.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use clattering_protocol::messages::GroupId;
use clattering_protocol::{Count, Quoted};
use clattering_records::Timestamp;

use crate::{Cause, CauseKind, MemberIdentity};

/// An event reports one step of a rebalance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub group_id: GroupId,
    pub kind: GroupKind,
    /// The rebalance leads to this generation, or to this epoch of a consumer group.
    pub generation: i32,
    pub progress: Progress,
    pub cause: Cause,
    /// The rebalance removed these members because they timed out. Each comes with the timeout that
    /// it missed.
    pub dropped: Vec<(MemberIdentity, CauseKind)>,
    pub timing: Timing,
}

/// This shows where the time of a rebalance went. It is empty when the rebalance begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// The phases are in order, and have no gaps between them.
    pub phases: Vec<(Cow<'static, str>, Duration)>,
    /// The rebalance waited longest for this member.
    pub slowest: Option<(MemberIdentity, Duration)>,
}

impl Timing {
    /// Takes each phase with its end, and each member that was waited for with that wait.
    pub(crate) fn new<'a>(
        mut began: Timestamp,
        ends: impl IntoIterator<Item = (&'static str, Timestamp)>,
        waits: impl IntoIterator<Item = (&'a MemberIdentity, Duration)>,
    ) -> Self {
        let phases = ends
            .into_iter()
            .map(|(name, end)| (name.into(), end - std::mem::replace(&mut began, end)));
        let slowest = waits.into_iter().max_by_key(|(_, wait)| *wait);
        Self {
            phases: phases.collect(),
            slowest: slowest.map(|(member, wait)| (member.clone(), wait)),
        }
    }

    pub(crate) fn total(&self) -> Duration {
        self.phases.iter().map(|(_, took)| *took).sum()
    }

    pub(crate) fn append(&mut self, later: Self) {
        self.phases.extend(later.phases);
        self.slowest =
            self.slowest.take().into_iter().chain(later.slowest).max_by_key(|(_, wait)| *wait);
    }
}

/// This is the protocol by which a group rebalances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    Classic,
    /// This is the protocol of KIP-848.
    Consumer,
    /// This is a share group (KIP-932), whose members may read the same partitions.
    Share,
}

/// This says how far a rebalance has come. Every variant but `Began` ends the rebalance.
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

impl Progress {
    pub fn name(self) -> &'static str {
        match self {
            Self::Began => "forming",
            Self::Stable { .. } => "stable",
            Self::Empty { .. } => "empty",
            Self::Abandoned { .. } => "abandoned",
        }
    }

    pub fn took(self) -> Option<Duration> {
        match self {
            Self::Began => None,
            Self::Stable { took, .. } | Self::Empty { took } | Self::Abandoned { took } => {
                Some(took)
            }
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group_id, kind, generation, progress, cause, dropped, .. } = self;
        let counter = if *kind == GroupKind::Classic { "generation" } else { "epoch" };
        write!(f, "group {} {counter} {generation} {progress}: {cause}", Quoted(group_id))?;
        match dropped.as_slice() {
            [] => Ok(()),
            [(only, _)] => write!(f, "; {only} did not rejoin in time"),
            [(first, _), rest @ ..] => {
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
                write!(
                    f,
                    "is stable with {} after {} ms",
                    Count(members, "member"),
                    took.as_millis()
                )
            }
            Self::Empty { took } => write!(f, "is empty after {} ms", took.as_millis()),
            Self::Abandoned { took } => write!(f, "was abandoned after {} ms", took.as_millis()),
        }
    }
}
