//! One partition's part in a fetch.

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{Extent, Partition, ReadError, ReadLimit, View, Watch};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::FetchRequest;
use clattering_protocol::messages::fetch_request::FetchPartition;
use clattering_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, LeaderIdAndEpoch, PartitionData,
};
use clattering_records::{LeaderEpoch, Offset};
use tokio::sync::Notify;

use super::is_from_a_replica;
use super::rack::ConsumerRack;
use crate::handlers::records::{READ_COMMITTED, READ_UNCOMMITTED};
use crate::services::groups::ReadPositions;
use crate::storage::{HostedPartition, HostedTopic, read_error_code};

/// Smaller records cost less to copy than to send by themselves.
const MIN_EXTENT_BYTES: usize = 32 << 10;

pub(super) enum Source {
    Log(Reader),
    /// The answer needs no read, and ends the fetch's wait.
    Decided(Box<PartitionData>),
}

pub(super) struct Reader {
    log: Arc<Partition>,
    offset: Offset,
    max_bytes: usize,
    read_committed: bool,
    is_provisional: bool,
}

/// This is the result of reading one partition.
#[derive(Clone)]
pub(super) struct Read {
    pub data: PartitionData,
    /// This has the records if they are still in their file, and not in `data`.
    pub extent: Option<Extent>,
    /// This is the size of the records in bytes.
    pub size: usize,
    /// The read began at this position in the log. It is `None` if the client must be answered at once.
    position: Option<u64>,
    /// This is true if the log had nothing to show from that position on.
    pub is_at_the_end: bool,
    /// This is true if the next fetch may have to go to another replica, even if the log and the
    /// metadata stay as they are.
    pub is_provisional: bool,
}

impl Source {
    pub(super) fn new(
        topic: Result<&HostedTopic, ErrorCode>,
        request: &FetchRequest,
        asked: &FetchPartition,
        version: i16,
        rack: Option<&ConsumerRack<'_>>,
    ) -> Self {
        // What Kafka refuses before it gets to the log has an empty list here, not a null.
        let unknown = |error| failure(error).with_aborted_transactions(Some(Vec::new()));
        let mut decided = match topic.and_then(|topic| topic.partition(asked.partition)) {
            _ if !matches!(request.isolation_level, READ_UNCOMMITTED | READ_COMMITTED) => {
                unknown(ErrorCode::UnknownServerError)
            }
            Err(error @ ErrorCode::NotLeaderOrFollower) => failure(error),
            Err(error) => unknown(error),
            Ok(partition) => match Self::checked(partition, request, asked, rack) {
                Ok(source) => return source,
                Err(error) => failure(error),
            },
        };
        // From version 16 on, these errors name the current leader (KIP-951).
        let error = ErrorCode::try_from_code(decided.error_code);
        if version >= 16
            && matches!(error, Some(ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch))
            && let Ok(leadership) = topic.and_then(|topic| topic.leadership(asked.partition))
            && let Some(leader) = leadership.leader
        {
            let leader = LeaderIdAndEpoch::default().with_leader_id(leader.into());
            decided.current_leader = leader.with_leader_epoch(leadership.epoch.0);
        }
        Self::Decided(Box::new(decided))
    }

