//! The transactions of one partition of `__transaction_state`.
//!
//! ```text
//!           a partition            EndTxn, a timeout                the markers
//!           is added               or a new producer                are durable
//! Empty ---------------> Ongoing -------------------> Prepare... ---------------> Complete...
//!                           ^                         (Commit or Abort)               |
//!                           +---------------------------------------------------------+
//! ```
//!
//! | Module | Part |
//! |---|---|
//! | `init` | InitProducerId: a producer's id and epoch, and the fencing of its predecessors |
//! | `enlist` | The partitions that a transaction may write to |
//! | `end` | EndTxn, under both protocols; timeouts; markers |
//! | `view` | DescribeTransactions and ListTransactions |
//!
//! Invariants:
//! - A producer hears that it may write to a partition only once that is durable, so a restart
//!   finds every partition that needs a marker.
//! - A durable Prepare record decides the outcome. Its markers are asked for again after each load,
//!   until Complete is stored.
//! - Each id has one timer: its timeout while Ongoing, and otherwise its expiry.

mod api;
mod end;
mod enlist;
mod init;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::{ErrorCode, StrBytes, owned};
use clattering_records::Timestamp;

use crate::limit::Share;
use crate::output::Outbox;
use crate::record::{MAX_STRING_BYTES, Stage, Transaction};
use crate::status::Status;
use crate::timers::Timers;
use crate::{BatchNumber, ClockOffset, Limit, Output, RecordError, Ticket};

pub use self::api::{
    Ending, Incarnation, PartitionSet, TransactionEvent, TransactionRequest, TransactionResponse,
};
pub use self::view::OpenTransaction;

/// The broker settings that govern transactions.
#[derive(Clone, Debug)]
pub struct TransactionConfig {
    /// `transaction.max.timeout.ms`
    pub max_timeout: Duration,
    /// `transactional.id.expiration.ms`
    pub id_expiry: Duration,
    /// `max.coordinator.bytes`
    pub max_bytes: Arc<Limit>,
}

/// It is driven as a [`GroupCoordinator`](crate::GroupCoordinator) is. Besides, each
/// [`TransactionEvent::Ending`] must be answered with [`markers_written`](Self::markers_written).
#[derive(Debug)]
pub struct TransactionCoordinator {
    config: TransactionConfig,
    status: Status,
    /// The monotonic time. A record gets [`Self::wall_time`] instead.
    now: Timestamp,
    clock_offset: ClockOffset,
    /// Changes only through [`Self::apply`].
    transactions: BTreeMap<StrBytes, Transaction>,
    /// An estimate of their memory.
    bytes: Share,
    last_writes: HashMap<StrBytes, BatchNumber>,
    /// The EndTxn requests that await their markers.
    parked: BTreeMap<StrBytes, Ticket>,
    timers: Timers<StrBytes>,
    outbox: Outbox<TransactionResponse, TransactionEvent>,
}

impl TransactionCoordinator {
    /// A coordinator that is loading.
    pub fn new(config: TransactionConfig) -> Self {
        Self {
            bytes: Share::of(&config.max_bytes),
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

    /// Takes in the partition's next record, before [`loaded`](Self::loaded).
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let (id, transaction) = Transaction::decode(key, value)?;
        self.apply(id, transaction);
        Ok(())
    }

    /// Starts to serve, and to finish the transactions that were being ended.
    pub fn loaded(&mut self, now: Timestamp) {
        (self.status, self.now) = (Status::Active, now);
        for id in self.transactions.keys().cloned().collect::<Vec<_>>() {
            self.follow_up(&id);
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

    /// Takes in a request. An EndTxn gets its reply once its markers are written.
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

    /// `None` if the request has been parked.
    fn decide(
        &mut self,
        ticket: Ticket,
        request: &TransactionRequest,
    ) -> Result<Option<TransactionResponse>, ErrorCode> {
        use TransactionRequest::{Describe, End, Enlist, Init, List};
        if request.transactional_id().is_some_and(|id| !(1..=MAX_STRING_BYTES).contains(&id.len()))
        {
            return Err(ErrorCode::InvalidRequest);
        }
        let limit = &self.bytes.limit;
        let has_no_room = match request {
            Init { id, .. } => limit.is_reached() && !self.transactions.contains_key(id),
            Enlist { verify_only: false, .. } => limit.is_doubled(),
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
            Enlist { id, producer, partitions, verify_only } => {
                self.enlist(id, *producer, partitions, *verify_only)?
            }
            End { id, producer, commit, bumps_epoch, fresh } => {
                let end = end::EndTxn { producer: *producer, commit: *commit, fresh: *fresh };
                return self.end(id, ticket, end, *bumps_epoch);
            }
            Describe(id) => self.describe(id)?,
            List(request) => self.list(request)?,
        }))
    }

    /// When [`advance`](Self::advance) next has work to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_deadline()
    }

    /// Aborts the transactions that have run out of time, and forgets the ids that have expired.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        while let Some(id) = self.timers.pop_due(now) {
            match self.transactions.get(&id) {
                Some(transaction) if transaction.stage == Stage::Ongoing => {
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

    /// Tells it where the wall clock stands, for the times that it stores.
    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
    }

    /// Takes the records, replies and events of the calls so far.
    pub fn drain(&mut self) -> Output<TransactionResponse, TransactionEvent> {
        self.outbox.drain()
    }

    fn apply(&mut self, id: StrBytes, transaction: Option<Transaction>) {
        let [old, new] = [self.transactions.get(&id), transaction.as_ref()]
            .map(|it| it.map_or(0, |it| weigh(&id, it)));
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
        let is_open = |it: &Transaction| it.stage == Stage::Ongoing;
        let keeps_timer = is_open(&transaction) && self.transactions.get(&id).is_some_and(is_open);
        self.apply(id.clone(), Some(transaction));
        if !keeps_timer {
            self.follow_up(&id);
        }
    }

    fn wall_time(&self) -> Timestamp {
        self.clock_offset.to_wall(self.now)
    }

    /// The deadline for a span that began at a stored time. If the wall clock has been set back
    /// to before that time, the span begins now.
    fn deadline(&self, since: Timestamp, span: Duration) -> Timestamp {
        self.clock_offset.to_monotonic(since).min(self.now) + span
    }

    /// Sets going what the stage of a transaction calls for.
    fn follow_up(&mut self, id: &StrBytes) {
        let Some(transaction) = self.transactions.get(id) else { return };
        match transaction.stage {
            Stage::Ongoing => self
                .timers
                .set(id.clone(), self.deadline(transaction.started, transaction.timeout())),
            Stage::Empty | Stage::Complete { .. } => {
                self.timers
                    .set(id.clone(), self.deadline(transaction.updated, self.config.id_expiry));
            }
            Stage::Prepare { commit } => {
                self.timers.cancel(id);
                self.outbox.report(TransactionEvent::Ending(Ending {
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

/// Roughly its memory, with its timer and its places in maps.
fn weigh(id: &StrBytes, transaction: &Transaction) -> usize {
    let topics =
        transaction.partitions.iter().map(|(name, indexes)| 128 + name.len() + 8 * indexes.len());
    600 + 2 * id.len() + topics.sum::<usize>()
}
