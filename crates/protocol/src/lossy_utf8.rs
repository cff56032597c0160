//! Decodes strings that are not UTF-8 with replacement characters, as Kafka does.
//!
//! `kafka-protocol` fails on such a string. So the message is decoded again for each one, with the
//! invalid bytes of that string replaced.

use std::ops::Range;
use std::str::Utf8Error;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::DecodeError;

/// Bounds the bytes that all the repeated passes over one message read.
const MAX_REREAD_BYTES: usize = 16 << 20;

/// Decodes from the buffers that `fresh` makes. An error comes with the buffer in which decoding
/// stopped.
pub(crate) fn decode<M: Decodable, B: ByteBuf>(
    fresh: impl Fn() -> B,
    version: i16,
) -> Result<M, (DecodeError, B)> {
    let mut invalid = Vec::new();
    loop {
        let mut buffer = LossyUtf8 { inner: fresh(), invalid: &invalid, slices: 0 };
        let size = buffer.remaining();
        match M::decode(&mut buffer, version) {
            Ok(message) => return Ok(message),
            Err(cause) if cause.is::<Utf8Error>() && invalid.len() * size < MAX_REREAD_BYTES => {
                invalid.push(buffer.slices);
            }
            Err(cause) => {
                return Err((
                    DecodeError::Malformed(cause.to_string().trim_end().to_owned()),
                    buffer.inner,
                ));
            }
        }
    }
}

struct LossyUtf8<'a, B> {
    inner: B,
    /// The invalid strings that are still ahead, by their position among all strings and byte
    /// fields.
    invalid: &'a [usize],
    slices: usize,
}

impl<B: ByteBuf> Buf for LossyUtf8<'_, B> {
    fn remaining(&self) -> usize {
        self.inner.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.inner.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.inner.advance(count);
    }

    /// The guard overrides this method and the next, so both must be forwarded.
    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.inner.try_get_i32()
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        self.inner.try_get_u8()
    }
}

impl<B: ByteBuf> ByteBuf for LossyUtf8<'_, B> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.inner.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.slices += 1;
        let bytes = self.inner.get_bytes(size);
        let Some(later) = self.invalid.strip_prefix(&[self.slices]) else { return bytes };
        self.invalid = later;
        String::from_utf8_lossy(&bytes).into_owned().into()
    }
}
