//! A partition's memory: the published ledger, and the commands applied on top of it.
//!
//! No batch touches the ledger before it is written. What pending batches change is kept apart,
//! so undoing them is a matter of dropping it. Nothing here reads a clock or does I/O.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use clattering_records::{
    Batch, LeaderEpoch, Offset, Producer, ProducerId, Timestamp, TimestampType,
};

use super::{Address, Listener};

use crate::arrivals::Arrivals;
use crate::census::Headcount;
use crate::ledger::Ledger;
use crate::producers::{self, ProducerState, Remembered};
use crate::receipt::Completion;
use crate::segment::{Tail, date_of};
use crate::store::Shared;
use crate::{Append, Placed, Receipt, Rejection, Roll, StorageError, WriteError};

/// Kafka's `producer.id.expiration.check.interval.ms`.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Up to here, a second copy in the journal costs less than a sync of the segment.
pub(super) const SMALL_ROUND_BYTES: usize = 64 << 10;

/// A replicated round takes no more once it has this much, which bounds what a proposal carries.
const REPLICATED_ROUND_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Open,
    Closed,
    Deleted,
}

/// A batch that has its offsets and awaits the disk.
pub(super) struct Entry {
    pub batch: Batch,
    /// The base offset of the segment that it goes in.
    pub segment: Offset,
    now: Timestamp,
}

/// The batches that share one write and one sync.
pub(super) struct Round {
    pub entries: Vec<Entry>,
    /// How many more bytes may join it.
    room: usize,
    roll: Roll,
    completion: Arc<Completion>,
}

impl Round {
    fn holds(&self, offset: Offset) -> bool {
        self.entries.last().is_some_and(|last| offset < last.batch.next_offset())
    }
}

/// How the partition will look once all pending batches are published.
struct Ahead {
    next_offset: Offset,
    tail: Option<Tail>,
    /// Only those with a pending batch.
    producers: BTreeMap<ProducerId, ProducerState>,
    bytes: usize,
}

impl Ahead {
    fn level_with(ledger: &Ledger) -> Self {
        let next_offset = ledger.view().high_watermark;
        Self { next_offset, tail: ledger.tail(), producers: BTreeMap::new(), bytes: 0 }
    }
}

pub(super) struct State {
    pub status: Status,
    pub ledger: Ledger,
    pub watchers: Vec<Arc<dyn Listener>>,
    /// Whether the pool or the replicator has this partition, in its queue or in hand.
    pub scheduled: bool,
    /// How often a copy has replaced the ledger.
    pub copies: u32,
    ahead: Ahead,
    writing: Option<Arc<Round>>,
    /// Oldest first. Only a replicated partition has more than one.
    queued: VecDeque<Round>,
    next_expiry_check: Timestamp,
    headcount: Headcount,
    /// What compaction or the scan has found. Reads are verified while this is set.
    pub found_damage: Option<Box<StorageError>>,
    pub arrivals: Option<Box<Arrivals>>,
}

impl State {
    pub fn new(ledger: Ledger, mut headcount: Headcount) -> Self {
        headcount.set(ledger.producers.len());
        Self {
            headcount,
            arrivals: None,
            found_damage: None,
            status: Status::Open,
            ahead: Ahead::level_with(&ledger),
            ledger,
            watchers: Vec::new(),
            scheduled: false,
            writing: None,
            copies: 0,
            queued: VecDeque::new(),
            next_expiry_check: Timestamp::NONE,
        }
    }

    pub fn apply(
        &mut self,
        append: Append,
        address: &Address,
        shared: &Shared,
    ) -> Result<Receipt, Rejection> {
        let options = &shared.options;
        match self.status {
            Status::Open => {}
            Status::Closed => return Err(Rejection::Closed),
            Status::Deleted => return Err(Rejection::Deleted),
        }
        let Append { batch, leader_epoch, now, expect_offset, roll, guard } = append;
        let actual = self.ahead.next_offset;
        if let Some(expected) = expect_offset.filter(|&expected| expected != actual) {
            return Err(Rejection::UnexpectedOffset { expected, actual });
        }
        let batch = batch.placed(actual, leader_epoch);
        if batch.next_offset() <= actual {
            return Err(Rejection::EmptyBatch);
        }
        self.expire_producers(now, options.producer_expiry);
        if let Some(producer) = batch.producer()
            && let Some(original) =
                producers::check(self.producer(producer.id), producer, &batch, guard, || {
                    shared.producer_history.check_first_batch(
                        producer,
                        address.topic,
                        &address.name,
                        actual > Offset(0),
                        &self.ledger.forgotten,
                    )
                })?
        {
            return Ok(self.repeat(original));
        }
        // A coordinator's batches have no sequence, and are never turned away.
        if batch
            .producer()
            .is_some_and(|it| it.base_sequence >= 0 && self.producer(it.id).is_none())
        {
            self.headcount.check_room()?;
        }
        if self.ahead.bytes >= options.max_backlog_bytes {
            self.hold_place_of(&batch);
            return Err(Rejection::Backlog);
        }
        let room = if options.placement.is_some() { REPLICATED_ROUND_BYTES } else { usize::MAX };
        Ok(self.append(batch, now, roll, room))
    }

