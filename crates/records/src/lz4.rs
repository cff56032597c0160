//! LZ4 as Kafka uses it: one complete frame of independent blocks.
//!
//! The decoder would also take linked blocks or a frame with no end mark. The Java client takes
//! neither, so storing one would stall its consumers.

use std::io::{self, BufRead, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

const MAGIC: [u8; 4] = 0x184D_2204_u32.to_le_bytes();
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
const UNCOMPRESSED_BLOCK: u32 = 1 << 31;

pub(crate) fn reader(body: &[u8]) -> io::Result<impl BufRead> {
    let frame = frame_size(body).and_then(|size| body.get(..size));
    let fault = || io::Error::other("not a complete LZ4 frame of independent blocks");
    frame.map(FrameDecoder::new).ok_or_else(fault)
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
        let block = u32::from_le_bytes(*body.get(size..)?.first_chunk()?) & !UNCOMPRESSED_BLOCK;
        size += 4;
        if block == 0 {
            return Some(size + optional(CONTENT_CHECKSUM, 4));
        }
        size = size.checked_add(block as usize + optional(BLOCK_CHECKSUMS, 4))?;
    }
}

pub(crate) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain)?;
    Ok(encoder.finish()?)
}
