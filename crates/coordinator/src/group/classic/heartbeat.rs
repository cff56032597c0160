//! Heartbeats and commits renew a member's session. The group removes a member whose session
//! expires.
//!
//! A member with a parked request cannot send heartbeats, so it does not expire, and the reply
//! starts its session afresh. Only a new member's wait has a limit of its own.

use clattering_protocol::messages::HeartbeatRequest;
use clattering_protocol::{ErrorCode, StrBytes};

use super::{ClassicGroup, State};
use crate::CauseKind;
use crate::common::planted_bugs::plant_bug;
use crate::group::context::Context;

impl ClassicGroup {
    pub fn heartbeat(
        &self,
        context: &mut Context,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_ref();
        self.current_member(&request.member_id, instance_id, request.generation_id)?;
        self.renew_session(context, &request.member_id);
        match self.state {
            State::Preparing(..) => Err(ErrorCode::RebalanceInProgress),
            State::Empty | State::Completing(_) | State::Stable => Ok(()),
        }
    }

    /// Checks that the member may commit offsets. An accepted commit counts as a heartbeat.
    pub fn validate_commit(
        &self,
        context: &mut Context,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && matches!(self.state, State::Empty) {
            return Ok(());
        }
        plant_bug!("commit-from-old-generation", generation = self.generation);
        self.current_member(member_id, instance_id, generation)?;
        // While Preparing, members commit what they are about to give up. While Completing, they
        // know the new generation but own nothing in it yet.
        if matches!(self.state, State::Completing(_)) {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.renew_session(context, member_id);
        Ok(())
    }

    /// Gives every member a full session timeout.
    pub fn start_sessions(&self, context: &mut Context) {
        for member in self.members.iter() {
            context.set_timer(self.session_timer(member.id()), member.params.session_timeout);
        }
    }

    pub(super) fn renew_session(&self, context: &mut Context, member_id: &StrBytes) {
        if let Some(member) = self.members.get(member_id).filter(|member| !member.is_new) {
            context.set_timer(self.session_timer(member.id()), member.params.session_timeout);
        }
    }

    pub(super) fn on_session_timer(&mut self, context: &mut Context, member_id: &StrBytes) {
        if self.remove_pending(context, member_id).is_some() {
            return self.check_barrier(context);
        }
        if self.members.get(member_id).is_some_and(|member| member.is_parked() && !member.is_new) {
            return;
        }
        if let Some(cause) = self.drop_member(context, member_id, |params| {
            CauseKind::SessionExpired(params.session_timeout)
        }) {
            self.rebalance(context, cause);
        }
    }
}
