//! Makes batches that the builder will not, by editing bytes and mending length and checksum.

use bytes::Bytes;
use clattering_records::{Batch, BatchBuilder, BatchHeader, Codec, Refusal, Rules, Timestamp};

pub const NOW: Timestamp = Timestamp(1_700_000_000_000);

// Where the header's fields are.
pub const LENGTH: usize = 8;
pub const MAGIC: usize = 16;
pub const ATTRIBUTES: usize = 22;
pub const LAST_OFFSET_DELTA: usize = 23;
pub const MAX_TIMESTAMP: usize = 35;
pub const PRODUCER_ID: usize = 43;
pub const COUNT: usize = 57;

pub fn admit(bytes: &[u8], rules: &Rules<'_>) -> Result<Batch, Refusal> {
    clattering_records::admit(Bytes::copy_from_slice(bytes), rules, NOW)
}

/// A record `k`, `v` for each timestamp.
pub fn batch_at(codec: Codec, timestamps: &[i64]) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(Timestamp(timestamp), Some(b"k"), Some(b"v"));
    }
    builder.build().to_bytes().into()
}

pub fn batch(codec: Codec, records: usize) -> Vec<u8> {
    batch_at(codec, &vec![NOW.0; records])
}

pub fn zeros(codec: Codec, bytes: usize) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    builder.push(NOW, None, Some(&vec![0; bytes]));
    builder.build().to_bytes().into()
}

pub fn mended(mut bytes: Vec<u8>) -> Vec<u8> {
    let length = bytes.len() as i32 - 12;
    bytes[LENGTH..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc_fast::crc32_iscsi(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes
}

pub fn overwritten(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}

pub fn edited(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    mended(overwritten(bytes, at, new))
}

pub fn with_body(batch: &[u8], body: &[u8]) -> Vec<u8> {
    mended([&batch[..BatchHeader::SIZE], body].concat())
}

pub fn body(batch: &[u8]) -> &[u8] {
    &batch[BatchHeader::SIZE..]
}
