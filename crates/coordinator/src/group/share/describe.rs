//! This module handles one group of a ShareGroupDescribe.

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use clattering_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};

use crate::common::partition::{self, wire_name};
use crate::group::api::ALL_GROUP_OPERATIONS;
use crate::group::consumer::ConsumerGroup;
use crate::group::context::Context;
use crate::group::groups::Groups;
use crate::record::MemberAssignment;
use crate::{Caller, Response};

pub(crate) fn describe(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    group_id: GroupId,
    include_authorized_operations: bool,
) {
    let refused = DescribedGroup::default().with_group_id(group_id.clone());
    let described = match groups.find_share(&group_id) {
        _ if group_id.is_empty() => refused.with_error_code(ErrorCode::InvalidGroupId.code()),
        Ok(group) if include_authorized_operations => {
            described(group, context, image).with_authorized_operations(ALL_GROUP_OPERATIONS)
        }
        Ok(group) => described(group, context, image),
        Err(refusal) => refused
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into())),
    };
    context.reply_when_stored(&group_id, caller.ticket, Response::DescribeShare(described));
}

fn described(group: &ConsumerGroup, context: &Context, image: &Image) -> DescribedGroup {
    let state = group.state(context);
    let members = state.members().map(|member| {
        let assignment = state.assignment(&member.identity.member_id);
        Member::default()
            .with_member_id(member.identity.member_id.clone())
            .with_rack_id(member.rack_id.clone())
            .with_member_epoch(assignment.epoch)
            .with_client_id(member.identity.client_id.clone())
            .with_client_host(member.identity.client_host.clone())
            .with_subscribed_topic_names(member.subscription.names.iter().cloned().collect())
            .with_assignment(describe_partitions(assignment, image))
    });
    DescribedGroup::default()
        .with_group_id(group.id().clone())
        .with_group_state(group.state_name(context))
        .with_group_epoch(state.group_epoch().epoch)
        .with_assignment_epoch(state.target_epoch())
        .with_assignor_name(group.assignor_name(context))
        .with_members(members.collect())
}

/// Partitions of deleted topics are left out.
fn describe_partitions(assignment: &MemberAssignment, image: &Image) -> Assignment {
    let topics = partition::by_topic(assignment.held()).into_iter().filter_map(|(id, indexes)| {
        let name = wire_name(image.topic_by_id(id)?);
        let topic = TopicPartitions::default().with_topic_id(id.0).with_topic_name(name);
        Some(topic.with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
