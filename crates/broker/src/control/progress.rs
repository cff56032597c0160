//! What the broker knows of a group's recent progress through a partition.

use std::ops::ControlFlow;
use std::time::Duration;

use clattering_coordinator::NamedPartition;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use super::Control;
use crate::services::groups::{ProgressSample, ReadStart};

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
    pub fn progress(&self, group: &str, (name, index): &NamedPartition) -> Option<ProgressReport> {
        let topic = self.hosted(name).ok()?;
        let (log, key) = (&topic.partition(*index).ok()?.log, (topic.metadata.id, *index));
        let (groups, config) = (&self.services.groups, &topic.config);
        Some(ProgressReport {
            samples: groups.progress().samples(&GroupId(group.to_owned().into()), key),
            read_starts: groups.read_starts.of(key),
            quiet_for: log.readable_for(Offset(log.view().last_stable.0 - 1)),
            bytes: log.size_bytes(),
            retention_age: config.retention_age.filter(|_| config.deletes),
            retention_bytes: config.retention_bytes.filter(|_| config.deletes),
        })
    }

    /// Returns the offset of the first committed record at or after `from`. This call blocks.
    pub fn next_record(&self, (name, index): &NamedPartition, from: Offset) -> Option<Offset> {
        let mut found = None;
        let first = |record: clattering_records::Record| {
            found = Some(record.offset);
            ControlFlow::Break(())
        };
        self.read(name, *index, from, first).ok()?;
        found
    }

    /// Returns the age of the first record whose timestamp lies within the last `span`, and which a
    /// `read_committed` consumer can reach. This call blocks.
    pub fn oldest_record_within(
        &self,
        (name, index): &NamedPartition,
        span: Duration,
    ) -> Option<Duration> {
        let (topic, now) = (self.hosted(name).ok()?, self.wall_time());
        let since = Timestamp(now.0.saturating_sub(span.as_millis().try_into().ok()?));
        let log = &topic.partition(*index).ok()?.log;
        let found = log.find_timestamp(since).ok()??;
        (found.offset < log.view().last_stable).then(|| now - found.timestamp)
    }
}
