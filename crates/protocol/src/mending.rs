//! Strings that are not UTF-8, which Kafka reads with replacement characters.
//!
//! `kafka-protocol` fails on them. So a message is decoded again for each, with that one mended.

use std::ops::Range;
use std::str::Utf8Error;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::DecodeError;

/// Bounds the bytes that one message's further passes go through.
const MAX_REREAD_BYTES: usize = 16 << 20;

/// Decodes from a `fresh` buffer. A failure comes with the buffer that it stopped in.
pub(crate) fn decode<M: Decodable, B: ByteBuf>(
    fresh: impl Fn() -> B,
    version: i16,
) -> Result<M, (DecodeError, B)> {
    let mut faulty = Vec::new();
    loop {
        let mut buffer = Mending { inner: fresh(), faulty: &faulty, slices: 0 };
        let size = buffer.remaining();
        match M::decode(&mut buffer, version) {
            Ok(message) => return Ok(message),
            Err(cause) if cause.is::<Utf8Error>() && faulty.len() * size < MAX_REREAD_BYTES => {
                faulty.push(buffer.slices);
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

struct Mending<'a, B> {
    inner: B,
    /// The strings yet to be mended, by their number among all strings and byte fields.
    faulty: &'a [usize],
    slices: usize,
}

impl<B: ByteBuf> Buf for Mending<'_, B> {
    fn remaining(&self) -> usize {
        self.inner.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.inner.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.inner.advance(count);
    }

    /// The guard has its own way with this and the next.
    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.inner.try_get_i32()
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        self.inner.try_get_u8()
    }
}

impl<B: ByteBuf> ByteBuf for Mending<'_, B> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.inner.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.slices += 1;
        let bytes = self.inner.get_bytes(size);
        let Some(later) = self.faulty.strip_prefix(&[self.slices]) else { return bytes };
        self.faulty = later;
        String::from_utf8_lossy(&bytes).into_owned().into()
    }
}
