//! One whole batch.
//!
//! The header is held apart from the records, so that it can change while they stay a slice of
//! the buffer that they arrived in. A `Batch`'s checksum is always right.

pub(crate) mod builder;
pub(crate) mod header;
pub(crate) mod marker;
pub(crate) mod record;
pub(crate) mod record_parser;

use std::ops::Deref;

use bytes::{Buf, Bytes};

use crate::batch::header::LOG_APPEND_TIME_BIT;
use crate::batch::record_parser::{MAX_BODY_BYTES, RecordParser};
use crate::{BatchError, BatchHeader, LeaderEpoch, Offset, Records, Timestamp, TimestampType};

/// A record batch. It dereferences to its [`BatchHeader`], and is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    header: BatchHeader,
    body: Bytes,
}

impl Batch {
    /// Reads the batch at the start of `bytes` and verifies its checksum.
    pub fn parse(bytes: &Bytes) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        if bytes.len() < header.size() {
            return Err(BatchError::Truncated);
        }
        let body = bytes.slice(BatchHeader::SIZE..header.size());
        let computed = header.checksum(&body);
        if computed != header.crc {
            return Err(BatchError::Checksum { stored: header.crc, computed });
        }
        Ok(Self { header, body })
    }

    pub(crate) fn with_checksum(mut header: BatchHeader, body: Bytes) -> Self {
        header.body_bytes = body.len();
        header.crc = header.checksum(&body);
        Self { header, body }
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// Returns the records as they are stored, which may be compressed.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Copies the header and the records into one buffer.
    pub fn to_bytes(&self) -> Bytes {
        [&self.header.encode()[..], &self.body].concat().into()
    }

    /// Gives the batch its place in a log.
    #[must_use]
    pub fn placed(mut self, base_offset: Offset, leader_epoch: LeaderEpoch) -> Self {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
        self
    }

    pub(crate) fn with_timestamp(self, kind: TimestampType, max_timestamp: Timestamp) -> Self {
        let flags = match kind {
            TimestampType::CreateTime => self.flags & !LOG_APPEND_TIME_BIT,
            TimestampType::LogAppendTime => self.flags | LOG_APPEND_TIME_BIT,
        };
        let header = BatchHeader { flags, max_timestamp, ..self.header };
        if header == self.header { self } else { Self::with_checksum(header, self.body) }
    }

    /// Returns the records in order. A compressed batch is decompressed whole. An error is the last
    /// item.
    pub fn records(&self) -> Records {
        Records::new(self.header, self.codec.decompress(&self.body, MAX_BODY_BYTES))
    }

    /// Returns the offset and time of the first record from `from` on that is no older than
    /// `target`.
    pub fn find_timestamp(
        &self,
        target: Timestamp,
        from: Offset,
    ) -> Result<Option<(Offset, Timestamp)>, BatchError> {
        let source = self.codec.reader(&self.body, MAX_BODY_BYTES)?;
        let mut parser = RecordParser::new(self.header, source, MAX_BODY_BYTES);
        while let Some(record) = parser.next_record(|_, _| ())? {
            if record.timestamp >= target && record.offset >= from {
                return Ok(Some((record.offset, record.timestamp)));
            }
        }
        Ok(None)
    }
}

impl Deref for Batch {
    type Target = BatchHeader;

    fn deref(&self) -> &BatchHeader {
        &self.header
    }
}

/// Returns the batches that lie end to end in `bytes`. An error is the last item.
pub fn split(mut bytes: Bytes) -> impl Iterator<Item = Result<Batch, BatchError>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let batch = Batch::parse(&bytes);
        bytes.advance(batch.as_ref().map_or(bytes.len(), |batch| batch.size()));
        Some(batch)
    })
}
