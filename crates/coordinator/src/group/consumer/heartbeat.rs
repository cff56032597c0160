//! A member sends ConsumerGroupHeartbeat to join, to stay, to report its partitions and to leave.
//!
//! A field that is null has not changed. The checks come in Kafka's order.

use std::sync::Arc;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::consumer_group_heartbeat_response::{
    Assignment, TopicPartitions,
};
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Reply, GroupId,
    TopicName,
};
use clattering_protocol::{ErrorCode, StrBytes, owned};
use clattering_records::TopicId;

use super::heartbeat_interval::{
    RESUBSCRIPTION_PAUSE, heartbeat_interval, max_sync_delay, pause_after_leave,
};
use super::membership::{check_max_size, fenced_instance, remove_members};
use super::{ConsumerGroup, JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH, migration};
use crate::common::clock::to_millis;
use crate::common::partition::{self, Partitions};
use crate::common::pattern;
use crate::common::planted_bugs::plant_bug;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::member::identity;
use crate::record::{
    ConsumerGroupRecord, ConsumerMember, MAX_STRING_BYTES, MemberAssignment, MemberState,
};
use crate::{Assignor, Caller, Cause, CauseKind, GroupConfig, GroupKind, Response};

pub(crate) fn heartbeat(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &Request,
) {
    let outcome = check_request(&context.config, caller.version, request).and_then(|()| {
        if request.member_epoch < 0 {
            leave(groups, context, image, request)
        } else {
            join_or_update(groups, context, image, caller, request)
        }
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
    plant_bug!("assign-before-durable", after = None);
    context.reply_after(after, caller.ticket, Response::ConsumerHeartbeat(reply));
}

fn check_request(config: &GroupConfig, version: i16, request: &Request) -> Result<(), Refusal> {
    let is_blank = |text: &str| text.trim().is_empty();
    let joins = request.member_epoch == JOIN_EPOCH;
    let names = request.subscribed_topic_names.iter().flatten().map(|name| &name.0);
    let mut stored = names
        .chain([&request.group_id.0, &request.member_id])
        .chain(request.instance_id.iter().chain(&request.rack_id))
        .chain(&request.subscribed_topic_regex);
    let problem = match request {
        // From version 1 on, the client chooses its id (KIP-1082).
        _ if is_blank(&request.member_id) && (version >= 1 || !joins) => "MemberId can't be empty.",
        _ if is_blank(&request.group_id) => "GroupId can't be empty.",
        Request { instance_id: Some(id), .. } if is_blank(id) => "InstanceId can't be empty.",
        Request { rack_id: Some(id), .. } if is_blank(id) => "RackId can't be empty.",
        Request { rebalance_timeout_ms: -1, .. } if joins => {
            "RebalanceTimeoutMs must be provided in first request."
        }
        _ if joins && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            "TopicPartitions must be empty when (re-)joining."
        }
        Request { subscribed_topic_names: None, subscribed_topic_regex: None, .. } if joins => {
            "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
        }
        Request { member_epoch: STATIC_LEAVE_EPOCH, instance_id: None, .. } => {
            "InstanceId can't be null."
        }
        Request { member_epoch: ..STATIC_LEAVE_EPOCH, .. } => "MemberEpoch is invalid.",
        _ if stored.any(|text| text.len() > MAX_STRING_BYTES) => {
            "A string is longer than 32767 bytes."
        }
        Request { server_assignor: Some(name), .. } => return check_assignor(config, name),
        _ => return Ok(()),
    };
    Err(Refusal::new(ErrorCode::InvalidRequest, problem))
}

fn check_assignor(config: &GroupConfig, name: &str) -> Result<(), Refusal> {
    let names: Vec<_> = config.assignors.iter().copied().map(Assignor::name).collect();
    if names.contains(&name) {
        return Ok(());
    }
    let names = names.join(", ");
    let message = format!("ServerAssignor {name} is not supported. Supported assignors: {names}.");
    Err(Refusal::new(ErrorCode::UnsupportedAssignor, message))
}

fn leave(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    request: &Request,
) -> Result<Reply, Refusal> {
    let group = groups.find_consumer(&request.group_id)?;
    let state = group.state(context);
    let member = group.identify(state, &request.member_id, request.instance_id.as_ref())?.clone();
    if request.member_epoch == LEAVE_EPOCH {
        // Only a stable group pauses, so that a series of leaves cannot hold up a rebalance.
        if state.is_stable() {
            group.paused_until = context.now + pause_after_leave(context, image, &group.id);
        }
        let cause = Cause::new(CauseKind::Left, member.identity.clone(), None);
        remove_members(groups, context, image, &request.group_id, &[member], cause);
    } else {
        group.reserve_partitions(context, &member);
    }
    let reply = Reply::default().with_member_epoch(request.member_epoch);
    Ok(reply.with_member_id(Some(request.member_id.clone())))
}

fn join_or_update(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    request: &Request,
) -> Result<Reply, Refusal> {
    if let Some(pattern) = &request.subscribed_topic_regex {
        pattern::compile(pattern).map_err(|reason| {
            let message = format!(
                "SubscribedTopicRegex `{pattern}` is not a valid regular expression: {reason}."
            );
            Refusal::new(ErrorCode::InvalidRegularExpression, message)
        })?;
    }
    if groups.consumer(&request.group_id).is_none() {
        create_group(groups, context, image, request)?;
    }
    let group = groups.find_consumer(&request.group_id)?;
    let member_id =
        if request.member_id.is_empty() { context.random_id() } else { owned(&request.member_id) };
    let owned = request.topic_partitions.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|it| partition::of_topic(TopicId(it.topic_id), &it.partitions))
            .collect()
    });
    let known = if request.member_epoch == JOIN_EPOCH {
        group.admit(context, &member_id, request.instance_id.as_ref())?
    } else {
        let state = group.state(context);
        let member = group.identify(state, &member_id, request.instance_id.as_ref())?;
        check_epoch(state.assignment(&member_id), request.member_epoch, owned.as_ref(), caller)?;
        Some(member.clone())
    };

    let member = Arc::new(updated_member(known.as_deref(), member_id.clone(), caller, request));
    let before = group.state(context).assignment(&member_id);
    let (was_stable, old_epoch) = (before.member_state == MemberState::Stable, before.epoch);
    let is_paused = context.now < group.paused_until
        && was_stable
        && request.member_epoch != JOIN_EPOCH
        && known.as_ref() == Some(&member);
    let has_changed = if is_paused {
        group.renew_session(context, image, &member);
        false
    } else {
        group.update_member(context, image, &member, owned.as_ref(), None)
    };

    let assignment = group.state(context).assignment(&member_id);
    let member_state =
        if is_paused { MemberState::UnreleasedPartitions } else { assignment.member_state };
    let interval =
        heartbeat_interval(context, image, &request.group_id, member_state, caller.round_trip);
    let only_epoch_rose = was_stable && !has_changed && assignment.epoch > old_epoch;
    let reply = Reply::default()
        .with_member_id(Some(member_id))
        .with_member_epoch(assignment.epoch)
        .with_heartbeat_interval_ms(to_millis(interval))
        .with_assignment(
            (has_changed || is_full(request) || caller.is_reconnected)
                .then(|| wire_assignment(assignment)),
        );
    if only_epoch_rose && request.topic_partitions.is_none() {
        context.delay_single_record(max_sync_delay(interval));
    }
    // A full request always names its topics. Any other request does so only after the application
    // has called `subscribe`.
    let has_subscribed_again = request.subscribed_topic_names.is_some() && !is_full(request);
    if known.is_some_and(|known| known.subscription != member.subscription)
        || has_subscribed_again && has_changed
    {
        context.delay_batch(RESUBSCRIPTION_PAUSE);
    }
    Ok(reply)
}

