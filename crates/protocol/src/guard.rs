//! Decoding that a false count cannot abort.
//!
//! `kafka-protocol` reserves room for an array as soon as it has read the count. It only checks that
//! each item could have one byte, and an item takes up to a few hundred bytes in memory. So a large
//! message is first decoded through [`Guard`], under which no count exceeds the bytes that are left
//! by more than one. That pass succeeds only if every count was true, and its result, whose numbers
//! may have been lowered, is thrown away.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::{DecodeError, lossy_utf8};

/// A varint up to this value always passes, because it may be a tag and not a count.
const SMALL_VARINT: u64 = 16_384;

/// Bounds the items of a message, and with them the items of its response.
const MAX_FIELDS: usize = 1 << 20;

/// A false count in a message of up to this size reserves about a megabyte at most, for an instant.
const MAX_UNGUARDED_BYTES: usize = 2048;

/// Decodes one message from untrusted bytes. Bytes after its end are ignored, as in Kafka.
pub fn decode<M: Decodable>(bytes: &Bytes, version: i16) -> Result<M, DecodeError> {
    if bytes.len() <= MAX_UNGUARDED_BYTES {
        return decode_checked(bytes, version);
    }
    let guard = || Guard { bytes: bytes.clone(), varint: 0, varint_bits: 0, fields: 0 };
    lossy_utf8::decode::<M, _>(guard, version).map_err(|(cause, guard)| {
        if guard.fields > MAX_FIELDS { DecodeError::TooManyParts } else { cause }
    })?;
    decode_checked(bytes, version)
}

/// Decodes a message whose counts are known to be true, or to be too small to matter.
pub(crate) fn decode_checked<M: Decodable>(bytes: &Bytes, version: i16) -> Result<M, DecodeError> {
    lossy_utf8::decode(|| bytes.clone(), version).map_err(|(cause, _)| cause)
}

struct Guard {
    bytes: Bytes,
    /// The value of the current run of single bytes, read as a varint.
    varint: u64,
    varint_bits: u32,
    fields: usize,
}

impl Guard {
    /// The limit is one more than any true count. If it were exactly the bytes that are left, a
    /// false count could succeed.
    fn count_limit(&self) -> u64 {
        self.bytes.len() as u64 + 1
    }
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        if self.fields > MAX_FIELDS { 0 } else { self.bytes.remaining() }
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.varint = 0;
        self.varint_bits = 0;
        self.fields += 1;
        self.bytes.advance(count);
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let mut value = [0; 4];
        self.try_copy_to_slice(&mut value)?;
        Ok(i32::from_be_bytes(value).min(i32::try_from(self.count_limit()).unwrap_or(i32::MAX)))
    }

    /// Booleans are also read by this method, so it never rewrites a byte. A boolean that precedes
    /// a varint can only make the varint look larger.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        if !self.has_remaining() {
            return Err(TryGetError { requested: 1, available: 0 });
        }
        let byte = self.bytes.try_get_u8()?;
        self.varint |= u64::from(byte & 0x7f) << self.varint_bits.min(56);
        self.varint_bits = self.varint_bits.saturating_add(7);
        if self.varint > SMALL_VARINT.max(self.count_limit()) {
            let requested = usize::try_from(self.varint).unwrap_or(usize::MAX);
            return Err(TryGetError { requested, available: self.bytes.len() });
        }
        if byte < 0x80 {
            self.advance(0);
        }
        Ok(byte)
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.advance(0);
        self.bytes.split_to(size)
    }
}
