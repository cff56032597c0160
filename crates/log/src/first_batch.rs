//! At which sequence a producer that a partition does not know may start.
//!
//! If its first batch gets a retriable error and its second is taken, the retry is out of order and
//! its records are lost. So a first batch must have sequence 0, unless the producer may have written
//! batches that the partition has forgotten. Refusing such a producer is fatal to librdkafka.
//!
//! A partition forgets a producer when the producer expires, and when its topic is deleted and created
//! again. What is known of that is kept in memory, so a restart counts as having forgotten everybody.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use clattering_records::{Producer, ProducerId, TopicId};
use parking_lot::Mutex;

use crate::Rejection;

const MAX_PRODUCERS_OF_DELETED_PARTITIONS: usize = 100_000;

/// What one store knows of the producers that its partitions may have forgotten.
#[derive(Default)]
pub struct ProducerHistory(Mutex<History>);

#[derive(Default)]
struct History {
    /// The ids that have been given out, and of which nothing has been forgotten. Ids rise with time,
    /// so one bound separates these from the older ones.
    fully_known: Range<i64>,
    /// The next batch of each producer of a deleted partition, by the partition's name.
    next_batches: BTreeMap<(ProducerId, Box<str>), Producer>,
    deleted_names: HashSet<u16>,
}

/// The last bits of a topic's id come from its name. Two names that share them only make the rule
/// more lenient.
fn name_hash(topic: TopicId) -> u16 {
    topic.0.as_u128() as u16
}

impl ProducerHistory {
    /// Notes that the ids below `next` may have been given out.
    pub fn note_issued(&self, next: ProducerId) {
        self.0.lock().fully_known.end = next.0;
    }

    /// Notes that any producer so far may have written batches that this store has not seen.
    pub fn forget_all(&self) {
        let known = &mut self.0.lock().fully_known;
        known.start = known.end;
    }

    pub fn note_deleted_topic(&self, topic: TopicId) {
        self.0.lock().deleted_names.insert(name_hash(topic));
    }

    pub(crate) fn note_expired(&self, id: ProducerId) {
        self.0.lock().forget(id);
    }

    pub(crate) fn note_deleted_partition(
        &self,
        name: &str,
        next_batches: impl Iterator<Item = Producer>,
    ) {
        let history = &mut *self.0.lock();
        for next in next_batches {
            history.next_batches.insert((next.id, name.into()), next);
            if history.next_batches.len() > MAX_PRODUCERS_OF_DELETED_PARTITIONS
                && let Some(((oldest, _), _)) = history.next_batches.pop_first()
            {
                history.forget(oldest);
            }
        }
    }

    /// Fails unless a batch with a sequence above 0 may be its producer's first in the partition `name`.
    pub(crate) fn check_first_batch(
        &self,
        batch: Producer,
        topic: TopicId,
        name: &str,
        is_written: bool,
    ) -> Result<(), Rejection> {
        let history = self.0.lock();
        let next = history.next_batches.get(&(batch.id, name.into()));
        if next.is_some_and(|it| it.epoch == batch.epoch && batch.base_sequence <= it.base_sequence)
        {
            return Ok(());
        }
        let Producer { id, base_sequence: sent, .. } = batch;
        let is_recreated = history.deleted_names.contains(&name_hash(topic));
        if id.0 >= history.fully_known.end {
            // The producer has outlived the data, so no retry of an earlier batch will come.
            if is_written { Ok(()) } else { Err(Rejection::UnknownProducer(id)) }
        } else if id.0 < history.fully_known.start && (is_written || is_recreated) {
            Ok(())
        } else {
            Err(Rejection::OutOfOrderSequence { producer: id, sent, expected: 0 })
        }
    }
}

impl History {
    fn forget(&mut self, id: ProducerId) {
        if self.fully_known.contains(&id.0) {
            self.fully_known.start = id.0 + 1;
        }
    }
}
