//! The store is the durable state, which the records of the partition add up to.
//!
//! It changes only through [`GroupStore::apply`], in live traffic and in recovery alike. Records
//! are independent of each other, so the state loads whatever compaction has removed.

mod committers;
mod consumer_group;
mod pending_offsets;

use std::collections::{BTreeMap, BTreeSet};

use clattering_protocol::messages::{GroupId, TopicName};
use clattering_records::{ProducerId, Timestamp};

use self::committers::Committers;
pub(crate) use self::consumer_group::ConsumerGroupState;
use self::pending_offsets::PendingOffsets;
use crate::record::{CommittedOffset, ConsumerGroupRecord, GroupMetadata, OffsetKey, Record};
use crate::{NamedPartition, Pause, ShareTopics};

/// This holds a group's offsets, by topic and partition. Every topic in it has at least one.
pub(crate) type GroupOffsets = BTreeMap<TopicName, BTreeMap<i32, CommittedOffset>>;

/// The store holds all that a coordinator would know after a restart. Tests compare two stores to
/// check replay.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct GroupStore {
    groups: BTreeMap<GroupId, StoredGroup>,
    pending: PendingOffsets,
    committers: Committers,
    /// These groups have a pause, or an assignment that withholds partitions.
    withholding: BTreeSet<GroupId>,
    /// This counts the members of all consumer groups and share groups together.
    consumer_members: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct StoredGroup {
    /// A classic group has this record, unless it has only ever been used to commit offsets.
    metadata: Option<GroupMetadata>,
    consumer: Option<Box<ConsumerGroupState>>,
    share: Option<Box<ConsumerGroupState>>,
    share_topics: Option<ShareTopics>,
    offsets: GroupOffsets,
    pause: Option<Box<Pause>>,
    /// These partitions were left out of the group's latest assignment.
    withheld: Option<BTreeSet<NamedPartition>>,
}

impl GroupStore {
    pub(crate) fn group_ids(&self) -> Vec<GroupId> {
        self.groups.keys().cloned().collect()
    }

    /// Returns the ids of the groups from `first` on, in order.
    pub(crate) fn group_ids_from(&self, first: &GroupId) -> impl Iterator<Item = &GroupId> {
        self.groups.range::<GroupId, _>(first..).map(|(id, _)| id)
    }

    pub(crate) fn committers(&self) -> &Committers {
        &self.committers
    }

    /// Returns the groups that have a pause, or an assignment that withholds partitions.
    pub(crate) fn withholding_groups(&self) -> &BTreeSet<GroupId> {
        &self.withholding
    }

    pub(crate) fn classic(&self, group_id: &GroupId) -> Option<&GroupMetadata> {
        self.groups.get(group_id)?.metadata.as_ref()
    }

    pub(crate) fn consumer(&self, group_id: &GroupId) -> Option<&ConsumerGroupState> {
        self.groups.get(group_id)?.consumer.as_deref()
    }

    pub(crate) fn share(&self, group_id: &GroupId) -> Option<&ConsumerGroupState> {
        self.groups.get(group_id)?.share.as_deref()
    }

    pub(crate) fn share_topics(&self, group_id: &GroupId) -> Option<&ShareTopics> {
        self.groups.get(group_id)?.share_topics.as_ref()
    }

    pub(crate) fn pause(&self, group_id: &GroupId) -> Option<&Pause> {
        self.groups.get(group_id)?.pause.as_deref()
    }

    pub(crate) fn withheld(&self, group_id: &GroupId) -> Option<&BTreeSet<NamedPartition>> {
        self.groups.get(group_id)?.withheld.as_ref()
    }

    pub(crate) fn pending(&self) -> &PendingOffsets {
        &self.pending
    }

    pub(crate) fn consumer_members(&self) -> usize {
        self.consumer_members
    }

    /// Returns when a classic group lost its last member, if it has had members and has none now.
    pub(crate) fn empty_since(&self, group_id: &GroupId) -> Option<Timestamp> {
        let group = self.classic(group_id)?;
        (group.members.is_empty() && !group.protocol_type.is_empty())
            .then_some(group.state_timestamp)
    }

    pub(crate) fn offsets(&self, group_id: &GroupId) -> Option<&GroupOffsets> {
        self.groups.get(group_id).map(|group| &group.offsets)
    }

    pub(crate) fn offset(&self, key: &OffsetKey) -> Option<&CommittedOffset> {
        self.offsets(&key.group_id)?.get(&key.topic)?.get(&key.partition)
    }

