//! Decides at which sequence a producer may start in a partition that does not know it.
//!
//! If its first batch gets a retriable error and its second is taken, the retry is out of order and
//! its records are lost. So a first batch must have sequence 0, unless the producer may have written
//! batches that the partition has forgotten. Refusing such a producer is fatal to librdkafka.
//!
//! A partition forgets a producer when the producer expires, and keeps its id in the checkpoint. It
//! also forgets all producers when its topic is deleted and created again. The store keeps those in
//! memory, so after a restart any earlier producer may have written to the deleted topic.

use std::collections::{BTreeMap, HashSet};

use clattering_records::{Producer, ProducerId, TopicId};
use parking_lot::Mutex;

use crate::Rejection;
use crate::producers::forgotten::ForgottenProducers;

const MAX_PRODUCERS_OF_DELETED_PARTITIONS: usize = 100_000;

/// What one store knows of the producers that its partitions may have forgotten.
#[derive(Default)]
pub struct ProducerHistory(Mutex<History>);

#[derive(Default)]
struct History {
    /// No id from here on has been given out.
    next_id: i64,
    /// A producer with a lower id may have written to a deleted partition without being in `next_batches`.
    complete_from: i64,
    /// The next batch of each producer of a deleted partition, by the partition's name.
    next_batches: BTreeMap<(ProducerId, Box<str>), Producer>,
    deleted_names: HashSet<u16>,
}

/// Returns the part of a topic's id that identifies its name. The last bits of a topic's id come
/// from its name. Two names that share them only make the rule more lenient.
fn name_hash(topic: TopicId) -> u16 {
    topic.0.as_u128() as u16
}

impl ProducerHistory {
    /// Notes that the ids below `next` may have been given out.
    pub fn note_issued(&self, next: ProducerId) {
        self.0.lock().next_id = next.0;
    }

    pub(crate) fn next_id(&self) -> ProducerId {
        ProducerId(self.0.lock().next_id)
    }

    /// Notes that any producer so far may have written to a deleted topic without this store seeing it.
    pub fn mark_incomplete(&self) {
        let history = &mut *self.0.lock();
        history.complete_from = history.next_id;
    }

    pub fn note_deleted_topic(&self, topic: TopicId) {
        self.0.lock().deleted_names.insert(name_hash(topic));
    }

    pub(crate) fn note_deleted_partition(
        &self,
        name: &str,
        next_batches: impl Iterator<Item = Producer>,
        forgotten: &ForgottenProducers,
    ) {
        let history = &mut *self.0.lock();
        history.mark_incomplete_below(forgotten.end());
        for next in next_batches {
            history.next_batches.insert((next.id, name.into()), next);
            if history.next_batches.len() > MAX_PRODUCERS_OF_DELETED_PARTITIONS
                && let Some(((oldest, _), _)) = history.next_batches.pop_first()
            {
                history.mark_incomplete_below(oldest.0.saturating_add(1));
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
        forgotten: &ForgottenProducers,
    ) -> Result<(), Rejection> {
        let history = self.0.lock();
        let next = history.next_batches.get(&(batch.id, name.into()));
        if next.is_some_and(|it| it.epoch == batch.epoch && batch.base_sequence <= it.base_sequence)
        {
            return Ok(());
        }
        let Producer { id, base_sequence: sent, .. } = batch;
        let is_recreated = history.deleted_names.contains(&name_hash(topic));
        if id.0 >= history.next_id {
            // The producer has outlived the data, so no retry of an earlier batch will come.
            if is_written { Ok(()) } else { Err(Rejection::UnknownProducer(id)) }
        } else if forgotten.contains(id) || (is_recreated && id.0 < history.complete_from) {
            Ok(())
        } else {
            Err(Rejection::OutOfOrderSequence { producer: id, sent, expected: 0 })
        }
    }
}

impl History {
    fn mark_incomplete_below(&mut self, id: i64) {
        self.complete_from = self.complete_from.max(id.min(self.next_id));
    }
}
