//! The state of a partition's log: its segments, leader epochs, producers and transactions. It
//! reflects only published batches.
//!
//! Live writes and recovery both build it with [`LogState::apply`], so a restart cannot disagree with
//! the process before it.

use std::ops::Range;

use clattering_records::{Batch, LeaderEpoch, Offset, Timestamp};

use crate::View;
use crate::producers::Producers;
use crate::producers::forgotten::ForgottenProducers;
use crate::producers::transactions::Transactions;
use crate::segment::{Segment, Tail};

pub(crate) struct LogState {
    /// The segments in order, all but the last of them sealed. There are none until the first
    /// write.
    pub segments: Vec<Segment>,
    /// Each epoch that wrote something, with its first offset. Epochs and offsets both rise along
    /// the list.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    pub producers: Producers,
    pub forgotten: ForgottenProducers,
    pub transactions: Transactions,
    /// Records below this have been deleted, though a segment may still hold them.
    pub start: Offset,
    /// Below this, compaction has left each key at most once.
    pub clean_end: Offset,
}

impl Default for LogState {
    fn default() -> Self {
        Self {
            segments: Vec::new(),
            epochs: Vec::new(),
            producers: Producers::default(),
            forgotten: ForgottenProducers::Known(Box::default()),
            transactions: Transactions::default(),
            start: Offset(0),
            clean_end: Offset(0),
        }
    }
}

impl LogState {
    /// Makes the segment that starts at `base` the last one, unless it is already.
    pub fn enter_segment(&mut self, base: Offset) {
        if self.tail().is_none_or(|tail| tail.base != base) {
            self.segments.push(Segment::empty(base, self.view().end_position));
        }
    }

    /// Applies the next batch, which lies in the segment that starts at `segment`.
    pub fn apply(&mut self, segment: Offset, batch: &Batch, now: Timestamp) {
        self.enter_segment(segment);
        let position = self.view().end_position;
        if let Some(segment) = self.segments.last_mut() {
            segment.extend(batch, now);
        }
        if batch.leader_epoch() > self.epochs.last().map_or(LeaderEpoch::NONE, |last| last.0) {
            self.epochs.push((batch.leader_epoch(), batch.base_offset()));
        }
        if let Some(producer) = batch.producer() {
            let state = self.producers.get_or_insert(producer);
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

    /// Deletes the records below `start`, and forgets what only they needed.
    pub fn advance_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.transactions.forget_below(self.start);
        let begun = self.epochs.partition_point(|&(_, first)| first <= self.start);
        self.epochs.drain(..begun.saturating_sub(1));
        if let Some((_, first)) = self.epochs.first_mut() {
            *first = self.start.max(*first);
        }
    }

    /// Returns how many sealed segments lie wholly below `offset`.
    pub fn sealed_below(&self, offset: Offset) -> usize {
        self.segments.partition_point(|each| each.base <= offset).saturating_sub(1)
    }

    /// Puts `cleaned` in place of the sealed segments whose bases lie in `replaced`. Later
    /// segments keep their positions, so a waiting reader's count of bytes stays true.
    pub fn swap(&mut self, replaced: Range<Offset>, cleaned: Segment) {
        let place = |base| self.segments.partition_point(|each| each.base < base);
        let (first, end) = (place(replaced.start), place(replaced.end));
        let mut position = self.segments[end].start_position;
        self.segments.splice(first..end, [cleaned]);
        for segment in self.segments[..=first].iter_mut().rev() {
            position = position.saturating_sub(segment.size);
            segment.start_position = position;
        }
    }

    /// Returns whether batches have been deleted or compacted, so that this state can no longer be
    /// rebuilt from the segments alone.
    pub fn has_lost_batches(&self) -> bool {
        self.start > Offset(0) || self.segments.iter().any(|each| each.generation > 0)
    }

    pub fn intact_from(&self) -> Offset {
        let rewritten = self.segments.iter().rfind(|each| each.generation > 0);
        self.view().log_start.max(rewritten.map_or(Offset(0), |it| it.next_offset))
    }

    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|each| each.size).sum()
    }

    pub fn tail(&self) -> Option<Tail> {
        self.segments.last().map(Segment::tail)
    }

    pub fn view(&self) -> View {
        let last = self.segments.last();
        let end = last.map_or(Offset(0), |last| last.next_offset);
        let end_position = last.map_or(0, |last| last.start_position + last.size);
        let (last_stable, stable_position) =
            self.transactions.first_open().unwrap_or((end, end_position));
        let first = self.segments.first();
        let log_start = first.map_or(end, |first| first.base.max(self.start));
        View {
            log_start,
            high_watermark: end,
            last_stable: last_stable.max(log_start),
            end_position,
            stable_position: stable_position.max(first.map_or(0, |first| first.start_position)),
        }
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epoch_with_end_at(offset).map(|(epoch, _)| epoch)
    }

    /// Returns the epoch that wrote `offset`, and the offset after that epoch's last record so far.
    pub fn epoch_with_end_at(&self, offset: Offset) -> Option<(LeaderEpoch, Offset)> {
        let (started, later) =
            self.epochs.split_at(self.epochs.partition_point(|&(_, start)| start <= offset));
        let end = later.first().map_or_else(|| self.view().high_watermark, |&(_, start)| start);
        Some((started.last()?.0, end))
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