    pub(crate) fn apply(&mut self, record: Record) {
        match record {
            Record::Group(group_id, Some(metadata)) => {
                self.groups.entry(group_id).or_default().metadata = Some(metadata);
            }
            Record::Group(group_id, None) => self.remove_metadata(&group_id),
            Record::Consumer(group_id, record) => {
                self.apply_membership(&group_id, record, |group| &mut group.consumer)
            }
            Record::Share(group_id, record) => {
                self.apply_membership(&group_id, record, |group| &mut group.share)
            }
            Record::ShareTopics(group_id, Some(topics)) => {
                self.groups.entry(group_id).or_default().share_topics = Some(topics);
            }
            Record::ShareTopics(group_id, None) => {
                self.groups.entry(group_id).and_modify(|group| group.share_topics = None);
            }
            Record::Pause(group_id, pause) => {
                self.apply_withholding(group_id, pause.map(Box::new), |group| &mut group.pause)
            }
            Record::Withheld(group_id, partitions) => {
                self.apply_withholding(group_id, partitions, |group| &mut group.withheld)
            }
            Record::Offset(key, committed) => {
                self.pending.overtake(&key);
                match committed {
                    Some(committed) => self.set_offset(key, committed),
                    None => self.remove_offset(&key),
                }
            }
            Record::Pending(producer, key, offset) => {
                self.groups.entry(key.group_id.clone()).or_default();
                self.pending.add(producer, key, offset);
            }
        }
    }

    /// Commits or drops a producer's offsets, and returns the groups that they were for.
    pub(crate) fn end_transaction(&mut self, producer: ProducerId, commit: bool) -> Vec<GroupId> {
        let mut group_ids = Vec::new();
        for (key, committed) in self.pending.end(producer, commit) {
            group_ids.push(key.group_id.clone());
            committed.into_iter().for_each(|committed| self.set_offset(key.clone(), committed));
        }
        group_ids.dedup();
        group_ids
    }

    fn set_offset(&mut self, key: OffsetKey, committed: CommittedOffset) {
        let stored = self
            .groups
            .get_mut(&key.group_id)
            .and_then(|group| group.offsets.get_mut(&key.topic)?.get_mut(&key.partition));
        match stored {
            Some(stored) if stored.topic_id == committed.topic_id => *stored = committed,
            stored => {
                let old = stored.map(|it| it.topic_id);
                self.committers.update(&key, old, Some(committed.topic_id));
                let offsets = &mut self.groups.entry(key.group_id).or_default().offsets;
                offsets.entry(key.topic).or_default().insert(key.partition, committed);
            }
        }
    }

    fn apply_withholding<T>(
        &mut self,
        group_id: GroupId,
        value: Option<T>,
        field: fn(&mut StoredGroup) -> &mut Option<T>,
    ) {
        if value.is_none() && !self.groups.contains_key(&group_id) {
            return;
        }
        let group = self.groups.entry(group_id.clone()).or_default();
        *field(group) = value;
        if group.pause.is_some() || group.withheld.is_some() {
            self.withholding.insert(group_id);
        } else {
            self.withholding.remove(&group_id);
        }
    }

    fn remove_metadata(&mut self, group_id: &GroupId) {
        let Some(group) = self.groups.get_mut(group_id) else { return };
        group.metadata = None;
        self.remove_if_bare(group_id);
    }

    fn apply_membership(
        &mut self,
        group_id: &GroupId,
        record: ConsumerGroupRecord,
        field: fn(&mut StoredGroup) -> &mut Option<Box<ConsumerGroupState>>,
    ) {
        let stored = field(self.groups.entry(group_id.clone()).or_default());
        let state = stored.get_or_insert_default();
        self.consumer_members -= state.members().len();
        state.apply(record);
        self.consumer_members += state.members().len();
        if stored.take_if(|state| state.is_gone()).is_some() {
            self.remove_if_bare(group_id);
        }
    }

    fn remove_if_bare(&mut self, group_id: &GroupId) {
        if self.groups.get(group_id) == Some(&StoredGroup::default())
            && self.pending.of_group(group_id).next().is_none()
        {
            self.groups.remove(group_id);
        }
    }

    fn remove_offset(&mut self, key: &OffsetKey) {
        let Some(group) = self.groups.get_mut(&key.group_id) else { return };
        let Some(partitions) = group.offsets.get_mut(&key.topic) else { return };
        let removed = partitions.remove(&key.partition);
        self.committers.update(key, removed.map(|it| it.topic_id), None);
        if partitions.is_empty() {
            group.offsets.remove(&key.topic);
        }
    }
}
