//! What a coordinator asks of its driver: records to append, replies to send, events to report.

use std::time::Duration;

use bytes::Bytes;

use crate::{Event, Response, Ticket};

/// Counts one coordinator's batches of records, from 1 and without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchNumber(pub u64);

/// Everything that happened since the last drain.
#[derive(Debug, Default)]
pub struct Output {
    /// The number of the batch that `records` form. It is set exactly when there are any.
    pub batch: Option<BatchNumber>,
    /// To append as one atomic batch, after all earlier ones.
    pub records: Vec<EncodedRecord>,
    /// How long the batch may wait for others to share its sync. Mostly it is zero.
    pub patience: Duration,
    pub replies: Vec<Reply>,
    pub events: Vec<Event>,
}

/// A record of `__consumer_offsets`, in Kafka's format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedRecord {
    pub key: Bytes,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
}

/// The one answer to a ticket.
#[derive(Debug)]
pub struct Reply {
    pub ticket: Ticket,
    pub response: Response,
    /// The last batch that the reply wrote or shows. Hold the reply until that batch is durable,
    /// which it may long have been.
    pub after: Option<BatchNumber>,
}
