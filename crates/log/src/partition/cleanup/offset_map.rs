//! The last offset of each key in a stretch of the log, in bounded memory.
//!
//! A key is known by a 128-bit hash under a random secret, so no producer can make two collide.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use clattering_records::Offset;

type Digest = [u64; 2];

/// Each slot has a control byte too, and the old table takes half as much again while the map
/// doubles.
const PEAK_BYTES_PER_SLOT: usize = (size_of::<(Digest, Offset)>() + 1) * 3 / 2 + 1;

pub(crate) struct OffsetMap {
    offsets: HashMap<Digest, Offset>,
    secret: RandomState,
    max_keys: usize,
}

impl OffsetMap {
    /// Creates a map that fits in `memory_bytes`. It has room for at least one key, so that
    /// compaction always makes progress.
    pub fn within(memory_bytes: usize) -> Self {
        // The table has a power of two of slots, and fills seven in eight.
        let slots = 1_usize << (memory_bytes / PEAK_BYTES_PER_SLOT).max(1).ilog2();
        let max_keys = (slots / 8 * 7).max(1);
        Self { offsets: HashMap::new(), secret: RandomState::new(), max_keys }
    }

    /// Returns false if the key is new and there is no room for it.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let digest = self.digest(key);
        if let Some(last) = self.offsets.get_mut(&digest) {
            *last = offset;
        } else if self.offsets.len() < self.max_keys {
            self.offsets.insert(digest, offset);
        } else {
            return false;
        }
        true
    }

    pub fn has_later(&self, key: &[u8], offset: Offset) -> bool {
        self.offsets.get(&self.digest(key)).is_some_and(|&last| last > offset)
    }

    fn digest(&self, key: &[u8]) -> Digest {
        [0_u8, 1].map(|half| self.secret.hash_one((half, key)))
    }
}
