//! The right to commit and to fetch a consumer group's offsets.

use clattering_protocol::{ErrorCode, StrBytes};

use super::ConsumerState;
use crate::partition::Partition;

/// Older versions cannot say STALE_MEMBER_EPOCH.
const FIRST_COMMIT_VERSION: i16 = 9;

impl ConsumerState {
    /// The member's epoch passes for any partition. An older one passes only for partitions that
    /// the member has held ever since, so that a commit can cross an epoch's rise (KIP-1251).
    pub fn admit_commit(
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
        let holding = self.holding(member_id);
        let is_held_since_then = |partition| {
            let since = holding.assigned.get(&partition).or(holding.revoking.get(&partition));
            since.is_some_and(|&since| since <= epoch)
        };
        let passes =
            epoch == holding.epoch || epoch < holding.epoch && partitions.all(is_held_since_then);
        if passes { Ok(()) } else { Err(self.stale(member_id)) }
    }

    /// Anybody may fetch, but one that claims to be a member must be a current one.
    pub fn admit_fetch(&self, member_id: Option<&StrBytes>, epoch: i32) -> Result<(), ErrorCode> {
        match member_id {
            None if epoch < 0 => Ok(()),
            None => Err(ErrorCode::UnknownServerError),
            Some(id) if self.member(id).is_some() => {
                if self.holding(id).epoch == epoch {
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
