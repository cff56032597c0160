//! What the broker knows of a group's recent progress through a partition.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_coordinator::NamedPartition;
use clattering_metadata::{Operation, Resource};
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use super::Control;
use crate::services::groups::{ProgressSample, ReadStart};
use crate::services::peers::Source;
use crate::services::peers::queries::{Aborted, FindTimestamp, FirstRecord, Read, State};

pub struct ProgressReport {
    /// The oldest sample comes first.
    pub samples: Vec<ProgressSample>,
    /// These are the starts of all clients, whatever their group, on this node alone.
    pub read_starts: Vec<ReadStart>,
    /// The last record came this long ago. It is `None` if none has come since the broker started.
    pub quiet_for: Option<Duration>,
    /// This is the size of the partition's segments.
    pub bytes: u64,
    pub retention_age: Option<Duration>,
    pub retention_bytes: Option<u64>,
}

impl Control {
    /// Reports on those of a group's partitions for which a replica answers.
    pub async fn progress<'a>(
        &self,
        group: &str,
        partitions: impl Iterator<Item = &'a NamedPartition>,
    ) -> BTreeMap<&'a NamedPartition, ProgressReport> {
        let (groups, id) = (&self.services.groups, GroupId(group.to_owned().into()));
        let known =
            Vec::from_iter(partitions.filter_map(|it| Some((it, self.hosted(&it.0).ok()?))));
        let queries = known.iter().map(|(it, topic)| ((topic.metadata.id, it.1), State::default()));
        let states = self.services.peers.states(Source::AnyReplica, &Vec::from_iter(queries)).await;
        let reports = known.into_iter().zip(states).filter_map(|((name, topic), state)| {
            let (state, key, config) = (state.ok()?, (topic.metadata.id, name.1), &topic.config);
            let report = ProgressReport {
                samples: groups.progress().samples(&id, key),
                read_starts: groups.read_starts.of(key),
                quiet_for: state.quiet_for,
                bytes: state.bytes,
                retention_age: config.retention_age.filter(|_| config.deletes),
                retention_bytes: config.retention_bytes.filter(|_| config.deletes),
            };
            Some((name, report))
        });
        reports.collect()
    }

    /// Returns the offset of the first committed record at or after `from`. This call blocks.
    pub fn next_record(&self, (name, index): &NamedPartition, from: Offset) -> Option<Offset> {
        self.require(Operation::Read, Resource::Topic(name)).ok()?;
        let query = FirstRecord(Read::new(from, Offset(0), Aborted::Skip));
        let found = self.query_blocking(Source::AnyReplica, (name, *index), query).ok()??;
        Some(Offset(found.offset))
    }

    /// Returns the age of the first record whose timestamp lies within the last `span`, and which a
    /// `read_committed` consumer can reach. This call blocks.
    pub fn oldest_record_within(
        &self,
        (name, index): &NamedPartition,
        span: Duration,
    ) -> Option<Duration> {
        let now = self.wall_time();
        let query = FindTimestamp(now.0.saturating_sub(span.as_millis().try_into().ok()?));
        let found = self.query_blocking(Source::AnyReplica, (name, *index), query).ok()??;
        found.is_stable.then(|| now - Timestamp(found.timestamp))
    }
}
