//! The one parser of records.
//!
//! It walks a stream of uncompressed records and reports where their parts lie. It allocates
//! nothing, and refuses a record that would pass its byte limit before reading that record.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::{BatchError, BatchHeader, Offset, Timestamp, TimestampType};

/// The most that a batch's 32-bit length field leaves for records.
pub(crate) const MAX_BODY_BYTES: usize = i32::MAX as usize - BatchHeader::SIZE;
pub(crate) const MAX_VARINT_BYTES: u32 = 5;
const MAX_VARLONG_BYTES: u32 = 10;

const OVERRUN: BatchError = BatchError::Record("its fields run past its length");
const ENDED: BatchError = BatchError::Record("the batch ends before its last record does");

/// Positions in the uncompressed records.
pub(crate) type Span = Range<usize>;

/// A record without its bytes.
pub(crate) struct Outline {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Span>,
    pub value: Option<Span>,
}

pub(crate) struct Scanner<R> {
    header: BatchHeader,
    source: R,
    position: usize,
    limit: usize,
    record_limit: usize,
    records_left: i32,
}

impl<R: BufRead> Scanner<R> {
    pub fn new(header: BatchHeader, source: R, limit: usize) -> Self {
        let records_left = header.record_count;
        Self { header, source, position: 0, limit, record_limit: usize::MAX, records_left }
    }

    /// Also refuses any one record that is longer than `record_limit`.
    pub fn limiting_records(self, record_limit: usize) -> Self {
        Self { record_limit, ..self }
    }

    /// Reads one record, and gives `on_header` each header's key and value.
    pub fn next_record(
        &mut self,
        mut on_header: impl FnMut(Span, Option<Span>),
    ) -> Result<Option<Outline>, BatchError> {
        if self.records_left <= 0 {
            return self.expect_end().map(|()| None);
        }
        self.records_left -= 1;
        let length = self.count("its length is negative")?;
        if length > self.record_limit {
            return Err(BatchError::Record("it exceeds max.decompressed.message.bytes"));
        }
        let end = self.position.saturating_add(length);
        if end > self.limit {
            return Err(BatchError::TooLarge(self.limit));
        }
        let _attributes = self.byte()?;
        let timestamp_delta = self.varlong()?;
        let offset = self.header.base_offset + i64::from(self.varint()?);
        let key = self.field(end)?;
        let value = self.field(end)?;
        for _ in 0..self.count("its header count is negative")? {
            let key = self.field(end)?.ok_or(BatchError::Record("a header's key is null"))?;
            on_header(key, self.field(end)?);
        }
        if self.position != end {
            return Err(BatchError::Record("its fields do not add up to its length"));
        }
        Ok(Some(Outline { offset, timestamp: self.timestamp(timestamp_delta), key, value }))
    }

    fn timestamp(&self, delta: i64) -> Timestamp {
        match self.header.timestamp_type() {
            // Clients wrap, and must see the time that was checked here.
            TimestampType::CreateTime => {
                Timestamp(self.header.base_timestamp.0.wrapping_add(delta))
            }
            TimestampType::LogAppendTime => self.header.max_timestamp,
        }
    }

    fn expect_end(&mut self) -> Result<(), BatchError> {
        match self.source.fill_buf().map_err(stream_fault)? {
            [] => Ok(()),
            _ => Err(BatchError::Record("bytes follow the batch's last record")),
        }
    }

    /// Skips a length-prefixed field. Any negative length means null.
    fn field(&mut self, record_end: usize) -> Result<Option<Span>, BatchError> {
        let Ok(length) = usize::try_from(self.varint()?) else { return Ok(None) };
        let span = self.position..self.position.saturating_add(length);
        if span.end > record_end {
            return Err(OVERRUN);
        }
        while self.position < span.end {
            let available = self.source.fill_buf().map_err(stream_fault)?.len();
            if available == 0 {
                return Err(ENDED);
            }
            self.advance(available.min(span.end - self.position));
        }
        Ok(Some(span))
    }

    fn count(&mut self, if_negative: &'static str) -> Result<usize, BatchError> {
        usize::try_from(self.varint()?).map_err(|_| BatchError::Record(if_negative))
    }

    fn varint(&mut self) -> Result<i32, BatchError> {
        let zigzag = self.unsigned(MAX_VARINT_BYTES)? as u32;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn varlong(&mut self) -> Result<i64, BatchError> {
        let zigzag = self.unsigned(MAX_VARLONG_BYTES)?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn unsigned(&mut self, max_bytes: u32) -> Result<u64, BatchError> {
        let mut number = 0;
        for index in 0..max_bytes {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(BatchError::Record("a varint is too long"))
    }

    fn byte(&mut self) -> Result<u8, BatchError> {
        let Some(&byte) = self.source.fill_buf().map_err(stream_fault)?.first() else {
            return Err(ENDED);
        };
        self.advance(1);
        Ok(byte)
    }

    fn advance(&mut self, bytes: usize) {
        self.source.consume(bytes);
        self.position += bytes;
    }
}

/// Recovers the fault that a decompressor wrapped, or else blames decompression.
pub(crate) fn stream_fault(error: io::Error) -> BatchError {
    error.downcast().unwrap_or_else(BatchError::Decompression)
}
