//! A journal file is a sequence of groups, each written and synced as one, and then perhaps zeros.
//!
//! A group starts with its file's salt. No client knows that, so a record cannot pass for a group
//! when a reader looks for the next one after damage.
//!
//! A trailer is written with each group: a group without entries, which holds the size of the group
//! before it and the number of zeros in that. It tells a last group that a power loss has torn from one
//! that was acknowledged and then damaged, because bytes that never reached the disk read as zeros.
//! A file without trailers is valid too.

use std::fmt;
use std::iter::zip;
use std::ops::Range;

use bytes::{Buf, BufMut};
use clattering_records::{Batch, Offset, TopicId};
use uuid::Uuid;

use crate::data_dir::layout::is_name_byte;

const EXTENSION: &str = ".journal";
/// A group's header holds the salt, then the length and the CRC-32C of the entries.
const HEADER_BYTES: usize = 16;
/// The size of a trailer with its header. No entry is this short.
const TRAILER_BYTES: usize = HEADER_BYTES + 8;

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

    pub(super) fn finish(&mut self, salt: u64) -> &[u8] {
        fill_header(&mut self.0, salt);
        let (size, zeros) = (self.0.len(), count_zeros(&self.0));
        self.0.put_bytes(0, HEADER_BYTES);
        self.0.put_u32(size as u32);
        self.0.put_u32(zeros as u32);
        fill_header(&mut self.0[size..], salt);
        &self.0
    }
}

fn fill_header(group: &mut [u8], salt: u64) {
    let (mut header, entries) = group.split_at_mut(HEADER_BYTES);
    header.put_u64(salt);
    header.put_u32(entries.len() as u32);
    header.put_u32(crc_fast::crc32_iscsi(entries));
}

fn count_zeros(bytes: &[u8]) -> usize {
    // Sums that fit in a byte let the compiler use vector instructions.
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte == 0)).sum::<u8>();
    bytes.chunks(128).map(|chunk| usize::from(in_chunk(chunk))).sum()
}

/// Returns whether `unreadable` is the group that `trailer` describes, with some of its bytes never
/// written.
fn is_torn(unreadable: &[u8], mut trailer: &[u8]) -> bool {
    trailer.len() == TRAILER_BYTES - HEADER_BYTES
        && trailer.get_u32() as usize == unreadable.len()
        && (trailer.get_u32() as usize) < count_zeros(unreadable)
}

pub(super) struct Content<'a> {
    /// The entries of the whole groups.
    pub entries: Vec<Entry<'a>>,
    /// The unreadable stretches that may have held acknowledged writes.
    pub damage: Vec<Range<usize>>,
    /// The number of entries that lie before the last damaged stretch.
    pub entries_before_damage: usize,
}

pub(super) fn read(file: &[u8], salt: u64) -> Content<'_> {
    let mut content = Content { entries: Vec::new(), damage: Vec::new(), entries_before_damage: 0 };
    let mut end = 0;
    let group_from = |start: usize| Some((start, group(&file[start..], salt)?));
    while let Some((start, mut group)) = (end..file.len()).find_map(group_from) {
        let skipped = end..start;
        end = start + HEADER_BYTES + group.len();
        // Only the last write can be torn, since each is synced before the next begins.
        let is_last = || file[end..].iter().all(|&byte| byte == 0);
        if skipped.len() > TRAILER_BYTES && !(is_torn(&file[skipped.clone()], group) && is_last()) {
            content.damage.push(skipped);
            content.entries_before_damage = content.entries.len();
        }
        content.entries.extend(std::iter::from_fn(|| entry(&mut group)));
    }
    let rest = &file[end..];
    let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    if written > TRAILER_BYTES && !may_be_torn_write(&rest[..written], salt) {
        content.damage.push(end..end + written);
        content.entries_before_damage = content.entries.len();
    }
    content
}

/// Returns whether `rest`, which follows the last readable group and is longer than a trailer, can
/// be one write that a power loss has torn. Each byte of such a write is either right or zero.
fn may_be_torn_write(rest: &[u8], salt: u64) -> bool {
    let (header, body) = rest.split_at(HEADER_BYTES);
    let salt = salt.to_be_bytes();
    let agrees = |found: &[u8], right: &[u8]| zip(found, right).all(|(&a, &b)| a == 0 || a == b);
    // The first entry starts with the 16-bit length of a directory's name, which is below 256.
    let mut name = body[2..].iter().take(body[1].into());
    if !agrees(header, &salt) || body[0] != 0 || !name.all(|&it| it == 0 || is_name_byte(it)) {
        return false;
    }
    // A disk writes whole sectors, so the length is right if the bytes on both sides of it arrived.
    // A salt never ends in a zero.
    if header[7] == 0 || header[12..] == [0; 4] {
        return true;
    }
    let trailer = body.get((&header[8..]).get_u32() as usize..).unwrap_or_default();
    trailer.len() <= TRAILER_BYTES && agrees(trailer, &salt)
}

fn group(input: &[u8], salt: u64) -> Option<&[u8]> {
    let mut input = input.strip_prefix(&salt.to_be_bytes())?;
    let (size, sum) = (input.try_get_u32().ok()?, input.try_get_u32().ok()?);
    // No group is empty. A salt that is followed by unwritten bytes would pass for an empty one.
    input.get(..size as usize).filter(|entries| size > 0 && crc_fast::crc32_iscsi(entries) == sum)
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
