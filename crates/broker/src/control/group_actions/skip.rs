//! A skip steps over the next record that a group would read in one partition.
//!
//! The copy is durable before the offset moves. A failure between the two leaves a copy of a record
//! that was not skipped, and never a skipped record without its copy.

use std::ops::ControlFlow;

use bytes::Bytes;
use clattering_coordinator::{ActionKind, ControlError, PartitionChange, Scope};
use clattering_metadata::Operation::{Create, Write};
use clattering_metadata::{Refusal, Resource, check_topic_name};
use clattering_protocol::ErrorCode;
use clattering_records::{BatchBuilder, Codec, Header, Offset, Record, partition_for_key};

use super::hold::{Hold, MAX_TRIES};
use super::{ActionError, ActionOptions, ActionReport};
use crate::control::{Control, failure};
use crate::runtime::blocking;

#[derive(Clone, Debug, Default)]
pub struct Skip {
    pub topic: String,
    pub partition: i32,
    /// If this is set, no record at another offset is skipped.
    pub expected_offset: Option<Offset>,
    pub copy_to: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SkippedRecord {
    pub record: Record,
    /// The copy is in this partition, at this offset.
    pub copy: Option<(i32, Offset)>,
}

impl Control {
    /// Moves the group past the first record at or after its commit. Without a commit, it counts
    /// from where the owner began, or else from the partition's start. Markers and aborted records do
    /// not count.
    pub async fn skip_record(
        &self,
        group: &str,
        skip: &Skip,
        options: &ActionOptions,
    ) -> Result<ActionReport, ActionError> {
        let scope = Scope::from_iter([(&skip.topic, vec![skip.partition])]);
        let mut before = self.permitted_partitions(group, &scope)?;
        self.inspect_group(group, |it| it.check_has_offsets())?;
        self.assume_starts(group, &mut before).await;
        let before = only(before)?;
        let copy_to = skip.copy_to.as_deref();
        copy_to.map_or(Ok(()), |name| self.check_copy_topic(name, &skip.topic))?;
        // A skip that must fail does not disturb the members. But if the group is still before the
        // expected record, its commit may get there when the member gives up the partition.
        let record = self.record_to_skip(&before).await?;
        let expected = skip.expected_offset.filter(|it| options.dry_run || *it < record.offset);
        check_offset(&record, expected)?;
        if options.dry_run {
            return Ok(report(before, SkippedRecord { record, copy: None }));
        }

        let hold = Hold::begin(self, group, &scope, ActionKind::Skip, options).await?;
        let (mut expected, mut copy, mut evicted) = (skip.expected_offset, None, Vec::new());
        for _ in 0..MAX_TRIES {
            let change = only(hold.partitions(options, &mut evicted).await?)?;
            let record = self.record_to_skip(&change).await?;
            check_offset(&record, expected)?;
            expected = Some(record.offset);
            if let Some(name) = copy_to.filter(|_| copy.is_none()) {
                copy = Some(self.copy(&record, skip, group, name).await?);
            }
            let change = PartitionChange { owner: before.owner.clone(), ..change };
            let report = report(change, SkippedRecord { record, copy });
            if hold.move_offsets(&report.partitions, copy_to).await? {
                return Ok(ActionReport { evicted, ..report });
            }
        }
        Err(ControlError::Interrupted.into())
    }

    /// Makes the checks that a producer would have to pass.
    fn check_copy_topic(&self, name: &str, source: &str) -> Result<(), ActionError> {
        self.require(Write, Resource::Topic(name))?;
        check_topic_name(name)?;
        if name == source {
            return Err(ActionError::CopyToSource);
        }
        match self.hosted(name) {
            Ok(topic) if topic.metadata.is_internal() => {
                Err(failure(ErrorCode::InvalidTopicException, name, "it is internal").into())
            }
            Ok(_) => Ok(()),
            Err(missing) if !self.services.env.settings.auto_create_topics_enable => {
                Err(missing.into())
            }
            Err(_) if self.may(Create, Resource::Cluster) => Ok(()),
            Err(_) => Ok(self.require(Create, Resource::Topic(name))?),
        }
    }

    async fn record_to_skip(&self, change: &PartitionChange) -> Result<Record, ActionError> {
        let (control, topic, index) = (self.clone(), change.topic.clone(), change.partition);
        let log_start = self.latest_view(&topic, index).await?.log_start;
        let from = change.old_offset.unwrap_or(log_start);
        blocking(move || {
            let mut next = None;
            control.read(&topic, index, from, |record| {
                next = Some(record);
                ControlFlow::Break(())
            })?;
            next.ok_or(ActionError::NothingToSkip((topic, index)))
        })
        .await
    }

    /// Writes the record to the topic `name`, and returns its partition and offset there.
    async fn copy(
        &self,
        record: &Record,
        skip: &Skip,
        group: &str,
        name: &str,
    ) -> Result<(i32, Offset), Refusal> {
        let origin = [
            ("clattering.origin.topic", skip.topic.clone()),
            ("clattering.origin.partition", skip.partition.to_string()),
            ("clattering.origin.offset", record.offset.0.to_string()),
            ("clattering.origin.group", group.to_owned()),
        ];
        let origin =
            origin.map(|(key, text)| Header { key: Bytes::from(key), value: Some(text.into()) });
        let headers = [&record.headers[..], &origin].concat();
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push_with_headers(record.timestamp, key, value, &headers);

        let topic = self.topic_to_write(name).await?;
        let count = topic.metadata.partitions;
        let index = key.map_or(skip.partition % count, |key| partition_for_key(key, count));
        let end = self.write_batch(&topic, index, batch).await?;
        Ok((index, Offset(end.0 - 1)))
    }
}

/// The scope of a skip has exactly one partition.
fn only(mut partitions: Vec<PartitionChange>) -> Result<PartitionChange, ControlError> {
    partitions.pop().ok_or(ControlError::Interrupted)
}

fn check_offset(record: &Record, expected: Option<Offset>) -> Result<(), ActionError> {
    match expected.filter(|it| *it != record.offset) {
        Some(expected) => Err(ActionError::OtherRecord { expected, found: record.offset }),
        None => Ok(()),
    }
}

fn report(change: PartitionChange, skipped: SkippedRecord) -> ActionReport {
    let change = PartitionChange { new_offset: Some(skipped.record.offset + 1), ..change };
    ActionReport { partitions: vec![change], skipped: Some(skipped), ..ActionReport::default() }
}
