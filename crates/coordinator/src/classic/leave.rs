//! LeaveGroup. Each member of a request gets its own result, and together they cause one round.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::messages::leave_group_response::MemberResponse;
use clattering_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{ClassicGroup, Groups, State, check_group_id};
use crate::api::error_code;
use crate::context::Context;
use crate::{Caller, Cause, CauseKind, Response};

/// Older versions name one member, and put its result at the top level (KIP-345).
const FIRST_VERSION_WITH_BATCHES: i16 = 3;

pub(crate) fn leave(
    groups: &mut Groups,
    context: &mut Context,
    caller: &Caller,
    request: LeaveGroupRequest,
) {
    let mut response = LeaveGroupResponse::default();
    if let Err(error) = check_group_id(&request.group_id) {
        response.error_code = error.code();
        return context.reply(caller.ticket, Response::Leave(response));
    }
    let is_batch = caller.version >= FIRST_VERSION_WITH_BATCHES;
    let leavers = if is_batch {
        request.members
    } else {
        vec![Leaver::default().with_member_id(request.member_id)]
    };
    let outcomes = match groups.get_mut(&request.group_id) {
        Some(group) => group.leave(context, &leavers),
        None => vec![Err(ErrorCode::UnknownMemberId); leavers.len()],
    };
    if is_batch {
        response.members = leavers.into_iter().zip(&outcomes).map(member_response).collect();
    } else {
        response.error_code = outcomes.first().map_or(0, error_code);
    }
    let after = context.last_writes(&request.group_id).membership;
    context.reply_after(after, caller.ticket, Response::Leave(response));
}

fn member_response((leaver, outcome): (Leaver, &Result<(), ErrorCode>)) -> MemberResponse {
    MemberResponse::default()
        .with_member_id(leaver.member_id)
        .with_group_instance_id(leaver.group_instance_id)
        .with_error_code(error_code(outcome))
}

impl ClassicGroup {
    fn leave(&mut self, context: &mut Context, leavers: &[Leaver]) -> Vec<Result<(), ErrorCode>> {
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
                let holder = self.roster.by_instance(instance_id);
                (CauseKind::Removed, holder.ok_or(ErrorCode::UnknownMemberId)?)
            }
            instance_id => (CauseKind::Left, self.roster.identify(&leaver.member_id, instance_id)?),
        };
        let identity = member.identity.clone();
        self.remove_member(context, &identity.member_id, ErrorCode::UnknownMemberId);
        Ok(Cause::new(kind, identity, reason))
    }
}
