//! What a node can ask a replica of a partition. The same code answers from this node's replica and
//! from another node's, so the answer does not depend on which node holds the partition.

use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Partition, ReadError, ReadLimit, View};
use clattering_records::{
    Batch, BatchError, Offset, ProducerId, ReadCommittedFilter, Record, Timestamp, split,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const READ_BYTES: usize = 1 << 20;

pub(crate) trait Query: Copy + Send + Sync + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// Puts queries of this kind into the form in which they are sent.
    const WRAP: fn(Addressed<Self>) -> Queries;

    /// This call may block.
    fn run(self, log: &Partition) -> Result<Self::Answer, ReplicaError>;
}

/// Each query comes with the topic id and the index of its partition.
pub(crate) type Addressed<Q> = Vec<(u128, i32, Q)>;

/// Nodes of different versions exchange these, so a new kind goes last.
#[derive(Serialize, Deserialize)]
pub(crate) enum Queries {
    State(Addressed<State>),
    Read(Addressed<Read>),
    FirstRecord(Addressed<FirstRecord>),
    FindTimestamp(Addressed<FindTimestamp>),
    OldestProducer(Addressed<OldestProducer>),
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum ReplicaError {
    #[error("the partition does not exist")]
    UnknownPartition,
    /// Another replica may be able to answer.
    #[error("no node that can answer for the partition is within reach")]
    Unavailable,
    #[error("{0}")]
    Storage(String),
}

impl From<ReadError> for ReplicaError {
    fn from(cause: ReadError) -> Self {
        match cause {
            // The partition may have moved to other nodes.
            ReadError::Deleted => Self::Unavailable,
            other => Self::Storage(other.to_string()),
        }
    }
}

impl From<BatchError> for ReplicaError {
    fn from(cause: BatchError) -> Self {
        Self::Storage(cause.to_string())
    }
}

/// Asks for a partition's offsets and size. It does not block.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct State {
    /// The answer says for how long this offset has been readable.
    pub position: Option<i64>,
}

/// This is what one replica of a partition holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LogState {
    #[serde(with = "view_form")]
    pub view: View,
    /// This is the size of the replica's segments.
    pub bytes: u64,
    pub(crate) readable_for: Option<Duration>,
    /// The last committed record came this long ago, if it came lately.
    pub(crate) quiet_for: Option<Duration>,
}

impl Query for State {
    type Answer = LogState;
    const WRAP: fn(Addressed<Self>) -> Queries = Queries::State;

    fn run(self, log: &Partition) -> Result<LogState, ReplicaError> {
        let view = log.view();
        let state = LogState {
            view,
            bytes: log.size_bytes(),
            readable_for: self.position.and_then(|it| log.readable_for(Offset(it))),
            quiet_for: log.readable_for(Offset(view.last_stable.0 - 1)),
        };
        if log.is_deleted() { Err(ReplicaError::Unavailable) } else { Ok(state) }
    }
}

/// What a read does with the records of aborted transactions.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Aborted {
    Skip,
    Include,
}

/// Asks for some batches below the last stable offset.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Read {
    from: i64,
    /// A replica does not answer until its last stable offset has got here.
    known_end: i64,
    aborted: Aborted,
    max_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Batches {
    /// This is later than the query's if the partition starts later.
    from: i64,
    last_stable: i64,
    /// These are the first offsets and the producers of the transactions to skip.
    aborted: Vec<(i64, i64)>,
    #[serde(with = "bytes_form")]
    bytes: Bytes,
}

impl Query for Read {
    type Answer = Batches;
    const WRAP: fn(Addressed<Self>) -> Queries = Queries::Read;

    fn run(self, log: &Partition) -> Result<Batches, ReplicaError> {
        let last_stable = log.view().last_stable.0;
        if last_stable < self.known_end || log.is_deleted() {
            return Err(ReplicaError::Unavailable);
        }
        let mut batches =
            Batches { from: self.from, last_stable, aborted: Vec::new(), bytes: Bytes::new() };
        let limit = ReadLimit { max_bytes: self.max_bytes.min(READ_BYTES), at_least_one: true };
        while batches.from < last_stable {
            let located = match log.locate_committed(Offset(batches.from), limit) {
                Err(ReadError::OffsetOutOfRange(view)) if batches.from < view.log_start.0 => {
                    batches.from = view.log_start.0;
                    continue;
                }
                located => located?,
            };
            let skipped = located.aborted.iter().filter(|_| self.aborted == Aborted::Skip);
            batches.aborted = skipped.map(|it| (it.first_offset.0, it.producer.0)).collect();
            batches.bytes = located.read().map_err(|it| ReplicaError::Storage(it.to_string()))?;
            break;
        }
        Ok(batches)
    }
}

pub(crate) type VisibleRecords<'a> = &'a mut dyn Iterator<Item = Result<Record, BatchError>>;

