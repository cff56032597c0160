//! The commands in a shard's Raft log.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, ReplicatedWrite, Roll};
use clattering_records::{Timestamp, TopicId, split};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Proposal, encode, take};

/// Each `metadata_end` says how much of the metadata log the proposer had. A replica first waits
/// until it has as much, so a partition that it does not know by then has been deleted.
#[derive(Serialize, Deserialize)]
pub(crate) enum Command {
    /// Begins the next epoch. Once this is applied, so is all that earlier leaders will ever
    /// commit.
    BeginEpoch {
        node: i32,
    },
    /// Records which nodes are in sync. It has no effect in any other epoch.
    SetInSync {
        epoch: i32,
        nodes: BTreeSet<i32>,
    },
    SetPreferredLeader {
        node: i32,
    },
    /// Appends the batches that follow the command. It has no effect in any other epoch.
    Append {
        epoch: i32,
        metadata_end: i64,
        partitions: Vec<PartitionAppend>,
    },
    Trim {
        metadata_end: i64,
        partition: PartitionId,
        before: i64,
    },
    /// Makes every replica, and so every later leader, wait until it has that much of the metadata log.
    Barrier {
        metadata_end: i64,
    },
    /// These partitions are moving to the shard. A replica that lacks some of their records copies
    /// them from the other replicas.
    Adopt {
        metadata_end: i64,
        partitions: Vec<PartitionExtent>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PartitionId(u128, pub i32);

impl PartitionId {
    pub fn of(partition: &Partition) -> Self {
        let (topic, index) = partition.id();
        Self(topic.0.as_u128(), index)
    }

    pub fn topic(self) -> TopicId {
        TopicId(Uuid::from_u128(self.0))
    }
}

/// This is a partition with its start offset and its end offset.
pub(crate) type PartitionExtent = (PartitionId, i64, i64);

/// One partition's part of a [`Command::Append`].
#[derive(Serialize, Deserialize)]
pub(crate) struct PartitionAppend {
    pub partition: PartitionId,
    bytes: usize,
    now: i64,
    segment_bytes: u64,
    segment_age: Duration,
}

impl Command {
    pub fn proposal(&self) -> Proposal {
        Proposal(encode(self).into())
    }

    pub fn append(
        epoch: i32,
        metadata_end: i64,
        writes: &[(PartitionId, ReplicatedWrite)],
    ) -> Proposal {
        let describe = |(partition, placed): &(PartitionId, ReplicatedWrite)| PartitionAppend {
            partition: *partition,
            bytes: batch_bytes(placed),
            now: placed.now.0,
            segment_bytes: placed.roll.segment_bytes,
            segment_age: placed.roll.segment_age,
        };
        let mut bytes = encode(&Self::Append {
            epoch,
            metadata_end,
            partitions: writes.iter().map(describe).collect(),
        });
        bytes.reserve_exact(writes.iter().map(|(_, placed)| batch_bytes(placed)).sum());
        for batch in writes.iter().flat_map(|(_, placed)| &placed.batches) {
            bytes.extend(batch.header().encode());
            bytes.extend_from_slice(batch.body());
        }
        Proposal(bytes.into())
    }
}

impl PartitionAppend {
    /// Takes this partition's batches from the start of `tail`, and checks them.
    pub fn take_batches(&self, tail: &mut Bytes) -> io::Result<ReplicatedWrite> {
        let batches = split(take(tail, self.bytes)?).collect::<Result<_, _>>();
        let roll = Roll { segment_bytes: self.segment_bytes, segment_age: self.segment_age };
        Ok(ReplicatedWrite {
            batches: batches.map_err(io::Error::other)?,
            now: Timestamp(self.now),
            roll,
        })
    }
}

pub(crate) fn batch_bytes(placed: &ReplicatedWrite) -> usize {
    placed.batches.iter().map(|batch| batch.size()).sum()
}
