//! Writes batches.

use crate::header::TRANSACTIONAL_BIT;
use crate::{Batch, BatchHeader, Codec, Header, LeaderEpoch, Offset, Producer, Timestamp};

/// Collects records into one batch, whose base offset is 0 until a log places it.
#[derive(Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    body: Vec<u8>,
    /// The record being encoded, whose length must precede it.
    scratch: Vec<u8>,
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
        Self { header, body: Vec::new(), scratch: Vec::new() }
    }

    #[must_use]
    pub fn producer(mut self, producer: Producer) -> Self {
        self.header.producer = producer;
        self
    }

    #[must_use]
    pub fn transactional(self) -> Self {
        self.flagged(TRANSACTIONAL_BIT)
    }

    pub(crate) fn flagged(mut self, flags: i16) -> Self {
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
        self.header.record_count += 1;

        let record = &mut self.scratch;
        record.push(0);
        put_varint(record, timestamp.0.wrapping_sub(self.header.base_timestamp.0));
        put_varint(record, self.header.last_offset_delta.into());
        put_field(record, key);
        put_field(record, value);
        put_varint(record, headers.len() as i64);
        for header in headers {
            put_field(record, Some(&header.key));
            put_field(record, header.value.as_deref());
        }
        put_varint(&mut self.body, record.len() as i64);
        self.body.append(record);
    }

    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// The size of the batch so far, before compression.
    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.body.len()
    }

    /// Compresses the records and computes the checksum. No log accepts an empty batch.
    pub fn build(self) -> Batch {
        Batch::seal(self.header, self.header.codec.compress(self.body).into())
    }
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_varint(out: &mut Vec<u8>, number: i64) {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
