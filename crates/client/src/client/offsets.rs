//! Looks up the offsets of partitions.

use clattering_protocol::messages::ListOffsetsRequest;
use clattering_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use clattering_records::{Offset, Timestamp};

use crate::client::Route;
use crate::client::partitions::{by_topic, check_partition};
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
            Position::Time(time) => self.end_offsets(partitions, Some(time), false),
            Position::Offset(offset) => {
                self.nearest(partitions.iter().map(|it| (it.clone(), offset)).collect())
            }
        }
    }

    /// Returns the offsets at which a reader stops: at the first record since `time`, or else after the
    /// last record that it can read now.
    pub fn end_offsets(
        &mut self,
        partitions: &[Partition],
        time: Option<Timestamp>,
        is_read_committed: bool,
    ) -> Result<Offsets> {
        // The ends are fetched first, so that a record that is written meanwhile is not skipped.
        let mut ends = self.list_offsets_under(partitions, LATEST, is_read_committed)?;
        if let Some(time) = time {
            ends.extend(self.list_offsets_under(partitions, time.0.max(0), is_read_committed)?);
        }
        Ok(ends)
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
        self.list_offsets_under(partitions, timestamp, false)
    }

    fn list_offsets_under(
        &mut self,
        partitions: &[Partition],
        timestamp: i64,
        is_read_committed: bool,
    ) -> Result<Offsets> {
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
                let request = ListOffsetsRequest::default()
                    .with_replica_id((-1).into())
                    .with_isolation_level(is_read_committed.into())
                    .with_topics(topics);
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
}
