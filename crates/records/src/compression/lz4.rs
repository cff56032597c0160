//! LZ4 as Kafka uses it: one complete frame of independent blocks.
//!
//! The decoder would also take linked blocks, a frame with no end mark, or data after an empty
//! block. Java reads none of these, so its consumers would stall or see less than others do.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::BatchError;

const MAGIC: [u8; 4] = 0x184D_2204_u32.to_le_bytes();
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
const UNCOMPRESSED_BLOCK: u32 = 1 << 31;

pub(crate) fn reader(body: &[u8]) -> io::Result<impl BufRead> {
    let frame = frame_size(body).and_then(|size| body.get(..size));
    let error = || io::Error::other("not a complete LZ4 frame of independent blocks");
    frame.map(FrameDecoder::new).map(Reader).ok_or_else(error)
}

/// A reader that ends only where the frame does. The decoder by itself also reports an end at each
/// empty block.
struct Reader<'a>(FrameDecoder<&'a [u8]>);

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.0.fill_buf()?.is_empty() {
            while !self.0.get_ref().is_empty() {
                if !self.0.fill_buf()?.is_empty() {
                    return Err(io::Error::other(BatchError::Record(
                        "it follows an empty LZ4 block",
                    )));
                }
            }
        }
        self.0.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.0.consume(bytes);
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

fn frame_size(body: &[u8]) -> Option<usize> {
    let flags = *body.strip_prefix(&MAGIC)?.first()?;
    if flags & INDEPENDENT_BLOCKS == 0 {
        return None;
    }
    let optional = |flag: u8, bytes: usize| if flags & flag == 0 { 0 } else { bytes };
    // The flags, the block size and the header's checksum take a byte each.
    let mut size = MAGIC.len() + 3 + optional(CONTENT_SIZE, 8);
    loop {
        let block = u32::from_le_bytes(*body.get(size..)?.first_chunk()?);
        size += 4;
        if block == 0 {
            return Some(size + optional(CONTENT_CHECKSUM, 4));
        }
        let length = (block & !UNCOMPRESSED_BLOCK) as usize;
        size = size.checked_add(length + optional(BLOCK_CHECKSUMS, 4))?;
    }
}

pub(crate) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain)?;
    Ok(encoder.finish()?)
}
