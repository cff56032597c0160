//! A journal file is a row of groups, each written and synced as one, and then perhaps zeros.
//!
//! A group starts with its file's salt. No client knows that, so a record cannot pass for a group
//! when a reader looks for the next one after damage.

use std::fmt;
use std::ops::Range;

use bytes::{Buf, BufMut};
use clattering_records::{Batch, Offset, TopicId};
use uuid::Uuid;

const EXTENSION: &str = ".journal";
/// The salt, then the length and the CRC-32C of the entries.
const HEADER_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub number: u64,
    pub salt: u64,
}

impl Name {
    pub fn parse(name: &str) -> Option<Self> {
        let (number, salt) = name.strip_suffix(EXTENSION)?.split_once('.')?;
        let parsed =
            Self { number: number.parse().ok()?, salt: u64::from_str_radix(salt, 16).ok()? };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}.{:016x}{EXTENSION}", self.number, self.salt)
    }
}

/// Where the batches of an entry belong.
pub(crate) struct Place<'a> {
    pub directory: &'a str,
    pub topic: TopicId,
    pub segment: Offset,
    pub position: u64,
}

pub(super) struct Entry<'a> {
    pub place: Place<'a>,
    /// The offset after its last batch.
    pub end: Offset,
    pub batches: &'a [u8],
}

pub(crate) struct Group(Vec<u8>);

impl Group {
    pub fn new() -> Self {
        Self(vec![0; HEADER_BYTES])
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn add<'a>(&mut self, place: &Place<'_>, batches: impl Iterator<Item = &'a Batch> + Clone) {
        let out = &mut self.0;
        out.put_u16(place.directory.len() as u16);
        out.put_slice(place.directory.as_bytes());
        out.put_u128(place.topic.0.as_u128());
        out.put_i64(place.segment.0);
        out.put_u64(place.position);
        out.put_i64(batches.clone().last().map_or(0, |last| last.next_offset().0));
        out.put_u32(batches.clone().map(|batch| batch.size() as u32).sum());
        for batch in batches {
            out.put_slice(&batch.header().encode());
            out.put_slice(batch.body());
        }
    }

    pub(super) fn seal(&mut self, salt: u64) -> &[u8] {
        let (mut header, entries) = self.0.split_at_mut(HEADER_BYTES);
        header.put_u64(salt);
        header.put_u32(entries.len() as u32);
        header.put_u32(crc_fast::crc32_iscsi(entries));
        &self.0
    }
}

/// The entries of a file's whole groups, and the stretches before any of those that are unreadable.
/// What follows the last whole group is padding, or a write that a crash cut short.
pub(super) fn read(file: &[u8], salt: u64) -> (Vec<Entry<'_>>, Vec<Range<usize>>) {
    let (mut entries, mut unreadable) = (Vec::new(), Vec::new());
    let mut end = 0;
    let group_from = |start: usize| Some((start, group(&file[start..], salt)?));
    while let Some((start, mut group)) = (end..file.len()).find_map(group_from) {
        unreadable.extend((start > end).then_some(end..start));
        end = start + HEADER_BYTES + group.len();
        entries.extend(std::iter::from_fn(|| entry(&mut group)));
    }
    (entries, unreadable)
}

fn group(input: &[u8], salt: u64) -> Option<&[u8]> {
    let mut input = input.strip_prefix(&salt.to_be_bytes())?;
    let (size, sum) = (input.try_get_u32().ok()?, input.try_get_u32().ok()?);
    input.get(..size as usize).filter(|entries| crc_fast::crc32_iscsi(entries) == sum)
}

fn entry<'a>(input: &mut &'a [u8]) -> Option<Entry<'a>> {
    let size = input.try_get_u16().ok()?;
    let place = Place {
        directory: str::from_utf8(input.split_off(..usize::from(size))?).ok()?,
        topic: TopicId(Uuid::from_u128(input.try_get_u128().ok()?)),
        segment: Offset(input.try_get_i64().ok()?),
        position: input.try_get_u64().ok()?,
    };
    let (end, size) = (Offset(input.try_get_i64().ok()?), input.try_get_u32().ok()?);
    Some(Entry { place, end, batches: input.split_off(..size as usize)? })
}
