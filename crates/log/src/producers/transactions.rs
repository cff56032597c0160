//! The transactions of a partition: which are open, and which were aborted.
//!
//! The first open one bounds what `read_committed` may see. Below that bound, a reader is told of
//! the aborted ones, and skips their batches by itself.

use std::collections::BTreeMap;
use std::ops::Range;

use clattering_records::{Offset, ProducerId};

use crate::fs::checksummed_file::{Decoder, Encoder};

/// An aborted transaction. Readers skip this producer's batches from `first_offset` up to the
/// marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    /// The last stable offset just after the marker. No later abort began before it.
    stable_after: Offset,
}

#[derive(Default)]
pub(crate) struct Transactions {
    /// Maps the first offset of each open transaction to that batch's position, on the scale of
    /// `View::end_position`.
    open: BTreeMap<Offset, u64>,
    /// The aborted transactions, in the order of their markers.
    aborted: Vec<AbortedTransaction>,
}

impl Transactions {
    pub fn begin(&mut self, first_offset: Offset, position: u64) {
        self.open.insert(first_offset, position);
    }

    pub fn end(
        &mut self,
        producer: ProducerId,
        first_offset: Offset,
        marker_offset: Offset,
        commit: bool,
    ) {
        self.open.remove(&first_offset);
        if !commit {
            let stable_after = self.first_open().map_or(marker_offset + 1, |(offset, _)| offset);
            self.aborted.push(AbortedTransaction {
                producer,
                first_offset,
                marker_offset,
                stable_after,
            });
        }
    }

    /// Forgets the aborted transactions that ended below `start`.
    pub fn forget_below(&mut self, start: Offset) {
        self.aborted.drain(..self.aborted.partition_point(|it| it.marker_offset < start));
    }

    /// Forgets the aborted transactions of these markers, which are in order. A reader that was
    /// told of one without its marker would skip the producer's later transactions too.
    pub fn forget_markers(&mut self, markers: &[Offset]) {
        self.aborted.retain(|it| markers.binary_search(&it.marker_offset).is_err());
    }

    /// Returns the offset and the position at which the oldest open transaction begins.
    pub fn first_open(&self) -> Option<(Offset, u64)> {
        self.open.first_key_value().map(|(offset, position)| (*offset, *position))
    }

    pub fn aborted_count(&self) -> usize {
        self.aborted.len()
    }

    /// Returns the aborted transactions that overlap `offsets`.
    pub fn aborted_in(&self, offsets: Range<Offset>) -> Vec<AbortedTransaction> {
        let ended_before = self.aborted.partition_point(|it| it.marker_offset < offsets.start);
        let later = &self.aborted[ended_before..];
        let last_candidate = later.partition_point(|it| it.stable_after < offsets.end);
        let candidates = later.iter().take(last_candidate + 1);
        candidates.filter(|it| it.first_offset < offsets.end).copied().collect()
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put_list(self.open.iter(), |out, (offset, position)| {
            out.put([offset.0, *position as i64])
        });
        out.put_list(self.aborted.iter(), |out, it| {
            out.put([it.producer.0, it.first_offset.0, it.marker_offset.0, it.stable_after.0]);
        });
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let open = input.take_list(|input| {
            let [offset, position] = input.take()?;
            Some((Offset(offset), position.try_into().ok()?))
        })?;
        let aborted = input.take_list(|input| {
            let [producer] = input.take()?;
            let [first_offset, marker_offset, stable_after] = input.take()?.map(Offset);
            Some(AbortedTransaction {
                producer: ProducerId(producer),
                first_offset,
                marker_offset,
                stable_after,
            })
        })?;
        Some(Self { open, aborted })
    }
}
