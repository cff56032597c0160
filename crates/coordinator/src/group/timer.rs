//! Each timer of the group coordinator names its group, and what it waits for.

use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Timer {
    pub group_id: GroupId,
    pub kind: TimerKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TimerKind {
    /// This timer ends the wait for JoinGroup requests.
    Join,
    /// This timer ends the wait for SyncGroup requests.
    Sync,
    /// This timer ends the session of the member, or pending member, with this id.
    Session(StrBytes),
    /// This timer ends the wait for a consumer group's member to give up partitions.
    Revocation(StrBytes),
    /// This timer ends the wait for the JoinGroup of a consumer group's classic member.
    MemberJoin(StrBytes),
    /// This timer ends the wait for the SyncGroup of a consumer group's classic member.
    MemberSync(StrBytes),
}

impl TimerKind {
    pub fn member_id(&self) -> Option<&StrBytes> {
        match self {
            Self::Join | Self::Sync => None,
            Self::Session(id)
            | Self::Revocation(id)
            | Self::MemberJoin(id)
            | Self::MemberSync(id) => Some(id),
        }
    }
}