    pub fn expire_producers(&mut self, now: Timestamp, max_idle: Duration) {
        if now >= self.next_expiry_check {
            for id in self.ledger.producers.expire(now, max_idle) {
                self.ledger.forgotten.insert(id);
            }
            self.headcount.set(self.ledger.producers.len());
            self.next_expiry_check = now + EXPIRY_CHECK_INTERVAL.min(max_idle);
        }
    }

    pub fn producer(&self, id: ProducerId) -> Option<&ProducerState> {
        self.ahead.producers.get(&id).or_else(|| self.ledger.producers.get(id))
    }

    /// Some unknown producers may start anywhere. When such a first batch is turned away, the batches
    /// in flight behind it must not take its place, or its retry would be out of order.
    fn hold_place_of(&mut self, batch: &Batch) {
        if let Some(producer) = batch.producer()
            && self.producer(producer.id).is_none()
        {
            self.ledger.producers.enrol(producer);
            self.headcount.set(self.ledger.producers.len());
        }
    }

    fn repeat(&self, original: Remembered) -> Receipt {
        let Remembered { base_offset, next_offset, max_timestamp, .. } = original;
        let view = self.ledger.view();
        let mut pending = self.writing.as_deref().into_iter().chain(&self.queued);
        let round =
            pending.find(|round| base_offset >= view.high_watermark && round.holds(base_offset));
        Receipt {
            base_offset,
            next_offset,
            log_append_time: max_timestamp,
            log_start: view.log_start,
            completion: round.map(|round| round.completion.clone()),
        }
    }

    /// A new round has so much `room`.
    fn append(&mut self, batch: Batch, now: Timestamp, roll: Roll, room: usize) -> Receipt {
        if let Some(producer) = batch.producer() {
            self.producer_ahead(producer).record(producer, &batch, now);
        }
        let size = batch.size() as u64;
        let date = date_of(&batch, now);
        let goes_on = |tail: &Tail| {
            tail.size > 0
                && tail.size + size <= roll.segment_bytes
                && if tail.is_dated { batch.max_timestamp() } else { date } - tail.first_date
                    <= roll.segment_age
        };
        let fresh = Tail { base: batch.base_offset(), size: 0, first_date: date, is_dated: false };
        let tail = self.ahead.tail.filter(goes_on).unwrap_or(fresh);
        self.ahead.tail = Some(Tail {
            size: tail.size + size,
            is_dated: tail.is_dated || batch.max_timestamp().0 >= 0,
            ..tail
        });
        self.ahead.next_offset = batch.next_offset();
        self.ahead.bytes += batch.size();

        if self.queued.back().is_none_or(|last| last.room == 0) {
            self.queued.reserve_exact(1);
            self.queued.push_back(Round {
                entries: Vec::new(),
                room,
                roll,
                completion: Arc::default(),
            });
        }
        let round = self.queued.back_mut().expect("a round is open");
        round.room = round.room.saturating_sub(batch.size());
        let receipt = Receipt {
            base_offset: batch.base_offset(),
            next_offset: batch.next_offset(),
            log_append_time: match batch.timestamp_type() {
                TimestampType::CreateTime => Timestamp::NONE,
                TimestampType::LogAppendTime => batch.max_timestamp(),
            },
            log_start: self.ledger.view().log_start,
            completion: Some(round.completion.clone()),
        };
        round.entries.push(Entry { batch, segment: tail.base, now });
        receipt
    }

    fn producer_ahead(&mut self, producer: Producer) -> &mut ProducerState {
        self.ahead.producers.entry(producer.id).or_insert_with(|| {
            let published = self.ledger.producers.get(producer.id).cloned();
            published.unwrap_or_else(|| ProducerState::expecting(producer))
        })
    }

