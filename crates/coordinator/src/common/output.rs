//! A coordinator's output tells its driver which records to append, which replies to send and which
//! events to report.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_records::{Marker, Timestamp};

use crate::common::planted_bugs::plant_bug;
use crate::{Limit, ProducerIdAndEpoch};

/// The driver numbers each request with a ticket. Each ticket gets exactly one reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// A coordinator numbers its batches of records from 1, without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchNumber(pub u64);

/// The output holds everything that has happened since the last drain.
#[derive(Debug)]
pub struct Output<R, E> {
    /// This is the number of the batch to append, if there is one. It goes after all earlier
    /// batches.
    pub batch: Option<BatchNumber>,
    /// These are the batch's records. A crash must keep all of them or none.
    pub records: Vec<EncodedRecord>,
    /// This is set if the batch belongs to a producer's transaction.
    pub transaction: Option<TransactionPart>,
    /// The batch may wait this long for others to share its sync. It is usually zero.
    pub max_delay: Duration,
    pub replies: Vec<Reply<R>>,
    pub events: Vec<E>,
    /// This limit has refused a request, and the driver should log that.
    pub exceeded: Option<Arc<Limit>>,
}

/// This says which part of a transaction a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionPart {
    /// The batch's records count only if the transaction commits.
    Records(ProducerIdAndEpoch),
    /// The batch is the marker that ends the transaction, and has no other records.
    End(Marker),
}

impl<R, E> Default for Output<R, E> {
    fn default() -> Self {
        let (records, replies, events) = Default::default();
        Self {
            batch: None,
            records,
            transaction: None,
            max_delay: Duration::ZERO,
            replies,
            events,
            exceeded: None,
        }
    }
}

/// This is a record of an internal topic, in Kafka's format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedRecord {
    pub key: Bytes,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
}

/// Each ticket gets exactly one reply.
#[derive(Debug)]
pub struct Reply<R> {
    pub ticket: Ticket,
    pub response: R,
    /// This is the last batch that the reply depends on. The driver holds the reply until that
    /// batch is durable, which it may already be.
    pub after: Option<BatchNumber>,
}

/// The outbox collects a coordinator's output, and numbers its batches.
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
    /// Adds a record to the open batch, and returns that batch's number.
    pub fn write(&mut self, record: EncodedRecord) -> BatchNumber {
        plant_bug!("skip-target-tombstone", if record.value.is_none() && record.key[1] == 7, return self.open_batch());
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

    /// Lets the open batch wait to share a sync with others, if it has only one record.
    pub fn delay_single_record(&mut self, max_delay: Duration) {
        if self.output.records.len() == 1 {
            self.delay_batch(max_delay);
        }
    }

    pub fn delay_batch(&mut self, max_delay: Duration) {
        self.output.max_delay = max_delay;
    }

    pub fn last_batch(&self) -> Option<BatchNumber> {
        self.last_batch
    }

    /// Returns true if anything has been written since the last drain.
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
