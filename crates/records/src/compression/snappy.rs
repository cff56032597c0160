//! Snappy as Kafka's clients write it.
//!
//! Java uses snappy-java's framing: a 16-byte header, then blocks behind big-endian lengths.
//! librdkafka writes one bare block. Both are read, and the first is written.

use std::io::{self, Cursor, Read};
use std::mem;

use crate::BatchError;

/// The magic, then the framing's version and the oldest version that can read it.
const FRAME_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const MAGIC_BYTES: usize = 8;
const BLOCK_BYTES: usize = 32 * 1024;
/// Snappy's densest element turns 3 bytes into 64, so a block that claims more is lying.
const MAX_EXPANSION: usize = 22;

pub(crate) struct Reader<'a> {
    input: &'a [u8],
    framed: bool,
    limit: usize,
    block: Cursor<Vec<u8>>,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a [u8], limit: usize) -> Self {
        Self { input, framed: starts_frame(input), limit, block: Cursor::default() }
    }

    fn next_block(&mut self) -> io::Result<&'a [u8]> {
        if !self.framed {
            return Ok(mem::take(&mut self.input));
        }
        let (length, rest) = self.input.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (block, rest) = rest.split_at_checked(length).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.input = rest;
        Ok(block)
    }

    fn decompress(&mut self, block: &[u8]) -> io::Result<()> {
        let length = snap::raw::decompress_len(block)?;
        if length > block.len().saturating_mul(MAX_EXPANSION) {
            return Err(io::Error::other("a snappy block claims an impossible size"));
        }
        if length > self.limit {
            return Err(io::Error::other(BatchError::TooLarge(self.limit)));
        }
        self.block.set_position(0);
        self.block.get_mut().resize(length, 0);
        snap::raw::Decoder::new().decompress(block, self.block.get_mut())?;
        Ok(())
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.block.read(out)?;
            if count > 0 || out.is_empty() || self.input.is_empty() {
                return Ok(count);
            }
            // snappy-java reads streams that were joined end to end, so a header may recur.
            if self.framed && starts_frame(self.input) {
                self.input = &self.input[FRAME_HEADER.len()..];
            } else {
                let block = self.next_block()?;
                self.decompress(block)?;
            }
        }
    }
}

fn starts_frame(input: &[u8]) -> bool {
    input.len() >= FRAME_HEADER.len() && input.starts_with(&FRAME_HEADER[..MAGIC_BYTES])
}

pub(crate) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = snap::raw::Encoder::new();
    let mut framed = FRAME_HEADER.to_vec();
    for chunk in plain.chunks(BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        framed.extend((block.len() as u32).to_be_bytes());
        framed.extend(block);
    }
    Ok(framed)
}
