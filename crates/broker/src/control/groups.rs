//! Reports on groups, with the partitions that they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clattering_coordinator::{
    Commit, GroupCoordinator, GroupHistory, GroupKind, GroupView, InterventionError,
    MemberIdentity, NamedPartition, SharePartitionView,
};
use clattering_log::View;
use clattering_metadata::Operation::Describe;
use clattering_metadata::{CONSUMER_OFFSETS, Image, Resource};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use super::logs::KnownBacklogs;
use super::{Control, ShareReport};
use crate::services::groups::DisconnectedMember;
use crate::services::peers::Source;

/// This is Java's and librdkafka's name for the classic assignor that moves partitions in two rounds.
const COOPERATIVE: &str = "cooperative-sticky";

pub struct GroupReport {
    pub view: GroupView,
    /// This is the monotonic time of the report, which the times of commits and rebalances are compared
    /// with.
    pub now: Timestamp,
    /// This has each partition of the topics that the group subscribes to or has an offset in.
    pub partitions: BTreeMap<NamedPartition, PartitionReport>,
    /// Only a share group has this.
    pub share: Option<ShareReport>,
}

pub struct PartitionReport {
    /// Unless this node has a whole replica, this is unknown until [`Control::complete_report`] has
    /// heard from a node that has one.
    pub log: Option<View>,
    pub commit: Option<Commit>,
    /// A share group has this in place of a commit, once a member has fetched from the partition.
    pub share: Option<SharePartitionView>,
    pub is_subscribed: bool,
    pub is_paused: bool,
    /// This is the owner's index in the list of members. A share group's partitions have no owner.
    pub owner: Option<usize>,
    /// This is unknown until [`Control::date_backlog`] has read the partition.
    pub backlog: Backlog,
    /// The next record has been readable for at least this long. It is `None` unless the record came
    /// lately.
    pub readable_for: Option<Duration>,
}

/// A backlog is the committed records that a group has yet to read. Markers and aborted records do not
/// count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    None,
    Unknown,
    /// The first of them is this old, by its own timestamp.
    Waiting(Duration),
}

impl Backlog {
    /// Returns the lag in time.
    pub fn age(self) -> Option<Duration> {
        match self {
            Self::None => Some(Duration::ZERO),
            Self::Unknown => None,
            Self::Waiting(age) => Some(age),
        }
    }
}

impl PartitionReport {
    /// Returns the lag as `kafka-consumer-groups` or `kafka-share-groups` counts it.
    pub fn lag(&self) -> Option<i64> {
        match &self.share {
            Some(share) => Some(share.lag),
            None => Some(self.log?.high_watermark.0.saturating_sub(self.commit?.offset.0)),
        }
    }

    /// Returns the offset after the last record. The leader may be ahead of this node's replica.
    pub fn end(&self) -> Option<Offset> {
        let by_leader = self.share.as_ref().map(|it| Offset(it.high_watermark));
        by_leader.or(self.log.map(|it| it.high_watermark))
    }

    /// Counts the records that a share group has delivered and not finished.
    pub fn in_flight_count(&self) -> Option<i64> {
        let view = self.share.as_ref()?;
        // The lag also has the records that were never delivered. The list of ranges may be cut.
        let undelivered = view.high_watermark - view.end_offset.max(view.start_offset);
        Some((view.lag - undelivered.max(0)).max(view.acquired))
    }

    /// Says whether the group has a commit or a start offset here.
    pub fn has_position(&self) -> bool {
        self.share.is_some() || self.commit.is_some()
    }

    pub(super) fn position(&self) -> Offset {
        let start = self.share.as_ref().map(|it| Offset(it.start_offset));
        let first = self.log.map_or(Offset(0), |it| it.log_start);
        start.or(self.commit.map(|commit| commit.offset)).unwrap_or(first)
    }
}

impl GroupReport {
    /// A cooperative group is also Stable between its two rounds, which does not count here.
    pub fn is_settled(&self) -> bool {
        let is_orphan =
            |it: &PartitionReport| it.is_subscribed && !it.is_paused && it.owner.is_none();
        let is_midway = self.view.assignor.as_deref() == Some(COOPERATIVE)
            && self.partitions.values().any(is_orphan);
        self.view.members.is_empty() || self.view.state.as_str() == "Stable" && !is_midway
    }

