//! Reads one partition for a fetch, and acquires its records.
//!
//! The read covers only as many records as the fetch can acquire, and the reply has only the batches
//! from the first acquired record to the last.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use clattering_coordinator::{AcquireRequest, AcquiredRange, LogBatch, ShareKey};
use clattering_log::{AbortedTransaction, Extent, LocatedBatches, Partition, ReadError, ReadLimit};
use clattering_metadata::ShareGroupSettings;
use clattering_records::{BatchHeader, Offset};

use crate::services::memory_budget::Account;
use crate::services::share_partitions::{SessionEpoch, ShareState};

/// Smaller records cost less to copy than to send by themselves.
const MIN_EXTENT_BYTES: usize = 32 << 10;
/// If the batches between the acquired ones take more than this, they are left out of the reply.
const MAX_UNWANTED_BYTES: usize = 64 << 10;
/// Records are in memory twice while their reply is encoded.
pub(super) const COPIES: usize = 2;

/// These are the records that a fetch has acquired in one partition.
#[derive(Default)]
pub(super) struct Records {
    pub acquired: Vec<AcquiredRange>,
    pub bytes: Bytes,
    /// This has the batches if they are still in their file, and not in `bytes`.
    pub extent: Option<Extent>,
}

pub(super) enum Found {
    Records(Records),
    /// The log has no batch that fits.
    Nothing,
    /// Other fetches took the records, or they were aborted or deleted. The next ones may be there.
    Gone,
    /// The memory budget lacks this many bytes.
    NoMemory(usize),
}

pub(super) struct Read {
    pub log: Arc<Partition>,
    pub state: ShareState,
    pub key: ShareKey,
    pub settings: Arc<ShareGroupSettings>,
    pub session: SessionEpoch,
    pub request: AcquireRequest,
    pub offsets: Range<Offset>,
    pub limit: ReadLimit,
    pub account: Arc<Account>,
    pub sends_files: bool,
}

impl Read {
    /// This call blocks.
    pub(super) fn run(self) -> Result<Found, ReadError> {
        let Self { log, key, settings, request, offsets, .. } = &self;
        let (located, headers) =
            match log.locate_offsets(offsets.clone(), self.limit, settings.read_committed) {
                Err(ReadError::OffsetOutOfRange(_)) => return Ok(Found::Gone),
                located => located?,
            };
        if headers.is_empty() {
            return Ok(Found::Nothing);
        }
        if !self.account.try_reserve(COPIES * located.size()) {
            return Ok(Found::NoMemory(COPIES * located.size()));
        }
        let batches = Vec::from_iter(headers.iter().map(|header| LogBatch {
            offsets: header.base_offset()..header.next_offset(),
            is_aborted: is_aborted(header, &located.aborted),
        }));
        // A session ends before its records are taken back, so none can be acquired after that.
        let acquired = self.state.operate(|inner, now| match self.session.is_current() {
            true => inner.acquire(now, settings, key, request, (offsets.start, &batches)),
            false => Vec::new(),
        });
        match acquired.unwrap_or_default() {
            acquired if acquired.is_empty() => Ok(Found::Gone),
            acquired => self.records(located, &headers, acquired).map(Found::Records),
        }
    }

    fn records(
        &self,
        mut located: LocatedBatches,
        headers: &[BatchHeader],
        acquired: Vec<AcquiredRange>,
    ) -> Result<Records, ReadError> {
        let wanted = positions_of(headers, &acquired);
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else {
            return Ok(Records { acquired, ..Records::default() });
        };
        let (start, size) = (first.start, wanted.iter().map(Range::len).sum::<usize>());
        located.keep(start..last.end);
        if located.size() - size > MAX_UNWANTED_BYTES {
            let (all, mut bytes) = (located.read()?, BytesMut::with_capacity(size));
            wanted
                .iter()
                .for_each(|it| bytes.extend_from_slice(&all[it.start - start..it.end - start]));
            return Ok(Records { acquired, bytes: bytes.freeze(), extent: None });
        }
        let is_large = self.sends_files && located.size() >= MIN_EXTENT_BYTES;
        let extent = is_large.then(|| self.log.extent(&located)).flatten();
        let bytes = if extent.is_some() { Bytes::new() } else { located.read()? };
        Ok(Records { acquired, bytes, extent })
    }
}

impl Records {
    pub(super) fn count(&self) -> i64 {
        self.acquired.iter().map(|it| it.last_offset - it.first_offset + 1).sum()
    }

    pub(super) fn size(&self) -> usize {
        self.extent.as_ref().map_or(self.bytes.len(), Extent::size)
    }
}

/// Returns where the batches lie that answer for the acquired offsets. The offsets in a gap that
/// compaction has left count towards the batch before it.
fn positions_of(headers: &[BatchHeader], acquired: &[AcquiredRange]) -> Vec<Range<usize>> {
    let (mut wanted, mut position) = (Vec::new(), 0);
    for (index, header) in headers.iter().enumerate() {
        let end = headers.get(index + 1).map_or(header.next_offset(), BatchHeader::base_offset);
        let next = acquired.partition_point(|it| it.last_offset < header.base_offset().0);
        if acquired.get(next).is_some_and(|it| it.first_offset < end.0) {
            wanted.push(position..position + header.size());
        }
        position += header.size();
    }
    wanted
}

/// A transaction's marker is not part of it. As in Kafka, a member acquires it, and reports a gap.
fn is_aborted(header: &BatchHeader, aborted: &[AbortedTransaction]) -> bool {
    let producer = header.producer().filter(|_| header.is_transactional() && !header.is_control());
    producer.is_some_and(|producer| {
        let holds = |it: &AbortedTransaction| {
            (it.first_offset..it.marker_offset).contains(&header.last_offset())
        };
        aborted.iter().any(|it| it.producer == producer.id && holds(it))
    })
}
