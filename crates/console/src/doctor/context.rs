//! Everything that the checks know about one group.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_broker::{
    Control, DisconnectedMember, GroupReport, PartitionReport, ProgressReport,
};
use clattering_coordinator::{GroupHistory, GroupKind, MemberIdentity, NamedPartition, Rebalance};
use clattering_records::{Offset, Timestamp};
use tokio::runtime::Handle;

pub(super) type Entry<'a> = (&'a NamedPartition, &'a PartitionReport);

pub(super) struct Context<'a> {
    pub id: &'a str,
    pub report: &'a GroupReport,
    pub wall_time: Timestamp,
    pub past: GroupHistory,
    pub vanished: Vec<DisconnectedMember>,
    pub progress: BTreeMap<&'a NamedPartition, ProgressReport>,
    /// A partition counts as stuck once it has made no progress for this long.
    pub max_stall: Duration,
    pub records: &'a dyn Records,
}

/// These questions cost a read of the log, so the checks ask them only about suspect partitions.
pub(super) trait Records {
    /// Returns the offset of the first committed record at or after `from`.
    fn next(&self, partition: &NamedPartition, from: Offset) -> Option<Offset>;
    /// Returns the age of the first record that was written within the last `span`.
    fn oldest_within(&self, partition: &NamedPartition, span: Duration) -> Option<Duration>;
}

impl Records for Control {
    fn next(&self, partition: &NamedPartition, from: Offset) -> Option<Offset> {
        self.next_record(partition, from)
    }

    fn oldest_within(&self, partition: &NamedPartition, span: Duration) -> Option<Duration> {
        self.oldest_record_within(partition, span)
    }
}

impl<'a> Context<'a> {
    /// This call blocks.
    pub fn gather(
        broker: &'a Control,
        id: &'a str,
        report: &'a GroupReport,
        max_stall: Duration,
    ) -> Self {
        let known = report.partitions.iter().filter(|(_, it)| it.log.is_some());
        Self {
            id,
            report,
            wall_time: broker.wall_time(),
            past: broker.group_history(id),
            vanished: broker.disconnected_members(id),
            progress: Handle::current().block_on(broker.progress(id, known.map(|(key, _)| key))),
            max_stall,
            records: broker,
        }
    }

    /// Returns how long a member has been without a connection.
    pub fn disconnected_for(&self, member: &MemberIdentity) -> Option<Duration> {
        let gone = self.vanished.iter().find(|it| it.member_id == member.member_id)?;
        Some(self.report.now - gone.at)
    }

    /// While this is true, members may be unable to read or commit through no fault of their own.
    pub fn is_rebalancing(&self) -> bool {
        !self.report.view.awaited.is_empty() || self.report.view.is_moving_offsets
    }

    /// Returns the partitions that the group is free to read, and whose logs are known.
    pub fn unpaused(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.report.partitions.iter().filter(|(_, it)| !it.is_paused && it.log.is_some())
    }

    /// Returns since when a partition's owner has been left to read it in peace. A classic
    /// rebalance can stop every member, but under KIP-848 only the partitions that move stop.
    pub fn undisturbed_since(&self, partition: &NamedPartition) -> Option<Timestamp> {
        let stopped_it = |it: &&Rebalance| {
            it.event.kind == GroupKind::Classic
                || it.moved.binary_search_by_key(&partition, |step| &step.partition).is_ok()
        };
        let last = self.past.rebalances.iter().rfind(stopped_it).map(end_of);
        last.max(Some(self.past.non_empty_since?))
    }
}

pub(super) fn end_of(rebalance: &Rebalance) -> Timestamp {
    rebalance.began + rebalance.event.progress.took().unwrap_or_default()
}

/// Returns the offset from which the group has yet to read.
pub(super) fn position(partition: &PartitionReport) -> Offset {
    let start = partition.log.map_or(Offset(0), |log| log.log_start);
    partition.commit.map_or(start, |commit| commit.offset.max(start))
}
