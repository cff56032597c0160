//! A small record of each group's recent progress, from which the doctor tells a trend.
//!
//! A commit adds a sample, at most once a second for each partition, and only if something has
//! changed. So an idle broker does no work here. The samples live only in memory.
//!
//! A sample also has the end of the partition. If only other nodes hold the partition, the sample
//! waits a moment for a task that asks their leaders about all waiting samples at once.

use std::collections::HashMap;
use std::time::Duration;

use clattering_protocol::messages::{GroupId, OffsetCommitRequest};
use clattering_protocol::{StrBytes, owned};
use clattering_records::{Offset, Timestamp, TopicId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::services::peers::queries::State;
use crate::services::peers::{Peers, Source};
use crate::storage::Topics;

const MIN_SPACING: Duration = Duration::from_secs(1);
/// A partition keeps only one sample that is older than this.
const HORIZON: Duration = Duration::from_secs(90);
const MAX_SAMPLES: usize = 16;
/// This bounds the partitions of all groups together. The samples then take about 4 MiB.
const MAX_PARTITIONS: usize = 8192;
/// Once the record is full, partitions without a sample for this long make room for others.
const STALE_AFTER: Duration = Duration::from_secs(120);
const MAX_ID_BYTES: usize = 512;
/// The leaders are asked for the ends of their partitions at most this often.
const LOOKUP_SPACING: Duration = Duration::from_millis(100);

/// This is where a group stood in one partition, at the time of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgressSample {
    pub at: Timestamp,
    pub commit: Offset,
    pub end: Offset,
}

impl ProgressSample {
    fn new(at: Timestamp, commit: i64, end: Offset) -> Self {
        Self { at, commit: Offset(commit.clamp(0, end.0.max(0))), end }
    }
}

#[derive(Default)]
pub(crate) struct RecentProgress {
    groups: Mutex<Groups>,
    has_waiting: Notify,
}

/// This sample lacks the end of its partition.
struct WaitingSample {
    group: GroupId,
    member_id: StrBytes,
    key: (TopicId, i32),
    at: Timestamp,
    commit: i64,
}

#[derive(Default)]
struct Groups {
    by_id: HashMap<GroupId, HashMap<(TopicId, i32), Series>>,
    partitions: usize,
    next_sweep: Option<Timestamp>,
    /// This has at most [`MAX_PARTITIONS`] entries.
    waiting: Vec<WaitingSample>,
}

#[derive(Default)]
struct Series {
    /// The oldest sample comes first.
    samples: Vec<ProgressSample>,
    /// This member last moved the commit forward, at this time.
    last_advance: Option<(StrBytes, Timestamp)>,
    /// A sample last began to wait at this time.
    last_wait: Option<Timestamp>,
}

impl RecentProgress {
    /// Samples the partitions of a commit. The coordinator may yet refuse it.
    pub(crate) fn note(
        &self,
        now: Timestamp,
        peers: &Peers,
        topics: &Topics,
        request: &OffsetCommitRequest,
    ) {
        if request.group_id.len() + request.member_id.len() > MAX_ID_BYTES {
            return;
        }
        let mut groups = self.groups.lock();
        for asked in &request.topics {
            let Some(topic) = topics.named(&asked.name) else { continue };
            for partition in &asked.partitions {
                let (index, commit) = (partition.partition_index, partition.committed_offset);
                if !topic.metadata.has_partition(index) {
                    continue;
                }
                let (key, group) = ((topic.metadata.id, index), &request.group_id);
                let known = groups.by_id.get(group).and_then(|all| all.get(&key));
                if known.is_some_and(|it| !it.is_due(now)) {
                    continue;
                }
                let Some(series) = groups.series(now, group, key) else { continue };
                if let Some(log) = peers.whole_replica(topic, index) {
                    let sample = ProgressSample::new(now, commit, log.view().high_watermark);
                    series.add(sample, &request.member_id);
                    continue;
                }
                series.last_wait = Some(now);
                if groups.waiting.len() < MAX_PARTITIONS {
                    let (group, member_id) = (GroupId(owned(group)), owned(&request.member_id));
                    groups.waiting.push(WaitingSample { group, member_id, key, at: now, commit });
                    self.has_waiting.notify_one();
                }
            }
        }
    }

    /// Completes the samples of the partitions that other nodes hold, whenever there are some.
    pub(super) async fn complete_samples(&self, peers: &Peers) {
        loop {
            self.has_waiting.notified().await;
            let waiting = std::mem::take(&mut self.groups.lock().waiting);
            let queries = Vec::from_iter(waiting.iter().map(|it| (it.key, State::default())));
            let states = peers.states(Source::AnyReplica, &queries).await;
            for (it, state) in waiting.into_iter().zip(states) {
                let mut groups = self.groups.lock();
                let series = groups.by_id.get_mut(&it.group).and_then(|all| all.get_mut(&it.key));
                if let (Some(series), Ok(state)) = (series, state)
                    && series.samples.last().is_none_or(|last| last.at < it.at)
                {
                    let sample = ProgressSample::new(it.at, it.commit, state.view.high_watermark);
                    series.add(sample, &it.member_id);
                }
            }
            tokio::time::sleep(LOOKUP_SPACING).await;
        }
    }

