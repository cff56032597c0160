//! A group of either kind in one form, for people rather than for clients.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use crate::context::Context;
use crate::groups::Groups;
use crate::record::OffsetKey;
use crate::{GroupKind, MemberIdentity};

/// A topic's name and a partition's index.
pub type NamedPartition = (Arc<str>, i32);

/// A group as it is now, which may be a moment ahead of the disk.
#[derive(Clone, Debug)]
pub struct GroupView {
    pub kind: GroupKind,
    /// As DescribeGroups and ConsumerGroupDescribe spell it.
    pub state: StrBytes,
    /// The generation, or a consumer group's epoch.
    pub generation: i32,
    /// The protocol that a classic group chose, or a consumer group's assignor.
    pub assignor: Option<StrBytes>,
    pub members: Vec<MemberView>,
    pub commits: BTreeMap<NamedPartition, Commit>,
}

/// Its topics and partitions are empty if it is no consumer.
#[derive(Clone, Debug)]
pub struct MemberView {
    pub identity: MemberIdentity,
    /// Those that it names, whether they exist or not, and those that its regex matches.
    pub topics: Arc<BTreeSet<Arc<str>>>,
    pub partitions: Vec<NamedPartition>,
    /// Its rebalance timeout, for which consumers give their `max.poll.interval.ms`.
    pub poll_interval: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Commit {
    pub offset: Offset,
    /// When this offset was first committed, on the monotonic clock.
    pub since: Timestamp,
}

pub(crate) fn inspect(
    groups: &Groups,
    context: &Context,
    image: &Image,
    id: &GroupId,
) -> Option<GroupView> {
    let mut view = without_commits(groups, context, image, id)?;
    for (topic, partitions) in context.store().offsets(id).into_iter().flatten() {
        let name = Arc::<str>::from(topic.as_str());
        view.commits.extend(partitions.iter().map(|(&partition, committed)| {
            let key = OffsetKey { group_id: id.clone(), topic: topic.clone(), partition };
            let since = context.clock_offset.to_monotonic(context.repeats.since(&key, committed));
            ((name.clone(), partition), Commit { offset: committed.offset, since })
        }));
    }
    Some(view)
}

pub(crate) fn without_commits(
    groups: &Groups,
    context: &Context,
    image: &Image,
    id: &GroupId,
) -> Option<GroupView> {
    match groups.classic.get(id) {
        Some(group) => Some(group.inspect()),
        None => Some(groups.consumer.get(id)?.inspect(context, image)),
    }
}