    fn checked(
        partition: &HostedPartition,
        request: &FetchRequest,
        asked: &FetchPartition,
        rack: Option<&ConsumerRack<'_>>,
    ) -> Result<Self, ErrorCode> {
        // Only here does Kafka take every negative epoch for none.
        let epoch = LeaderEpoch(asked.current_leader_epoch).max(LeaderEpoch::NONE);
        let is_follower = match partition.check_leader(epoch) {
            Err(ErrorCode::NotLeaderOrFollower)
                if rack.is_some_and(|it| it.is_served_by_follower(partition)) =>
            {
                true
            }
            checked => checked.map(|()| false)?,
        };
        if is_from_a_replica(request) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        let offset = Offset(asked.fetch_offset);
        // Only the leader knows whether that offset exists.
        if is_follower && offset > partition.log.view().high_watermark {
            return Err(ErrorCode::OffsetNotAvailable);
        }
        if let Some(replica) = rack.and_then(|it| it.preferred_replica(partition, offset)) {
            let data = watermarks(partition.log.view()).with_preferred_read_replica(replica.into());
            return Ok(Self::Decided(Box::new(data)));
        }
        let last_fetched = LeaderEpoch(asked.last_fetched_epoch);
        if last_fetched > LeaderEpoch::NONE {
            let (epoch, end) =
                partition.epoch_end(last_fetched).ok_or(ErrorCode::OffsetOutOfRange)?;
            if epoch < last_fetched || end < offset {
                let diverging =
                    EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0);
                let data = watermarks(partition.log.view()).with_diverging_epoch(diverging);
                return Ok(Self::Decided(Box::new(data)));
            }
        }
        Ok(Self::Log(Reader {
            log: partition.log.clone(),
            offset,
            max_bytes: usize::try_from(request.max_bytes)
                .and(usize::try_from(asked.partition_max_bytes))
                .map_err(|_| ErrorCode::UnknownServerError)?,
            read_committed: request.isolation_level == READ_COMMITTED,
            is_provisional: is_follower || rack.is_some_and(|it| it.awaits_node),
        }))
    }

    /// Returns the result, unless there are records to read.
    pub(super) fn read_without_disk(&self) -> Option<Read> {
        let reader = match self {
            Self::Log(reader) => reader,
            Self::Decided(data) => return Some(Read::decided(PartitionData::clone(data))),
        };
        let view = reader.log.view();
        let visible = reader.visible(view);
        ((visible.high_watermark..=view.high_watermark).contains(&reader.offset)
            && !reader.log.is_deleted())
        .then(|| reader.found(view, visible.end_position, Bytes::new(), Vec::new()))
    }

    pub(super) fn needs_the_disk(&self) -> bool {
        matches!(self, Self::Log(reader) if reader.offset < reader.visible(reader.log.view()).high_watermark)
    }

    pub(super) fn is_probably_cached(&self) -> bool {
        matches!(self, Self::Log(reader) if reader.log.is_probably_cached(reader.offset))
    }

    pub(super) fn has_changed_since(&self, earlier: &Read) -> bool {
        matches!(self, Self::Log(reader) if !earlier.is_current(&reader.log))
    }

    /// Reads the partition, and blocks. With `at_least_one`, the first batch comes even if it is over
    /// the limits (KIP-74). Fails with the size of the records if `reserve` refuses them.
    pub(super) fn read(
        &self,
        room: usize,
        at_least_one: bool,
        sends_files: bool,
        reserve: impl Fn(usize) -> bool,
    ) -> Result<Read, usize> {
        match (self.read_without_disk(), self) {
            (None, Self::Log(reader)) => reader
                .read(room, at_least_one, sends_files, reserve)
                .unwrap_or_else(|error| Ok(Read::decided(failure(read_error_code(error))))),
            (read, _) => read.ok_or(0),
        }
    }

    /// Reads only the watermarks. This call blocks.
    pub(super) fn read_nothing(&self) -> Read {
        self.read(0, false, false, |_| true).expect("nothing is refused")
    }

    /// Returns how many bytes a second read would count towards `min_bytes`, or `None` if the fetch
    /// must not wait.
    pub(super) fn available(&self, earlier: &Read) -> Option<u64> {
        let Self::Log(reader) = self else { return None };
        let limit = reader.max_bytes.max(earlier.size).max(1) as u64;
        Some(self.unread(earlier)?.min(limit))
    }

    /// Returns the bytes that the log has now from where an earlier read began.
    fn unread(&self, earlier: &Read) -> Option<u64> {
        let Self::Log(reader) = self else { return None };
        let stored =
            reader.visible(reader.log.view()).end_position.saturating_sub(earlier.position?);
        (!reader.log.is_deleted()).then_some(stored)
    }

    pub(super) fn note_sent(&self, positions: &ReadPositions) {
        if let Self::Log(reader) = self {
            positions.note_sent(reader.log.id(), reader.offset);
        }
    }

    pub(super) fn watch(&self, waker: &Arc<Notify>) -> Option<Watch> {
        let Self::Log(reader) = self else { return None };
        Some(reader.log.watch(waker))
    }
}

