//! Groups beside the partitions that they read.

use std::collections::{BTreeMap, BTreeSet};

use clattering_coordinator::{
    Commit, GroupCoordinator, GroupView, InterventionError, MemberIdentity, NamedPartition,
};
use clattering_log::View;
use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use super::Control;

/// Java's and librdkafka's name for the classic assignor that moves partitions in two rounds.
const COOPERATIVE: &str = "cooperative-sticky";

pub struct GroupReport {
    pub view: GroupView,
    /// Each partition that exists, and that the group subscribes to or has a commit for.
    pub partitions: BTreeMap<NamedPartition, PartitionReport>,
}

pub struct PartitionReport {
    pub log: View,
    pub commit: Option<Commit>,
    pub is_subscribed: bool,
    /// A place in the list of members.
    pub owner: Option<usize>,
}

impl PartitionReport {
    /// The offsets after the commit. Without one, all that the partition has.
    pub fn lag(&self) -> i64 {
        self.log.high_watermark.0.saturating_sub(self.position().0).max(0)
    }

    fn position(&self) -> Offset {
        self.commit.map_or(self.log.log_start, |commit| commit.offset)
    }
}

impl GroupReport {
    /// A cooperative group is also Stable between its two rounds, which does not count here.
    pub fn is_settled(&self) -> bool {
        let is_orphan = |it: &PartitionReport| it.is_subscribed && it.owner.is_none();
        let is_midway = self.view.assignor.as_deref() == Some(COOPERATIVE)
            && self.partitions.values().any(is_orphan);
        self.view.members.is_empty() || self.view.state.as_str() == "Stable" && !is_midway
    }

    pub fn lag(&self) -> i64 {
        self.partitions.values().map(PartitionReport::lag).fold(0, i64::saturating_add)
    }
}

impl Control {
    pub fn group(&self, id: &str) -> Option<GroupReport> {
        let view =
            self.with_group(id, |coordinator, _, image, id| coordinator.inspect(image, id))??;
        let topics = self.node.catalog.topics();
        let subscribed: BTreeSet<_> = view.members.iter().flat_map(|it| it.topics.iter()).collect();
        let mut wanted: BTreeSet<_> = view.commits.keys().cloned().collect();
        for topic in subscribed.iter().filter_map(|name| topics.image.topic(name)) {
            wanted.extend((0..topic.partitions).map(|index| (topic.name.clone(), index)));
        }
        let reports = wanted.into_iter().filter_map(|key| {
            let log = topics.named(&key.0)?.partition(key.1).ok()?.log.view();
            let (commit, is_subscribed) =
                (view.commits.get(&key).copied(), subscribed.contains(&key.0));
            Some((key, PartitionReport { log, commit, is_subscribed, owner: None }))
        });
        let mut partitions: BTreeMap<_, _> = reports.collect();
        for (place, member) in view.members.iter().enumerate() {
            for owned in &member.partitions {
                partitions.entry(owned.clone()).and_modify(|it| it.owner = Some(place));
            }
        }
        Some(GroupReport { view, partitions })
    }

    /// The timestamp of the first record that the group has yet to read.
    pub async fn oldest_unread(
        &self,
        (topic, index): &NamedPartition,
        partition: &PartitionReport,
    ) -> Option<Timestamp> {
        let mut from = partition.position();
        while from < partition.log.last_stable {
            let chunk = self.read(topic, *index, from, 1).await.ok()?;
            if !chunk.records.is_empty() || chunk.next <= from {
                return chunk.records.first().map(|record| record.timestamp);
            }
            from = chunk.next;
        }
        None
    }

    /// Removes each member that has `name` as its member id, instance id or client id.
    pub fn evict(&self, group: &str, name: &str) -> Result<Vec<MemberIdentity>, InterventionError> {
        self.with_group(group, |coordinator, now, image, id| {
            coordinator.evict(now, image, id, name)
        })
        .unwrap_or_else(|| no_members(group))
    }

    pub fn force_rebalance(&self, group: &str) -> Result<(), InterventionError> {
        self.with_group(group, GroupCoordinator::force_rebalance)
            .unwrap_or_else(|| no_members(group))
    }

    fn with_group<T>(
        &self,
        id: &str,
        act: impl FnOnce(&mut GroupCoordinator, Timestamp, &Image, &GroupId) -> T,
    ) -> Option<T> {
        let (shard, id) = (self.node.groups.shards.of(id)?, GroupId(id.to_owned().into()));
        Some(
            shard.operate(&self.node, |counted, now, image| {
                act(&mut counted.inner, now, image, &id)
            }),
        )
    }
}

fn no_members<T>(group: &str) -> Result<T, InterventionError> {
    Err(InterventionError::NoMembers(group.to_owned().into()))
}
