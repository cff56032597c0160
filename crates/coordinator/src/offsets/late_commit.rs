//! A commit is late if it would undo a live reset or a skip.
//!
//! A moved offset is marked. Only a member that has been given the partition since then has read the
//! new offset, so only such a member may replace it. That commit also removes the mark.

use std::collections::BTreeSet;

use clattering_metadata::Image;
use clattering_protocol::messages::{OffsetCommitRequest, TopicName};

use crate::common::planted_bugs::plant_bug;
use crate::group::context::Context;
use crate::group::groups::Groups;

/// Returns the indexes of the partitions of the topic `name` for which this request is late.
pub(super) fn late_partitions(
    groups: &Groups,
    context: &Context,
    image: &Image,
    request: &OffsetCommitRequest,
    name: &TopicName,
    indexes: impl Iterator<Item = i32>,
) -> BTreeSet<i32> {
    plant_bug!("late-commit-undoes-move", return BTreeSet::new());
    let id = &request.group_id;
    let stored = context.store().offsets(id).and_then(|offsets| offsets.get(name));
    let is_moved = |index: &i32| stored.and_then(|it| it.get(index)).is_some_and(|it| it.is_moved);
    let mut late: BTreeSet<_> = indexes.filter(is_moved).collect();
    // Kafka's tools commit to a group without members, and they must get Kafka's answers.
    let Some(group) = groups.get(id).filter(|it| !late.is_empty() && it.has_members(context))
    else {
        return BTreeSet::new();
    };
    // A producer need not name the member whose offsets it commits.
    let member_id = Some(&request.member_id).filter(|it| !it.is_empty());
    let owned = group.owned_partitions(context, image, member_id);
    late.retain(|index| !owned.contains(&(name.as_str().into(), *index)));
    // No member will ever own a partition of a topic that the group does not subscribe to.
    if !late.is_empty()
        && group.subscribed_topics(context, image).is_some_and(|it| !it.contains(name))
    {
        late.retain(|index| context.withholding(id).covers(name, *index));
    }
    late
}
