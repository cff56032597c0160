//! An action is something that a user did to a running group.

use std::sync::Arc;

use clattering_protocol::StrBytes;
use clattering_records::{Offset, Timestamp};

/// An action says who paused, resumed or moved which partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub kind: ActionKind,
    /// This names the user who asked for the action.
    pub by: StrBytes,
    /// An action on the whole group has no targets.
    pub targets: Vec<ActionTarget>,
    /// A skipped record was copied to this topic.
    pub copied_to: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Pause,
    Resume,
    ResetOffsets,
    Skip,
}

/// A target is one partition of an action, or a whole topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActionTarget {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
    /// These are the group's offsets before and after an action that moved it.
    pub old_offset: Option<Offset>,
    pub new_offset: Option<Offset>,
}

/// This is an action as the history keeps it.
#[derive(Clone, Debug)]
pub struct PastAction {
    /// Actions and rebalances take their ids from one sequence.
    pub id: u64,
    /// The action took effect at this time, on the monotonic clock and on the wall clock.
    pub at: Timestamp,
    pub at_wall: Timestamp,
    pub action: Action,
    /// The action had this many targets, of which it may list only the first.
    pub target_count: usize,
}

impl ActionKind {
    pub(super) const ALL: [Self; 4] = [Self::Pause, Self::Resume, Self::ResetOffsets, Self::Skip];

    /// Returns the name that JSON and the stored records use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::ResetOffsets => "reset-offsets",
            Self::Skip => "skip",
        }
    }
}