    /// Sums the lag of the partitions that have a commit or a start offset. Returns `None` if none
    /// has, or if the lag of one is unknown.
    pub fn lag(&self) -> Option<i64> {
        let lags = self.partitions.values().filter(|it| it.has_position()).map(|it| it.lag());
        lags.reduce(|sum, lag| Some(sum?.saturating_add(lag?)))?
    }

    /// Returns the oldest backlog among those partitions.
    pub fn backlog(&self) -> Option<Backlog> {
        let backlogs = self.partitions.values().filter(|it| it.has_position()).map(|it| it.backlog);
        self.lag().and(backlogs.max())
    }
}

impl Control {
    /// Returns the number of partitions of `__consumer_offsets`, each of which has one coordinator.
    pub fn group_coordinator_count(&self) -> i32 {
        let topics = self.services.catalog.topics();
        topics.named(CONSUMER_OFFSETS).map_or(0, |topic| topic.metadata.partitions)
    }

    /// Returns the partitions of `__consumer_offsets` that this node leads and has loaded.
    pub fn loaded_group_coordinators(&self) -> BTreeSet<i32> {
        (0..self.group_coordinator_count()).filter(|index| self.has_loaded(*index)).collect()
    }

    /// Says whether this node would know of the group, if it existed.
    pub fn coordinates(&self, id: &str) -> bool {
        let topics = self.services.catalog.topics();
        topics.coordinating(CONSUMER_OFFSETS, id).is_none_or(|(index, _)| self.has_loaded(index))
    }

    /// Says whether this node coordinates the group's id, and has no such group.
    pub(super) fn knows_absent(&self, id: &str) -> bool {
        let (topics, group) = (self.services.catalog.topics(), GroupId(id.to_owned().into()));
        topics.coordinating(CONSUMER_OFFSETS, id).is_none_or(|(index, _)| {
            self.services.groups.coordinators.at(index).is_some_and(|coordinator| {
                coordinator.operate(|it, _, image| {
                    it.is_loaded && it.inner.inspect(image, &group).is_none()
                })
            })
        })
    }

    fn has_loaded(&self, index: i32) -> bool {
        let coordinator = self.services.groups.coordinators.at(index);
        coordinator.is_some_and(|coordinator| coordinator.operate(|it, _, _| it.is_loaded))
    }