    /// Forgets a group that has been deleted, or has moved to another node.
    pub(crate) fn forget(&self, group: &GroupId) {
        let mut groups = self.groups.lock();
        groups.partitions -= groups.by_id.remove(group).map_or(0, |it| it.len());
    }

    pub(crate) fn samples(&self, group: &GroupId, key: (TopicId, i32)) -> Vec<ProgressSample> {
        let groups = self.groups.lock();
        let series = groups.by_id.get(group).and_then(|it| it.get(&key));
        series.map(|it| it.samples.clone()).unwrap_or_default()
    }

    /// Returns when a member last moved one of the group's commits forward.
    pub(crate) fn last_advance(&self, group: &GroupId, member_id: &StrBytes) -> Option<Timestamp> {
        let groups = self.groups.lock();
        let advances = groups.by_id.get(group)?.values().filter_map(|it| it.last_advance.as_ref());
        advances.filter(|(id, _)| id == member_id).map(|(_, at)| *at).max()
    }
}

impl Groups {
    /// Finds or adds a partition's series. Returns `None` if there is no room for it.
    fn series(
        &mut self,
        now: Timestamp,
        group: &GroupId,
        key: (TopicId, i32),
    ) -> Option<&mut Series> {
        if !self.by_id.get(group).is_some_and(|it| it.contains_key(&key)) {
            if self.partitions >= MAX_PARTITIONS && Some(now) >= self.next_sweep {
                self.sweep(now);
            }
            if self.partitions >= MAX_PARTITIONS {
                return None;
            }
            self.partitions += 1;
            return Some(
                self.by_id.entry(GroupId(owned(group))).or_default().entry(key).or_default(),
            );
        }
        self.by_id.get_mut(group)?.get_mut(&key)
    }

    fn sweep(&mut self, now: Timestamp) {
        self.by_id.retain(|_, all| {
            all.retain(|_, it| it.samples.last().is_some_and(|last| now - last.at < STALE_AFTER));
            all.shrink_to_fit();
            !all.is_empty()
        });
        self.partitions = self.by_id.values().map(HashMap::len).sum();
        self.next_sweep = Some(now + STALE_AFTER / 10);
    }
}

impl Series {
    fn is_due(&self, now: Timestamp) -> bool {
        let last = self.samples.last().map(|it| it.at).max(self.last_wait);
        last.is_none_or(|last| now - last >= MIN_SPACING)
    }

    fn add(&mut self, sample: ProgressSample, member_id: &StrBytes) {
        match self.samples.last() {
            Some(last) if (last.commit, last.end) == (sample.commit, sample.end) => return,
            // After a rewind, the earlier samples say nothing about the group's speed.
            Some(last) if last.commit > sample.commit => self.samples.clear(),
            Some(last) if last.commit < sample.commit => {
                self.last_advance = Some((owned(member_id), sample.at));
            }
            _ => {}
        }
        let old = self.samples.partition_point(|it| sample.at - it.at > HORIZON);
        self.samples.drain(..old.saturating_sub(1));
        if self.samples.len() == MAX_SAMPLES {
            self.thin(sample.at);
        }
        self.samples.push(sample);
    }

    /// Drops the sample that leaves the smallest gap for its age, so recent samples stay dense.
    fn thin(&mut self, now: Timestamp) {
        let gaps = self.samples.windows(3).map(|it| {
            (it[2].at - it[0].at).as_millis() * 1000 / (now - it[1].at).as_millis().max(1)
        });
        if let Some((before, _)) = gaps.enumerate().min_by_key(|(_, gap)| *gap) {
            self.samples.remove(before + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(second: i64, commit: i64) -> ProgressSample {
        ProgressSample { at: Timestamp(second * 1000), commit: Offset(commit), end: Offset(9999) }
    }

    #[test]
    fn few_samples_cover_each_third_of_the_last_minute() {
        let mut series = Series::default();
        for second in 0..1000 {
            series.add(sample(second, second), &StrBytes::default());
            assert!(series.samples.len() <= MAX_SAMPLES);
            for age in [0, 20, 40].into_iter().filter(|_| second >= 60) {
                let third = second - age - 19..=second - age;
                assert!(series.samples.iter().any(|it| third.contains(&it.commit.0)), "{second}");
            }
        }
    }

    #[test]
    fn a_repeated_commit_adds_nothing_and_a_rewind_starts_afresh() {
        let mut series = Series::default();
        for (second, commit) in [(0, 5), (5, 5), (10, 7), (15, 7)] {
            series.add(sample(second, commit), &StrBytes::default());
        }
        assert_eq!(series.samples, [sample(0, 5), sample(10, 7)]);
        series.add(sample(20, 1), &StrBytes::default());
        assert_eq!(series.samples, [sample(20, 1)]);
    }

    #[test]
    fn a_full_record_takes_a_new_partition_only_in_place_of_stale_ones() {
        let (mut groups, id) = (Groups::default(), GroupId::default());
        for index in 0..MAX_PARTITIONS as i32 {
            let series = groups.series(Timestamp(0), &id, (TopicId::NONE, index)).unwrap();
            series.add(sample(0, 0), &StrBytes::default());
        }
        assert!(groups.series(Timestamp(1000), &id, (TopicId::NONE, -1)).is_none());
        assert!(groups.series(Timestamp(0) + STALE_AFTER, &id, (TopicId::NONE, -1)).is_some());
        assert_eq!(groups.partitions, 1);
    }
}