    /// Seals the last segment, and sends the batches that were queued for it to a new one. No
    /// round may be under way.
    pub fn roll(&mut self) {
        let Some(sealed) = self.ledger.tail() else { return };
        let base = self.ledger.view().high_watermark;
        self.ledger.enter_segment(base);
        let mut tail = Tail { base, size: 0, first_date: Timestamp::NONE, is_dated: false };
        let queued = self.queued.iter_mut().flat_map(|round| &mut round.entries);
        for entry in queued.filter(|entry| entry.segment == sealed.base) {
            if tail.size == 0 {
                tail.first_date = date_of(&entry.batch, entry.now);
            }
            tail.size += entry.batch.size() as u64;
            entry.segment = base;
        }
        if self.ahead.tail.is_some_and(|ahead| ahead.base == sealed.base) {
            self.ahead.tail = Some(tail);
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The epoch in which the queued batches were decided.
    pub fn queued_epoch(&self) -> Option<LeaderEpoch> {
        Some(self.queued.front()?.entries.first()?.batch.leader_epoch())
    }

    /// Whether the oldest queued round goes into a segment that does not exist yet.
    pub fn next_round_starts_a_segment(&self) -> bool {
        let last = self.queued.front().and_then(|round| round.entries.last());
        last.is_some_and(|last| Some(last.segment) != self.ledger.tail().map(|tail| tail.base))
    }

    /// Closes the oldest queued round and copies it, if it was decided in `epoch`.
    pub fn seal_round(&mut self, epoch: LeaderEpoch) -> Option<Placed> {
        self.queued_epoch().filter(|queued| *queued == epoch)?;
        let round = self.queued.front_mut()?;
        round.room = 0;
        let batches = round.entries.iter().map(|entry| entry.batch.clone()).collect();
        Some(Placed { batches, now: round.entries.last()?.now, roll: round.roll })
    }

    /// Begins the round of batches that a cluster has committed. If another leader decided them,
    /// all that is queued here rests on a log that never came to be.
    pub fn begin_committed(&mut self, placed: Placed) -> Arc<Round> {
        let place = |batch: &Batch| (batch.leader_epoch(), batch.base_offset());
        let is_own = self.queued.front().is_some_and(|round| {
            round.entries.iter().map(|it| place(&it.batch)).eq(placed.batches.iter().map(place))
        });
        if !is_own {
            self.roll_back(&WriteError::NotLeader);
            for batch in placed.batches {
                self.append(batch, placed.now, placed.roll, usize::MAX);
            }
        }
        self.begin_round().expect("a committed round has batches")
    }

    /// Whether little is pending, and all of it for the last segment that there is.
    pub fn has_small_round(&self) -> bool {
        self.has_round_within(SMALL_ROUND_BYTES)
    }

    pub fn has_round_within(&self, bytes: usize) -> bool {
        let base = |tail: Option<Tail>| tail.map(|tail| tail.base);
        self.ahead.bytes <= bytes && base(self.ahead.tail) == base(self.ledger.tail())
    }

    /// Hands the queued batches to a writer, who must then publish them or roll back.
    pub fn begin_round(&mut self) -> Option<Arc<Round>> {
        self.writing = self.queued.pop_front().map(Arc::new);
        self.writing.clone()
    }

    /// Shows the round that was being written to readers, and completes its receipts.
    pub fn publish(&mut self) {
        let Some(round) = self.writing.take() else { return };
        for Entry { batch, segment, now } in &round.entries {
            self.ledger.fold(*segment, batch, *now);
            self.ahead.bytes -= batch.size();
        }
        let published = self.ledger.view().high_watermark;
        self.ahead.producers.retain(|_, producer| producer.next_offset > published);
        self.headcount.set(self.ledger.producers.len());
        // Watchers first: a fetch session that follows an acknowledgement must know of the write.
        self.wake_watchers();
        round.completion.complete(Ok(()));
    }

    /// Fails every pending append, as each was decided on top of those before it.
    pub fn roll_back(&mut self, error: &WriteError) {
        self.ahead = Ahead::level_with(&self.ledger);
        let (writing, queued) = (mem::take(&mut self.writing), mem::take(&mut self.queued));
        for round in writing.as_deref().into_iter().chain(&queued) {
            round.entries.iter().for_each(|entry| self.hold_place_of(&entry.batch));
            round.completion.complete(Err(error.clone()));
        }
    }

    pub fn wake_watchers(&self) {
        self.watchers.iter().for_each(|waker| waker.changed());
    }
}