    /// Returns the ids of the groups that this node coordinates.
    pub fn group_ids(&self) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        for coordinator in self.services.groups.coordinators.all().iter() {
            coordinator
                .operate(|it, _, _| ids.extend(it.inner.group_ids().map(|id| id.to_string())));
        }
        ids.retain(|id| self.may(Describe, Resource::Group(id)));
        ids
    }

    /// Returns the missing topics that the group's clients have asked for, each with that client's id.
    pub fn missed_topics(&self, id: &str, has_members: bool) -> BTreeSet<(String, String)> {
        let mut missed = self.services.groups.recent_lookups.missed_by(
            self.services.env.clock.monotonic(),
            id,
            has_members,
        );
        missed.retain(|(topic, _)| {
            self.hosted(topic).is_err_and(|it| it.code == ErrorCode::UnknownTopicOrPartition)
        });
        missed
    }

    pub fn disconnected_members(&self, id: &str) -> Vec<DisconnectedMember> {
        self.services.groups.member_connections.disconnected_from(id)
    }

    pub fn group_history(&self, id: &str) -> GroupHistory {
        self.services.groups.history().of(&GroupId(id.to_owned().into()))
    }

    /// Describes a group. Of a topic that the viewer may not describe, it shows only the name that
    /// members have given. What only other nodes know is left to [`Control::complete_report`].
    pub fn group(&self, id: &str) -> Option<GroupReport> {
        let mut view =
            self.with_group(id, |coordinator, _, image, id| coordinator.inspect(image, id))??;
        if let Some(pause) = &mut view.pause {
            pause.retain_topics(|name| self.may(Describe, Resource::Topic(name)));
        }
        let subscribed = view.members.iter().flat_map(|it| it.topics.iter());
        let names = view.commits.keys().map(|(topic, _)| topic).chain(subscribed);
        let mut partitions = self.partition_reports(&view, names);
        let share = (view.kind == GroupKind::Share).then(|| self.share_report(id));
        for (place, member) in view.members.iter().enumerate().filter(|_| share.is_none()) {
            for owned in &member.partitions {
                partitions.entry(owned.clone()).and_modify(|it| it.owner = Some(place));
            }
        }
        Some(GroupReport { view, now: self.services.env.clock.monotonic(), partitions, share })
    }

    /// Reports on the partitions of those topics that exist, and that the viewer may describe.
    pub(super) fn partition_reports<'a>(
        &self,
        view: &GroupView,
        names: impl Iterator<Item = &'a Arc<str>>,
    ) -> BTreeMap<NamedPartition, PartitionReport> {
        let topics = self.services.catalog.topics();
        let subscribed: BTreeSet<_> = view.members.iter().flat_map(|it| it.topics.iter()).collect();
        let names = BTreeSet::from_iter(names);
        let visible = names.into_iter().filter(|name| self.may(Describe, Resource::Topic(name)));
        let existing = visible.filter_map(|name| topics.image.topic(name));
        let wanted = existing
            .flat_map(|topic| (0..topic.partitions).map(|index| (topic.name.clone(), index)));
        let reports = wanted.filter_map(|key| {
            let log = self.services.peers.whole_replica(topics.named(&key.0)?, key.1);
            let log = log.filter(|it| !it.is_deleted());
            let mut report = PartitionReport {
                log: log.map(|it| it.view()),
                commit: view.commits.get(&key).copied(),
                share: None,
                is_subscribed: subscribed.contains(&key.0),
                is_paused: view.pause.as_ref().is_some_and(|it| it.covers(&key.0, key.1)),
                owner: None,
                backlog: Backlog::Unknown,
                readable_for: None,
            };
            report.readable_for = log.and_then(|it| it.readable_for(report.position()));
            Some((key, report))
        });
        reports.collect()
    }

    /// Adds a share group's state, and the logs that only other nodes hold.
    pub async fn complete_report(&self, id: &str, report: &mut GroupReport) {
        self.read_share_state(id, report).await;
        self.read_group_logs(Source::AnyReplica, report.partitions.iter_mut().collect()).await;
    }

    /// Passes the complete report on each group that this node coordinates to `visit`. With a
    /// `lookup_time`, it also dates the backlog of each partition that has a position.
    ///
    /// The groups that need other nodes come last. They share their requests and deadlines, so a node
    /// that hangs does not delay the call once for each group.
    pub async fn map_groups<T>(
        &self,
        lookup_time: Option<Duration>,
        mut visit: impl FnMut(String, GroupReport) -> T,
    ) -> Vec<T> {
        let mut known = KnownBacklogs::new();
        let mut date = async |reports: &mut [(String, GroupReport)], began: Instant| {
            let Some(lookup_time) = lookup_time else { return };
            let all = reports.iter_mut().flat_map(|(_, it)| &mut it.partitions);
            let partitions = all.filter(|(_, it)| it.has_position()).collect();
            self.date_backlog_with(&mut known, partitions, began + lookup_time).await;
        };
        let (began, ids) = (Instant::now(), self.group_ids());
        let (mut results, mut incomplete) = (Vec::with_capacity(ids.len()), Vec::new());
        for id in ids {
            let Some(report) = self.group(&id) else { continue };
            if report.share.is_some() || report.partitions.values().any(|it| it.log.is_none()) {
                incomplete.push((id, report));
            } else {
                let mut group = (id, report);
                date(std::slice::from_mut(&mut group), began).await;
                results.push(visit(group.0, group.1));
            }
        }
        self.read_share_states(&mut incomplete).await;
        let partitions = incomplete.iter_mut().flat_map(|(_, it)| &mut it.partitions);
        self.read_group_logs(Source::AnyReplica, partitions.collect()).await;
        date(&mut incomplete, Instant::now()).await;
        results.extend(incomplete.into_iter().map(|(id, report)| visit(id, report)));
        results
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
        let (coordinator, id) =
            (self.services.groups.coordinators.of(id)?, GroupId(id.to_owned().into()));
        Some(coordinator.operate(|machine, now, image| act(&mut machine.inner, now, image, &id)))
    }
}

fn no_members<T>(group: &str) -> Result<T, InterventionError> {
    Err(InterventionError::NoMembers(group.to_owned().into()))
}
