//! JoinGroup decides who may enter a classic group, and whether that starts a round.
//!
//! A member is admitted only with a protocol that all the others support, so a vote always has a
//! winner. The checks come in Kafka's order, which decides the error when several apply.

use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::join_group_response::JoinGroupResponseMember;
use clattering_protocol::messages::{GroupId, JoinGroupRequest, JoinGroupResponse};
use clattering_protocol::{ErrorCode, StrBytes, owned};

use super::member::{Member, ParkedJoin};
use super::{ClassicGroup, State};
use crate::common::clock::from_millis;
use crate::common::planted_bugs::plant_bug;
use crate::group::api::join_protocol_name;
use crate::group::context::Context;
use crate::group::member::{
    FIRST_VERSION_WITH_PENDING_MEMBERS, JoinParams, identity, new_member_id,
};
use crate::record::MAX_STRING_BYTES;
use crate::{Caller, Cause, CauseKind, GroupConfig, MemberIdentity, Response};

/// A new member may wait this long for its first generation. A client that gives up on a long round
/// comes back under a new id, and its old ids must not pile up.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// One group hands out at most this many member ids that have not been used yet.
const MAX_PENDING_MEMBERS: usize = 10_000;

/// From this version on, a returning static leader can be told not to assign (KIP-814).
const FIRST_VERSION_WITH_SKIP_ASSIGNMENT: i16 = 9;

/// This holds one JoinGroup request while it passes through the checks.
struct JoinAttempt<'a> {
    caller: &'a Caller,
    request: &'a JoinGroupRequest,
    params: JoinParams,
}

impl JoinAttempt<'_> {
    fn cause(&self, kind: CauseKind, member: MemberIdentity) -> Cause {
        Cause::new(kind, member, self.request.reason.as_deref())
    }
}

/// Makes the checks that do not depend on the group.
pub(crate) fn check_join(
    config: &GroupConfig,
    request: &JoinGroupRequest,
) -> Result<(), ErrorCode> {
    let allowed = config.min_session_timeout..=config.max_session_timeout;
    let session_timeout_ms = request.session_timeout_ms;
    if session_timeout_ms < 0 || !allowed.contains(&from_millis(session_timeout_ms)) {
        return Err(ErrorCode::InvalidSessionTimeout);
    }
    // A flexible version can carry strings that no record and no older version can.
    let names = request.protocols.iter().map(|protocol| &protocol.name);
    let mut stored = names.chain([&request.protocol_type]).chain(&request.group_instance_id);
    if stored.any(|text| text.len() > MAX_STRING_BYTES) {
        return Err(ErrorCode::InvalidRequest);
    }
    Ok(())
}

impl ClassicGroup {
    /// Creates and stores a group that is about to get its first member.
    pub fn create(context: &mut Context, id: &GroupId) -> Self {
        let group = Self::new(GroupId(owned(id)));
        group.store(context);
        group
    }

