//! The transaction coordinator serves the transactions of one partition of `__transaction_state`.
//!
//! ```text
//!           a partition            EndTxn, a timeout                the markers
//!           is added               or a new producer                are durable
//! Empty ---------------> Ongoing -------------------> Prepare... ---------------> Complete...
//!                           ^                         (Commit or Abort)               |
//!                           +---------------------------------------------------------+
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `init_producer_id` | Gives a producer its id and epoch, and fences earlier producers |
//! | `add_partitions` | Records the partitions that a transaction may write to |
//! | `end_txn` | Commits or aborts, and completes the transaction after its markers |
//! | `describe` | Handles DescribeTransactions and ListTransactions |
//!
//! Invariants:
//! - A producer hears that it may write to a partition only once that is durable, so a restart
//!   finds every partition that needs a marker.
//! - A durable Prepare record decides the outcome. Its markers are asked for again after each load,
//!   until Complete is stored.
//! - Each id has one timer: its timeout while Ongoing, and otherwise its expiry.

mod add_partitions;
mod api;
mod describe;
mod end_txn;
mod init_producer_id;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::{ErrorCode, StrBytes, owned};
use clattering_records::Timestamp;

use crate::common::limit::LimitUsage;
use crate::common::output::{Outbox, Output};
use crate::common::status::Status;
use crate::common::timers::Timers;
use crate::record::{MAX_STRING_BYTES, Transaction, TxnState};
use crate::{
    BatchNumber, ClockOffset, Limit, PartitionSet, ProducerIdAndEpoch, RecordError, Ticket,
};

pub use self::api::{PendingMarkers, TransactionEvent, TransactionRequest, TransactionResponse};
pub use self::describe::OpenTransaction;

/// These broker settings govern transactions.
#[derive(Clone, Debug)]
pub struct TransactionConfig {
    /// `transaction.max.timeout.ms`
    pub max_timeout: Duration,
    /// `transactional.id.expiration.ms`
    pub id_expiry: Duration,
    /// `max.coordinator.bytes`
    pub max_bytes: Arc<Limit>,
}

/// The driver uses this as it uses a [`GroupCoordinator`](crate::GroupCoordinator). It must also
/// answer each [`TransactionEvent::PendingMarkers`] with [`markers_written`](Self::markers_written).
#[derive(Debug)]
pub struct TransactionCoordinator {
    config: TransactionConfig,
    status: Status,
    /// This is the monotonic time. A record gets [`Self::wall_time`] instead.
    now: Timestamp,
    clock_offset: ClockOffset,
    /// This map changes only through [`Self::apply`].
    transactions: BTreeMap<StrBytes, Transaction>,
    /// This estimates the memory of the transactions.
    bytes: LimitUsage,
    last_writes: HashMap<StrBytes, BatchNumber>,
    /// These EndTxn requests wait for their markers.
    parked: BTreeMap<StrBytes, Ticket>,
    timers: Timers<StrBytes>,
    outbox: Outbox<TransactionResponse, TransactionEvent>,
}

impl TransactionCoordinator {
    /// Makes a coordinator that is loading.
    pub fn new(config: TransactionConfig) -> Self {
        Self {
            bytes: LimitUsage::of(&config.max_bytes),
            config,
            status: Status::Loading,
            now: Timestamp::NONE,
            clock_offset: ClockOffset::default(),
            transactions: BTreeMap::new(),
            last_writes: HashMap::new(),
            parked: BTreeMap::new(),
            timers: Timers::default(),
            outbox: Outbox::default(),
        }
    }

