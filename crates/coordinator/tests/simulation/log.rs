//! In this log, batches become durable late and in order, and the durable part can be compacted.

use std::collections::{HashMap, VecDeque};

use clattering_coordinator::{BatchNumber, EncodedRecord};
use fastrand::Rng;

use crate::message::Millis;

#[derive(Clone, Default, PartialEq)]
pub struct Log {
    durable: Vec<EncodedRecord>,
    /// Each batch comes with the time of its sync.
    unsynced: VecDeque<(Millis, Vec<EncodedRecord>)>,
    /// This refers to the batches of the running coordinator.
    synced_batches: u64,
    pub is_compacted: bool,
}

impl Log {
    pub fn append(&mut self, records: Vec<EncodedRecord>, synced_at: Millis) {
        self.unsynced.push_back((synced_at, records));
    }

    pub fn last_batch(&self) -> BatchNumber {
        BatchNumber(self.synced_batches + self.unsynced.len() as u64)
    }

    pub fn is_durable(&self, batch: BatchNumber) -> bool {
        batch.0 <= self.synced_batches
    }

    pub fn next_sync(&self) -> Option<Millis> {
        self.unsynced.front().map(|(time, _)| *time)
    }

    pub fn sync(&mut self, now: Millis) {
        while let Some((_, records)) = self.unsynced.pop_front_if(|(time, _)| *time <= now) {
            self.durable.extend(records);
            self.synced_batches += 1;
        }
    }

    /// Some of the unsynced batches may have reached the disk. Returns how many have not.
    pub fn crash(&mut self, random: &mut Rng) -> usize {
        let kept = if random.bool() { 0 } else { random.usize(..=self.unsynced.len()) };
        self.durable.extend(self.unsynced.drain(..kept).flat_map(|(_, records)| records));
        self.synced_batches = 0;
        self.unsynced.drain(..).count()
    }

    /// Compacts as Kafka's cleaner does: it learns each key's last record up to one point, cleans
    /// up to another, and drops the tombstones that are old enough.
    pub fn compact(&mut self, random: &mut Rng) {
        let seen = random.usize(..=self.durable.len());
        let cleaned = if random.bool() { seen } else { random.usize(..=seen) };
        let old = random.usize(..=cleaned);
        let keys = self.durable[..seen].iter().map(|record| record.key.clone());
        let last: HashMap<_, _> = keys.zip(0..).collect();
        let records = std::mem::take(&mut self.durable).into_iter().enumerate();
        let kept = records.filter(|(place, record)| {
            *place >= cleaned
                || last[&record.key] == *place && (record.value.is_some() || *place >= old)
        });
        self.durable = kept.map(|(_, record)| record).collect();
        self.is_compacted = true;
    }

    pub fn records(&self) -> impl Iterator<Item = &EncodedRecord> {
        self.durable.iter().chain(self.unsynced.iter().flat_map(|(_, records)| records))
    }
}
