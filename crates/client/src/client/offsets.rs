//! Offsets: those of partitions, and those that groups have committed.

use clattering_protocol::StrBytes;
use clattering_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::{ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest};
use clattering_records::{Offset, Timestamp};

use crate::client::partitions::{by_topic, check_partition};
use crate::client::{Route, text};
use crate::error::check;
use crate::{Client, Offsets, Partition, Result};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// A position that can be looked up in any partition.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Earliest,
    /// The offset after the last record.
    Latest,
    /// The first record at or after this time, or else the end.
    Time(Timestamp),
    /// This offset, or the nearest that the partition has.
    Offset(Offset),
}

impl Client {
    pub fn offsets(&mut self, partitions: &[Partition], position: Position) -> Result<Offsets> {
        match position {
            Position::Earliest => self.list_offsets(partitions, EARLIEST),
            Position::Latest => self.list_offsets(partitions, LATEST),
            Position::Time(time) => {
                // The end offsets are fetched first, so that a record that is written meanwhile is
                // not skipped.
                let mut offsets = self.list_offsets(partitions, LATEST)?;
                offsets.extend(self.list_offsets(partitions, time.0.max(0))?);
                Ok(offsets)
            }
            Position::Offset(offset) => {
                self.nearest(partitions.iter().map(|it| (it.clone(), offset)).collect())
            }
        }
    }

    /// Moves each offset into the range that its partition has.
    pub fn nearest(&mut self, mut wanted: Offsets) -> Result<Offsets> {
        let partitions: Vec<_> = wanted.keys().cloned().collect();
        for (partition, first) in self.list_offsets(&partitions, EARLIEST)? {
            wanted.entry(partition).and_modify(|offset| *offset = first.max(*offset));
        }
        for (partition, end) in self.list_offsets(&partitions, LATEST)? {
            wanted.entry(partition).and_modify(|offset| *offset = end.min(*offset));
        }
        Ok(wanted)
    }

    fn list_offsets(&mut self, partitions: &[Partition], timestamp: i64) -> Result<Offsets> {
        self.retry(|client| {
            let mut offsets = Offsets::new();
            for (leader, share) in client.by_leader(partitions)? {
                let asked = share.into_iter().map(|it| {
                    (
                        it,
                        ListOffsetsPartition::default()
                            .with_partition_index(it.1)
                            .with_timestamp(timestamp),
                    )
                });
                let topics = by_topic(asked, |name, asked| {
                    ListOffsetsTopic::default().with_name(name).with_partitions(asked)
                });
                let request =
                    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics);
                for topic in client.call(Route::Broker(leader), &request)?.topics {
                    for found in topic.partitions {
                        let partition =
                            check_partition(found.error_code, &topic.name, found.partition_index)?;
                        offsets.extend(
                            (found.offset >= 0).then_some((partition, Offset(found.offset))),
                        );
                    }
                }
            }
            Ok(offsets)
        })
    }

    /// Returns all of a group's committed offsets. With `is_stable`, it waits for the offsets of
    /// open transactions.
    pub fn committed(&mut self, group: &str, is_stable: bool) -> Result<Offsets> {
        let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None);
        let request = request.with_require_stable(is_stable);
        self.retry(|client| {
            let reply = client.call(Route::CoordinatorOf(group), &request)?;
            check(reply.error_code, "group", group)?;
            let mut offsets = Offsets::new();
            for topic in reply.topics {
                for it in topic.partitions {
                    let partition =
                        check_partition(it.error_code, &topic.name, it.partition_index)?;
                    offsets.extend(
                        (it.committed_offset >= 0)
                            .then_some((partition, Offset(it.committed_offset))),
                    );
                }
            }
            Ok(offsets)
        })
    }

    /// Commits offsets for a group, which must have no members.
    pub fn set_committed(&mut self, group: &str, offsets: &Offsets) -> Result<()> {
        self.commit(group, (StrBytes::default(), -1), offsets)
    }

    pub(crate) fn commit(
        &mut self,
        group: &str,
        (member_id, generation): (StrBytes, i32),
        offsets: &Offsets,
    ) -> Result<()> {
        let commits = offsets.iter().map(|(partition, offset)| {
            let commit = OffsetCommitRequestPartition::default().with_partition_index(partition.1);
            (partition, commit.with_committed_offset(offset.0))
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(text(group))
            .with_member_id(member_id)
            .with_generation_id_or_member_epoch(generation)
            .with_topics(by_topic(commits, |name, commits| {
                OffsetCommitRequestTopic::default().with_name(name).with_partitions(commits)
            }));
        self.retry(|client| {
            let topics = client.call(Route::CoordinatorOf(group), &request)?.topics;
            let mut results = topics.iter().flat_map(|topic| &topic.partitions);
            results.try_for_each(|result| check(result.error_code, "group", group))
        })
    }
}
