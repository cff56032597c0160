//! The one parser of records.
//!
//! It walks a stream of uncompressed records and reports where their parts lie. It allocates
//! nothing, and refuses a record that would pass its byte limit before reading that record.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::error::decompression_error;
use crate::{BatchError, BatchHeader, Offset, Timestamp, TimestampType};

/// The most that a batch's 32-bit length field leaves for records.
pub(crate) const MAX_BODY_BYTES: usize = i32::MAX as usize - BatchHeader::SIZE;
pub(crate) const MAX_VARINT_BYTES: u32 = 5;
const MAX_VARLONG_BYTES: u32 = 10;

/// Says what is wrong with a record.
type Reason = &'static str;

const ENDED: Reason = "the batch ends before its last record does";

/// Positions in the uncompressed records.
pub(crate) type Span = Range<usize>;

/// A record's offset and timestamp, and where its key and value lie.
pub(crate) struct RecordLayout {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Span>,
    pub value: Option<Span>,
}

pub(crate) struct RecordParser<R> {
    header: BatchHeader,
    stream: Stream<R>,
    limit: usize,
    record_limit: usize,
    records_left: i32,
}

impl<R: BufRead> RecordParser<R> {
    pub fn new(header: BatchHeader, source: R, limit: usize) -> Self {
        let (stream, records_left) =
            (Stream { source, position: 0, failure: None }, header.record_count);
        Self { header, stream, limit, record_limit: usize::MAX, records_left }
    }

    /// Also refuses any one record that is longer than `record_limit`.
    pub fn with_record_limit(self, record_limit: usize) -> Self {
        Self { record_limit, ..self }
    }

    /// Reads one record, and gives `on_header` each header's key and value.
    #[inline(always)]
    pub fn next_record(
        &mut self,
        mut on_header: impl FnMut(Span, Option<Span>),
    ) -> Result<Option<RecordLayout>, BatchError> {
        let (start, bytes) =
            (self.stream.position, self.stream.source.fill_buf().map_err(decompression_error)?);
        if self.records_left <= 0 {
            return if bytes.is_empty() {
                Ok(None)
            } else {
                Err(BatchError::Record("bytes follow the batch's last record"))
            };
        }
        self.records_left -= 1;
        // Nearly every record lies whole in the buffer.
        let mut buffered = Buffered { bytes, start, used: 0 };
        if let Ok(length) = buffered.count("")
            && length <= self.record_limit.min(bytes.len() - buffered.used)
            && let end = buffered.position() + length
            && end <= self.limit
            && let Ok(layout) = buffered.record(&self.header, end, &mut on_header)
        {
            self.stream.advance(end - start);
            return Ok(Some(layout));
        }
        self.next_streamed(&mut on_header).map(Some)
    }

    /// Reads a record that is invalid, or that does not lie whole in the buffer.
    #[cold]
    fn next_streamed(
        &mut self,
        on_header: &mut dyn FnMut(Span, Option<Span>),
    ) -> Result<RecordLayout, BatchError> {
        let stream = &mut self.stream;
        let length =
            stream.count("its length is negative").map_err(|reason| stream.error(reason))?;
        if length > self.record_limit {
            return Err(BatchError::Record("it exceeds max.decompressed.message.bytes"));
        }
        let end = stream.position.saturating_add(length);
        if end > self.limit {
            return Err(BatchError::TooLarge(self.limit));
        }
        stream.record(&self.header, end, on_header).map_err(|reason| stream.error(reason))
    }
}

/// A source of uncompressed bytes. Its provided methods are the grammar of a record.
trait Source {
    fn position(&self) -> usize;
    fn byte(&mut self) -> Option<u8>;
    fn skip(&mut self, bytes: usize) -> Option<()>;

    /// Parses the fields that follow a record's length.
    #[inline(always)]
    fn record(
        &mut self,
        header: &BatchHeader,
        end: usize,
        mut on_header: impl FnMut(Span, Option<Span>),
    ) -> Result<RecordLayout, Reason> {
        let _attributes = self.byte().ok_or(ENDED)?;
        let timestamp_delta = self.varlong()?;
        let offset = header.base_offset + i64::from(self.varint()?);
        let key = self.field(end)?;
        let value = self.field(end)?;
        for _ in 0..self.count("its header count is negative")? {
            let key = self.field(end)?.ok_or("a header's key is null")?;
            on_header(key, self.field(end)?);
        }
        if self.position() != end {
            return Err("its fields do not add up to its length");
        }
        let timestamp = match header.timestamp_type() {
            // Clients let this sum wrap around, and they must see the same time that was checked
            // here.
            TimestampType::CreateTime => {
                Timestamp(header.base_timestamp.0.wrapping_add(timestamp_delta))
            }
            TimestampType::LogAppendTime => header.max_timestamp,
        };
        Ok(RecordLayout { offset, timestamp, key, value })
    }

    /// Skips a length-prefixed field. Any negative length means null.
    #[inline(always)]
    fn field(&mut self, record_end: usize) -> Result<Option<Span>, Reason> {
        let Ok(length) = usize::try_from(self.varint()?) else { return Ok(None) };
        let span = self.position()..self.position().saturating_add(length);
        if span.end > record_end {
            return Err("its fields run past its length");
        }
        self.skip(length).ok_or(ENDED)?;
        Ok(Some(span))
    }

    #[inline(always)]
    fn count(&mut self, if_negative: Reason) -> Result<usize, Reason> {
        usize::try_from(self.varint()?).map_err(|_| if_negative)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<i32, Reason> {
        let zigzag = self.unsigned(MAX_VARINT_BYTES)? as u32;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline(always)]
    fn varlong(&mut self) -> Result<i64, Reason> {
        let zigzag = self.unsigned(MAX_VARLONG_BYTES)?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline(always)]
    fn unsigned(&mut self, max_bytes: u32) -> Result<u64, Reason> {
        let mut number = 0;
        for index in 0..max_bytes {
            let byte = self.byte().ok_or(ENDED)?;
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err("a varint is too long")
    }
}

/// What a stream has in its buffer, from position `start` on.
struct Buffered<'a> {
    bytes: &'a [u8],
    start: usize,
    used: usize,
}

impl Source for Buffered<'_> {
    #[inline(always)]
    fn position(&self) -> usize {
        self.start + self.used
    }

    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.used)?;
        self.used += 1;
        Some(byte)
    }

    #[inline(always)]
    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.used += bytes;
        (self.used <= self.bytes.len()).then_some(())
    }
}

struct Stream<R> {
    source: R,
    position: usize,
    /// The error that ended the stream early, if one did.
    failure: Option<io::Error>,
}

impl<R: BufRead> Stream<R> {
    fn buffer(&mut self) -> Option<&[u8]> {
        self.source
            .fill_buf()
            .map_err(|cause| self.failure = Some(cause))
            .ok()
            .filter(|it| !it.is_empty())
    }

    fn advance(&mut self, bytes: usize) {
        self.source.consume(bytes);
        self.position += bytes;
    }

    fn error(&mut self, reason: Reason) -> BatchError {
        self.failure.take().map_or(BatchError::Record(reason), decompression_error)
    }
}

impl<R: BufRead> Source for Stream<R> {
    fn position(&self) -> usize {
        self.position
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = self.buffer()?[0];
        self.advance(1);
        Some(byte)
    }

    fn skip(&mut self, mut bytes: usize) -> Option<()> {
        while bytes > 0 {
            let step = self.buffer()?.len().min(bytes);
            self.advance(step);
            bytes -= step;
        }
        Some(())
    }
}
