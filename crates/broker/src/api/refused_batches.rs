//! Remembers which idempotent batches a connection was told to retry.
//!
//! A partition that may have forgotten a producer lets it start at any sequence number. If the
//! producer's first batch was refused before it reached the partition, only the connection knows
//! that the batches in flight behind it must not take its place.

use std::collections::HashMap;
use std::time::Duration;

use clattering_records::{Producer, ProducerId, Timestamp};

use crate::storage::TopicRef;

/// The batches that were in flight behind a refused one have arrived long before this has passed.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_ENTRIES: usize = 10_000;

/// This holds the earliest refused batch of each producer and partition, with the time of its refusal.
#[derive(Default)]
pub(crate) struct RefusedBatches(HashMap<(ProducerId, TopicRef, i32), (Producer, Timestamp)>);

impl RefusedBatches {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn note(&mut self, topic: TopicRef, index: i32, batch: Producer, now: Timestamp) {
        if self.0.len() >= MAX_ENTRIES {
            self.0.clear();
        }
        if !self.is_overtaking(topic.clone(), index, batch, now) {
            self.0.insert((batch.id, topic, index), (batch, now));
        }
    }

    /// Returns whether an earlier batch of the same producer has yet to be retried. Otherwise this
    /// forgets the producer's refused batch.
    pub(crate) fn is_overtaking(
        &mut self,
        topic: TopicRef,
        index: i32,
        batch: Producer,
        now: Timestamp,
    ) -> bool {
        let key = (batch.id, topic, index);
        let is_overtaking = self.0.get(&key).is_some_and(|(refused, at)| {
            refused.epoch == batch.epoch
                && refused.base_sequence < batch.base_sequence
                && now - *at < MAX_AGE
        });
        if !is_overtaking {
            self.0.remove(&key);
        }
        is_overtaking
    }
}