impl Reader {
    fn visible(&self, view: View) -> View {
        if self.read_committed { view.committed() } else { view }
    }

    fn read(
        &self,
        room: usize,
        at_least_one: bool,
        sends_files: bool,
        reserve: impl Fn(usize) -> bool,
    ) -> Result<Result<Read, usize>, ReadError> {
        let limit = ReadLimit { max_bytes: self.max_bytes.min(room), at_least_one };
        let locate =
            if self.read_committed { Partition::locate_committed } else { Partition::locate };
        let located = locate(&self.log, self.offset, limit)?.cut_at_the_limit();
        if !reserve(located.size()) {
            return Ok(Err(located.size()));
        }
        let aborted = located.aborted.iter().map(|aborted| {
            AbortedTransaction::default()
                .with_producer_id(aborted.producer.0.into())
                .with_first_offset(aborted.first_offset.0)
        });
        let extent = (sends_files && located.size() >= MIN_EXTENT_BYTES)
            .then(|| self.log.extent(&located))
            .flatten();
        let records = if extent.is_some() { Bytes::new() } else { located.read()? };
        let mut read = self.found(located.view, located.position, records, aborted.collect());
        (read.extent, read.size) = (extent, located.size());
        // Kafka gives no list where it has held back a first batch that does not fit.
        if read.size == 0 && !read.is_at_the_end && limit.max_bytes > 0 {
            read.data.aborted_transactions = None;
        }
        Ok(Ok(read))
    }

    fn found(
        &self,
        view: View,
        position: u64,
        records: Bytes,
        aborted: Vec<AbortedTransaction>,
    ) -> Read {
        let is_at_the_end = position == self.visible(view).end_position;
        let aborted = self.read_committed.then_some(aborted);
        let size = records.len();
        let data = watermarks(view).with_records(Some(records)).with_aborted_transactions(aborted);
        Read {
            data,
            extent: None,
            size,
            position: Some(position),
            is_at_the_end,
            is_provisional: self.is_provisional,
        }
    }
}

impl Read {
    fn decided(data: PartitionData) -> Self {
        Self {
            data,
            extent: None,
            size: 0,
            position: None,
            is_at_the_end: false,
            is_provisional: false,
        }
    }

    /// Says whether the result is an error, names another replica, or tells the client that its log
    /// has diverged.
    pub(super) fn is_decided(&self) -> bool {
        self.position.is_none()
    }

    pub(super) fn is_current(&self, log: &Partition) -> bool {
        let View { high_watermark, last_stable, log_start, .. } = log.view();
        let data = &self.data;
        [high_watermark.0, last_stable.0, log_start.0]
            == [data.high_watermark, data.last_stable_offset, data.log_start_offset]
            && !log.is_deleted()
    }

    pub(super) fn drop_records(&mut self) {
        (self.data.records, self.extent) = (None, None);
    }
}

/// Records are empty and never null, which librdkafka cannot read.
fn nothing() -> PartitionData {
    PartitionData::default().with_records(Some(Bytes::new())).with_aborted_transactions(None)
}

fn watermarks(view: View) -> PartitionData {
    nothing()
        .with_high_watermark(view.high_watermark.0)
        .with_last_stable_offset(view.last_stable.0)
        .with_log_start_offset(view.log_start.0)
}

fn failure(error: ErrorCode) -> PartitionData {
    nothing().with_error_code(error.code()).with_high_watermark(-1)
}
