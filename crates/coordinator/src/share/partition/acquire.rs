//! Chooses the records that a fetch gets, and locks them.
//!
//! The caller asks what to read, reads the log, and passes in the batches that it has found. Other
//! requests may come in between, so only the last step decides anything.

use std::ops::Range;
use std::sync::Arc;

use clattering_metadata::ShareGroupSettings;
use clattering_records::Offset;

use super::{Context, Delivery, SharePartition, State, length, overlap};
use crate::common::planted_bugs::plant_bug;

/// This is `share.acquire.mode` (KIP-1206).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcquireMode {
    /// A fetch goes beyond its limit to reach the end of a batch.
    BatchOptimized,
    RecordLimit,
}

#[derive(Clone, Debug)]
pub struct AcquireRequest {
    pub member: Arc<str>,
    pub mode: AcquireMode,
    pub max_records: i32,
    /// New records are acquired in batches of about this many.
    pub batch_size: i32,
}

/// This is a record batch that a read has found.
#[derive(Clone, Debug)]
pub struct LogBatch {
    pub offsets: Range<Offset>,
    /// This is true if the group reads committed records only, and the batch's transaction was aborted.
    pub is_aborted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AcquiredRange {
    pub first_offset: i64,
    pub last_offset: i64,
    pub delivery_count: i16,
}

/// This says what a fetch should do next with a share-partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextRead {
    /// The group has not read this partition before, and needs a start offset.
    Uninitialized,
    AtLockLimit,
    /// The batches that hold these offsets are enough. The log may not have them yet.
    Offsets(Range<Offset>),
}

/// This is one fetch's progress through a share-partition.
struct Acquisition<'a> {
    request: &'a AcquireRequest,
    context: Context<'a>,
    /// So many more records are wanted.
    wanted: i64,
    acquired: Vec<(Range<i64>, i16)>,
}

impl SharePartition {
    pub fn next_read(
        &mut self,
        log_start: i64,
        max_records: i32,
        context: Context<'_>,
    ) -> NextRead {
        let mut from = self.first_available();
        if from < log_start {
            self.archive(self.start..log_start, |it| !matches!(it.state, State::Archiving(_)));
            self.advance_start();
            from = self.first_available();
        }
        let (mut wanted, _) = self.limits(from, max_records, context.settings);
        if wanted <= 0 {
            return NextRead::AtLockLimit;
        }
        let mut until = from;
        for (batch, _) in self.batches.overlapping(from..i64::MAX) {
            let available = self.within(batch.clone()).filter(|it| it.1.state == State::Available);
            wanted -= (batch.start - until).max(0) + available.map(|it| length(&it.0)).sum::<i64>();
            until = batch.end;
            if wanted <= 0 {
                break;
            }
        }
        NextRead::Offsets(Offset(from)..Offset(until) + wanted.max(0))
    }

    fn first_available(&self) -> i64 {
        let mut next = self.start;
        for (offsets, delivery) in self.records.iter() {
            if offsets.start > next || delivery.state == State::Available {
                break;
            }
            next = offsets.end;
        }
        next
    }

    /// Returns how many records a fetch from `from` may aim for, and the offset that it must stay below.
    fn limits(&self, from: i64, max_records: i32, settings: &ShareGroupSettings) -> (i64, i64) {
        plant_bug!("share-no-lock-limit", return (max_records.into(), i64::MAX));
        match self.room(settings) {
            room @ 1.. => (room.min(max_records.into()), i64::MAX),
            _ => ((self.end() - from).min(max_records.into()), self.end()),
        }
    }

    /// Acquires records from `log`, which is what a read from the offset `from` has found.
    pub fn acquire(
        &mut self,
        request: &AcquireRequest,
        from: i64,
        log: &[LogBatch],
        context: Context<'_>,
    ) -> Vec<AcquiredRange> {
        let (Some(first), Some(last)) = (log.first(), log.last()) else { return Vec::new() };
        let (wanted, limit) = self.limits(from, request.max_records, context.settings);
        // The start offset may have been moved back since the read.
        if wanted <= 0 || from > self.end() {
            return Vec::new();
        }
        let found = first.offsets.start.0..last.offsets.end.0.min(limit);
        // Compaction has removed what lay before the first batch.
        self.archive(from..found.start.min(limit), |it| it.state == State::Available);
        let mut fetch = Acquisition { request, context, wanted, acquired: Vec::new() };
        let mut next = found.start.max(self.start);
        while next < found.end && fetch.wanted > 0 {
            next = match self.batches.overlapping(next..found.end).next() {
                Some((batch, _)) if batch.start <= next => {
                    let offsets = next..batch.end.min(found.end);
                    self.acquire_again(&mut fetch, offsets.clone());
                    offsets.end
                }
                later => {
                    let end = later.map_or(found.end, |(batch, _)| batch.start);
                    self.acquire_new(&mut fetch, next..end, log)
                }
            };
        }
        let acquired = self.archive_aborted(fetch.acquired, log);
        self.advance_start();
        for (offsets, count) in &acquired {
            self.counters.acquired += length(offsets) as u64;
            self.counters.redelivered += if *count > 1 { length(offsets) as u64 } else { 0 };
            self.last_delivery = Some(context.wall);
        }
        let range = |(offsets, delivery_count): (Range<i64>, i16)| AcquiredRange {
            first_offset: offsets.start,
            last_offset: offsets.end - 1,
            delivery_count,
        };
        acquired.into_iter().map(range).collect()
    }

