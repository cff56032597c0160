//! The records in a file of the log.
//!
//! A header holds a CRC-32C of all that follows it in the record, the length of the body, the
//! record's own position, and how much of the file was synced when it was written. The last two
//! tell damage from a torn tail: only damage has a later record that says it was synced.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

use crate::format::{Entry, EntryHead, decode, encode};

const HEADER_BYTES: usize = 24;

pub(super) enum Record {
    Entry(Entry),
    /// The entries from this index on no longer count.
    Truncate(u64),
}

#[derive(Serialize, Deserialize)]
enum Head {
    Entry(EntryHead),
    Truncate(u64),
}

/// A record that has been read.
pub(super) struct Decoded {
    pub record: Record,
    pub size: usize,
    synced: u64,
}

impl Record {
    /// Returns two parts, which must be written one after the other.
    pub fn encode(&self, position: u64, synced: u64) -> [Bytes; 2] {
        let (head, tail) = match self {
            Self::Entry(entry) => {
                let (head, tail) = EntryHead::split(entry);
                (encode(&Head::Entry(head)), tail)
            }
            Self::Truncate(index) => (encode(&Head::Truncate(*index)), Bytes::new()),
        };
        let mut front = vec![0; 4];
        front.put_u32((head.len() + tail.len()) as u32);
        front.put_u64(position);
        front.put_u64(synced);
        front.extend(head);
        let mut sum = Digest::new(CrcAlgorithm::Crc32Iscsi);
        sum.update(&front[4..]);
        sum.update(&tail);
        front[..4].copy_from_slice(&(sum.finalize() as u32).to_be_bytes());
        [front.into(), tail]
    }
}

/// Returns the record at the start of `bytes`, if it is whole and belongs at `position`.
pub(super) fn read(bytes: Bytes, position: u64) -> Option<Decoded> {
    let mut header = bytes.get(..HEADER_BYTES)?;
    let (sum, size) = (header.get_u32(), HEADER_BYTES + header.get_u32() as usize);
    if header.get_u64() != position || crc_fast::crc32_iscsi(bytes.get(4..size)?) != sum {
        return None;
    }
    let mut body = bytes.slice(HEADER_BYTES..size);
    let record = |body: &mut Bytes| -> io::Result<_> {
        Ok(match decode(body)? {
            Head::Entry(head) => Record::Entry(head.join(body)?),
            Head::Truncate(index) => Record::Truncate(index),
        })
    };
    Some(Decoded { record: record(&mut body).ok()?, size, synced: header.get_u64() })
}

/// Returns whether a later record in `file` was written after the bytes at `torn_at` had been
/// synced.
pub(super) fn was_synced(file: &Bytes, torn_at: usize) -> bool {
    let names_itself = |at: &usize| file[at + 8..at + 16] == (*at as u64).to_be_bytes();
    (torn_at + 1..file.len().saturating_sub(HEADER_BYTES))
        .filter(names_itself)
        .filter_map(|at| read(file.slice(at..), at as u64))
        .any(|later| later.synced > torn_at as u64)
}
