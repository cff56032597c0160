//! These functions show a consumer group to clients and to operators.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::TopicName;
use clattering_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use clattering_protocol::messages::list_groups_response::ListedGroup;

use super::target_assignment::assignor;
use super::{ConsumerGroup, ConsumerGroupState, topics};
use crate::common::clock::from_millis;
use crate::common::partition::{self, Partitions, wire_name};
use crate::group::assignor::simple;
use crate::group::context::Context;
use crate::group::member::CONSUMER_PROTOCOL_TYPE;
use crate::record::MemberState;
use crate::{AwaitedMember, AwaitedStep, GroupView, MemberView};

impl ConsumerGroup {
    pub fn describe(&self, context: &Context, image: &Image) -> DescribedGroup {
        let state = self.state(context);
        let members = state.members().map(|member| {
            let id = &member.identity.member_id;
            let assignment = state.assignment(id);
            Member::default()
                .with_member_id(id.clone())
                .with_instance_id(member.identity.instance_id.clone())
                .with_rack_id(member.rack_id.clone())
                .with_member_epoch(assignment.epoch)
                .with_client_id(member.identity.client_id.clone())
                .with_client_host(member.identity.client_host.clone())
                .with_subscribed_topic_names(member.subscription.names.iter().cloned().collect())
                .with_subscribed_topic_regex(Some(member.subscription.regex.clone()))
                .with_assignment(describe_partitions(&assignment.held().copied().collect(), image))
                .with_target_assignment(describe_partitions(state.target_assignment(id), image))
                .with_member_type(member.classic.is_none().into())
        });
        DescribedGroup::default()
            .with_group_id(self.id.clone())
            .with_group_state(self.state_name(context))
            .with_group_epoch(state.group_epoch().epoch)
            .with_assignment_epoch(state.target_epoch())
            .with_assignor_name(self.assignor_name(context))
            .with_members(members.collect())
    }

    /// Topics that are subscribed by name count even while they do not exist.
    pub fn subscribed_topics(&self, context: &Context, image: &Image) -> BTreeSet<TopicName> {
        let mut names = BTreeSet::new();
        for (subscription, _) in self.state(context).subscriptions.iter() {
            names.extend(subscription.names.iter().cloned());
            names.extend(topics::matching(subscription, image).iter().map(|it| wire_name(it)));
        }
        names
    }

    pub fn inspect(&self, context: &Context, image: &Image) -> GroupView {
        let state = self.state(context);
        let subscriptions = state.subscriptions.iter().map(|(subscription, _)| {
            let named = subscription.names.iter().map(|name| name.as_str().into());
            let matched = topics::matching(subscription, image);
            let all = named.chain(matched.iter().map(|topic| topic.name.clone()));
            (subscription, Arc::new(all.collect()))
        });
        let topics: BTreeMap<_, _> = subscriptions.collect();
        let members = state.members().map(|member| {
            let held = state.assignment(&member.identity.member_id).held();
            MemberView {
                identity: member.identity.clone(),
                topics: topics.get(&member.subscription).cloned().unwrap_or_default(),
                partitions: held.filter_map(|partition| partition.named(image)).collect(),
                poll_interval: from_millis(member.rebalance_timeout_ms),
                must_revoke: false,
            }
        });
        GroupView {
            kind: self.kind,
            state: self.state_name(context),
            generation: state.group_epoch().epoch,
            assignor: Some(self.assignor_name(context)),
            members: members.collect(),
            awaited: awaited(state),
            commits: BTreeMap::new(),
            pause: None,
            is_moving_offsets: false,
        }
    }

    pub fn listed(&self, context: &Context) -> ListedGroup {
        let name = if self.is_share_group() { "share" } else { CONSUMER_PROTOCOL_TYPE };
        ListedGroup::default()
            .with_group_id(self.id.clone())
            .with_protocol_type(name.into())
            .with_group_state(self.state_name(context))
            .with_group_type(name.into())
    }

    pub fn assignor_name(&self, context: &Context) -> StrBytes {
        let chosen = || assignor(self.state(context), &context.config).name();
        StrBytes::from_static_str(if self.is_share_group() { simple::NAME } else { chosen() })
    }

    /// A share group with members is always stable, because a rebalance stops none of them.
    pub fn state_name(&self, context: &Context) -> StrBytes {
        let state = self.state(context);
        StrBytes::from_static_str(if state.members().len() == 0 {
            "Empty"
        } else if state.is_stable() || self.is_share_group() {
            "Stable"
        } else if state.group_epoch().epoch > state.target_epoch() {
            "Assigning"
        } else {
            "Reconciling"
        })
    }
}

/// A member that only waits for another to release partitions holds nothing up.
fn awaited(state: &ConsumerGroupState) -> Vec<AwaitedMember> {
    let awaited = state.members().filter_map(|member| {
        let id = &member.identity.member_id;
        let assignment = state.assignment(id);
        let can_take_more = || state.target_assignment(id).iter().any(|it| !state.is_held(it));
        let step = match assignment.member_state {
            MemberState::UnrevokedPartitions => AwaitedStep::Revoke,
            _ if assignment.epoch == state.group_epoch().epoch && !can_take_more() => return None,
            _ if member.classic.is_some() => AwaitedStep::Join,
            _ => AwaitedStep::Heartbeat,
        };
        Some(AwaitedMember { member: member.identity.clone(), step })
    });
    if state.is_stable() { Vec::new() } else { awaited.collect() }
}

/// Partitions of deleted topics are left out.
fn describe_partitions(partitions: &Partitions, image: &Image) -> Assignment {
    let topics = partition::by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = wire_name(image.topic_by_id(id)?);
        let topic = TopicPartitions::default().with_topic_id(id.0).with_topic_name(name);
        Some(topic.with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
