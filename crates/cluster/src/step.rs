//! What a shard's log holds. These forms are stored, so a new kind goes last.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, Placed, Roll};
use clattering_records::{Timestamp, TopicId, split};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::types::{Proposal, encode, take};

/// Each `metadata_end` is how much of the metadata log the proposer had. A replica waits for as
/// much, so a partition that it does not know then has been deleted.
#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    /// Begins the next epoch. Once it is applied, so is all that earlier leaders will ever commit.
    Lead {
        node: i32,
    },
    /// Void in any other epoch.
    InSync {
        epoch: i32,
        nodes: BTreeSet<i32>,
    },
    Prefer {
        node: i32,
    },
    /// Void in any other epoch. The batches follow.
    Append {
        epoch: i32,
        metadata_end: i64,
        runs: Vec<Run>,
    },
    Trim {
        metadata_end: i64,
        partition: PartitionId,
        before: i64,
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

/// One partition's part in an append.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub partition: PartitionId,
    bytes: usize,
    now: i64,
    segment_bytes: u64,
    segment_age: Duration,
}

impl Step {
    pub fn proposal(&self) -> Proposal {
        Proposal(encode(self).into())
    }

    pub fn append(epoch: i32, metadata_end: i64, rounds: &[(PartitionId, Placed)]) -> Proposal {
        let run = |(partition, placed): &(PartitionId, Placed)| Run {
            partition: *partition,
            bytes: size(placed),
            now: placed.now.0,
            segment_bytes: placed.roll.segment_bytes,
            segment_age: placed.roll.segment_age,
        };
        let mut bytes =
            encode(&Self::Append { epoch, metadata_end, runs: rounds.iter().map(run).collect() });
        bytes.reserve_exact(rounds.iter().map(|(_, placed)| size(placed)).sum());
        for batch in rounds.iter().flat_map(|(_, placed)| &placed.batches) {
            bytes.extend(batch.header().encode());
            bytes.extend_from_slice(batch.body());
        }
        Proposal(bytes.into())
    }
}

impl Run {
    /// Takes its batches from the start of `tail`, and checks them.
    pub fn take(&self, tail: &mut Bytes) -> io::Result<Placed> {
        let batches = split(take(tail, self.bytes)?).collect::<Result<_, _>>();
        let roll = Roll { segment_bytes: self.segment_bytes, segment_age: self.segment_age };
        Ok(Placed { batches: batches.map_err(io::Error::other)?, now: Timestamp(self.now), roll })
    }
}

pub(crate) fn size(placed: &Placed) -> usize {
    placed.batches.iter().map(|batch| batch.size()).sum()
}
