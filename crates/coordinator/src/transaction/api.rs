//! What goes into a transaction coordinator and what comes back.
//!
//! Produce and TxnOffsetCommit ask it too, so these are not the wire's messages. Errors are those of
//! the newest versions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clattering_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, TopicName, describe_transactions_response,
};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{ProducerEpoch, ProducerId};

use crate::BatchNumber;

/// Partition indexes by topic.
pub type PartitionSet = BTreeMap<TopicName, BTreeSet<i32>>;

/// One life of a transactional producer. A later one fences it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

/// `id` is the transactional id. `fresh` is an unused producer id, which is given only after
/// [`TransactionResponse::NeedsProducerId`].
#[derive(Clone, Debug)]
pub enum TransactionRequest {
    Init {
        id: StrBytes,
        timeout_ms: i32,
        /// Who the producer was until now, if it is recovering from an error (KIP-360).
        expected: Option<Incarnation>,
        fresh: Option<ProducerId>,
    },
    /// Adds partitions to the transaction, which that may begin, or only checks that they are in it.
    Enlist {
        id: StrBytes,
        producer: Incarnation,
        partitions: PartitionSet,
        verify_only: bool,
    },
    End {
        id: StrBytes,
        producer: Incarnation,
        commit: bool,
        /// Whether the producer speaks KIP-890, in which each transaction has an epoch of its own.
        bumps_epoch: bool,
        fresh: Option<ProducerId>,
    },
    Describe(StrBytes),
    /// Lists the transactions of this coordinator only.
    List(ListTransactionsRequest),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TransactionResponse {
    /// For `Init` and `End`: who the producer is from now on.
    Continue(Incarnation),
    /// For `Init` and `End`: nothing has happened. Ask again with `fresh`.
    NeedsProducerId,
    /// For `Enlist`: those of the partitions that are not in the transaction.
    Missing(PartitionSet),
    Described(describe_transactions_response::TransactionState),
    Listed(ListTransactionsResponse),
    Refused(ErrorCode),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransactionEvent {
    Ending(Ending),
    /// The transaction is being aborted, and its producer is fenced.
    TimedOut {
        id: StrBytes,
        timeout: Duration,
    },
}

/// A decided transaction, each of whose partitions needs a marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub id: StrBytes,
    /// No marker may be written before this batch, which holds the decision, is durable.
    pub after: Option<BatchNumber>,
    pub producer: Incarnation,
    pub commit: bool,
    pub partitions: PartitionSet,
}

impl TransactionRequest {
    /// The id whose coordinator must get this request. ListTransactions names none.
    pub fn transactional_id(&self) -> Option<&StrBytes> {
        match self {
            Self::Init { id, .. }
            | Self::Enlist { id, .. }
            | Self::End { id, .. }
            | Self::Describe(id) => Some(id),
            Self::List(_) => None,
        }
    }
}

impl Incarnation {
    /// The last epoch is kept for fencing the one before it.
    pub(crate) fn is_exhausted(self) -> bool {
        self.epoch.0 >= i16::MAX - 1
    }

    pub(crate) fn next(self) -> Self {
        Self { epoch: ProducerEpoch(self.epoch.0.saturating_add(1)), ..self }
    }

    pub(crate) fn first(id: ProducerId) -> Self {
        Self { id, epoch: ProducerEpoch(0) }
    }
}
