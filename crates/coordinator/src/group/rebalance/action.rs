//! An action reports that a user has paused or resumed a group, or has moved its offsets.

use std::fmt;
use std::sync::Arc;

use clattering_protocol::messages::GroupId;
use clattering_protocol::{Count, Quoted};
use clattering_records::{Offset, Timestamp};

use crate::{NamedPartition, Scope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub group_id: GroupId,
    /// This is a wall-clock time.
    pub at: Timestamp,
    pub actor: Arc<str>,
    pub kind: ActionKind,
    pub scope: Scope,
    /// Only a reset and a skip move offsets.
    pub moves: Vec<OffsetMove>,
    /// The skipped record was copied to this topic.
    pub copied_to: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Pause,
    Resume,
    Reset,
    Skip,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetMove {
    pub partition: NamedPartition,
    /// This is `None` if the group had no commit.
    pub from: Option<Offset>,
    pub to: Offset,
}

impl ActionKind {
    /// Returns the name that JSON and the metrics use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Reset => "reset-offsets",
            Self::Skip => "skip",
        }
    }

    /// Returns the words that follow "asked to".
    pub(crate) fn request(self) -> &'static str {
        match self {
            Self::Pause => "pause partitions",
            Self::Resume => "resume partitions",
            Self::Reset => "reset offsets",
            Self::Skip => "skip a record",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { actor, scope, moves, .. } = self;
        write!(f, "{} ", Quoted(actor))?;
        match (self.kind, moves.as_slice()) {
            (ActionKind::Pause, _) => write!(f, "paused {scope}"),
            (ActionKind::Resume, _) => write!(f, "resumed {scope}"),
            (ActionKind::Skip, [only]) => write!(f, "skipped offset {} in {scope}", only.to.0 - 1),
            _ => write!(f, "reset {} in {scope}", Count(moves.len(), "offset")),
        }?;
        match &self.copied_to {
            Some(topic) => write!(f, ", and copied the record to topic {}", Quoted(topic)),
            None => Ok(()),
        }
    }
}