impl Read {
    /// A start outside the partition is moved into it.
    pub(crate) fn new(from: Offset, known_end: Offset, aborted: Aborted) -> Self {
        // Most callers want only the first record.
        Self { from: from.0, known_end: known_end.0, aborted, max_bytes: 1 }
    }

    /// Shows `visit` the records up to the present last stable offset, until it breaks. Each call of
    /// `fetch` may go to another replica, so the read survives a move of the partition.
    pub(crate) fn visit(
        self,
        fetch: impl FnMut(Self) -> Result<Batches, ReplicaError>,
        visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), ReplicaError> {
        self.visit_before(Offset(i64::MAX), fetch, visit)
    }

    /// Works like [`visit`](Self::visit), but also ends before the offset `end`.
    pub(crate) fn visit_before(
        self,
        end: Offset,
        fetch: impl FnMut(Self) -> Result<Batches, ReplicaError>,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), ReplicaError> {
        self.visit_batches(fetch, |batch, records| {
            for record in records {
                let record = record?;
                if record.offset >= end || visit(record).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            let is_last = batch.next_offset() >= end;
            Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    }

    /// Shows `visit` each batch, even a marker or an aborted one, with the records of it that the
    /// reader may see.
    pub(crate) fn visit_batches(
        mut self,
        mut fetch: impl FnMut(Self) -> Result<Batches, ReplicaError>,
        mut visit: impl FnMut(&Batch, VisibleRecords<'_>) -> Result<ControlFlow<()>, BatchError>,
    ) -> Result<(), ReplicaError> {
        let mut batches = fetch(self)?;
        (self.known_end, self.max_bytes) = (batches.last_stable, READ_BYTES);
        while !batches.bytes.is_empty() {
            let aborted = batches.aborted.iter().map(|it| (Offset(it.0), ProducerId(it.1)));
            let mut isolation = ReadCommittedFilter::new(aborted);
            for batch in split(batches.bytes) {
                let batch = batch?;
                if visit(&batch, &mut isolation.records(&batch, Offset(batches.from)))?.is_break() {
                    return Ok(());
                }
                self.from = batch.next_offset().0;
            }
            if self.from >= self.known_end {
                break;
            }
            batches = fetch(self)?;
        }
        Ok(())
    }
}

/// Asks for the first record that a read would show, without its data.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FirstRecord(pub Read);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FoundRecord {
    pub offset: i64,
    pub timestamp: i64,
    /// This is false if an open transaction keeps the record from `read_committed` readers.
    pub is_stable: bool,
}

impl Query for FirstRecord {
    type Answer = Option<FoundRecord>;
    const WRAP: fn(Addressed<Self>) -> Queries = Queries::FirstRecord;

    fn run(self, log: &Partition) -> Result<Self::Answer, ReplicaError> {
        let mut found = None;
        let first = |Record { offset, timestamp, .. }| {
            found = Some(FoundRecord { offset: offset.0, timestamp: timestamp.0, is_stable: true });
            ControlFlow::Break(())
        };
        self.0.visit(|read| read.run(log), first)?;
        Ok(found)
    }
}

/// Asks for the first record with this timestamp or a later one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FindTimestamp(pub i64);

impl Query for FindTimestamp {
    type Answer = Option<FoundRecord>;
    const WRAP: fn(Addressed<Self>) -> Queries = Queries::FindTimestamp;

    fn run(self, log: &Partition) -> Result<Self::Answer, ReplicaError> {
        Ok(log.find_timestamp(Timestamp(self.0))?.map(|it| FoundRecord {
            offset: it.offset.0,
            timestamp: it.timestamp.0,
            is_stable: it.offset < log.view().last_stable,
        }))
    }
}

/// Asks for the id of the producer whose open transaction began first.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OldestProducer;

impl Query for OldestProducer {
    type Answer = Option<i64>;
    const WRAP: fn(Addressed<Self>) -> Queries = Queries::OldestProducer;

    fn run(self, log: &Partition) -> Result<Self::Answer, ReplicaError> {
        let producers = log.active_producers();
        let open = producers.iter().filter_map(|it| Some((it.open_since?, it.id.0)));
        Ok(open.min().map(|(_, id)| id))
    }
}

/// A view travels without its positions, which mean nothing in another process.
mod view_form {
    use clattering_log::View;
    use clattering_records::Offset;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(view: &View, output: S) -> Result<S::Ok, S::Error> {
        [view.log_start.0, view.high_watermark.0, view.last_stable.0].serialize(output)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<View, D::Error> {
        let [log_start, high_watermark, last_stable] = <[i64; 3]>::deserialize(input)?.map(Offset);
        Ok(View { log_start, high_watermark, last_stable, end_position: 0, stable_position: 0 })
    }
}

mod bytes_form {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &Bytes, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_bytes(bytes)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Bytes, D::Error> {
        <&[u8]>::deserialize(input).map(Bytes::copy_from_slice)
    }
}
