//! A segment's sparse index, by offset and by time at once.
//!
//! Each look-up gives the position of a batch at or before the one wanted, less than
//! [`INTERVAL_BYTES`] away. Entries are only ever added, so a reader may use an index that has
//! grown past the part of the segment that it knows of.

use std::path::{Path, PathBuf};

use clattering_records::{Offset, Timestamp};
use parking_lot::RwLock;

use crate::data_dir::layout::{INDEX, segment_path};
use crate::fs::checksummed_file::{self, Decoder, Encoder};
use crate::fs::write_whole;
use crate::segment::Segment;
use crate::{Fs, StorageError};

const INTERVAL_BYTES: u64 = 32 * 1024;
const TAG: &[u8; 8] = b"CLTIDX02";

/// Marks the start of a batch. No field decreases from one entry to the next.
#[derive(Clone, Copy)]
struct Entry {
    position: u64,
    base_offset: Offset,
    /// The newest timestamp in the segment's earlier batches.
    newest_before: Timestamp,
}

#[derive(Default)]
pub(crate) struct Index(RwLock<Vec<Entry>>);

impl Index {
    /// Adds an entry if one is due. Call it for each batch, in order.
    pub fn note(&self, position: u64, base_offset: Offset, newest_before: Timestamp) {
        let mut entries = self.0.write();
        if position >= entries.last().map_or(0, |last| last.position) + INTERVAL_BYTES {
            entries.push(Entry { position, base_offset, newest_before });
        }
    }

    pub fn before_offset(&self, offset: Offset) -> u64 {
        self.last_where(|entry| entry.base_offset <= offset)
    }

    pub fn before_time(&self, time: Timestamp) -> u64 {
        self.last_where(|entry| entry.newest_before < time)
    }

    fn last_where(&self, holds: impl FnMut(&Entry) -> bool) -> u64 {
        let entries = self.0.read();
        entries[..entries.partition_point(holds)].last().map_or(0, |entry| entry.position)
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put_list(self.0.read().iter(), |out, entry| {
            out.put([entry.position as i64, entry.base_offset.0, entry.newest_before.0]);
        });
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let entries = input.take_list(|input| {
            let [position, base_offset, newest_before] = input.take()?;
            Some(Entry {
                position: position.try_into().ok()?,
                base_offset: Offset(base_offset),
                newest_before: Timestamp(newest_before),
            })
        })?;
        Some(Self(RwLock::new(entries)))
    }

    /// Writes this as the index of the sealed `segment`.
    pub fn save(&self, fs: &dyn Fs, dir: &Path, segment: &Segment) -> Result<(), StorageError> {
        let mut out = Encoder::new(TAG);
        out.put(segment.summary());
        self.encode(&mut out);
        write_whole(fs, &index_path(dir, segment), &out.finish()).map(drop)
    }

    /// Reads the index of the sealed `segment`, if there is one and it describes that segment.
    pub fn load(fs: &dyn Fs, dir: &Path, segment: &Segment) -> Result<Option<Self>, StorageError> {
        checksummed_file::load(fs, &index_path(dir, segment), TAG, |input| {
            (input.take()? == segment.summary()).then(|| Self::decode(input))?
        })
    }
}

fn index_path(dir: &Path, segment: &Segment) -> PathBuf {
    segment_path(dir, segment.base).with_extension(INDEX)
}
