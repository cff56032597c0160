//! Drives the coordinator as the broker does: it appends the records, and holds replies and dead letters
//! until the writes behind them are durable.

use std::collections::{BTreeMap, VecDeque};

use clattering_coordinator::{
    BatchNumber, DeadLetterRange, EncodedRecord, Limit, ShareCoordinator, ShareEvent, Ticket,
};

use crate::model::Model;

/// A share-partition has a key for its snapshot, for each of 16 deltas, and for 100 given-up ranges.
const MAX_KEYS: usize = 117;

pub struct Broker {
    pub coordinator: ShareCoordinator,
    durable: Vec<EncodedRecord>,
    durable_model: Model,
    /// Each batch has the model as it was when the batch was written.
    unsynced: VecDeque<(BatchNumber, Vec<EncodedRecord>, Model)>,
    replies: Vec<(Option<BatchNumber>, Ticket)>,
    dead_letters: Vec<DeadLetterRange>,
}

impl Broker {
    pub fn load(durable: Vec<EncodedRecord>, model: Model) -> Self {
        let mut coordinator = ShareCoordinator::new(&Limit::none());
        for record in &durable {
            coordinator.replay(&record.key, record.value.as_deref()).unwrap();
        }
        coordinator.loaded(|_| true);
        let (unsynced, replies, dead_letters) = Default::default();
        Self { coordinator, durable, durable_model: model, unsynced, replies, dead_letters }
    }

    pub fn drain(&mut self, model: &Model) {
        let output = self.coordinator.drain();
        self.unsynced.extend(output.batch.map(|batch| (batch, output.records, model.clone())));
        self.replies.extend(output.replies.iter().map(|reply| (reply.after, reply.ticket)));
        self.dead_letters.extend(output.events.into_iter().filter_map(|event| match event {
            ShareEvent::DeadLetters(range) => Some(range),
            ShareEvent::Changed(_) => None,
        }));
    }

    pub fn sync(&mut self, batches: usize) {
        for (_, records, model) in self.unsynced.drain(..batches.min(self.unsynced.len())) {
            self.durable.extend(records);
            self.durable_model = model;
        }
    }

    fn first_unsynced(&self) -> Option<BatchNumber> {
        Some(self.unsynced.front().map_or(BatchNumber(u64::MAX), |batch| batch.0))
    }

    pub fn take_replies(&mut self) -> Vec<Ticket> {
        let unsynced = self.first_unsynced();
        self.replies.extract_if(.., |reply| reply.0 < unsynced).map(|reply| reply.1).collect()
    }

    pub fn take_dead_letters(&mut self) -> Option<DeadLetterRange> {
        let unsynced = self.first_unsynced();
        self.dead_letters.pop_if(|range| range.after < unsynced)
    }

    /// Keeps only the last record of each key, except among the `spared` newest records.
    pub fn compact(&mut self, spared: usize) {
        let newest = self.durable.split_off(self.durable.len().saturating_sub(spared));
        let last = BTreeMap::from_iter(self.durable.iter().map(|it| it.key.clone()).zip(0..));
        let mut places = 0..;
        self.durable.retain(|record| places.next() == Some(last[&record.key]));
        assert!(self.durable.len() <= MAX_KEYS, "compaction does not bound the log");
        self.durable.extend(newest);
    }

    /// Restarts on what is durable. Returns the model of that, and whether a write was lost.
    pub fn crash(&mut self) -> (Model, bool) {
        let (mut model, has_lost) = (self.durable_model.clone(), !self.unsynced.is_empty());
        model.lose_locks();
        *self = Self::load(std::mem::take(&mut self.durable), model.clone());
        (model, has_lost)
    }
}
