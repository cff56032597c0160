//! The durable state: what the records of the partition add up to.
//!
//! It changes only through [`Store::apply`], in live traffic and in recovery alike. Records are
//! independent of each other, so the state loads whatever compaction has removed.

use std::collections::BTreeMap;

use clattering_protocol::messages::{GroupId, TopicName};

use crate::record::{CommittedOffset, GroupMetadata, OffsetKey, Record};

/// A group's offsets, by topic and partition. No topic is empty.
pub(crate) type GroupOffsets = BTreeMap<TopicName, BTreeMap<i32, CommittedOffset>>;

/// All that a coordinator would know after a restart. Two stores can be compared.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Store {
    groups: BTreeMap<GroupId, StoredGroup>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredGroup {
    /// `None` for a group that has only ever committed.
    pub metadata: Option<GroupMetadata>,
    pub offsets: GroupOffsets,
}

impl Store {
    pub(crate) fn groups(&self) -> impl Iterator<Item = (&GroupId, &StoredGroup)> {
        self.groups.iter()
    }

    pub(crate) fn offsets(&self, group_id: &GroupId) -> Option<&GroupOffsets> {
        self.groups.get(group_id).map(|group| &group.offsets)
    }

    pub(crate) fn apply(&mut self, record: Record) {
        match record {
            Record::Group(group_id, Some(metadata)) => {
                self.groups.entry(group_id).or_default().metadata = Some(metadata);
            }
            Record::Group(group_id, None) => self.remove_metadata(&group_id),
            Record::Offset(key, Some(committed)) => {
                let offsets = &mut self.groups.entry(key.group_id).or_default().offsets;
                offsets.entry(key.topic).or_default().insert(key.partition, committed);
            }
            Record::Offset(key, None) => self.remove_offset(&key),
        }
    }

    fn remove_metadata(&mut self, group_id: &GroupId) {
        let Some(group) = self.groups.get_mut(group_id) else { return };
        group.metadata = None;
        if group.offsets.is_empty() {
            self.groups.remove(group_id);
        }
    }

    fn remove_offset(&mut self, key: &OffsetKey) {
        let Some(group) = self.groups.get_mut(&key.group_id) else { return };
        let Some(partitions) = group.offsets.get_mut(&key.topic) else { return };
        partitions.remove(&key.partition);
        if partitions.is_empty() {
            group.offsets.remove(&key.topic);
        }
    }
}
