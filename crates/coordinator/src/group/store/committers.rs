//! An index of the groups that have committed offsets in each topic. With it, the deletion of a topic
//! does not visit the other groups.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use clattering_protocol::messages::{GroupId, TopicName};
use clattering_records::TopicId;

use crate::common::multiset::Multiset;
use crate::record::OffsetKey;

/// A group is counted once for each of its offsets. The key is the topic as the offset names it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Committers(BTreeMap<(TopicName, TopicId), Multiset<GroupId>>);

impl Committers {
    /// Notes that an offset has been set or removed. `old` and `new` are its topic ids.
    pub(super) fn update(&mut self, key: &OffsetKey, old: Option<TopicId>, new: Option<TopicId>) {
        if let Some(id) = new {
            self.0.entry((key.topic.clone(), id)).or_default().add(&key.group_id);
        }
        if let Some(id) = old
            && let Entry::Occupied(mut groups) = self.0.entry((key.topic.clone(), id))
        {
            groups.get_mut().subtract(&key.group_id);
            if groups.get().iter().next().is_none() {
                groups.remove();
            }
        }
    }

    /// Returns the groups that have an offset in a topic that passes `test`. A group may come twice.
    pub fn of_topics(
        &self,
        test: impl Fn(&TopicName, TopicId) -> bool,
    ) -> impl Iterator<Item = &GroupId> {
        let topics = self.0.iter().filter(move |((name, id), _)| test(name, *id));
        topics.flat_map(|(_, groups)| groups.iter().map(|(group, _)| group))
    }
}
