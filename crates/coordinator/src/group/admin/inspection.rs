//! This module shows a group of any kind in one form, for people rather than for clients.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use crate::group::context::Context;
use crate::group::groups::Groups;
use crate::record::OffsetKey;
use crate::{AwaitedMember, GroupKind, MemberIdentity, NamedPartition, Pause};

/// This is a group as it is now, which may be a moment ahead of the disk.
#[derive(Clone, Debug)]
pub struct GroupView {
    pub kind: GroupKind,
    /// The state is spelled as in DescribeGroups and ConsumerGroupDescribe.
    pub state: StrBytes,
    /// This is the generation, or a consumer group's epoch.
    pub generation: i32,
    /// This is the protocol that a classic group chose, or a consumer group's assignor.
    pub assignor: Option<StrBytes>,
    pub members: Vec<MemberView>,
    /// An open rebalance waits for these members.
    pub awaited: Vec<AwaitedMember>,
    pub commits: BTreeMap<NamedPartition, Commit>,
    pub pause: Option<Pause>,
    /// This is true while a live reset or a skip keeps partitions from the members.
    pub is_moving_offsets: bool,
}

/// A member that is not a consumer has no topics and no partitions.
#[derive(Clone, Debug)]
pub struct MemberView {
    pub identity: MemberIdentity,
    /// These are the topics that the member names, whether or not they exist, and those that its
    /// regex matches.
    pub topics: Arc<BTreeSet<Arc<str>>>,
    pub partitions: Vec<NamedPartition>,
    /// This is the member's rebalance timeout, which consumers set to their `max.poll.interval.ms`.
    pub poll_interval: Duration,
    /// This is true if a classic member has yet to give up a partition and rejoin (KIP-429).
    pub must_revoke: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Commit {
    pub offset: Offset,
    /// This offset was first committed at this time, on the monotonic clock.
    pub since: Timestamp,
}

pub(crate) fn inspect(
    groups: &Groups,
    context: &Context,
    image: &Image,
    id: &GroupId,
) -> Option<GroupView> {
    let mut view = groups.get(id)?.inspect(context, image);
    view.pause = context.store().pause(id).cloned();
    view.is_moving_offsets = context.holds.contains_key(id);
    for (topic, partitions) in context.store().offsets(id).into_iter().flatten() {
        let name = Arc::<str>::from(topic.as_str());
        view.commits.extend(partitions.iter().map(|(&partition, committed)| {
            let key = OffsetKey { group_id: id.clone(), topic: topic.clone(), partition };
            let since = context
                .clock_offset
                .to_monotonic(context.first_commit_times.since(&key, committed));
            ((name.clone(), partition), Commit { offset: committed.offset, since })
        }));
    }
    Some(view)
}
