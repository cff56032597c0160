//! Members that speak the classic protocol to a consumer group, as they do while it migrates.
//!
//! Their generation is their member epoch, and none of them leads. JoinGroup reports what a member
//! owns, SyncGroup fetches its assignment, and Heartbeat tells it to rejoin whenever it has a step
//! to take. Nothing is parked.

use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::messages::{
    GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse,
};
use clattering_protocol::{ErrorCode, StrBytes, owned};
use indexmap::IndexMap;

use super::membership::{check_room, remove_members};
use super::{ConsumerGroup, ConsumerState, embedded, migration};
use crate::api::join_error;
use crate::context::Context;
use crate::groups::Groups;
use crate::member::{
    CONSUMER_PROTOCOL_TYPE, FIRST_VERSION_WITH_PENDING_MEMBERS, Terms, from_millis, identity,
};
use crate::record::{ClassicProfile, MAX_STRING_BYTES, Phase, Profile};
use crate::timers::TimerKind;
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
    let terms = Terms::of(request, caller.version);
    let (member, owned) =
        embedded::read_member(identity(id.clone(), instance_id, caller), &terms, image)
            .map_err(|_| ErrorCode::InconsistentGroupProtocol)?;

    if let Some(replaced) = replaced {
        group.replace_member(context, &replaced, &id);
    }
    group.update_member(context, image, &Arc::new(member), Some(&owned), request.reason.as_deref());
    context.timers.cancel(&group.timer(TimerKind::MemberJoin, &id));
    context.set_timer(group.timer(TimerKind::MemberSync, &id), terms.rebalance_timeout);
    let state = group.state(context);
    let response = JoinGroupResponse::default()
        .with_generation_id(state.holding(&id).epoch)
        .with_protocol_type(Some(CONSUMER_PROTOCOL_TYPE.into()))
        .with_protocol_name(terms.protocols.keys().next().cloned())
        .with_member_id(id);

    // A static member has come back under the classic protocol, and no other is left to do so.
    if state.is_settled() && migration::should_downgrade(state, &context.config, &[]) {
        migration::downgrade(groups, context, image, &request.group_id, None);
        if let Some(group) = groups.classic.get_mut(&request.group_id) {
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
    /// Returns the static member that the joiner replaces, if there is one.
    fn check_classic_join(
        &self,
        context: &Context,
        request: &JoinGroupRequest,
    ) -> Result<Option<Arc<Profile>>, ErrorCode> {
        let state = self.state(context);
        let instance_id = request.group_instance_id.as_ref();
        let holder = instance_id.and_then(|id| state.by_instance(id));
        let known = holder.or(state.member(&request.member_id));
        if known.is_none() {
            check_room(context, state.members().len()).map_err(|refusal| refusal.code)?;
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

    /// The classic member behind a request, if the generation is its epoch.
    fn classic_member(
        &self,
        state: &ConsumerState,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(Arc<Profile>, ClassicProfile), ErrorCode> {
        let member =
            self.identify(state, member_id, instance_id).map_err(|refusal| refusal.code)?;
        let classic = member.classic.clone().ok_or(ErrorCode::UnknownMemberId)?;
        if state.holding(member_id).epoch != generation {
            return Err(ErrorCode::IllegalGeneration);
        }
        Ok((member.clone(), classic))
    }

    /// The member has its rebalance timeout to rejoin, from when it is first told to.
    fn demand_rejoin(&self, context: &mut Context, member: &Profile) -> ErrorCode {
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
    let favourite = classic.protocols.keys().next();
    if request.protocol_type.as_deref().is_some_and(|it| it != CONSUMER_PROTOCOL_TYPE)
        || request.protocol_name.as_ref().is_some_and(|name| Some(name) != favourite)
    {
        return Err(ErrorCode::InconsistentGroupProtocol);
    }
    let holding = state.holding(id);
    if holding.epoch < state.target_epoch() && holding.phase != Phase::Revoking {
        return Err(group.demand_rejoin(context, &member));
    }
    let assignment = embedded::write_assignment(&classic, holding.assigned.keys(), image);
    context.timers.cancel(&group.timer(TimerKind::MemberSync, id));
    group.keep_alive(context, image, &member);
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
    group.keep_alive(context, image, &member);
    // Without a leader, no classic member watches the topics.
    group.follow_topics(context, image);
    let state = group.state(context);
    let holding = state.holding(id);
    let has_step = match holding.phase {
        _ if holding.epoch < state.group_epoch().epoch => true,
        Phase::Stable => false,
        Phase::Revoking => true,
        // Rejoining stops an eager member, so it does that once, when all has been released.
        Phase::Waiting => {
            let mut awaited =
                state.target(id).iter().filter(|it| !holding.assigned.contains_key(it));
            !awaited.any(|partition| state.is_held(partition))
        }
    };
    if has_step { Err(group.demand_rejoin(context, &member)) } else { Ok(()) }
}

/// Also how an administrator removes a member of either protocol.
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
        let group = groups.consumer.get(group_id).ok_or(ErrorCode::UnknownMemberId)?;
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
