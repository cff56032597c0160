//! The requests that brokers send to one another, and their encoding.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::PartitionSet;
use clattering_metadata::AclSubject;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::TopicName;
use clattering_records::{Batch, Marker, Offset, TopicId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Source;
use super::queries::Queries;

pub(crate) type Partitions = BTreeMap<String, BTreeSet<i32>>;
/// These are the keys and the values of records.
pub(crate) type Records = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// Nodes of different versions exchange these, so a new kind goes last.
#[derive(Serialize, Deserialize)]
pub(crate) enum PeerRequest {
    /// Gives the end of the node's metadata log.
    MetadataEnd { as_leader: bool },
    /// Appends a batch that the sender has checked, and gives the offset after it.
    Append { topic: u128, index: i32, expect_offset: Option<i64>, batch: Vec<u8> },
    /// Gives the offset of the producer's last marker.
    LastMarker { topic: String, index: i32, producer: i64 },
    /// Writes a marker, unless one has come for its producer since `last_marker`.
    WriteMarker {
        topic: String,
        index: i32,
        producer: (i64, i16),
        commit: bool,
        epoch: i32,
        last_marker: i64,
    },
    /// Adds partitions to a transaction or verifies them, and gives those that are not in it.
    AddPartitions { id: String, producer: (i64, i16), partitions: Partitions, verify_only: bool },
    /// Passes `body` to the node's [`Relay`](crate::Relay).
    Relay { viewer: Option<(String, IpAddr, bool)>, body: Vec<u8> },
    /// Gives the nodes that are in sync with the metadata log, if the node leads a shard.
    InSync,
    /// Says whether the node's file system ignores letter case.
    IgnoresCase,
    /// Gives the high watermark of a partition that the node leads.
    LogEnd { topic: String, index: i32 },
    /// Gives a [`ReaderStart`] for each reader, from the last `span` or else from any time.
    Starts { readers: Vec<Reader>, span: Option<Duration> },
    /// Goes to the coordinator of one partition of `__share_group_state`.
    Share { index: i32, request: ShareRequest },
    /// Asks a group's coordinator where a new share-partition starts.
    ShareStart { group: String, topic: u128, index: i32 },
    /// Takes one step in moving partitions between shards.
    Move(MoveRequest),
    /// Gives the answer of the node's replica to each query.
    Replicas { source: Source, queries: Queries },
    /// Asks the leader of `shard` to hand it to its preferred leader now.
    Elect { shard: usize },
    /// Gives the bytes that the node has copied from other nodes since its start.
    CopiedBytes,
}

/// A share coordinator answers these once what it has written is durable.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ShareRequest {
    /// Gives the views of one group's share-partitions, or of all.
    Describe { group: Option<String> },
    /// Sets a share-partition's start offset.
    SetStart { group: String, topic: u128, partition: i32, offset: i64 },
    /// Deletes a group's share-partitions of these topics, or of all.
    Delete { group: String, topics: Option<Vec<u128>> },
    /// Takes back a member's records, and gives their number.
    Release { group: String, member: String },
    /// Gives the keys and values of the share-partitions that belong in the partition `to`.
    Export { to: i32 },
    /// Gives the keys and values of the share-partitions of these partitions.
    ExportPartitions(Vec<(u128, i32)>),
    /// Replaces the share-partitions of these partitions, which are moving to the coordinator's shard.
    Import { partitions: Vec<(u128, i32)>, records: Records },
}

/// The controller sends these. Each partition is named by its topic's id and its index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum MoveRequest {
    /// Copies partitions from the `leader` of their `shard`, as far as that node has them now.
    Copy { shard: usize, leader: i32, partitions: Vec<(u128, i32)>, is_throttled: bool },
    /// Goes to the leader of `shard`. Gives its epoch, and the final offsets of the frozen partitions.
    Seal { shard: usize, partitions: Vec<(u128, i32)> },
    /// Goes to the leader of `shard`, with the offsets that `Seal` has given. Gives its epoch.
    Adopt { shard: usize, partitions: Vec<(u128, i32)>, offsets: Vec<(i64, i64)> },
}

/// This is a client that reads one partition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reader {
    pub topic: u128,
    pub index: i32,
    pub client_id: String,
    pub host: IpAddr,
}

/// These are the lowest offsets that ListOffsets has given to a reader, and that it has fetched.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReaderStart {
    pub listed: Option<i64>,
    pub fetched: Option<i64>,
}

impl PeerRequest {
    pub(crate) fn append(
        topic: TopicId,
        index: i32,
        expect: Option<Offset>,
        batch: &Batch,
    ) -> Self {
        let (expect_offset, batch) = (expect.map(|it| it.0), batch.to_bytes().into());
        Self::Append { topic: topic.0.as_u128(), index, expect_offset, batch }
    }

    pub(crate) fn write_marker(
        topic: String,
        index: i32,
        marker: Marker,
        last_marker: i64,
    ) -> Self {
        Self::WriteMarker {
            topic,
            index,
            producer: (marker.producer_id.0, marker.producer_epoch.0),
            commit: marker.commit,
            epoch: marker.coordinator_epoch,
            last_marker,
        }
    }

    pub(crate) fn relay(viewer: Option<&AclSubject>, body: Vec<u8>) -> Self {
        let viewer = viewer.map(|it| (it.principal.to_string(), it.host, it.allows_if_no_acl));
        Self::Relay { viewer, body }
    }
}

pub(crate) fn reply<T: Serialize>(outcome: Result<T, ErrorCode>) -> Bytes {
    encode(&outcome.map_err(|error| error.code()))
}

pub(crate) fn decode_reply<T: DeserializeOwned>(answer: &[u8]) -> Result<T, ErrorCode> {
    let outcome = postcard::from_bytes::<Result<T, i16>>(answer).unwrap_or(Err(-1));
    outcome.map_err(|code| ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError))
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(value).expect("these types have a form").into()
}

pub(crate) fn to_wire(partitions: PartitionSet) -> Partitions {
    partitions.into_iter().map(|(topic, indexes)| (topic.to_string(), indexes)).collect()
}

pub(crate) fn from_wire(partitions: Partitions) -> PartitionSet {
    partitions.into_iter().map(|(topic, indexes)| (TopicName(topic.into()), indexes)).collect()
}
