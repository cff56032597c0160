//! Writes batches.

use crate::batch::header::{DELETE_HORIZON_BIT, TRANSACTIONAL_BIT};
use crate::{
    Batch, BatchHeader, Codec, Header, LeaderEpoch, Offset, Producer, Record, Timestamp,
    TimestampType,
};

/// Kafka defines no attribute of a record.
const ATTRIBUTES: [u8; 1] = [0];

/// Collects records into one batch, whose base offset is 0 until a log places it.
#[derive(Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    body: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        let header = BatchHeader {
            base_offset: Offset(0),
            body_bytes: 0,
            leader_epoch: LeaderEpoch::NONE,
            crc: 0,
            codec,
            flags: 0,
            last_offset_delta: -1,
            base_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
            producer: Producer::NONE,
            record_count: 0,
        };
        Self { header, body: Vec::new() }
    }

    #[must_use]
    pub fn producer(mut self, producer: Producer) -> Self {
        self.header.producer = producer;
        self
    }

    #[must_use]
    pub fn transactional(self) -> Self {
        self.with_flags(TRANSACTIONAL_BIT)
    }

    pub(crate) fn with_flags(mut self, flags: i16) -> Self {
        self.header.flags |= flags;
        self
    }

    pub fn push(&mut self, timestamp: Timestamp, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(timestamp, key, value, &[]);
    }

    pub fn push_with_headers(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) {
        if self.is_empty() {
            self.header.base_timestamp = timestamp;
        }
        self.header.max_timestamp = self.header.max_timestamp.max(timestamp);
        self.header.last_offset_delta += 1;
        self.encode(self.header.last_offset_delta.into(), timestamp, key, value, headers);
    }

    fn encode(
        &mut self,
        offset_delta: i64,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) {
        self.header.record_count += 1;
        let timestamp_delta = timestamp.0.wrapping_sub(self.header.base_timestamp.0);
        let pairs =
            headers.iter().map(|it| field_size(Some(&it.key)) + field_size(it.value.as_deref()));
        let numbers = [timestamp_delta, offset_delta, headers.len() as i64].map(varint_size);
        let size = ATTRIBUTES.len()
            + numbers.into_iter().chain(pairs).sum::<usize>()
            + field_size(key)
            + field_size(value);
        let body = &mut self.body;
        body.reserve(varint_size(size as i64) + size);
        put_varint(body, size as i64);
        body.extend(ATTRIBUTES);
        put_varint(body, timestamp_delta);
        put_varint(body, offset_delta);
        put_field(body, key);
        put_field(body, value);
        put_varint(body, headers.len() as i64);
        for header in headers {
            put_field(body, Some(&header.key));
            put_field(body, header.value.as_deref());
        }
    }

    /// Returns an upper bound on the bytes that a record with these parts adds to a batch.
    pub fn most_bytes(key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) -> usize {
        const FRAMING_BYTES: usize = 32;
        let pair = |key: Option<&[u8]>, value: Option<&[u8]>| {
            FRAMING_BYTES + key.into_iter().chain(value).map(<[u8]>::len).sum::<usize>()
        };
        pair(key, value)
            + headers.iter().map(|it| pair(Some(&it.key), it.value.as_deref())).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// Returns the size of the batch so far, before compression.
    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.body.len()
    }

    /// Compresses the records and computes the checksum. A partition refuses to append an empty
    /// batch.
    pub fn build(self) -> Batch {
        Batch::with_checksum(self.header, self.header.codec.compress(self.body).into())
    }
}

impl Batch {
    /// Makes a batch that has no records but spans `offsets` offsets, which takes a reader past them.
    pub fn empty(offsets: i32) -> Self {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.header.last_offset_delta = offsets - 1;
        builder.build()
    }
}

/// Rewrites a stored batch with some of its records. The result spans the same offsets and
/// sequence numbers, even if it is empty.
#[derive(Debug)]
pub struct BatchRewriter(BatchBuilder);

impl BatchRewriter {
    pub fn new(original: &BatchHeader, delete_horizon: Option<Timestamp>) -> Self {
        let flag = if delete_horizon.is_some() { DELETE_HORIZON_BIT } else { 0 };
        let header = BatchHeader {
            flags: original.flags & !DELETE_HORIZON_BIT | flag,
            base_timestamp: delete_horizon.unwrap_or(Timestamp::NONE),
            record_count: 0,
            ..*original
        };
        Self(BatchBuilder { header, body: Vec::new() })
    }

    /// Adds one of the original's records. Call it in their order.
    pub fn keep(&mut self, record: &Record) {
        let Record { offset, timestamp, key, value, headers } = record;
        let header = &mut self.0.header;
        let is_first = header.record_count == 0;
        if is_first && header.delete_horizon().is_none() {
            header.base_timestamp = *timestamp;
        }
        if header.timestamp_type() == TimestampType::CreateTime
            && (is_first || *timestamp > header.max_timestamp)
        {
            header.max_timestamp = *timestamp;
        }
        let offset_delta = offset.0.wrapping_sub(header.base_offset.0);
        self.0.encode(offset_delta, *timestamp, key.as_deref(), value.as_deref(), headers);
    }

    pub fn build(mut self) -> Batch {
        if self.0.is_empty() {
            self.0.header.codec = Codec::None;
        }
        self.0.build()
    }
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(varint_size(-1), |bytes| varint_size(bytes.len() as i64) + bytes.len())
}

fn varint_size(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)).cast_unsigned()
}

fn put_varint(out: &mut Vec<u8>, number: i64) {
    let mut zigzag = zigzag(number);
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