/// Creates a consumer group for a member that joins. A classic group with that id is upgraded or
/// replaced.
fn create_group(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    request: &Request,
) -> Result<(), Refusal> {
    let id = GroupId(owned(&request.group_id));
    let classic = groups.classic(&id);
    if request.member_epoch != JOIN_EPOCH || groups.is_share_group(&id) {
        let message = match groups.get(&id) {
            Some(_) => format!("Group {} is not a consumer group.", *id),
            None => format!("Consumer group {} not found.", *id),
        };
        return Err(Refusal::new(ErrorCode::GroupIdNotFound, message));
    }
    if classic.is_some_and(|classic| !classic.is_empty()) {
        return migration::upgrade(groups, context, image, &id, request.instance_id.as_ref());
    }
    groups.delete_membership(context, &id);
    let group = ConsumerGroup::create(context, id.clone(), GroupKind::Consumer);
    groups.insert(id, Group::Consumer(group.into()));
    Ok(())
}

/// The previous epoch is accepted too, if the member owns only partitions that are assigned to it:
/// it has merely lost a reply. After such a loss librdkafka reconnects, and does not say what it
/// owns.
fn check_epoch(
    assignment: &MemberAssignment,
    sent: i32,
    owned: Option<&Partitions>,
    caller: &Caller,
) -> Result<(), Refusal> {
    let is_assigned =
        |owned: &Partitions| owned.iter().all(|it| assignment.assigned.contains_key(it));
    let known = assignment.epoch;
    if sent == known
        || sent < known
            && sent == assignment.previous_epoch
            && owned.map_or(caller.is_reconnected, is_assigned)
    {
        return Ok(());
    }
    let message = format!(
        "The consumer group member has a {} member epoch ({sent}) than the one known by the group \
         coordinator ({known}). The member must abandon all its partitions and rejoin.",
        if sent > known { "greater" } else { "smaller" }
    );
    Err(Refusal::new(ErrorCode::FencedMemberEpoch, message))
}

