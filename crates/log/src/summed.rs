//! The encoding of indexes and checkpoints: big-endian 64-bit numbers, then their CRC-32C.
//!
//! A file that is missing, torn or of another version reads as absent, and is rebuilt from the
//! segments.

use std::path::Path;

use crate::fs::read_whole;
use crate::{Fs, StorageError};

pub(crate) struct Encoder(Vec<u8>);

impl Encoder {
    /// `tag` names the kind of file and its version.
    pub fn new(tag: &[u8; 8]) -> Self {
        Self(tag.to_vec())
    }

    pub fn put<const N: usize>(&mut self, numbers: [i64; N]) {
        self.0.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    }

    /// Writes a count, then each item.
    pub fn put_list<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut put_item: impl FnMut(&mut Self, T),
    ) {
        self.put([items.len() as i64]);
        items.for_each(|item| put_item(self, item));
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend(crc_fast::crc32_iscsi(&self.0).to_be_bytes());
        self.0
    }
}

pub(crate) struct Decoder<'a>(&'a [u8]);

impl Decoder<'_> {
    pub fn take<const N: usize>(&mut self) -> Option<[i64; N]> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            let (bytes, rest) = self.0.split_first_chunk()?;
            *number = i64::from_be_bytes(*bytes);
            self.0 = rest;
        }
        Some(numbers)
    }

    pub fn take_list<T, List: FromIterator<T>>(
        &mut self,
        mut take_item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<List> {
        let [count] = self.take()?;
        (0..count).map(|_| take_item(self)).collect()
    }
}

pub(crate) fn load<T>(
    fs: &dyn Fs,
    path: &Path,
    tag: &[u8; 8],
    decode: impl FnOnce(&mut Decoder<'_>) -> Option<T>,
) -> Result<Option<T>, StorageError> {
    let content = read_whole(fs, path)?.unwrap_or_default();
    Ok(content
        .split_last_chunk()
        .filter(|(body, sum)| crc_fast::crc32_iscsi(body).to_be_bytes() == **sum)
        .and_then(|(body, _)| body.strip_prefix(tag))
        .and_then(|numbers| decode(&mut Decoder(numbers))))
}
