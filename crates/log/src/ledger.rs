//! What a partition's published batches add up to.
//!
//! Live writes and recovery both build it with [`Ledger::fold`], so a restart cannot disagree with
//! the process before it.

use std::sync::Arc;

use clattering_records::{Batch, BatchHeader, LeaderEpoch, Offset, Timestamp};

use crate::index::Index;
use crate::producers::Producers;
use crate::transactions::Transactions;

/// The part of a partition that readers may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub log_start: Offset,
    /// The offset after the last published record.
    pub high_watermark: Offset,
    /// An exclusive bound for `read_committed`.
    pub last_stable: Offset,
    /// Grows by the size of each published batch. Only differences mean anything, and only
    /// within one run.
    pub end_position: u64,
    /// Where `last_stable` lies on that scale.
    pub stable_position: u64,
}

impl View {
    /// What a `read_committed` reader may see of this view.
    #[must_use]
    pub fn committed(self) -> Self {
        Self { high_watermark: self.last_stable, end_position: self.stable_position, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub base: Offset,
    pub next_offset: Offset,
    pub size: u64,
    pub max_timestamp: Timestamp,
    /// Where it starts on the scale of [`View::end_position`].
    pub start_position: u64,
    /// `None` once the segment is sealed and its index is on disk.
    pub index: Option<Arc<Index>>,
}

impl Segment {
    pub fn empty(base: Offset, start_position: u64) -> Self {
        let (max_timestamp, index) = (Timestamp::NONE, Some(Arc::default()));
        Self { base, next_offset: base, size: 0, max_timestamp, start_position, index }
    }

    pub fn extend(&mut self, batch: &BatchHeader) {
        if let Some(index) = &self.index {
            index.note(self.size, batch.base_offset(), self.max_timestamp);
        }
        self.size += batch.size() as u64;
        self.next_offset = batch.next_offset();
        self.max_timestamp = self.max_timestamp.max(batch.max_timestamp());
    }

    /// What indexes and checkpoints record of a segment.
    pub fn summary(&self) -> [i64; 4] {
        [self.base.0, self.next_offset.0, self.size as i64, self.max_timestamp.0]
    }
}

/// The end of the last segment.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    pub base: Offset,
    pub size: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// In order. Empty until the first write; all but the last are sealed.
    pub segments: Vec<Segment>,
    /// Each epoch that wrote something, with its first offset. Both rise.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    pub producers: Producers,
    pub transactions: Transactions,
}

impl Ledger {
    /// Makes the segment that starts at `base` the last one, unless it is already.
    pub fn enter_segment(&mut self, base: Offset) {
        if self.tail().is_none_or(|tail| tail.base != base) {
            self.segments.push(Segment::empty(base, self.view().end_position));
        }
    }

    /// Takes in the next batch, which lies in the segment that starts at `segment`.
    pub fn fold(&mut self, segment: Offset, batch: &Batch, now: Timestamp) {
        self.enter_segment(segment);
        let position = self.view().end_position;
        if let Some(segment) = self.segments.last_mut() {
            segment.extend(batch);
        }
        if batch.leader_epoch() > self.epochs.last().map_or(LeaderEpoch::NONE, |last| last.0) {
            self.epochs.push((batch.leader_epoch(), batch.base_offset()));
        }
        if let Some(producer) = batch.producer() {
            let state = self.producers.enrol(producer);
            let was_open_since = state.open_since;
            state.record(producer, batch, now);
            match (was_open_since, state.open_since) {
                (None, Some(first)) => self.transactions.begin(first, position),
                (Some(first), None) => {
                    let commit = batch.marker().is_some_and(|marker| marker.commit);
                    self.transactions.end(producer.id, first, batch.base_offset(), commit);
                }
                _ => {}
            }
        }
    }

    pub fn tail(&self) -> Option<Tail> {
        self.segments.last().map(|last| Tail { base: last.base, size: last.size })
    }

    pub fn view(&self) -> View {
        let last = self.segments.last();
        let end = last.map_or(Offset(0), |last| last.next_offset);
        let end_position = last.map_or(0, |last| last.start_position + last.size);
        let (last_stable, stable_position) =
            self.transactions.first_open().unwrap_or((end, end_position));
        View {
            log_start: self.segments.first().map_or(end, |first| first.base),
            high_watermark: end,
            last_stable,
            end_position,
            stable_position,
        }
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let started = self.epochs.partition_point(|&(_, start)| start <= offset);
        self.epochs[..started].last().map(|&(epoch, _)| epoch)
    }

    pub fn end_of_epoch(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
    ) -> Option<(LeaderEpoch, Offset)> {
        let log_end = self.view().high_watermark;
        if asked == LeaderEpoch::NONE || asked > current {
            return None;
        }
        if asked == current {
            return Some((asked, log_end));
        }
        let (up_to, later) =
            self.epochs.split_at(self.epochs.partition_point(|&(epoch, _)| epoch <= asked));
        let epoch = up_to.last().map_or(asked, |&(epoch, _)| epoch);
        Some((epoch, later.first().map_or(log_end, |&(_, start)| start)))
    }
}