    /// On success, the request has been answered or parked.
    pub fn join(
        &mut self,
        context: &mut Context,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<(), ErrorCode> {
        if !self.has_room_for(&request.member_id, context.config.max_size) {
            self.reject_member(context, &request.member_id);
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        if !self.shares_a_protocol_with(request) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let attempt =
            JoinAttempt { caller, request, params: JoinParams::of(request, caller.version) };
        if request.member_id.is_empty() {
            self.join_without_id(context, attempt)
        } else {
            self.join_with_id(context, attempt)
        }
    }

    fn has_room_for(&self, member_id: &StrBytes, max_size: usize) -> bool {
        let member = self.members.get(member_id);
        match self.state {
            State::Empty => true,
            // Places go to those who join first, so a group shrinks to a lowered limit.
            State::Preparing(..) => {
                member.is_some_and(|member| member.parked_join.is_some())
                    || self.members.joined() < max_size
            }
            State::Completing(_) | State::Stable => {
                member.is_some() || self.members.len() < max_size
            }
        }
    }

    fn reject_member(&mut self, context: &mut Context, member_id: &StrBytes) {
        self.remove_pending(context, member_id);
        self.remove_member(context, member_id, ErrorCode::UnknownMemberId);
        self.check_barrier(context);
    }

    fn shares_a_protocol_with(&self, request: &JoinGroupRequest) -> bool {
        if matches!(self.state, State::Empty) {
            return !request.protocol_type.is_empty() && !request.protocols.is_empty();
        }
        request.protocol_type == self.protocol_type
            && request.protocols.iter().any(|protocol| self.members.all_support(&protocol.name))
    }

    fn join_without_id(
        &mut self,
        context: &mut Context,
        attempt: JoinAttempt<'_>,
    ) -> Result<(), ErrorCode> {
        let instance_id = attempt.request.group_instance_id.as_ref();
        let prefix = instance_id.unwrap_or(&attempt.caller.client_id);
        let member_id = new_member_id(prefix, context.random_uuid());
        if let Some(holder) = instance_id.and_then(|instance| self.members.by_instance(instance)) {
            let old_id = holder.id().clone();
            return self.replace_static_member(context, attempt, &old_id, member_id);
        }
        if instance_id.is_none() && attempt.caller.version >= FIRST_VERSION_WITH_PENDING_MEMBERS {
            return self.add_pending(context, &attempt, member_id);
        }
        self.add_member(context, attempt, member_id);
        Ok(())
    }

    fn join_with_id(
        &mut self,
        context: &mut Context,
        attempt: JoinAttempt<'_>,
    ) -> Result<(), ErrorCode> {
        let JoinGroupRequest { member_id, group_instance_id, .. } = attempt.request;
        if self.members.pending.contains_key(member_id) {
            // Only dynamic members are ever pending. Kafka has no better code for this.
            if group_instance_id.is_some() {
                return Err(ErrorCode::UnknownServerError);
            }
            self.add_member(context, attempt, owned(member_id));
            return Ok(());
        }
        let member = self.members.identify(member_id, group_instance_id.as_ref())?;
        let kind = match self.state {
            _ if !member.params.has_protocols_of(&attempt.params) => CauseKind::MetadataChanged,
            State::Stable if self.is_leader(member_id) => CauseKind::LeaderRejoined,
            // Nothing has changed, so the member has merely lost its reply.
            State::Stable | State::Completing(_) => {
                let response = self.join_response(member_id, attempt.caller.version);
                context.reply_when_stored(
                    &self.id,
                    attempt.caller.ticket,
                    Response::Join(response),
                );
                return Ok(());
            }
            State::Empty | State::Preparing(..) => CauseKind::Joined,
        };
        let cause = attempt.cause(kind, member.identity.clone());
        self.members.set_params(member_id, attempt.params);
        self.await_round(context, attempt.caller, cause);
        Ok(())
    }

    /// Gives the client a member id to join with, so that a client that keeps timing out adds no
    /// members (KIP-394).
    fn add_pending(
        &mut self,
        context: &mut Context,
        attempt: &JoinAttempt<'_>,
        member_id: StrBytes,
    ) -> Result<(), ErrorCode> {
        if self.members.pending.len() >= MAX_PENDING_MEMBERS {
            // Clients answer this code by backing off and trying again.
            return Err(ErrorCode::CoordinatorLoadInProgress);
        }
        let pending = identity(member_id.clone(), None, attempt.caller);
        self.members.pending.insert(member_id.clone(), pending);
        context.set_timer(self.session_timer(&member_id), attempt.params.session_timeout);
        ParkedJoin::of(attempt.caller).refuse(context, member_id, ErrorCode::MemberIdRequired);
        Ok(())
    }

    pub(super) fn remove_pending(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
    ) -> Option<MemberIdentity> {
        let pending = self.members.pending.remove(member_id)?;
        context.timers.cancel(&self.session_timer(member_id));
        Some(pending)
    }

    fn add_member(&mut self, context: &mut Context, attempt: JoinAttempt<'_>, member_id: StrBytes) {
        if self.members.is_empty() {
            self.protocol_type = owned(&attempt.request.protocol_type);
        }
        if let State::Preparing(_, Some(initial_delay)) = &mut self.state {
            initial_delay.note_arrival();
        }
        context.set_timer(self.session_timer(&member_id), NEW_MEMBER_TIMEOUT);
        let identity =
            identity(member_id, attempt.request.group_instance_id.as_ref(), attempt.caller);
        let cause = attempt.cause(CauseKind::Joined, identity.clone());
        let member = Member::new(identity, attempt.params, Bytes::new());
        self.members.insert(Member { is_new: true, ..member });
        self.await_round(context, attempt.caller, cause);
    }

    /// Gives a restarted static member a new id, and fences the old one (KIP-345).
    fn replace_static_member(
        &mut self,
        context: &mut Context,
        attempt: JoinAttempt<'_>,
        old_id: &StrBytes,
        member_id: StrBytes,
    ) -> Result<(), ErrorCode> {
        let owes_sync = self.members.unsynced.contains(old_id);
        let old = self.remove_member(context, old_id, ErrorCode::FencedInstanceId);
        let old = old.ok_or(ErrorCode::UnknownMemberId)?;
        // As in Kafka, the client id and the host stay those of the first holder.
        let identity = MemberIdentity { member_id: member_id.clone(), ..old.identity };
        context.note_restart(&self.id, &identity);
        let cause = attempt.cause(CauseKind::Restarted, identity.clone());
        self.members.insert(Member::new(identity, attempt.params, old.assignment));
        if owes_sync {
            self.members.unsynced.insert(member_id.clone());
        }
        if self.is_leader(old_id) {
            self.leader = Some(member_id.clone());
        }
        self.renew_session(context, &member_id);
        // While Completing, the leader may be assigning to the old id, so that round is lost.
        if matches!(self.state, State::Stable) && self.members.vote() == self.protocol {
            let response =
                self.resume_static_member(context, attempt.caller.version, old_id, &member_id);
            context.reply_when_stored(&self.id, attempt.caller.ticket, Response::Join(response));
        } else {
            self.await_round(context, attempt.caller, cause);
        }
        Ok(())
    }

    /// Stores a static member that continues in this generation, and returns its reply. If the
    /// member is the leader, it must not assign, because a Stable group would pass that assignment
    /// to nobody.
    pub(super) fn resume_static_member(
        &self,
        context: &mut Context,
        version: i16,
        old_id: &StrBytes,
        member_id: &StrBytes,
    ) -> JoinGroupResponse {
        self.store(context);
        let mut response = self.join_response(member_id, version);
        if self.is_leader(member_id) {
            if version >= FIRST_VERSION_WITH_SKIP_ASSIGNMENT {
                response.skip_assignment = true;
            } else {
                response.leader = old_id.clone();
                response.members.clear();
            }
        }
        response
    }

    /// Parks the JoinGroup of the member behind `cause` until a round completes.
    fn await_round(&mut self, context: &mut Context, caller: &Caller, cause: Cause) {
        if let Some(MemberIdentity { member_id, .. }) = &cause.member
            && let Some(displaced) = self.members.park_join(member_id, ParkedJoin::of(caller))
        {
            plant_bug!("drop-displaced-join", return self.rebalance(context, cause));
            displaced.refuse(context, member_id.clone(), ErrorCode::RebalanceInProgress);
        }
        self.rebalance(context, cause);
    }

    /// Returns this generation as one member sees it. Only the leader learns of the other members.
    pub(super) fn join_response(&self, member_id: &StrBytes, version: i16) -> JoinGroupResponse {
        let mut response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(join_protocol_name(
                version,
                self.protocol.clone().unwrap_or_default(),
            ))
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_member_id(member_id.clone());
        if self.is_leader(member_id) {
            response.members.extend(self.members.iter().map(|member| {
                JoinGroupResponseMember::default()
                    .with_member_id(member.id().clone())
                    .with_group_instance_id(member.identity.instance_id.clone())
                    .with_metadata(member.metadata(self.protocol.as_ref()))
            }));
        }
        response
    }
}
