//! These checks decide who may commit and fetch a consumer group's offsets.

use clattering_protocol::{ErrorCode, StrBytes};

use super::ConsumerGroupState;
use crate::common::partition::Partition;
use crate::common::planted_bugs::plant_bug;

/// Older versions of OffsetCommit have no error STALE_MEMBER_EPOCH.
const FIRST_COMMIT_VERSION: i16 = 9;

impl ConsumerGroupState {
    /// The member's current epoch is valid for any partition. An older epoch is valid only for
    /// partitions that the member has held ever since, so that a commit in flight survives a rise
    /// of the epoch (KIP-1251).
    pub fn validate_commit(
        &self,
        member_id: &StrBytes,
        epoch: i32,
        version: i16,
        mut partitions: impl Iterator<Item = Partition>,
    ) -> Result<(), ErrorCode> {
        if epoch < 0 && self.members().len() == 0 {
            return Ok(());
        }
        let member = self.member(member_id).ok_or(ErrorCode::UnknownMemberId)?;
        if member.classic.is_none() && version < FIRST_COMMIT_VERSION {
            return Err(ErrorCode::UnsupportedVersion);
        }
        let assignment = self.assignment(member_id);
        let is_held_since_then = |partition| {
            let since = assignment.assigned.get(&partition).or(assignment.revoking.get(&partition));
            plant_bug!("commit-from-earlier-ownership", return since.is_some());
            since.is_some_and(|&since| since <= epoch)
        };
        let passes = epoch == assignment.epoch
            || epoch < assignment.epoch && partitions.all(is_held_since_then);
        if passes { Ok(()) } else { Err(self.stale(member_id)) }
    }

    /// Anybody may fetch offsets, but a client that claims to be a member must be a current one.
    pub fn validate_fetch(
        &self,
        member_id: Option<&StrBytes>,
        epoch: i32,
    ) -> Result<(), ErrorCode> {
        match member_id {
            None if epoch < 0 => Ok(()),
            None => Err(ErrorCode::UnknownServerError),
            Some(id) if self.member(id).is_some() => {
                if self.assignment(id).epoch == epoch {
                    Ok(())
                } else {
                    Err(self.stale(id))
                }
            }
            _ => Err(ErrorCode::UnknownMemberId),
        }
    }

    fn stale(&self, member_id: &StrBytes) -> ErrorCode {
        if self.member(member_id).is_some_and(|member| member.classic.is_some()) {
            ErrorCode::IllegalGeneration
        } else {
            ErrorCode::StaleMemberEpoch
        }
    }
}