impl ConsumerGroup {
    /// Lets a member join. Returns what is known of it, or of the static member that it replaces.
    fn admit(
        &self,
        context: &mut Context,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
    ) -> Result<Option<Arc<ConsumerMember>>, Refusal> {
        let state = self.state(context);
        let known = state.member(member_id).cloned();
        let Some((instance_id, holder)) =
            instance_id.and_then(|id| Some((id, state.by_instance(id)?)))
        else {
            return match known {
                Some(known) => Ok(Some(known)),
                None => check_max_size(context, state.members().len()).map(|()| None),
            };
        };
        let holder_id = &holder.identity.member_id;
        // A classic member never says that it will be back, so it can always be replaced.
        if holder.classic.is_none() && state.assignment(holder_id).epoch != STATIC_LEAVE_EPOCH {
            let message = format!(
                "Static member {member_id} with instance id {instance_id} cannot join the group \
                 because the instance id is owned by {holder_id} member."
            );
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, message));
        }
        if known.is_some() && holder_id != member_id {
            return Err(fenced_instance(member_id, instance_id, holder));
        }
        Ok(Some(self.replace_member(context, &holder.clone(), member_id)))
    }

    /// Keeps a static member's partitions for its successor, until its session ends.
    fn reserve_partitions(&self, context: &mut Context, member: &ConsumerMember) {
        let id = &member.identity.member_id;
        let old = self.state(context).assignment(id);
        let assignment = MemberAssignment {
            epoch: STATIC_LEAVE_EPOCH,
            previous_epoch: old.previous_epoch,
            assigned: old.assigned.keys().map(|partition| (*partition, 0)).collect(),
            ..MemberAssignment::default()
        };
        self.write(context, ConsumerGroupRecord::MemberAssignment(id.clone(), Some(assignment)));
        self.update_revocation_timer(context, member);
    }
}

/// Returns the `known` member, updated with the fields that the request has.
fn updated_member(
    known: Option<&ConsumerMember>,
    id: StrBytes,
    caller: &Caller,
    request: &Request,
) -> ConsumerMember {
    let text = |new: &Option<StrBytes>, old: fn(&ConsumerMember) -> &Option<StrBytes>| {
        new.as_ref().map(owned).or_else(|| old(known?).clone())
    };
    let mut subscription = known.map(|known| known.subscription.clone()).unwrap_or_default();
    if let Some(names) = &request.subscribed_topic_names {
        Arc::make_mut(&mut subscription).names =
            names.iter().map(|name| TopicName(owned(name))).collect();
    }
    if let Some(regex) = &request.subscribed_topic_regex {
        Arc::make_mut(&mut subscription).regex = owned(regex);
    }
    let subject = caller.subject.as_ref().filter(|_| !subscription.regex.is_empty());
    if subscription.subject.as_ref() != subject {
        Arc::make_mut(&mut subscription).subject = subject.cloned();
    }
    let instance_id = text(&request.instance_id, |known| &known.identity.instance_id);
    ConsumerMember {
        identity: identity(id, instance_id.as_ref(), caller),
        rack_id: text(&request.rack_id, |known| &known.rack_id),
        subscription,
        rebalance_timeout_ms: match known {
            Some(known) if request.rebalance_timeout_ms == -1 => known.rebalance_timeout_ms,
            _ => request.rebalance_timeout_ms,
        },
        assignor: text(&request.server_assignor, |known| &known.assignor),
        classic: None,
    }
}

/// A client sends every field when it joins, and after an error or a lost reply.
fn is_full(request: &Request) -> bool {
    request.rebalance_timeout_ms != -1
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
        && request.topic_partitions.is_some()
}

fn wire_assignment(assignment: &MemberAssignment) -> Assignment {
    let topics =
        partition::by_topic(assignment.assigned.keys()).into_iter().map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
        });
    Assignment::default().with_topic_partitions(topics.collect())
}
