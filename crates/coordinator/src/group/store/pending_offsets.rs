//! An offset is pending while the transaction that wrote it is open.
//!
//! Among the records for one key, the last one in the log that is not aborted counts, whatever the
//! order of the markers. Compaction keeps that same record, so a restart finds the same offset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use clattering_protocol::messages::{GroupId, TopicName};
use clattering_records::ProducerId;

use crate::record::{CommittedOffset, OffsetKey};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct PendingOffsets {
    /// Each key has one entry for each producer, in the log's order. `None` marks an offset that a
    /// later record has replaced.
    by_key: BTreeMap<OffsetKey, Vec<(ProducerId, Option<CommittedOffset>)>>,
    by_producer: HashMap<ProducerId, BTreeSet<OffsetKey>>,
}

impl PendingOffsets {
    pub fn add(&mut self, producer: ProducerId, key: OffsetKey, offset: CommittedOffset) {
        self.by_producer.entry(producer).or_default().insert(key.clone());
        let writes = self.by_key.entry(key).or_default();
        writes.retain(|(writer, _)| *writer != producer);
        writes.push((producer, Some(offset)));
    }

    /// Discards the pending offsets of `key`, because a record outside any transaction has been
    /// written for it.
    pub fn overtake(&mut self, key: &OffsetKey) {
        self.by_key.get_mut(key).into_iter().flatten().for_each(|(_, offset)| *offset = None);
    }

    /// Removes a producer's offsets. Returns their keys, each with the offset if it now counts.
    pub fn end(
        &mut self,
        producer: ProducerId,
        commit: bool,
    ) -> Vec<(OffsetKey, Option<CommittedOffset>)> {
        let keys = self.by_producer.remove(&producer).unwrap_or_default();
        let ended = keys.into_iter().filter_map(|key| {
            let writes = self.by_key.get_mut(&key)?;
            let place = writes.iter().position(|(writer, _)| *writer == producer)?;
            let offset = writes.remove(place).1.filter(|_| commit);
            if commit {
                writes[..place].iter_mut().for_each(|(_, earlier)| *earlier = None);
            }
            if writes.is_empty() {
                self.by_key.remove(&key);
            }
            Some((key, offset))
        });
        ended.collect()
    }

    pub fn contains(&self, group_id: &GroupId, topic: &TopicName, partition: i32) -> bool {
        !self.by_key.is_empty()
            && self.by_key.contains_key(&OffsetKey {
                group_id: group_id.clone(),
                topic: topic.clone(),
                partition,
            })
    }

    /// Returns the groups that have a pending offset. A group may come twice.
    pub fn groups(&self) -> impl Iterator<Item = &GroupId> {
        self.by_key.keys().map(|key| &key.group_id)
    }

    /// Returns the group's offsets that would count if their transactions committed.
    pub fn of_group<'a>(
        &'a self,
        group_id: &'a GroupId,
    ) -> impl Iterator<Item = (&'a OffsetKey, &'a CommittedOffset)> {
        let first = OffsetKey {
            group_id: group_id.clone(),
            topic: TopicName::default(),
            partition: i32::MIN,
        };
        let keys = self.by_key.range(first..).take_while(move |(key, _)| key.group_id == *group_id);
        keys.flat_map(|(key, writes)| {
            writes.iter().filter_map(move |(_, it)| Some((key, it.as_ref()?)))
        })
    }
}
