//! While a consumer group migrates, some of its members still speak the classic protocol.
//!
//! Such a member's generation is its member epoch, and none of them is a leader. JoinGroup reports
//! what the member owns, and SyncGroup fetches its assignment. Heartbeat tells it to rejoin
//! whenever its assignment must change. No request is parked.

use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::messages::{
    GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse,
};
use clattering_protocol::{ErrorCode, StrBytes, owned};
use indexmap::IndexMap;

use super::membership::{check_max_size, remove_members};
use super::{ConsumerGroup, ConsumerGroupState, embedded_protocol, migration};
use crate::common::clock::from_millis;
use crate::group::api::join_error;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::member::{
    CONSUMER_PROTOCOL_TYPE, FIRST_VERSION_WITH_PENDING_MEMBERS, JoinParams, identity,
};
use crate::group::timer::TimerKind;
use crate::record::{ClassicMemberMetadata, ConsumerMember, MAX_STRING_BYTES, MemberState};
use crate::{Caller, Cause, CauseKind, MigrationPolicy, Response};

pub(crate) fn classic_join(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &JoinGroupRequest,
) -> Result<Response, ErrorCode> {
    let group = groups.find_consumer(&request.group_id).map_err(|refusal| refusal.code)?;
    let replaced = group.check_classic_join(context, request)?;
    let is_new = request.member_id.is_empty();
    let id = if is_new { context.random_id() } else { owned(&request.member_id) };
    let instance_id = request.group_instance_id.as_ref();
    if is_new && instance_id.is_none() && caller.version >= FIRST_VERSION_WITH_PENDING_MEMBERS {
        return Ok(join_error(caller.version, id, ErrorCode::MemberIdRequired));
    }
    let params = JoinParams::of(request, caller.version);
    let (member, owned) =
        embedded_protocol::read_member(identity(id.clone(), instance_id, caller), &params, image)
            .map_err(|_| ErrorCode::InconsistentGroupProtocol)?;

    if let Some(replaced) = replaced {
        group.replace_member(context, &replaced, &id);
    }
    group.update_member(context, image, &Arc::new(member), Some(&owned), request.reason.as_deref());
    context.timers.cancel(&group.timer(TimerKind::MemberJoin, &id));
    context.set_timer(group.timer(TimerKind::MemberSync, &id), params.rebalance_timeout);
    let state = group.state(context);
    let response = JoinGroupResponse::default()
        .with_generation_id(state.assignment(&id).epoch)
        .with_protocol_type(Some(CONSUMER_PROTOCOL_TYPE.into()))
        .with_protocol_name(params.protocols.keys().next().cloned())
        .with_member_id(id);

    // The last member of the consumer protocol was static, and has come back under the classic
    // protocol.
    if state.is_stable() && migration::should_downgrade(state, &context.config, &[]) {
        migration::downgrade(groups, context, image, &request.group_id, None);
        if let Some(Group::Classic(group)) = groups.get_mut(&request.group_id) {
            return Ok(Response::Join(group.appoint_leader(
                context,
                &response.member_id,
                caller.version,
            )));
        }
    }
    Ok(Response::Join(response))
}

impl ConsumerGroup {
    /// Returns the static member that the joining one replaces, if there is one.
    fn check_classic_join(
        &self,
        context: &Context,
        request: &JoinGroupRequest,
    ) -> Result<Option<Arc<ConsumerMember>>, ErrorCode> {
        let state = self.state(context);
        let instance_id = request.group_instance_id.as_ref();
        let holder = instance_id.and_then(|id| state.by_instance(id));
        let known = holder.or(state.member(&request.member_id));
        if known.is_none() {
            check_max_size(context, state.members().len()).map_err(|refusal| refusal.code)?;
        }
        let all_support = |name| state.classic_protocols.count(name) == state.classic_members;
        if request.protocol_type.as_str() != CONSUMER_PROTOCOL_TYPE
            || !request.protocols.iter().any(|protocol| all_support(&protocol.name))
            || known.is_none() && context.config.migration_policy == MigrationPolicy::DISABLED
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if request.member_id.is_empty() {
            return Ok(holder.cloned());
        }
        if instance_id.is_some() {
            self.identify(state, &request.member_id, instance_id)
                .map_err(|refusal| refusal.code)?;
        }
        if request.member_id.len() > MAX_STRING_BYTES {
            return Err(ErrorCode::UnknownMemberId);
        }
        Ok(None)
    }

