//! The part of a share group's report that its coordinator does not know. The leader of each
//! partition has the start offset, the records in flight and those that were given up.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{
    GivenUpRange, InFlightRange, InFlightState, NamedPartition, SharePartitionView,
};
use clattering_metadata::Operation::Describe;
use clattering_metadata::{Resource, ShareGroupSettings};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Control, GroupReport};

/// A report waits this long for the leaders, so that one that hangs does not hide the members too.
const LEADER_TIME: Duration = Duration::from_secs(2);
const MAX_CONCURRENT_READS: usize = 16;

pub struct ShareReport {
    /// The dead-letter topic is left out if the viewer may not describe it.
    pub settings: ShareGroupSettings,
    pub has_dead_letter_topic: bool,
    /// This is false until [`Control::complete_report`] has heard from every leader.
    pub is_state_known: bool,
    /// The oldest comes first.
    pub given_up: Vec<GivenUp>,
}

pub struct GivenUp {
    pub partition: NamedPartition,
    /// The position of the dead letter is left out if the viewer may not describe its topic.
    pub range: GivenUpRange,
    pub has_dead_letter: bool,
}

impl GroupReport {
    /// Returns the ranges of records that a share group has delivered and not finished.
    pub fn in_flight(&self) -> impl Iterator<Item = (&NamedPartition, &InFlightRange)> {
        let views = self.partitions.iter().filter_map(|(key, it)| Some((key, it.share.as_ref()?)));
        views.flat_map(|(key, view)| view.in_flight.iter().map(move |range| (key, range)))
    }

    /// Counts those records. Returns `None` for another kind of group, or if they are not known.
    pub fn in_flight_count(&self) -> Option<i64> {
        let count = self.partitions.values().filter_map(|it| it.in_flight_count()).sum();
        self.share.as_ref().filter(|it| it.is_state_known).map(|_| count)
    }

    /// Returns the ranges that workers hold now, each with its holder's member id.
    pub fn acquired(&self) -> impl Iterator<Item = (&str, &NamedPartition, &InFlightRange)> {
        let acquired = self.in_flight().filter(|(_, it)| it.state == InFlightState::Acquired);
        acquired.filter_map(|(key, range)| Some((range.holder.as_deref()?, key, range)))
    }

    /// Returns the partitions that a share group's members are free to read, but have never fetched.
    /// The first fetch sets the start offset, so by default the group misses what is written before.
    pub fn unstarted(&self) -> impl Iterator<Item = &NamedPartition> {
        let wanted = self.partitions.iter().filter(|(_, it)| it.is_subscribed && !it.is_paused);
        wanted.filter(|(_, it)| it.share.is_none()).map(|(key, _)| key)
    }
}

impl Control {
    pub(super) fn share_report(&self, id: &str) -> ShareReport {
        let image = &self.services.catalog.topics().image;
        let mut settings = self.services.env.settings.share_group(image, id);
        let has_dead_letter_topic = settings.dead_letter_topic.is_some();
        settings.dead_letter_topic.take_if(|name| !self.may(Describe, Resource::Topic(name)));
        ShareReport { settings, has_dead_letter_topic, is_state_known: false, given_up: Vec::new() }
    }

    /// Reads the state of many groups under one deadline. The groups that have no answer by then keep
    /// their state unknown.
    pub(super) async fn read_share_states(&self, groups: &mut [(String, GroupReport)]) {
        let deadline = Instant::now() + LEADER_TIME;
        let mut groups = Vec::from_iter(groups.iter_mut().filter(|(_, it)| it.share.is_some()));
        for some in groups.chunks_mut(MAX_CONCURRENT_READS) {
            let reads = some.iter_mut().map(|(id, report)| self.read_share_state(id, report));
            let _ = timeout_at(deadline, join_all(reads)).await;
        }
    }

    /// Completes the report on a share group by asking the leaders of its partitions. It does nothing
    /// for another kind of group.
    pub(super) async fn read_share_state(&self, id: &str, report: &mut GroupReport) {
        let Some(share) = &mut report.share else { return };
        let views = timeout(LEADER_TIME, self.services.share_partitions.describe(Some(id)));
        let Ok(Ok(views)) = views.await else { return };
        let names = Vec::from_iter(views.iter().map(|it| Arc::from(it.topic.as_str())));
        for (key, partition) in self.partition_reports(&report.view, names.iter()) {
            report.partitions.entry(key).or_insert(partition);
        }
        for mut view in views {
            let key = (Arc::from(view.topic.as_str()), view.partition);
            let Some(partition) = report.partitions.get_mut(&key) else { continue };
            for mut range in view.given_up.drain(..) {
                let has_dead_letter = range.dead_letter.is_some();
                range.dead_letter.take_if(|it| !self.may(Describe, Resource::Topic(&it.topic)));
                share.given_up.push(GivenUp { partition: key.clone(), range, has_dead_letter });
            }
            drop_undelivered(&mut view);
            partition.share = Some(view);
        }
        share.given_up.sort_by_key(|it| it.range.at_ms);
        share.is_state_known = true;
    }
}

/// A leader tracks whole batches, even if a fetch takes only a part of one. Nobody has been given the
/// rest, so it is not in flight, and the limit on locks does not keep it from the workers.
fn drop_undelivered(view: &mut SharePartitionView) {
    while let Some(rest) = view.in_flight.pop_if(|it| {
        it.state == InFlightState::Available
            && it.delivery_count == 0
            && it.last_offset + 1 == view.end_offset
    }) {
        view.end_offset = rest.first_offset;
        view.is_at_lock_limit = false;
    }
}
