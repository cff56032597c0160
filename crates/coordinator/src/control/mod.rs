//! An operator can pause and resume a running group, and can move its offsets.
//!
//! Clients need no change for this. The coordinator takes the partitions away in an ordinary
//! rebalance, and a member that gets a partition back reads the committed offset again.
//!
//! ```text
//!         rebalance: the members          the caller reads the commits,       rebalance: the members
//!         commit and give up              and chooses new offsets             fetch the new offsets
//! hold ----------------------> nobody is -------------------------> move_offsets ------------------>
//!                              awaited
//! ```
//!
//! Invariants:
//! - Once nobody is awaited, no member gets a partition of the scope until the pause or the hold ends.
//! - An offset moves only from the commit that the caller has seen.
//! - A hold never changes the pause, and never outlasts the coordinator that made it.

mod hold;
mod pause;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{Quoted, StrBytes};
use clattering_records::{Offset, Timestamp};

use crate::group::admin::intervention;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::offsets::committed_offset;
use crate::{ActionKind, Cause, CauseKind, MemberIdentity, NamedPartition, Scope};

pub(crate) use self::pause::follow_topics;

/// An actor's name is cut to this length, because it is stored.
const MAX_ACTOR_BYTES: usize = 255;

/// This error says why a group was left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    #[error("the group {} does not exist", Quoted(.0))]
    NoSuchGroup(StrBytes),
    #[error("the topic {} does not exist", Quoted(.0))]
    NoSuchTopic(Arc<str>),
    #[error("the topic {} has no partition {}", Quoted(&.0.0), .0.1)]
    NoSuchPartition(NamedPartition),
    #[error(
        "this group is a Kafka Streams application, which keeps its real assignment in user data \
         that the broker cannot change; stop the application, and then reset its offsets"
    )]
    Streams,
    #[error("{}", not_consumers(.0))]
    NotConsumers(String),
    #[error(
        "this is a share group, which has no committed offsets to move while it runs; stop its \
         members, and then use `kafka-share-groups --reset-offsets`"
    )]
    ShareGroup,
    #[error("another live reset or skip of this group is under way")]
    Busy,
    #[error("the group, its topics or its coordinator changed meanwhile, so no offset was moved")]
    Interrupted,
}

fn not_consumers(protocol_type: &str) -> String {
    match protocol_type {
        "connect" => "the members of this group are Kafka Connect workers, which are assigned \
                      connectors and tasks, not partitions; use Connect's REST API instead"
            .to_owned(),
        other => format!(
            "the members of this group are not consumers (their protocol type is {}), so they \
             have no partitions that the broker could take away",
            Quoted(other)
        ),
    }
}

/// This is a partition that an action applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionChange {
    pub topic: Arc<str>,
    pub partition: i32,
    /// This member had the partition before the action.
    pub owner: Option<MemberIdentity>,
    pub old_offset: Option<Offset>,
    /// Only a reset and a skip have a new offset.
    pub new_offset: Option<Offset>,
}

/// This is what a pause or a hold is still waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    /// This is true while a member may own a partition.
    pub has_owner: bool,
    /// These members have not given up their partitions, or hold up the round in which others will.
    pub members: Vec<MemberIdentity>,
    /// This is true if an open transaction has committed an offset for one of the partitions.
    pub has_open_transaction: bool,
}

/// This gives access to one group, whose members must be plain consumers. The driver must drain the
/// coordinator afterwards.
pub struct GroupControl<'a> {
    groups: &'a mut Groups,
    context: &'a mut Context,
    image: &'a Image,
    id: GroupId,
}

impl<'a> GroupControl<'a> {
    pub(crate) fn new(
        groups: &'a mut Groups,
        context: &'a mut Context,
        now: Timestamp,
        image: &'a Image,
        id: &GroupId,
    ) -> Result<Self, ControlError> {
        context.now = now;
        match groups.get(id) {
            None => return Err(ControlError::NoSuchGroup(id.0.clone())),
            Some(Group::Classic(group)) => match group.foreign_protocol_type() {
                Some(other) => return Err(ControlError::NotConsumers(other.to_owned())),
                None if group.runs_streams() => return Err(ControlError::Streams),
                None => {}
            },
            Some(Group::Consumer(group)) if group.runs_streams(context) => {
                return Err(ControlError::Streams);
            }
            Some(Group::Consumer(_) | Group::Share(_)) => {}
        }
        Ok(Self { groups, context, image, id: id.clone() })
    }

