//! These functions show a classic group to clients, to operators and to the rest of the
//! coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_protocol::messages::describe_groups_response::{
    DescribedGroup, DescribedGroupMember,
};
use clattering_protocol::messages::list_groups_response::ListedGroup;
use clattering_protocol::messages::{GroupId, TopicName};
use clattering_protocol::{StrBytes, consumer};

use super::{ClassicGroup, Member, State};

use crate::group::member::CONSUMER_PROTOCOL_TYPE;
use crate::{AwaitedMember, AwaitedStep, GroupKind, GroupView, MemberView, NamedPartition};

impl ClassicGroup {
    pub fn id(&self) -> &GroupId {
        &self.id
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.state, State::Empty)
    }

    pub fn is_stable(&self) -> bool {
        matches!(self.state, State::Stable)
    }

    /// Returns true if a client has been given a member id, and has yet to join with it.
    pub fn awaits_members(&self) -> bool {
        !self.members.pending.is_empty()
    }

    /// Returns true if the members are consumers, whose metadata are subscriptions.
    pub fn has_consumers(&self) -> bool {
        self.protocol_type.as_str() == CONSUMER_PROTOCOL_TYPE
    }

    /// Returns `None` if a member's metadata is not a subscription.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<TopicName>> {
        let mut topics = BTreeSet::new();
        for metadata in self.members().flat_map(|member| member.params.protocols.values()) {
            let subscription =
                consumer::subscription(metadata).ok().filter(|_| self.has_consumers())?;
            topics.extend(subscription.topics.into_iter().map(TopicName));
        }
        Some(topics)
    }

    /// The protocol and the members' metadata are shown only while the group is Stable.
    pub fn describe(&self) -> DescribedGroup {
        let is_stable = self.is_stable();
        let protocol = self.protocol.as_ref().filter(|_| is_stable);
        let members = self.members.iter().map(|member| {
            DescribedGroupMember::default()
                .with_member_id(member.id().clone())
                .with_group_instance_id(member.identity.instance_id.clone())
                .with_client_id(member.identity.client_id.clone())
                .with_client_host(member.identity.client_host.clone())
                .with_member_metadata(member.metadata(protocol))
                .with_member_assignment(member.assignment.clone())
        });
        DescribedGroup::default()
            .with_group_id(self.id.clone())
            .with_group_state(self.state_name())
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_data(protocol.cloned().unwrap_or_default())
            .with_members(members.collect())
    }

    /// During a round, members are shown with the partitions that they had before it.
    pub fn inspect(&self) -> GroupView {
        let members = self.members.iter().map(|member| {
            let mut metadata = member.params.protocols.values().filter(|_| self.has_consumers());
            let subscription = metadata.next().and_then(|it| consumer::subscription(it).ok());
            let topics = subscription.iter().flat_map(|it| &it.topics).map(|it| it.as_str().into());
            MemberView {
                identity: member.identity.clone(),
                topics: Arc::new(topics.collect()),
                partitions: self.partitions_of(member),
                poll_interval: member.params.rebalance_timeout,
                must_revoke: self.must_revoke(member),
            }
        });
        GroupView {
            kind: GroupKind::Classic,
            state: self.state_name(),
            generation: self.generation,
            assignor: self.protocol.clone(),
            members: members.collect(),
            awaited: self.awaited(),
            commits: BTreeMap::new(),
            pause: None,
            is_moving_offsets: false,
        }
    }

    fn awaited(&self) -> Vec<AwaitedMember> {
        let step_of = |member: &Member| match self.state {
            State::Empty => None,
            State::Preparing(..) => member.parked_join.is_none().then_some(AwaitedStep::Join),
            State::Completing(_) => self.is_leader(member.id()).then_some(AwaitedStep::Assign),
            State::Stable => self.must_revoke(member).then_some(AwaitedStep::Revoke),
        };
        let members = self.members.iter().filter_map(|it| Some((&it.identity, step_of(it)?)));
        let pending = self.pending_members().filter(|_| matches!(self.state, State::Preparing(..)));
        let mut pending: Vec<_> = pending.map(|it| (it, AwaitedStep::Join)).collect();
        pending.sort_by_key(|(it, _)| &it.member_id);
        let all = members.chain(pending);
        all.map(|(member, step)| AwaitedMember { member: member.clone(), step }).collect()
    }

    /// Returns true if a cooperative member joined with a partition that its assignment lacks. The
    /// second round begins once it has given that up.
    fn must_revoke(&self, member: &Member) -> bool {
        if self.is_eager() || !self.has_consumers() {
            return false;
        }
        let assigned = BTreeSet::from_iter(self.partitions_of(member));
        let subscription = consumer::subscription(&member.metadata(self.protocol.as_ref()));
        subscription.into_iter().flat_map(|it| it.owned_partitions).any(|owned| {
            let name = Arc::<str>::from(owned.topic.as_str());
            owned.partitions.iter().any(|index| !assigned.contains(&(name.clone(), *index)))
        })
    }

    pub(super) fn partitions_of(&self, member: &Member) -> Vec<NamedPartition> {
        let assignment = self.has_consumers().then(|| consumer::assignment(&member.assignment));
        let topics = assignment.into_iter().flatten().flat_map(|it| it.assigned_partitions);
        let named = topics.flat_map(|topic| {
            let name = Arc::<str>::from(topic.topic.as_str());
            topic.partitions.into_iter().map(move |index| (name.clone(), index))
        });
        named.collect()
    }

    pub fn listed(&self) -> ListedGroup {
        ListedGroup::default()
            .with_group_id(self.id.clone())
            .with_protocol_type(self.protocol_type.clone())
            .with_group_state(self.state_name())
            .with_group_type("classic".into())
    }

    fn state_name(&self) -> StrBytes {
        StrBytes::from_static_str(match self.state {
            State::Empty => "Empty",
            State::Preparing(..) => "PreparingRebalance",
            State::Completing(_) => "CompletingRebalance",
            State::Stable => "Stable",
        })
    }
}
