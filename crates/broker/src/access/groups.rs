//! What the APIs of groups and their offsets need.

use clattering_metadata::Operation::{ClusterAction, Delete, Describe, Read};
use clattering_metadata::Resource::{self, Cluster, Group, Topic, TransactionalId};
use clattering_protocol::StrBytes;
use clattering_protocol::messages::consumer_group_describe_response::DescribedGroup;
use clattering_protocol::messages::*;

use super::{Gate, Guarded, Verdict, code_for, needs, topic_denied};
use crate::shape::Shape;

needs!(JoinGroupRequest, SyncGroupRequest, HeartbeatRequest, LeaveGroupRequest: Read of Group(group_id));
needs!(DeleteGroupsRequest: Delete of each);
needs!(OffsetCommitRequest => |gate| {
    gate.require(Read, |it| Group(&it.group_id))?.require_of_each(Read)
});

needs!(DescribeGroupsRequest => |gate| Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
    for group in &mut reply.groups {
        rights.narrow(&mut group.authorized_operations, Group(&group.group_id));
    }
})));

needs!(ListGroupsRequest => |gate| Ok(gate.amend(|reply, rights| {
    if !rights.may(Describe, Cluster) {
        reply.groups.retain(|group| rights.may(Describe, Group(&group.group_id)));
    }
})));

/// The coordinator matches a regex only against the topics that its member may describe.
impl Guarded for ConsumerGroupHeartbeatRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        let gate = gate.require(Read, |it| Group(&it.group_id))?;
        let mut names = gate.request.subscribed_topic_names.iter().flatten();
        let may = names.all(|name| gate.rights.check(Describe, Topic(name)));
        if may { Ok(gate) } else { gate.refuse(topic_denied()) }
    }
}

impl Guarded for ConsumerGroupDescribeRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
            for group in &mut reply.groups {
                rights.narrow(&mut group.authorized_operations, Group(&group.group_id));
                let shares =
                    group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
                let sees_all = shares
                    .flat_map(|share| &share.topic_partitions)
                    .all(|topic| rights.check(Describe, Topic(&topic.topic_name)));
                if !sees_all {
                    let message = "The group has a topic that this client may not describe.";
                    *group = DescribedGroup::default()
                        .with_group_id(group.group_id.clone())
                        .with_error_code(topic_denied())
                        .with_error_message(Some(message.into()));
                }
            }
        }))
    }
}

impl Guarded for FindCoordinatorRequest {
    fn guard(mut gate: Gate<Self>) -> Verdict<Self> {
        let (operation, resource): (_, fn(&str) -> Resource<'_>) = match gate.request.key_type {
            0 => (Describe, |key| Group(key)),
            1 => (Describe, |key| TransactionalId(key)),
            _ => (ClusterAction, |_| Cluster),
        };
        if gate.version < 4 {
            return gate.require(operation, |it| resource(&it.key));
        }
        let keys = &mut gate.request.coordinator_keys;
        let denied = keys.extract_if(.., |key| !gate.rights.check(operation, resource(key)));
        let denied = Self::default().with_coordinator_keys(denied.collect());
        let refusal = denied.refusal(gate.version, code_for(resource("")));
        if keys.is_empty() {
            return gate.reply(refusal);
        }
        Ok(gate.amend(|reply, _| reply.coordinators.extend(refusal.coordinators)))
    }
}

/// Hides the offsets of topics that may not be described, in either layout of the reply.
macro_rules! hide_offsets {
    ($topics:expr, $rights:ident, $are_named:expr) => {
        $topics.retain(|topic| $are_named || $rights.sees_topic(&topic.name));
        for topic in $topics.iter_mut().filter(|it| !$rights.check(Describe, Topic(&it.name))) {
            let unknown_id = clattering_protocol::ErrorCode::UnknownTopicId.code();
            for it in topic.partitions.iter_mut().filter(|it| it.error_code != unknown_id) {
                (it.committed_offset, it.committed_leader_epoch) = (-1, -1);
                (it.metadata, it.error_code) = (Some(StrBytes::default()), topic_denied());
            }
        }
    };
}

impl Guarded for OffsetFetchRequest {
    fn guard(mut gate: Gate<Self>) -> Verdict<Self> {
        if gate.version < 8 {
            let are_named = gate.request.topics.is_some();
            return Ok(gate.require(Describe, |it| Group(&it.group_id))?.amend(
                move |reply, rights| {
                    hide_offsets!(reply.topics, rights, are_named);
                },
            ));
        }
        let groups = &mut gate.request.groups;
        let denied = groups.extract_if(.., |it| !gate.rights.check(Describe, Group(&it.group_id)));
        let denied = Self::default().with_groups(denied.collect());
        let refusal = denied.refusal(gate.version, code_for(Group("")));
        let named: Vec<_> = groups.iter().map(|group| group.topics.is_some()).collect();
        Ok(gate.amend(move |reply, rights| {
            for (index, group) in reply.groups.iter_mut().enumerate() {
                hide_offsets!(group.topics, rights, named.get(index) == Some(&true));
            }
            reply.groups.extend(refusal.groups);
        }))
    }
}

impl Guarded for OffsetDeleteRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        use offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
        let mut gate = gate.require(Delete, |it| Group(&it.group_id))?;
        let denied =
            gate.request.topics.extract_if(.., |it| !gate.rights.check(Read, Topic(&it.name)));
        let refused = denied.map(|topic| {
            let failed = OffsetDeleteResponsePartition::default().with_error_code(topic_denied());
            let partitions = topic
                .partitions
                .iter()
                .map(|it| failed.clone().with_partition_index(it.partition_index));
            OffsetDeleteResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        let refused: Vec<_> = refused.collect();
        Ok(gate.amend(|reply, _| {
            if reply.error_code == 0 {
                reply.topics.extend(refused);
            }
        }))
    }
}
