//! One map holds the groups of every kind, so an id names at most one group.
//!
//! A classic group and a consumer group can replace each other. To add a kind, add a variant to
//! [`Group`]: the compiler then shows each `match` that must handle it.

use std::collections::{BTreeMap, BTreeSet};

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::list_groups_response::ListedGroup;
use clattering_protocol::messages::{GroupId, TopicName};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::group::classic::ClassicGroup;
use crate::group::consumer::ConsumerGroup;
use crate::group::context::Context;
use crate::record::MAX_STRING_BYTES;
use crate::{Cause, GroupView, NamedPartition};

#[derive(Debug)]
pub(crate) enum Group {
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
    Share(Box<ConsumerGroup>),
}

impl Group {
    pub fn has_members(&self, context: &Context) -> bool {
        match self {
            Self::Classic(group) => !group.is_empty(),
            Self::Consumer(group) | Self::Share(group) => group.state(context).members().len() > 0,
        }
    }

    /// Returns `None` if the coordinator cannot read the members' subscriptions.
    pub fn subscribed_topics(
        &self,
        context: &Context,
        image: &Image,
    ) -> Option<BTreeSet<TopicName>> {
        match self {
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) | Self::Share(group) => {
                Some(group.subscribed_topics(context, image))
            }
        }
    }

    /// Returns the partitions that this member owns, or that any member owns if it is `None`.
    pub fn owned_partitions(
        &self,
        context: &Context,
        image: &Image,
        member_id: Option<&StrBytes>,
    ) -> BTreeSet<NamedPartition> {
        let counts = |id: &StrBytes| member_id.is_none_or(|wanted| wanted == id);
        match self {
            Self::Classic(group) => {
                let members = group.members().filter(|member| counts(member.id()));
                members.flat_map(|member| group.owned_by(member)).collect()
            }
            Self::Consumer(group) | Self::Share(group) => {
                let ids = group.state(context).members().map(|it| &it.identity.member_id);
                ids.filter(|id| counts(id))
                    .flat_map(|id| group.owned_by(context, image, id))
                    .collect()
            }
        }
    }

    /// Starts a rebalance unless the assignment leaves out just the partitions that are withheld.
    pub fn reassign_if_needed(&mut self, context: &mut Context, image: &Image, cause: Cause) {
        match self {
            Self::Classic(group) => group.reassign_if_needed(context, cause),
            Self::Consumer(group) | Self::Share(group) => {
                group.reassign_if_needed(context, image, cause)
            }
        }
    }

    pub fn listed(&self, context: &Context) -> ListedGroup {
        match self {
            Self::Classic(group) => group.listed(),
            Self::Consumer(group) | Self::Share(group) => group.listed(context),
        }
    }

    /// Returns the group's state and members, without its committed offsets.
    pub fn inspect(&self, context: &Context, image: &Image) -> GroupView {
        match self {
            Self::Classic(group) => group.inspect(),
            Self::Consumer(group) | Self::Share(group) => group.inspect(context, image),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Groups(BTreeMap<GroupId, Group>);

impl Groups {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&GroupId, &Group)> {
        self.0.iter()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.0.values_mut()
    }

    pub fn contains(&self, id: &GroupId) -> bool {
        self.0.contains_key(id)
    }

    pub fn get(&self, id: &GroupId) -> Option<&Group> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &GroupId) -> Option<&mut Group> {
        self.0.get_mut(id)
    }

    pub fn classic(&self, id: &GroupId) -> Option<&ClassicGroup> {
        if let Group::Classic(group) = self.get(id)? { Some(group) } else { None }
    }

    pub fn consumer(&self, id: &GroupId) -> Option<&ConsumerGroup> {
        if let Group::Consumer(group) = self.get(id)? { Some(group) } else { None }
    }

    pub fn is_share_group(&self, id: &GroupId) -> bool {
        matches!(self.get(id), Some(Group::Share(_)))
    }

    pub fn insert(&mut self, id: GroupId, group: Group) {
        self.0.insert(id, group);
    }

    pub fn has_members(&self, context: &Context, id: &GroupId) -> bool {
        self.get(id).is_some_and(|group| group.has_members(context))
    }

    pub fn find_consumer(&mut self, id: &GroupId) -> Result<&mut ConsumerGroup, Refusal> {
        let problem = match self.get_mut(id) {
            Some(Group::Consumer(group)) => return Ok(group),
            Some(_) => "is not a consumer group",
            None => "not found",
        };
        Err(Refusal::new(ErrorCode::GroupIdNotFound, format!("Group {} {problem}.", **id)))
    }

    /// Removes the group with this id, with its timers and records. Its offsets stay.
    pub fn delete_membership(&mut self, context: &mut Context, id: &GroupId) {
        match self.0.remove(id) {
            Some(Group::Classic(group)) => group.delete_membership(context),
            Some(Group::Consumer(group) | Group::Share(group)) => group.delete_membership(context),
            None => {}
        }
    }
}

pub(crate) fn check_group_id(id: &GroupId) -> Result<(), ErrorCode> {
    if (1..=MAX_STRING_BYTES).contains(&id.len()) { Ok(()) } else { Err(ErrorCode::InvalidGroupId) }
}