    /// Lists the partitions of `scope`. Those of the whole group belong to the topics that it
    /// subscribes to, has a commit in or has paused.
    pub fn partitions(&self, scope: &Scope) -> Result<Vec<PartitionChange>, ControlError> {
        self.check_scope(scope)?;
        let members = self.group().inspect(self.context, self.image).members;
        let mut names: BTreeSet<&str> = scope.0.keys().map(|name| &**name).collect();
        if scope.is_whole_group() {
            let store = self.context.store();
            names.extend(members.iter().flat_map(|it| it.topics.iter()).map(|it| &**it));
            names.extend(store.offsets(&self.id).into_iter().flatten().map(|it| it.0.as_str()));
            names.extend(
                store.pause(&self.id).into_iter().flat_map(|it| &it.topics).map(|it| &**it.0),
            );
        }
        let owners = members.iter().flat_map(|it| it.partitions.iter().map(|p| (p, &it.identity)));
        let owners: HashMap<_, _> = owners.collect();
        let mut partitions = Vec::new();
        for topic in names.into_iter().filter_map(|name| self.image.topic(name)) {
            let indexes = (0..topic.partitions).filter(|index| scope.covers(&topic.name, *index));
            partitions.extend(indexes.map(|index| PartitionChange {
                topic: topic.name.clone(),
                partition: index,
                owner: owners.get(&(topic.name.clone(), index)).copied().cloned(),
                old_offset: committed_offset(self.context, &self.id, topic, index),
                new_offset: None,
            }));
        }
        Ok(partitions)
    }

    /// Says who has yet to let go of the paused or held partitions of `scope`.
    pub fn awaited(&self, scope: &Scope) -> Awaited {
        let withholding = self.context.withholding(&self.id);
        let counts =
            |topic: &str, index| scope.covers(topic, index) && withholding.covers(topic, index);
        let test = |(topic, index): &NamedPartition| counts(topic, *index);
        let members = match self.group() {
            Group::Classic(group) => group.awaited_members(self.context, &test),
            Group::Consumer(group) | Group::Share(group) => {
                group.awaited_members(self.context, self.image, &test)
            }
        };
        let mut pending = self.context.store().pending().of_group(&self.id);
        Awaited {
            has_owner: members.is_some(),
            members: members.unwrap_or_default(),
            has_open_transaction: pending.any(|(key, _)| counts(&key.topic, key.partition)),
        }
    }

    /// Removes the members that [`awaited`](Self::awaited) names, and returns them.
    pub fn evict_awaited(&mut self, scope: &Scope) -> Vec<MemberIdentity> {
        let members = self.awaited(scope).members;
        intervention::remove(self.groups, self.context, self.image, &self.id, &members);
        members
    }

    /// Fails for a share group, whose offsets cannot be moved.
    pub fn check_has_offsets(&self) -> Result<(), ControlError> {
        if self.groups.is_share_group(&self.id) { Err(ControlError::ShareGroup) } else { Ok(()) }
    }

    fn group(&self) -> &Group {
        self.groups.get(&self.id).expect("no action deletes its group")
    }

    fn check_scope(&self, scope: &Scope) -> Result<(), ControlError> {
        for (name, indexes) in &scope.0 {
            let topic = self.image.topic(name);
            let topic = topic.ok_or_else(|| ControlError::NoSuchTopic(name.clone()))?;
            if let Some(index) = indexes.iter().find(|index| !topic.has_partition(**index)) {
                return Err(ControlError::NoSuchPartition((name.clone(), *index)));
            }
        }
        Ok(())
    }

    fn reassign(&mut self, kind: CauseKind) {
        if let Some(group) = self.groups.get_mut(&self.id) {
            group.reassign_if_needed(self.context, self.image, Cause::without_member(kind));
        }
    }
}

fn requested(action: ActionKind, actor: &Arc<str>) -> CauseKind {
    CauseKind::Requested { action, actor: actor.clone() }
}

fn stored_actor(actor: &str) -> Arc<str> {
    actor[..actor.floor_char_boundary(MAX_ACTOR_BYTES)].into()
}