    /// Acquires the first of `offsets`, which are not in flight. Returns the offset after its batches.
    fn acquire_new(
        &mut self,
        fetch: &mut Acquisition<'_>,
        offsets: Range<i64>,
        log: &[LogBatch],
    ) -> i64 {
        let enough = offsets.start.saturating_add(fetch.wanted).min(offsets.end);
        let holding = log.iter().find(|it| it.offsets.contains(&Offset(enough - 1)));
        let end = holding.map_or(enough, |it| it.offsets.end.0).min(offsets.end);
        let new = Delivery::new(State::Available, 0);
        if fetch.request.mode == AcquireMode::RecordLimit {
            self.add_batch(offsets.start..end);
            if enough < end {
                self.records.insert(enough..end, new.clone());
            }
            self.deliver(fetch, offsets.start..enough, &new);
            return end;
        }
        let mut start = offsets.start;
        let bases = log.iter().map(|it| it.offsets.start.0).take_while(|base| *base < end);
        for base in bases.chain([end]) {
            if base == end || base - start >= fetch.request.batch_size.max(1).into() {
                self.add_batch(start..base);
                self.deliver(fetch, start..base, &new);
                start = base;
            }
        }
        end
    }

    /// Acquires the available records among `offsets`, which belong to one in-flight batch.
    ///
    /// One bad record can make its whole batch fail. So from half the delivery limit on, a fetch gets
    /// ever fewer of the batch's records and no others, and a last attempt gets one record alone.
    fn acquire_again(&mut self, fetch: &mut Acquisition<'_>, offsets: Range<i64>) {
        let available = self.select(offsets.clone(), |it| it.state == State::Available);
        let Some(batch) = self.batches.get(&offsets.start).filter(|_| !available.is_empty()) else {
            return;
        };
        let (size, limit) = (length(batch), fetch.context.settings.delivery_count_limit);
        let threshold = (limit - limit / 2).max(2);
        let is_throttled = available.iter().any(|(_, it)| it.count >= threshold);
        if is_throttled && !fetch.acquired.is_empty() {
            fetch.wanted = 0;
            return;
        }
        let mut most = match fetch.request.mode {
            AcquireMode::BatchOptimized => i64::MAX,
            AcquireMode::RecordLimit => fetch.wanted,
        };
        let (earlier, mut taken, mut is_reduced) = (fetch.acquired.len(), 0, false);
        for (found, delivery) in available {
            if limit > 2 && delivery.count == limit - 1 {
                most = taken.max(1);
            } else if delivery.count >= threshold && !std::mem::replace(&mut is_reduced, true) {
                let halvings = (delivery.count - threshold + 1) as u32;
                let reduced = size.checked_shr(halvings).unwrap_or(0).max(1);
                most = if reduced > taken { most.min(reduced) } else { most };
            }
            if taken == most {
                break;
            }
            let count = length(&found).min(most - taken);
            self.deliver(fetch, found.start..found.start + count, &delivery);
            taken += count;
            if let [.., before, last] = &mut fetch.acquired[earlier..]
                && (before.0.end, before.1) == (last.0.start, last.1)
            {
                before.0.end = last.0.end;
                fetch.acquired.pop();
            }
        }
        if is_throttled {
            fetch.wanted = 0;
        }
    }

    fn deliver(&mut self, fetch: &mut Acquisition<'_>, offsets: Range<i64>, before: &Delivery) {
        let delivery = Delivery {
            state: State::Acquired(self.lock(fetch.context)),
            count: before.count.saturating_add(1),
            member: Some(fetch.request.member.clone()),
            last_return: before.last_return,
        };
        fetch.wanted -= length(&offsets);
        fetch.acquired.push((offsets.clone(), delivery.count));
        self.records.insert(offsets, delivery);
    }

    /// Archives the acquired records of aborted transactions, and returns the others.
    fn archive_aborted(
        &mut self,
        acquired: Vec<(Range<i64>, i16)>,
        log: &[LogBatch],
    ) -> Vec<(Range<i64>, i16)> {
        plant_bug!("share-delivers-aborted", return acquired);
        let aborted = log.iter().filter(|it| it.is_aborted);
        let aborted = Vec::from_iter(aborted.map(|it| it.offsets.start.0..it.offsets.end.0));
        let mut kept = Vec::with_capacity(acquired.len());
        for (mut offsets, count) in acquired {
            let later = &aborted[aborted.partition_point(|it| it.end <= offsets.start)..];
            for batch in later.iter().take_while(|it| it.start < offsets.end) {
                let hidden = overlap(batch, &offsets);
                kept.push((offsets.start..hidden.start, count));
                offsets.start = hidden.end;
                self.set(hidden, Delivery::new(State::Archived, 0));
            }
            kept.push((offsets, count));
        }
        kept.retain(|(offsets, _)| !offsets.is_empty());
        kept
    }
}
