//! Idempotent producers (KIP-98): their epochs, their sequences and their last five batches.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use clattering_records::{BatchHeader, Offset, Producer, ProducerEpoch, ProducerId, Timestamp};

use crate::Rejection;
use crate::summed::{Decoder, Encoder};

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

/// A batch that its producer may send again.
#[derive(Clone, Copy)]
pub(crate) struct Remembered {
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
    /// -1 after recovery, which has no clock.
    last_active: Timestamp,
    /// Of the current epoch, oldest first.
    recent: VecDeque<Remembered>,
}

impl ProducerState {
    /// A producer that has written nothing, and whose next batch must be marked `first`.
    pub fn expecting(first: Producer) -> Self {
        Self {
            epoch: first.epoch,
            next_sequence: first.base_sequence,
            last_active: Timestamp::NONE,
            recent: VecDeque::new(),
        }
    }

    /// The offset after the producer's last batch.
    pub fn next_offset(&self) -> Option<Offset> {
        self.recent.back().map(|batch| batch.next_offset)
    }

    /// Takes in a batch that has its place in the log.
    pub fn record(&mut self, producer: Producer, batch: &BatchHeader, now: Timestamp) {
        if producer.epoch != self.epoch {
            self.recent.clear();
        }
        if self.recent.len() >= REMEMBERED_BATCHES {
            self.recent.pop_front();
        }
        self.epoch = producer.epoch;
        self.next_sequence = batch.last_sequence().wrapping_add(1) & i32::MAX;
        self.last_active = now;
        self.recent.push_back(Remembered {
            first_sequence: producer.base_sequence,
            last_sequence: batch.last_sequence(),
            base_offset: batch.base_offset(),
            next_offset: batch.next_offset(),
            max_timestamp: batch.max_timestamp(),
        });
    }
}

/// Decides on a producer's batch: `None` if it is the next one, or else the batch that it repeats.
///
/// An unknown producer may start at any sequence, since its earlier batches may have expired.
pub(crate) fn check(
    state: Option<&ProducerState>,
    producer: Producer,
    batch: &BatchHeader,
) -> Result<Option<Remembered>, Rejection> {
    let Producer { id, epoch, base_sequence } = producer;
    let current = state.map_or(ProducerEpoch::NONE, |state| state.epoch);
    if epoch < current {
        return Err(Rejection::InvalidProducerEpoch { producer: id, sent: epoch, current });
    }
    let Some(state) = state else { return Ok(None) };
    let sequences = (base_sequence, batch.last_sequence());
    let repeats = |old: &&Remembered| (old.first_sequence, old.last_sequence) == sequences;
    if epoch == current
        && let Some(original) = state.recent.iter().find(repeats)
    {
        return Ok(Some(*original));
    }
    let expected = if epoch == current { state.next_sequence } else { 0 };
    if base_sequence != expected && current != ProducerEpoch::NONE {
        return Err(Rejection::OutOfOrderSequence { producer: id, sent: base_sequence, expected });
    }
    Ok(None)
}

#[derive(Default)]
pub(crate) struct Producers(HashMap<ProducerId, ProducerState>);

impl Producers {
    pub fn get(&self, id: ProducerId) -> Option<&ProducerState> {
        self.0.get(&id)
    }

    /// The producer's state. One that is unknown is now expected to start with `first`.
    pub fn enrol(&mut self, first: Producer) -> &mut ProducerState {
        self.0.entry(first.id).or_insert_with(|| ProducerState::expecting(first))
    }

    /// Forgets the producers that have been idle for `max_idle`.
    pub fn expire(&mut self, now: Timestamp, max_idle: Duration) {
        self.0.retain(|_, state| {
            if state.last_active == Timestamp::NONE {
                state.last_active = now;
            }
            now - state.last_active < max_idle
        });
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.put_list(self.0.iter(), |out, (id, state)| {
            out.put([id.0, state.epoch.0.into(), state.next_sequence.into(), state.last_active.0]);
            out.put_list(state.recent.iter(), |out, batch| {
                out.put([batch.first_sequence.into(), batch.last_sequence.into()]);
                out.put([batch.base_offset.0, batch.next_offset.0, batch.max_timestamp.0]);
            });
        });
    }

    pub fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let producers = input.take_list(|input| {
            let [id, epoch, next_sequence, last_active] = input.take()?;
            let state = ProducerState {
                epoch: ProducerEpoch(epoch.try_into().ok()?),
                next_sequence: next_sequence.try_into().ok()?,
                last_active: Timestamp(last_active),
                recent: input.take_list(Remembered::decode)?,
            };
            Some((ProducerId(id), state))
        })?;
        Some(Self(producers))
    }
}

impl Remembered {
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
