//! What a coordinator asks of its driver: records to append, replies to send, events to report.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_records::{Marker, Timestamp};

use crate::{Event, Incarnation, Limit, Response, Ticket};

/// Counts one coordinator's batches of records, from 1 and without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchNumber(pub u64);

/// Everything that happened since the last drain.
#[derive(Debug)]
pub struct Output<R = Response, E = Event> {
    /// The number of the batch to append, if there is one. It goes after all earlier ones.
    pub batch: Option<BatchNumber>,
    /// The batch's records, of which a crash must keep all or none.
    pub records: Vec<EncodedRecord>,
    /// Set if the batch belongs to a producer's transaction.
    pub transaction: Option<TransactionPart>,
    /// How long the batch may wait for others to share its sync. Mostly it is zero.
    pub patience: Duration,
    pub replies: Vec<Reply<R>>,
    pub events: Vec<E>,
    /// A limit that has turned a request away, if the log should say so.
    pub exceeded: Option<Arc<Limit>>,
}

/// What a batch is to a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionPart {
    /// Its records count only if the transaction commits.
    Records(Incarnation),
    /// It is the marker that ends the transaction, and has no other records.
    End(Marker),
}

impl<R, E> Default for Output<R, E> {
    fn default() -> Self {
        let (records, replies, events) = Default::default();
        Self {
            batch: None,
            records,
            transaction: None,
            patience: Duration::ZERO,
            replies,
            events,
            exceeded: None,
        }
    }
}

/// A record of an internal topic, in Kafka's format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedRecord {
    pub key: Bytes,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
}

/// The one answer to a ticket.
#[derive(Debug)]
pub struct Reply<R = Response> {
    pub ticket: Ticket,
    pub response: R,
    /// The last batch that the reply wrote or shows. Hold the reply until that batch is durable,
    /// which it may long have been.
    pub after: Option<BatchNumber>,
}

/// Collects a coordinator's output, and numbers its batches.
#[derive(Debug)]
pub(crate) struct Outbox<R, E> {
    output: Output<R, E>,
    last_batch: Option<BatchNumber>,
}

impl<R, E> Default for Outbox<R, E> {
    fn default() -> Self {
        Self { output: Output::default(), last_batch: None }
    }
}

impl<R, E> Outbox<R, E> {
    /// Adds a record to the open batch, and returns the number of that.
    pub fn write(&mut self, record: EncodedRecord) -> BatchNumber {
        self.output.records.push(record);
        self.open_batch()
    }

    /// Makes the open batch a part of a transaction.
    pub fn join_transaction(&mut self, part: TransactionPart) -> BatchNumber {
        self.output.transaction = Some(part);
        self.open_batch()
    }

    fn open_batch(&mut self) -> BatchNumber {
        let next = BatchNumber(self.last_batch.map_or(1, |last| last.0 + 1));
        *self.last_batch.insert(*self.output.batch.get_or_insert(next))
    }

    /// Lets the open batch wait for company, if it has only one record.
    pub fn let_lone_record_wait(&mut self, patience: Duration) {
        if self.output.records.len() == 1 {
            self.let_batch_wait(patience);
        }
    }

    pub fn let_batch_wait(&mut self, patience: Duration) {
        self.output.patience = patience;
    }

    pub fn last_batch(&self) -> Option<BatchNumber> {
        self.last_batch
    }

    /// Whether anything has been written since the last drain.
    pub fn has_written(&self) -> bool {
        self.output.batch.is_some()
    }

    pub fn reply(&mut self, after: Option<BatchNumber>, ticket: Ticket, response: R) {
        self.output.replies.push(Reply { ticket, response, after });
    }

    pub fn report(&mut self, event: E) {
        self.output.events.push(event);
    }

    pub fn note_refusal(&mut self, now: Timestamp, limit: Arc<Limit>) {
        if limit.is_due_a_report(now) {
            self.output.exceeded = Some(limit);
        }
    }

    pub fn drain(&mut self) -> Output<R, E> {
        std::mem::take(&mut self.output)
    }
}
