//! The format of indexes, checkpoints and other small files. Each has a tag that names their kind
//! and version, a body, and a CRC-32C. The body of an index or a checkpoint is big-endian 64-bit
//! numbers.

use std::path::Path;

use crate::fs::read_whole;
use crate::{Fs, StorageError};

/// Adds the checksum to a tag and a body.
pub fn append_checksum(mut content: Vec<u8>) -> Vec<u8> {
    content.extend(crc_fast::crc32_iscsi(&content).to_be_bytes());
    content
}

/// Returns the body, or `None` if the file is torn. Fails if the file is whole but has another tag.
pub fn verify_checksum<'a>(
    path: &Path,
    tag: &[u8; 8],
    file: &'a [u8],
) -> Result<Option<&'a [u8]>, StorageError> {
    let whole = file.split_last_chunk().filter(|(content, sum)| {
        content.len() >= tag.len() && crc_fast::crc32_iscsi(content).to_be_bytes() == **sum
    });
    let foreign = || StorageError::damaged(path, "another version has written it");
    whole.map(|(content, _)| content.strip_prefix(tag).ok_or_else(foreign)).transpose()
}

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

    pub fn finish(self) -> Vec<u8> {
        append_checksum(self.0)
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

/// A file that is missing or torn reads as absent, and is rebuilt from the segments.
pub(crate) fn load<T>(
    fs: &dyn Fs,
    path: &Path,
    tag: &[u8; 8],
    decode: impl FnOnce(&mut Decoder<'_>) -> Option<T>,
) -> Result<Option<T>, StorageError> {
    let content = read_whole(fs, path)?.unwrap_or_default();
    Ok(verify_checksum(path, tag, &content)?.and_then(|numbers| decode(&mut Decoder(numbers))))
}
