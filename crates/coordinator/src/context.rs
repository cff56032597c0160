//! What every group of a coordinator shares: the time, the settings, the timers and the output.
//!
//! [`Context::write`] is the only way for live traffic to change the [`Store`], so the store never
//! holds what the log will not.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;
use uuid::Uuid;

use crate::record::Record;
use crate::timers::{Timer, Timers};
use crate::{BatchNumber, Event, GroupConfig, Output, Reply, Response, Store, Ticket};

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Timestamp,
    pub config: GroupConfig,
    pub timers: Timers,
    random: fastrand::Rng,
    store: Store,
    output: Output,
    last_batch: Option<BatchNumber>,
    last_writes: HashMap<GroupId, LastWrites>,
}

/// The batches that last changed a group. They are kept apart so that a rebalance does not wait
/// for the disk on account of commits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastWrites {
    pub membership: Option<BatchNumber>,
    pub offsets: Option<BatchNumber>,
}

impl Context {
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self {
            now: Timestamp::NONE,
            config,
            timers: Timers::default(),
            random: fastrand::Rng::with_seed(seed),
            store: Store::default(),
            output: Output::default(),
            last_batch: None,
            last_writes: HashMap::new(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Folds in a record that is already in the log.
    pub fn replay(&mut self, record: Record) {
        self.store.apply(record);
    }

    /// Folds in a new record, and adds it to the open batch.
    pub fn write(&mut self, record: Record) {
        if self.output.batch.is_none() {
            self.last_batch = Some(BatchNumber(self.last_batch.map_or(1, |last| last.0 + 1)));
            self.output.batch = self.last_batch;
        }
        let writes = self.last_writes.entry(record.group_id().clone()).or_default();
        match record {
            Record::Group(..) => writes.membership = self.last_batch,
            Record::Offset(..) => writes.offsets = self.last_batch,
        }
        self.output.records.push(record.encode());
        self.store.apply(record);
    }

    pub fn last_batch(&self) -> Option<BatchNumber> {
        self.last_batch
    }

    pub fn last_writes(&self, group_id: &GroupId) -> LastWrites {
        self.last_writes.get(group_id).copied().unwrap_or_default()
    }

    /// Sends a reply that shows nothing durable.
    pub fn reply(&mut self, ticket: Ticket, response: Response) {
        self.reply_after(None, ticket, response);
    }

    pub fn reply_after(&mut self, after: Option<BatchNumber>, ticket: Ticket, response: Response) {
        self.output.replies.push(Reply { ticket, response, after });
    }

    pub fn report(&mut self, event: Event) {
        self.output.events.push(event);
    }

    pub fn set_timer(&mut self, timer: Timer, delay: Duration) {
        self.timers.set(timer, self.now + delay);
    }

    pub fn random_uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid()
    }

    pub fn drain(&mut self) -> Output {
        mem::take(&mut self.output)
    }
}
