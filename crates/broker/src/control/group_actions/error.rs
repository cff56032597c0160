//! The ways in which an action on a group can fail.

use clattering_coordinator::{ControlError, MemberIdentity, NamedPartition};
use clattering_metadata::Refusal;
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::Offset;

/// A message names at most this many members.
const MAX_NAMED: usize = 10;

/// Unless the variant says otherwise, the action has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ActionError {
    /// The ACLs forbid the action, a topic or a partition is missing, or a read or a copy failed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The action can be tried again. A pause may already have been stored.
    #[error("this node is not the group's coordinator, or is still loading the group; try again")]
    NotCoordinator,
    /// The action may or may not have happened.
    #[error(
        "the coordinator could not confirm that the change was stored; describe the group before \
         you try again"
    )]
    Unconfirmed,
    #[error(transparent)]
    Group(ControlError),
    #[error("{}", timed_out(members, *open_transaction, *stays_paused))]
    TimedOut { members: Vec<MemberIdentity>, open_transaction: bool, stays_paused: bool },
    #[error("the group has no commits to reset; name a topic and an absolute position")]
    NoCommits,
    #[error("the group has no commit to shift in partition {} of topic {}", .0.1, Quoted(&.0.0))]
    NoCommit(NamedPartition),
    #[error("the group has no record left to read in partition {} of topic {}", .0.1, Quoted(&.0.0))]
    NothingToSkip(NamedPartition),
    #[error(
        "the group's next record is at offset {}, not at offset {}, so nothing was skipped",
        found.0,
        expected.0
    )]
    OtherRecord { expected: Offset, found: Offset },
    #[error("a skipped record cannot be copied to its own topic")]
    CopyToSource,
}

impl From<ControlError> for ActionError {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::NoSuchTopic(_) | ControlError::NoSuchPartition(_) => {
                Refusal::new(ErrorCode::UnknownTopicOrPartition, error.to_string()).into()
            }
            other => Self::Group(other),
        }
    }
}

fn timed_out(members: &[MemberIdentity], open_transaction: bool, stays_paused: bool) -> String {
    let mut awaited: Vec<_> = members.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    if members.len() > MAX_NAMED {
        awaited.push(format!("{} more", members.len() - MAX_NAMED));
    }
    let problem = match awaited.as_slice() {
        [] if open_transaction => "a transaction that commits the group's offsets to end".into(),
        [] => "the group's rebalance to end".into(),
        _ => format!("{} to give up partitions", awaited.join(" and ")),
    };
    let outcome = if stays_paused { "the pause stays in force" } else { "no offset was moved" };
    format!("timed out waiting for {problem}; {outcome}")
}
