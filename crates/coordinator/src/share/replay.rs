//! Adds up the records of `__share_group_state`.
//!
//! Compaction may have removed some of the deltas before a share-partition's last snapshot. That does no
//! harm, because the snapshot replaces whatever they add up to.

use std::collections::BTreeMap;

use rangemap::RangeMap;

use crate::common::planted_bugs::plant_bug;
use crate::record::{GivenUpRange, ShareKey, ShareRecord, StoredRanges, StoredState};

#[derive(Debug, Default)]
pub(super) struct Replay {
    pub partitions: BTreeMap<ShareKey, Replayed>,
    pub has_adopted: bool,
}

#[derive(Debug, Default)]
pub(super) struct Replayed {
    /// This is `None` until a snapshot has come.
    pub start: Option<i64>,
    /// Each range has its state and its delivery count.
    pub ranges: RangeMap<i64, (StoredState, i16)>,
    /// These are by slot.
    pub given_up: BTreeMap<i16, (i64, GivenUpRange)>,
}

impl Replay {
    pub fn apply(&mut self, record: ShareRecord) {
        match record {
            ShareRecord::Snapshot(key, Some(stored)) => {
                let partition = self.partitions.entry(key).or_default();
                partition.ranges.clear();
                partition.apply(stored);
            }
            ShareRecord::Snapshot(key, None) => _ = self.partitions.remove(&key),
            ShareRecord::Delta(key, _, Some(stored)) => {
                plant_bug!("share-ignores-deltas", return);
                if let Some(partition) = self.partitions.get_mut(&key)
                    && partition.start.is_some()
                {
                    partition.apply(stored);
                }
            }
            ShareRecord::GivenUp(key, slot, Some(range)) => {
                self.partitions.entry(key).or_default().given_up.insert(slot, range);
            }
            // These tombstones only ever follow that of the snapshot.
            ShareRecord::Delta(_, _, None) | ShareRecord::GivenUp(_, _, None) => {}
            ShareRecord::Adopted => self.has_adopted = true,
        }
    }
}

impl Replayed {
    fn apply(&mut self, StoredRanges { start, ranges }: StoredRanges) {
        for range in ranges {
            self.ranges.insert(range.offsets, (range.state, range.delivery_count));
        }
        self.start = Some(start.max(0));
        self.ranges.remove(-1..start.max(0));
    }
}
