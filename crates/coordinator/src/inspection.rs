//! A group of either kind in one form, for people rather than for clients.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use crate::context::Context;
use crate::groups::Groups;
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
}

#[derive(Clone, Copy, Debug)]
pub struct Commit {
    pub offset: Offset,
    pub at: Timestamp,
}

pub(crate) fn inspect(
    groups: &Groups,
    context: &Context,
    image: &Image,
    id: &GroupId,
) -> Option<GroupView> {
    let mut view = match groups.classic.get(id) {
        Some(group) => group.inspect(),
        None => groups.consumer.get(id)?.inspect(context, image),
    };
    for (topic, partitions) in context.store().offsets(id).into_iter().flatten() {
        let topic = Arc::<str>::from(topic.as_str());
        view.commits.extend(partitions.iter().map(|(index, committed)| {
            let commit = Commit { offset: committed.offset, at: committed.commit_timestamp };
            ((topic.clone(), *index), commit)
        }));
    }
    Some(view)
}