    /// Returns the classic member that sent a request, if `generation` is its epoch.
    fn classic_member(
        &self,
        state: &ConsumerGroupState,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(Arc<ConsumerMember>, ClassicMemberMetadata), ErrorCode> {
        let member =
            self.identify(state, member_id, instance_id).map_err(|refusal| refusal.code)?;
        let classic = member.classic.clone().ok_or(ErrorCode::UnknownMemberId)?;
        if state.assignment(member_id).epoch != generation {
            return Err(ErrorCode::IllegalGeneration);
        }
        Ok((member.clone(), classic))
    }

    /// The member has its rebalance timeout to rejoin, from when it is first told to.
    fn demand_rejoin(&self, context: &mut Context, member: &ConsumerMember) -> ErrorCode {
        let timer = self.timer(TimerKind::MemberJoin, &member.identity.member_id);
        if !context.timers.is_set(&timer) {
            context.set_timer(timer, from_millis(member.rebalance_timeout_ms));
        }
        ErrorCode::RebalanceInProgress
    }
}

pub(crate) fn classic_sync(
    group: &ConsumerGroup,
    context: &mut Context,
    image: &Image,
    request: &SyncGroupRequest,
) -> Result<SyncGroupResponse, ErrorCode> {
    let (state, id) = (group.state(context), &request.member_id);
    let instance_id = request.group_instance_id.as_ref();
    let (member, classic) = group.classic_member(state, id, instance_id, request.generation_id)?;
    let preferred = classic.protocols.keys().next();
    if request.protocol_type.as_deref().is_some_and(|it| it != CONSUMER_PROTOCOL_TYPE)
        || request.protocol_name.as_ref().is_some_and(|name| Some(name) != preferred)
    {
        return Err(ErrorCode::InconsistentGroupProtocol);
    }
    let assignment = state.assignment(id);
    if assignment.epoch < state.target_epoch()
        && assignment.member_state != MemberState::UnrevokedPartitions
    {
        return Err(group.demand_rejoin(context, &member));
    }
    let assignment =
        embedded_protocol::write_assignment(&classic, assignment.assigned.keys(), image);
    context.timers.cancel(&group.timer(TimerKind::MemberSync, id));
    group.renew_session(context, image, &member);
    Ok(SyncGroupResponse::default()
        .with_protocol_type(request.protocol_type.clone())
        .with_protocol_name(request.protocol_name.clone())
        .with_assignment(assignment))
}

pub(crate) fn classic_heartbeat(
    group: &mut ConsumerGroup,
    context: &mut Context,
    image: &Image,
    request: &HeartbeatRequest,
) -> Result<(), ErrorCode> {
    let (id, instance_id) = (&request.member_id, request.group_instance_id.as_ref());
    let (member, _) =
        group.classic_member(group.state(context), id, instance_id, request.generation_id)?;
    group.renew_session(context, image, &member);
    // Without a leader, no classic member watches the topics.
    group.check_topics(context, image);
    let state = group.state(context);
    let assignment = state.assignment(id);
    let has_step = match assignment.member_state {
        _ if assignment.epoch < state.group_epoch().epoch => true,
        MemberState::Stable => false,
        MemberState::UnrevokedPartitions => true,
        // An eager member stops consuming to rejoin. So it rejoins only once, when the others have
        // released all of its partitions.
        MemberState::UnreleasedPartitions => {
            let mut awaited = state
                .target_assignment(id)
                .iter()
                .filter(|it| !assignment.assigned.contains_key(it));
            !awaited.any(|partition| state.is_held(partition))
        }
    };
    if has_step { Err(group.demand_rejoin(context, &member)) } else { Ok(()) }
}

/// Handles LeaveGroup, which is also how an administrator removes a member of either protocol.
pub(crate) fn classic_leave(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    group_id: &GroupId,
    leavers: &[Leaver],
) -> Vec<Result<(), ErrorCode>> {
    let mut found = IndexMap::new();
    let mut cause = None;
    let mut find = |leaver: &Leaver| {
        let group = groups.consumer(group_id).ok_or(ErrorCode::UnknownMemberId)?;
        let state = group.state(context);
        let (kind, member) = match leaver.group_instance_id.as_ref() {
            Some(id) if leaver.member_id.is_empty() => {
                (CauseKind::Removed, state.by_instance(id).ok_or(ErrorCode::UnknownMemberId)?)
            }
            instance_id => {
                let member = group.identify(state, &leaver.member_id, instance_id);
                let member = member.map_err(|refusal| refusal.code)?;
                (
                    if member.classic.is_some() { CauseKind::Left } else { CauseKind::Removed },
                    member,
                )
            }
        };
        cause.get_or_insert_with(|| {
            Cause::new(kind, member.identity.clone(), leaver.reason.as_deref())
        });
        found.insert(member.identity.member_id.clone(), member.clone());
        Ok(())
    };
    let outcomes = leavers.iter().map(&mut find).collect();
    if let Some(cause) = cause {
        let leavers: Vec<_> = found.into_values().collect();
        remove_members(groups, context, image, group_id, &leavers, cause);
    }
    outcomes
}
