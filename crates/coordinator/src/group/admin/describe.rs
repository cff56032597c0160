//! This module handles DescribeGroups, ConsumerGroupDescribe and ListGroups.

use std::collections::HashSet;

use clattering_metadata::Image;
use clattering_protocol::messages::consumer_group_describe_response::DescribedGroup as DescribedConsumerGroup;
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::list_groups_response::ListedGroup;
use clattering_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::group::api::ALL_GROUP_OPERATIONS;
use crate::group::context::Context;
use crate::group::groups::Groups;
use crate::{Caller, Response};

pub(crate) fn describe(
    groups: &Groups,
    context: &mut Context,
    caller: &Caller,
    group_id: GroupId,
    include_authorized_operations: bool,
) {
    let writes = context.last_writes(&group_id);
    let mut described = match groups.classic(&group_id) {
        Some(group) => group.describe(),
        None => describe_unknown(groups, group_id, caller.version),
    };
    if include_authorized_operations && caller.version >= 3 && described.error_code == 0 {
        described.authorized_operations = ALL_GROUP_OPERATIONS;
    }
    // A group with no membership record exists only through its offsets.
    let after = writes.membership.or(writes.offsets);
    context.reply_after(after, caller.ticket, Response::Describe(described));
}

pub(crate) fn describe_consumer(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    caller: &Caller,
    group_id: GroupId,
    include_authorized_operations: bool,
) {
    let refused = DescribedConsumerGroup::default().with_group_id(group_id.clone());
    let described = match groups.find_consumer(&group_id) {
        _ if group_id.is_empty() => refused.with_error_code(ErrorCode::InvalidGroupId.code()),
        Ok(group) if include_authorized_operations => {
            group.describe(context, image).with_authorized_operations(ALL_GROUP_OPERATIONS)
        }
        Ok(group) => group.describe(context, image),
        // For a classic group, this error makes the client try DescribeGroups.
        Err(refusal) => refused
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into())),
    };
    context.reply_when_stored(&group_id, caller.ticket, Response::DescribeConsumer(described));
}

fn describe_unknown(groups: &Groups, group_id: GroupId, version: i16) -> DescribedGroup {
    let mut described = DescribedGroup::default().with_group_state("Dead".into());
    // From version 6 on, an unknown group is an error (KIP-1043).
    if version >= 6 {
        described.error_code = ErrorCode::GroupIdNotFound.code();
        let problem =
            if groups.contains(&group_id) { "is not a classic group" } else { "not found" };
        described.error_message = Some(format!("Group {} {problem}.", group_id.as_str()).into());
    }
    described.with_group_id(group_id)
}

pub(crate) fn list(
    groups: &Groups,
    context: &mut Context,
    caller: &Caller,
    request: &ListGroupsRequest,
) {
    // Kafka trims the states but not the types.
    let states = filter(request.states_filter.iter().map(|state| state.trim()));
    let types = filter(request.types_filter.iter().map(StrBytes::as_str));
    let wanted = |group: &ListedGroup| states(&group.group_state) && types(&group.group_type);
    let mut listed: Vec<_> =
        groups.iter().map(|(_, it)| it.listed(context)).filter(wanted).collect();
    listed.sort_by(|a, b| a.group_type.cmp(&b.group_type));
    let response = Response::List(ListGroupsResponse::default().with_groups(listed));
    context.reply_after(context.last_batch(), caller.ticket, response);
}

/// Returns a filter that accepts the given names in any letter case, or every name if none is
/// given.
fn filter<'a>(names: impl Iterator<Item = &'a str>) -> impl Fn(&str) -> bool {
    let names: HashSet<_> = names.map(str::to_ascii_lowercase).collect();
    move |name| names.is_empty() || names.contains(&name.to_ascii_lowercase())
}
