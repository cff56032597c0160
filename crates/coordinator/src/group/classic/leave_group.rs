//! LeaveGroup removes members. Each member of a request gets its own result, and together they
//! cause one round.

use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::{ErrorCode, StrBytes};

use super::{ClassicGroup, State};
use crate::group::context::Context;
use crate::{Cause, CauseKind};

impl ClassicGroup {
    pub fn leave(
        &mut self,
        context: &mut Context,
        leavers: &[Leaver],
    ) -> Vec<Result<(), ErrorCode>> {
        let mut first_cause = None;
        let mut outcomes = Vec::with_capacity(leavers.len());
        for leaver in leavers {
            outcomes.push(self.remove_leaver(context, leaver).map(|cause| {
                first_cause.get_or_insert(cause);
            }));
        }
        // As in Kafka, even a pending member's leaving starts a round, if there are members.
        if let Some(cause) = first_cause
            && !matches!(self.state, State::Empty)
        {
            self.rebalance(context, cause);
        }
        outcomes
    }

    pub fn evict<'a>(
        &mut self,
        context: &mut Context,
        ids: impl Iterator<Item = &'a StrBytes>,
        cause: Cause,
    ) {
        for id in ids {
            self.remove_member(context, id, ErrorCode::UnknownMemberId);
        }
        self.rebalance(context, cause);
    }

    fn remove_leaver(
        &mut self,
        context: &mut Context,
        leaver: &Leaver,
    ) -> Result<Cause, ErrorCode> {
        let reason = leaver.reason.as_deref();
        if let Some(pending) = self.remove_pending(context, &leaver.member_id) {
            return Ok(Cause::new(CauseKind::Left, pending, reason));
        }
        let (kind, member) = match leaver.group_instance_id.as_ref() {
            Some(instance_id) if leaver.member_id.is_empty() => {
                let holder = self.members.by_instance(instance_id);
                (CauseKind::Removed, holder.ok_or(ErrorCode::UnknownMemberId)?)
            }
            instance_id => {
                (CauseKind::Left, self.members.identify(&leaver.member_id, instance_id)?)
            }
        };
        let identity = member.identity.clone();
        self.remove_member(context, &identity.member_id, ErrorCode::UnknownMemberId);
        Ok(Cause::new(kind, identity, reason))
    }
}
