//! Sessions: what keeps a member alive, what it may commit, and what happens when it falls silent.
//!
//! A member with a parked request cannot send heartbeats, so it does not expire, and the reply
//! starts its session afresh. Only a new member's wait has a limit of its own.

use clattering_protocol::messages::HeartbeatRequest;
use clattering_protocol::{ErrorCode, StrBytes};

use super::{ClassicGroup, State};
use crate::CauseKind;
use crate::context::Context;

impl ClassicGroup {
    pub fn heartbeat(
        &self,
        context: &mut Context,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_ref();
        self.current_member(&request.member_id, instance_id, request.generation_id)?;
        self.keep_alive(context, &request.member_id);
        match self.state {
            State::Preparing(..) => Err(ErrorCode::RebalanceInProgress),
            State::Empty | State::Completing(_) | State::Stable => Ok(()),
        }
    }

    /// Decides on an OffsetCommit. An accepted one counts as a heartbeat.
    pub fn admit_commit(
        &self,
        context: &mut Context,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && matches!(self.state, State::Empty) {
            return Ok(());
        }
        self.current_member(member_id, instance_id, generation)?;
        // While Preparing, members commit what they are about to give up. While Completing, they
        // know the new generation but own nothing in it yet.
        if matches!(self.state, State::Completing(_)) {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.keep_alive(context, member_id);
        Ok(())
    }

    /// Gives every member a full session timeout.
    pub fn start_sessions(&self, context: &mut Context) {
        for member in self.roster.members() {
            context.set_timer(self.session_timer(member.id()), member.terms.session_timeout);
        }
    }

    pub(super) fn keep_alive(&self, context: &mut Context, member_id: &StrBytes) {
        if let Some(member) = self.roster.get(member_id).filter(|member| !member.is_new) {
            context.set_timer(self.session_timer(member.id()), member.terms.session_timeout);
        }
    }

    pub(super) fn on_session_timer(&mut self, context: &mut Context, member_id: &StrBytes) {
        if self.remove_pending(context, member_id).is_some() {
            return self.check_barrier(context);
        }
        if self.roster.get(member_id).is_some_and(|member| member.is_parked() && !member.is_new) {
            return;
        }
        if let Some(cause) = self.drop_member(context, member_id, |terms| {
            CauseKind::SessionExpired(terms.session_timeout)
        }) {
            self.rebalance(context, cause);
        }
    }
}
