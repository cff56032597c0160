//! An open rebalance waits for some members, each of which owes it one step.

use crate::MemberIdentity;

/// The group cannot finish its rebalance until this member takes this step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedMember {
    pub member: MemberIdentity,
    pub step: AwaitedStep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwaitedStep {
    /// A classic member has to send JoinGroup.
    Join,
    /// The leader of a classic group has to send the assignments.
    Assign,
    /// The member has been told to give up partitions, and has to confirm that.
    Revoke,
    /// A member of a consumer group has to send a heartbeat, to learn of its new assignment.
    Heartbeat,
}

impl AwaitedStep {
    /// Returns the name that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Assign => "assign",
            Self::Revoke => "revoke",
            Self::Heartbeat => "heartbeat",
        }
    }
}
