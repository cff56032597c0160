//! Idempotent producers (KIP-98): their epochs, their sequences, their last five batches and their
//! open transactions.

pub(crate) mod count;
pub(crate) mod first_batch;
pub(crate) mod forgotten;
pub(crate) mod transactions;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use clattering_records::{Batch, Offset, Producer, ProducerEpoch, ProducerId, Timestamp};

use crate::Rejection;
use crate::fs::checksummed_file::{Decoder, Encoder};

/// A partition remembers as many batches as a producer may have in flight.
const MAX_RECENT_BATCHES: usize = 5;

/// A snapshot of a producer's state on a partition, taken before its coordinator is asked whether
/// the partition is in its transaction. If a marker has come since, that answer is out of date, and
/// a write would open a transaction that nobody ends (KIP-890).
#[derive(Clone, Copy, Debug)]
pub struct TransactionGuard {
    /// The producer has a transaction open here, so the coordinator need not be asked.
    pub is_open: bool,
    /// Set it for a producer whose epoch rises with each transaction. Its earlier batches cannot
    /// have expired, so it must start at sequence 0.
    pub starts_at_zero: bool,
    pub last_marker: Offset,
}

impl TransactionGuard {
    /// Returns the guard of a producer whose last marker on the partition is at `last_marker`.
    pub fn after_marker(last_marker: Offset) -> Self {
        Self { is_open: false, starts_at_zero: false, last_marker }
    }
}

/// A producer as DescribeProducers shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
    pub coordinator_epoch: i32,
    pub open_since: Option<Offset>,
}

/// A batch that its producer may send again.
#[derive(Clone, Copy)]
pub(crate) struct RecentBatch {
    first_sequence: i32,
    last_sequence: i32,
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub max_timestamp: Timestamp,
}

/// What a partition knows of one producer.
#[derive(Clone)]
pub(crate) struct ProducerState {
    epoch: ProducerEpoch,
    next_sequence: i32,
    /// The time of the producer's last append. It is -1 after recovery, which has no clock.
    last_active: Timestamp,
    /// The latest batches of the current epoch, oldest first.
    recent: VecDeque<RecentBatch>,
    /// The offset after its last batch of any kind, and that batch's time.
    pub next_offset: Offset,
    last_timestamp: Timestamp,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
    /// The offset of its last marker, and the coordinator's epoch in that.
    last_marker: Offset,
    coordinator_epoch: i32,
}

impl ProducerState {
    /// Returns the state of a producer that has written nothing, and whose next batch must have the
    /// epoch and sequence in `first`.
    pub fn expecting(first: Producer) -> Self {
        Self {
            epoch: first.epoch,
            next_sequence: first.base_sequence.max(0),
            last_active: Timestamp::NONE,
            recent: VecDeque::new(),
            next_offset: Offset::NONE,
            last_timestamp: Timestamp::NONE,
            open_since: None,
            last_marker: Offset::NONE,
            coordinator_epoch: -1,
        }
    }

    /// Updates the state for a batch that has been given its offsets.
    pub fn record(&mut self, producer: Producer, batch: &Batch, now: Timestamp) {
        if producer.epoch != self.epoch {
            self.recent.clear();
            (self.epoch, self.next_sequence) = (producer.epoch, 0);
        }
        (self.next_offset, self.last_timestamp) = (batch.next_offset(), batch.max_timestamp());
        self.last_active = now;
        if let Some(marker) = batch.marker() {
            (self.last_marker, self.coordinator_epoch) =
                (batch.base_offset(), marker.coordinator_epoch);
            self.open_since = None;
        } else if batch.is_transactional() && !batch.is_control() {
            self.open_since.get_or_insert(batch.base_offset());
        }
        if producer.base_sequence >= 0 {
            self.remember(producer, batch);
        }
    }

    /// Returns whether recovery needs `batch` to learn the producer's epoch or its sequence.
    pub fn is_last(&self, batch: &Batch) -> bool {
        let end = batch.next_offset();
        self.next_offset == end || self.recent.back().is_some_and(|last| last.next_offset == end)
    }

    fn remember(&mut self, producer: Producer, batch: &Batch) {
        if self.recent.len() >= MAX_RECENT_BATCHES {
            self.recent.pop_front();
        }
        self.next_sequence = batch.last_sequence().wrapping_add(1) & i32::MAX;
        self.recent.push_back(RecentBatch {
            first_sequence: producer.base_sequence,
            last_sequence: batch.last_sequence(),
            base_offset: batch.base_offset(),
            next_offset: batch.next_offset(),
            max_timestamp: batch.max_timestamp(),
        });
    }
}

pub(crate) fn guard(state: Option<&ProducerState>, epoch: ProducerEpoch) -> TransactionGuard {
    TransactionGuard {
        is_open: state.is_some_and(|state| state.epoch == epoch && state.open_since.is_some()),
        starts_at_zero: false,
        last_marker: state.map_or(Offset::NONE, |state| state.last_marker),
    }
}

/// Refuses a producer that has been fenced, or whose transaction has ended since `guard`.
pub(crate) fn check_not_fenced(
    state: Option<&ProducerState>,
    id: ProducerId,
    epoch: ProducerEpoch,
    guard: Option<TransactionGuard>,
) -> Result<(), Rejection> {
    let current = state.map_or(ProducerEpoch::NONE, |state| state.epoch);
    if epoch < current {
        return Err(Rejection::InvalidProducerEpoch { producer: id, sent: epoch, current });
    }
    if guard.zip(state).is_some_and(|(guard, state)| state.last_marker > guard.last_marker) {
        return Err(Rejection::TransactionEnded(id));
    }
    Ok(())
}

