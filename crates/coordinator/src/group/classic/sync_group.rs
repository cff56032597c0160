//! SyncGroup is the Completing phase, in which the followers wait until the leader has assigned the
//! partitions.
//!
//! No member gets an assignment before it is durable. The sync timer is set exactly while some
//! member has yet to send SyncGroup in this generation, which can last into Stable.

use clattering_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use clattering_protocol::{ErrorCode, StrBytes};

use super::{ClassicGroup, State};
use crate::group::api::sync_error;
use crate::group::context::Context;
use crate::group::timer::TimerKind;
use crate::{CauseKind, Progress, Response, Ticket};

impl ClassicGroup {
    /// On success, the request has been answered or parked.
    pub fn sync(
        &mut self,
        context: &mut Context,
        ticket: Ticket,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        let member_id = &request.member_id;
        self.current_member(member_id, request.group_instance_id.as_ref(), request.generation_id)?;
        if contradicts(request.protocol_type.as_ref(), Some(&self.protocol_type))
            || contradicts(request.protocol_name.as_ref(), self.protocol.as_ref())
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        match self.state {
            State::Empty | State::Preparing(..) => return Err(ErrorCode::RebalanceInProgress),
            State::Completing(_) => {
                if let Some(displaced) = self.members.park_sync(member_id, ticket) {
                    context.reply(displaced, sync_error(ErrorCode::RebalanceInProgress));
                }
                if self.is_leader(member_id) {
                    self.accept_assignment(context, request);
                }
            }
            State::Stable => self.send_assignment(context, member_id, ticket),
        }
        if self.members.unsynced.remove(member_id) && self.members.unsynced.is_empty() {
            context.timers.cancel(&self.timer(TimerKind::Sync));
        }
        Ok(())
    }

    fn accept_assignment(&mut self, context: &mut Context, request: &SyncGroupRequest) {
        self.assign(context, &request.assignments);
        if let State::Completing(rebalance) = std::mem::replace(&mut self.state, State::Stable) {
            let members = self.members.len();
            self.report_end(context, &rebalance, |took| Progress::Stable { members, took });
        }
        self.store(context);
        for (member_id, ticket) in self.members.take_parked_syncs() {
            self.send_assignment(context, &member_id, ticket);
            self.renew_session(context, &member_id);
        }
    }

    fn send_assignment(&mut self, context: &mut Context, member_id: &StrBytes, ticket: Ticket) {
        let assignment = self.members.deliver_assignment(member_id);
        let response = SyncGroupResponse::default()
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_assignment(assignment.unwrap_or_default());
        context.reply_when_stored(&self.id, ticket, Response::Sync(response));
    }

    /// Sends the members that await an assignment back to JoinGroup.
    pub(super) fn refuse_parked_syncs(&mut self, context: &mut Context) {
        for (member_id, ticket) in self.members.take_parked_syncs() {
            context.reply(ticket, sync_error(ErrorCode::RebalanceInProgress));
            self.renew_session(context, &member_id);
        }
    }

    /// Removes the members that never sent SyncGroup, even if they kept sending heartbeats.
    pub(super) fn on_sync_timer(&mut self, context: &mut Context) {
        let late = self.members.ids_where(|member| self.members.unsynced.contains(member.id()));
        let mut first_late = None;
        for member_id in late {
            let removed = self.drop_member(context, &member_id, |_| CauseKind::SyncMissed);
            // If the leader is among them, it is the one that held everybody up.
            if first_late.is_none() || self.is_leader(&member_id) {
                first_late = removed;
            }
        }
        if let Some(cause) = first_late {
            self.rebalance(context, cause);
        }
    }
}

fn contradicts(claimed: Option<&StrBytes>, actual: Option<&StrBytes>) -> bool {
    claimed.zip(actual).is_some_and(|(claimed, actual)| claimed != actual)
}