    /// Applies the partition's next record. It may only be called before [`loaded`](Self::loaded).
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let (id, transaction) = Transaction::decode(key, value)?;
        self.apply(id, transaction);
        Ok(())
    }

    /// Starts to serve, and to finish the transactions that were being ended.
    pub fn loaded(&mut self, now: Timestamp) {
        (self.status, self.now) = (Status::Active, now);
        for id in self.transactions.keys().cloned().collect::<Vec<_>>() {
            self.schedule_next_step(&id);
        }
    }

    /// Stops for good. Parked requests, and all later ones, get NOT_COORDINATOR.
    pub fn unload(&mut self) {
        self.status = Status::Unloaded;
        self.bytes.set(0);
        self.timers = Timers::default();
        for ticket in std::mem::take(&mut self.parked).into_values() {
            self.outbox.reply(
                None,
                ticket,
                TransactionResponse::Refused(ErrorCode::NotCoordinator),
            );
        }
    }

    /// Handles a request. An EndTxn gets its reply once its markers are written.
    pub fn handle(&mut self, now: Timestamp, ticket: Ticket, request: TransactionRequest) {
        self.now = now;
        let outcome = self.status.check().and_then(|()| self.decide(ticket, &request));
        let after = match request.transactional_id() {
            Some(id) => self.last_writes.get(id).copied(),
            None => self.outbox.last_batch(),
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(response)) => self.outbox.reply(after, ticket, response),
            Err(error) => self.outbox.reply(after, ticket, TransactionResponse::Refused(error)),
        }
    }

    /// Returns `None` if the request has been parked until its markers are written.
    fn decide(
        &mut self,
        ticket: Ticket,
        request: &TransactionRequest,
    ) -> Result<Option<TransactionResponse>, ErrorCode> {
        use TransactionRequest::{AddPartitions, Describe, End, Init, List};
        if request.transactional_id().is_some_and(|id| !(1..=MAX_STRING_BYTES).contains(&id.len()))
        {
            return Err(ErrorCode::InvalidRequest);
        }
        let limit = &self.bytes.limit;
        let has_no_room = match request {
            Init { id, .. } => limit.is_reached() && !self.transactions.contains_key(id),
            AddPartitions { verify_only: false, .. } => limit.is_at_hard_limit(),
            _ => false,
        };
        if has_no_room {
            self.outbox.note_refusal(self.now, limit.clone());
            return Err(ErrorCode::PolicyViolation);
        }
        Ok(Some(match request {
            Init { id, timeout_ms, expected, fresh } => {
                self.init(id, *timeout_ms, *expected, *fresh)?
            }
            AddPartitions { id, producer, partitions, verify_only } => {
                self.add_partitions(id, *producer, partitions, *verify_only)?
            }
            End { id, producer, commit, bumps_epoch, fresh } => {
                let end = end_txn::EndTxn { producer: *producer, commit: *commit, fresh: *fresh };
                return self.end(id, ticket, end, *bumps_epoch);
            }
            Describe(id) => self.describe(id)?,
            List(request) => self.list(request)?,
        }))
    }

    /// Returns the time at which [`advance`](Self::advance) next has work to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_deadline()
    }

    /// Aborts the transactions that have run out of time, and forgets the ids that have expired.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        while let Some(id) = self.timers.pop_due(now) {
            match self.transactions.get(&id) {
                Some(transaction) if transaction.state == TxnState::Ongoing => {
                    let timeout = transaction.timeout();
                    self.outbox.report(TransactionEvent::TimedOut { id: id.clone(), timeout });
                    self.abort_and_fence(&id);
                }
                _ => {
                    self.outbox.write(Transaction::encode(&id, None));
                    self.last_writes.remove(&id);
                    self.apply(id, None);
                }
            }
        }
    }

    /// Sets the timers anew from the stored times, so that a jump of the wall clock counts as time
    /// that has passed. Then it does what [`advance`](Self::advance) does.
    pub fn follow_clock(&mut self, now: Timestamp) {
        if self.status == Status::Active {
            self.now = now;
            let timed = self.transactions.iter().filter(|(_, it)| !is_prepared(it));
            for id in timed.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.schedule_next_step(&id);
            }
            self.advance(now);
        }
    }

    /// Says whether a transaction has been decided, and still waits for its markers.
    pub fn has_pending_markers(&self) -> bool {
        self.status == Status::Active && self.transactions.values().any(is_prepared)
    }

    /// Sets the offset of the wall clock, which the coordinator needs for the times that it stores.
    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
    }

    /// Takes the records, replies and events of the calls so far.
    pub fn drain(&mut self) -> Output<TransactionResponse, TransactionEvent> {
        self.outbox.drain()
    }

    fn apply(&mut self, id: StrBytes, transaction: Option<Transaction>) {
        let [old, new] = [self.transactions.get(&id), transaction.as_ref()]
            .map(|it| it.map_or(0, |it| estimated_bytes(&id, it)));
        self.bytes.set(self.bytes.get() + new - old);
        match transaction {
            Some(transaction) => self.transactions.insert(id, transaction),
            None => self.transactions.remove(&id),
        };
    }

    fn store(&mut self, id: &StrBytes, transaction: Transaction) {
        let id = owned(id);
        let transaction = Transaction { updated: self.wall_time(), ..transaction };
        let batch = self.outbox.write(Transaction::encode(&id, Some(&transaction)));
        self.last_writes.insert(id.clone(), batch);
        let is_open = |it: &Transaction| it.state == TxnState::Ongoing;
        let keeps_timer = is_open(&transaction) && self.transactions.get(&id).is_some_and(is_open);
        self.apply(id.clone(), Some(transaction));
        if !keeps_timer {
            self.schedule_next_step(&id);
        }
    }

    fn wall_time(&self) -> Timestamp {
        self.clock_offset.to_wall(self.now)
    }

    /// Returns the deadline for a span that began at a stored time. If the wall clock has been set
    /// back to before that time, the span begins now.
    fn deadline(&self, since: Timestamp, span: Duration) -> Timestamp {
        self.clock_offset.to_monotonic(since).min(self.now) + span
    }

    /// Sets the timer that the transaction's state needs, or asks the driver for its markers.
    fn schedule_next_step(&mut self, id: &StrBytes) {
        let Some(transaction) = self.transactions.get(id) else { return };
        match transaction.state {
            TxnState::Ongoing => self
                .timers
                .set(id.clone(), self.deadline(transaction.started, transaction.timeout())),
            TxnState::Empty | TxnState::Complete { .. } => {
                self.timers
                    .set(id.clone(), self.deadline(transaction.updated, self.config.id_expiry));
            }
            TxnState::Prepare { commit } => {
                self.timers.cancel(id);
                self.outbox.report(TransactionEvent::PendingMarkers(PendingMarkers {
                    id: id.clone(),
                    after: self.last_writes.get(id).copied(),
                    producer: transaction.producer,
                    commit,
                    partitions: transaction.partitions.clone(),
                }));
            }
        }
    }
}

fn is_prepared(transaction: &Transaction) -> bool {
    matches!(transaction.state, TxnState::Prepare { .. })
}

/// Estimates a transaction's memory, with its timer and its slots in maps.
fn estimated_bytes(id: &StrBytes, transaction: &Transaction) -> usize {
    let topics =
        transaction.partitions.iter().map(|(name, indexes)| 128 + name.len() + 8 * indexes.len());
    600 + 2 * id.len() + topics.sum::<usize>()
}
