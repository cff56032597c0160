//! Kafka's four compression codecs.
//!
//! Decompression is a stream, so checking a batch takes a codec's window of memory and no more.
//! What is written is the form that every client reads.

mod lz4;
mod snappy;

use std::io::{self, BufRead, BufReader, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::BatchError;
use crate::error::decompression_error;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.into_iter().find(|&codec| codec as i16 == id).ok_or(BatchError::Codec(id))
    }

    /// Streams `body` decompressed. The caller stops at `limit`; it is passed here for snappy,
    /// whose blocks have no bounded size.
    pub(crate) fn reader<'a>(
        self,
        body: &'a [u8],
        limit: usize,
    ) -> Result<Box<dyn BufRead + 'a>, BatchError> {
        Ok(match self {
            Self::None => Box::new(body),
            Self::Gzip => Box::new(BufReader::new(MultiGzDecoder::new(body))),
            Self::Snappy => Box::new(BufReader::new(snappy::Reader::new(body, limit))),
            Self::Lz4 => Box::new(lz4::reader(body).map_err(decompression_error)?),
            Self::Zstd => Box::new(BufReader::new(
                zstd::Decoder::with_buffer(body).map_err(decompression_error)?,
            )),
        })
    }

    pub(crate) fn decompress(self, body: &Bytes, limit: usize) -> Result<Bytes, BatchError> {
        if self == Self::None {
            return Ok(body.clone());
        }
        let mut reader = self.reader(body, limit)?;
        let mut plain = Vec::new();
        reader.by_ref().take(limit as u64).read_to_end(&mut plain).map_err(decompression_error)?;
        match reader.fill_buf().map_err(decompression_error)? {
            [] => Ok(plain.into()),
            _ => Err(BatchError::TooLarge(limit)),
        }
    }

    pub(crate) fn compress(self, plain: Vec<u8>) -> Vec<u8> {
        let compressed = match self {
            Self::None => return plain,
            Self::Gzip => gzip(&plain),
            Self::Snappy => snappy::compress(&plain),
            Self::Lz4 => lz4::compress(&plain),
            Self::Zstd => zstd::bulk::compress(&plain, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        compressed.expect("compressing from memory to memory cannot fail")
    }
}

fn gzip(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain)?;
    encoder.finish()
}