/// Checks a producer's batch. Returns `None` if it is the next one in sequence, or else the batch
/// that it duplicates.
///
/// `check_first_batch` decides on an unknown producer that does not start at sequence 0.
pub(crate) fn check(
    state: Option<&ProducerState>,
    producer: Producer,
    batch: &Batch,
    guard: Option<TransactionGuard>,
    check_first_batch: impl FnOnce() -> Result<(), Rejection>,
) -> Result<Option<RecentBatch>, Rejection> {
    let Producer { id, epoch, base_sequence } = producer;
    check_not_fenced(state, id, epoch, guard)?;
    let out_of_order =
        |expected| Rejection::OutOfOrderSequence { producer: id, sent: base_sequence, expected };
    let Some(state) = state else {
        return match base_sequence {
            ..=0 => Ok(None),
            _ if guard.is_some_and(|guard| guard.starts_at_zero) => Err(out_of_order(0)),
            _ => check_first_batch().map(|()| None),
        };
    };
    if let Some(marker) = batch.marker().filter(|it| it.coordinator_epoch < state.coordinator_epoch)
    {
        let (sent, current) = (marker.coordinator_epoch, state.coordinator_epoch);
        return Err(Rejection::CoordinatorFenced { sent, current });
    }
    // Only a coordinator writes without a sequence.
    if base_sequence < 0 {
        return Ok(None);
    }
    let sequences = (base_sequence, batch.last_sequence());
    let repeats = |old: &&RecentBatch| (old.first_sequence, old.last_sequence) == sequences;
    if epoch == state.epoch
        && let Some(original) = state.recent.iter().find(repeats)
    {
        return Ok(Some(*original));
    }
    let expected = if epoch == state.epoch { state.next_sequence } else { 0 };
    if base_sequence != expected && state.epoch != ProducerEpoch::NONE {
        return Err(out_of_order(expected));
    }
    if state.open_since.is_some() && !batch.is_transactional() {
        return Err(Rejection::OutsideTransaction(id));
    }
    Ok(None)
}

#[derive(Default)]
pub(crate) struct Producers(BTreeMap<ProducerId, ProducerState>);

impl Producers {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, id: ProducerId) -> Option<&ProducerState> {
        self.0.get(&id)
    }

    /// Returns the producer's state. An unknown producer is added, and is expected to start with
    /// `first`.
    pub fn get_or_insert(&mut self, first: Producer) -> &mut ProducerState {
        self.0.entry(first.id).or_insert_with(|| ProducerState::expecting(first))
    }

    /// Forgets the producers that have been idle for `max_idle`, unless a transaction is open.
    /// Returns their ids.
    pub fn expire(&mut self, now: Timestamp, max_idle: Duration) -> Vec<ProducerId> {
        let expired = self.0.extract_if(.., |_, state| {
            if state.last_active == Timestamp::NONE {
                state.last_active = now;
            }
            now - state.last_active >= max_idle && state.open_since.is_none()
        });
        expired.map(|(id, _)| id).collect()
    }

    /// Returns the id, epoch and sequence that each producer's next batch will have.
    pub fn next_batches(&self) -> impl Iterator<Item = Producer> {
        self.0.iter().map(|(&id, state)| Producer {
            id,
            epoch: state.epoch,
            base_sequence: state.next_sequence,
        })
    }

    /// Returns the producers that have written something, in the order of their ids.
    pub fn active(&self) -> Vec<ActiveProducer> {
        let written = self.0.iter().filter(|(_, state)| state.next_offset != Offset::NONE);
        let active = written.map(|(&id, state)| ActiveProducer {
            id,
            epoch: state.epoch,
            last_sequence: state.recent.back().map_or(-1, |batch| batch.last_sequence),
            last_timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            open_since: state.open_since,
        });
        active.collect()
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put_list(self.0.iter(), |out, (id, state)| {
            out.put([id.0, state.epoch.0.into(), state.next_sequence.into(), state.last_active.0]);
            out.put([
                state.next_offset.0,
                state.last_timestamp.0,
                state.open_since.unwrap_or(Offset::NONE).0,
            ]);
            out.put([state.last_marker.0, state.coordinator_epoch.into()]);
            out.put_list(state.recent.iter(), |out, batch| {
                out.put([batch.first_sequence.into(), batch.last_sequence.into()]);
                out.put([batch.base_offset.0, batch.next_offset.0, batch.max_timestamp.0]);
            });
        });
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let producers = input.take_list(|input| {
            let [id, epoch, next_sequence, last_active] = input.take()?;
            let [next_offset, last_timestamp, open_since, last_marker, coordinator_epoch] =
                input.take()?;
            let state = ProducerState {
                next_offset: Offset(next_offset),
                last_timestamp: Timestamp(last_timestamp),
                open_since: (open_since >= 0).then_some(Offset(open_since)),
                last_marker: Offset(last_marker),
                coordinator_epoch: coordinator_epoch.try_into().ok()?,
                epoch: ProducerEpoch(epoch.try_into().ok()?),
                next_sequence: next_sequence.try_into().ok()?,
                last_active: Timestamp(last_active),
                recent: input.take_list(RecentBatch::decode)?,
            };
            Some((ProducerId(id), state))
        })?;
        Some(Self(producers))
    }
}

impl RecentBatch {
    fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let [first_sequence, last_sequence, base, next, max_timestamp] = input.take()?;
        Some(Self {
            first_sequence: first_sequence.try_into().ok()?,
            last_sequence: last_sequence.try_into().ok()?,
            base_offset: Offset(base),
            next_offset: Offset(next),
            max_timestamp: Timestamp(max_timestamp),
        })
    }
}
