//! A member sends ShareGroupHeartbeat to join, to stay and to leave.
//!
//! A field that is null has not changed. The checks come in Kafka's order.

use std::sync::Arc;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use clattering_protocol::messages::{
    ShareGroupHeartbeatRequest as Request, ShareGroupHeartbeatResponse as Reply, TopicName,
};
use clattering_protocol::{ErrorCode, owned};

use super::topics;
use crate::common::clock::to_millis;
use crate::common::partition;
use crate::group::consumer::heartbeat_interval::{heartbeat_interval, max_sync_delay};
use crate::group::consumer::{JOIN_EPOCH, LEAVE_EPOCH, remove_members};
use crate::group::context::Context;
use crate::group::groups::Groups;
use crate::group::member::identity;
use crate::record::{ConsumerMember, MAX_STRING_BYTES, MemberAssignment, MemberState};
use crate::{Caller, Cause, CauseKind, Response};

pub(crate) fn heartbeat(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &Request,
) {
    let outcome = check_request(request).and_then(|()| match request.member_epoch {
        LEAVE_EPOCH => leave(groups, context, image, request),
        _ => join_or_update(groups, context, image, caller, request),
    });
    let reply = outcome.unwrap_or_else(|refusal| {
        Reply::default()
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into()))
    });
    let has_update = reply.error_code == 0
        && (reply.member_epoch != request.member_epoch || reply.assignment.is_some());
    let after = context.last_writes(&request.group_id).membership;
    let after = after.filter(|_| has_update || context.has_written());
    context.reply_after(after, caller.ticket, Response::ShareHeartbeat(reply));
}

fn check_request(request: &Request) -> Result<(), Refusal> {
    let is_blank = |text: &str| text.trim().is_empty();
    let mut names = request.subscribed_topic_names.iter().flatten().map(|name| &name.0).peekable();
    let has_topics = names.peek().is_some();
    let mut stored = names.chain([&request.group_id.0, &request.member_id]).chain(&request.rack_id);
    let problem = match request {
        _ if is_blank(&request.member_id) => "MemberId can't be empty.",
        _ if is_blank(&request.group_id) => "GroupId can't be empty.",
        Request { rack_id: Some(id), .. } if is_blank(id) => "RackId can't be empty.",
        Request { member_epoch: JOIN_EPOCH, .. } if !has_topics => {
            "SubscribedTopicNames must be set in first request."
        }
        _ if request.member_epoch < LEAVE_EPOCH => "MemberEpoch is invalid.",
        _ if stored.any(|text| text.len() > MAX_STRING_BYTES) => {
            "A string is longer than 32767 bytes."
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(ErrorCode::InvalidRequest, problem))
}

fn leave(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    request: &Request,
) -> Result<Reply, Refusal> {
    let group = groups.find_share(&request.group_id)?;
    let member = group.identify(group.state(context), &request.member_id, None)?.clone();
    let cause = Cause::new(CauseKind::Left, member.identity.clone(), None);
    remove_members(groups, context, image, &request.group_id, &[member], cause);
    let reply = Reply::default().with_member_epoch(LEAVE_EPOCH);
    Ok(reply.with_member_id(Some(request.member_id.clone())))
}

fn join_or_update(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &Request,
) -> Result<Reply, Refusal> {
    let Request { group_id, member_id, member_epoch, .. } = request;
    if *member_epoch != JOIN_EPOCH && !groups.contains(group_id) {
        let message = format!("Share group {} not found.", **group_id);
        return Err(Refusal::new(ErrorCode::GroupIdNotFound, message));
    }
    let group = groups.find_or_create_share(context, group_id)?;
    let state = group.state(context);
    let known = state.member(member_id);
    let max_size = context.config.settings.group_share_max_size;
    if known.is_none() && state.members().len() >= max_size {
        let message =
            format!("The share group has reached its maximum capacity of {max_size} members.");
        return Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message));
    }
    if *member_epoch != JOIN_EPOCH {
        group.identify(state, member_id, None)?;
        check_epoch(state.assignment(member_id), *member_epoch)?;
    }

    let member = Arc::new(updated_member(known.map(Arc::as_ref), caller, request));
    let (old_epoch, old_target) = (state.assignment(member_id).epoch, state.target_epoch());
    let has_changed = group.update_member(context, image, &member, None, None);
    if group.state(context).target_epoch() != old_target {
        topics::add_subscribed(group, context, image);
    }

    let assignment = group.state(context).assignment(member_id);
    let interval =
        heartbeat_interval(context, image, group_id, MemberState::Stable, caller.round_trip);
    // A client names its topics when it joins, and after an error or a lost reply.
    let is_full = request.subscribed_topic_names.is_some() || caller.is_reconnected;
    let reply = Reply::default()
        .with_member_id(Some(member_id.clone()))
        .with_member_epoch(assignment.epoch)
        .with_heartbeat_interval_ms(to_millis(interval))
        .with_assignment((has_changed || is_full).then(|| wire_assignment(assignment)));
    if reply.assignment.is_none() && reply.member_epoch > old_epoch {
        context.delay_single_record(max_sync_delay(interval));
    }
    Ok(reply)
}

/// The previous epoch is accepted too, because the member may merely have lost a reply.
fn check_epoch(assignment: &MemberAssignment, sent: i32) -> Result<(), Refusal> {
    let MemberAssignment { epoch: known, previous_epoch: previous, .. } = *assignment;
    let (relation, detail) = if sent > known {
        ("greater", String::new())
    } else if sent < known && sent != previous {
        ("smaller", format!(", and it does not match the previous member epoch ({previous})"))
    } else {
        return Ok(());
    };
    let message = format!(
        "The share group member has a {relation} member epoch ({sent}) than the one known by the \
         group coordinator ({known}){detail}. The member must abandon all its partitions and \
         rejoin."
    );
    Err(Refusal::new(ErrorCode::FencedMemberEpoch, message))
}

/// Returns the `known` member, updated with the fields that the request has.
fn updated_member(
    known: Option<&ConsumerMember>,
    caller: &Caller,
    request: &Request,
) -> ConsumerMember {
    let names = match &request.subscribed_topic_names {
        Some(names) => names.iter().map(|name| TopicName(owned(name))).collect(),
        None => known.map(|it| it.subscription.names.clone()).unwrap_or_default(),
    };
    let rack_id = request.rack_id.as_ref().map(owned).or_else(|| known?.rack_id.clone());
    let identity = identity(owned(&request.member_id), None, caller);
    ConsumerMember::of_share_group(identity, rack_id, names)
}

fn wire_assignment(assignment: &MemberAssignment) -> Assignment {
    let topics =
        partition::by_topic(assignment.assigned.keys()).into_iter().map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
        });
    Assignment::default().with_topic_partitions(topics.collect())
}
