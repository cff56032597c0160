//! These types go into a transaction coordinator and come back from it.
//!
//! They are not the wire's messages, because Produce and TxnOffsetCommit use the coordinator too.
//! The error codes are those of the newest API versions.

use std::time::Duration;

use clattering_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, describe_transactions_response,
};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::ProducerId;

use crate::{BatchNumber, PartitionSet, ProducerIdAndEpoch};

/// `id` is the transactional id. `fresh` is an unused producer id, which is given only after
/// [`TransactionResponse::NeedsProducerId`].
#[derive(Clone, Debug)]
pub enum TransactionRequest {
    Init {
        id: StrBytes,
        timeout_ms: i32,
        /// A producer that recovers from an error sends the id and epoch that it has had until now
        /// (KIP-360).
        expected: Option<ProducerIdAndEpoch>,
        fresh: Option<ProducerId>,
    },
    /// This adds partitions to the transaction, and begins it if necessary. With `verify_only`, it
    /// only checks that they are in it.
    AddPartitions {
        id: StrBytes,
        producer: ProducerIdAndEpoch,
        partitions: PartitionSet,
        verify_only: bool,
    },
    End {
        id: StrBytes,
        producer: ProducerIdAndEpoch,
        commit: bool,
        /// This is true if the producer follows KIP-890, in which each transaction has an epoch of
        /// its own.
        bumps_epoch: bool,
        fresh: Option<ProducerId>,
    },
    Describe(StrBytes),
    /// This lists the transactions of this coordinator only.
    List(ListTransactionsRequest),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TransactionResponse {
    /// This answers `Init` and `End` with the id and epoch that the producer uses from now on.
    Continue(ProducerIdAndEpoch),
    /// `Init` or `End` has changed nothing, because it needs a new producer id. The caller asks
    /// again with `fresh`.
    NeedsProducerId,
    /// This answers `AddPartitions` with the requested partitions that are not in the transaction.
    Missing(PartitionSet),
    Described(describe_transactions_response::TransactionState),
    Listed(ListTransactionsResponse),
    Refused(ErrorCode),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransactionEvent {
    PendingMarkers(PendingMarkers),
    /// The transaction is being aborted, and its producer is fenced.
    TimedOut {
        id: StrBytes,
        timeout: Duration,
    },
}

/// This transaction has been decided, and each of its partitions needs a marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingMarkers {
    pub id: StrBytes,
    /// No marker may be written before this batch, which holds the decision, is durable.
    pub after: Option<BatchNumber>,
    pub producer: ProducerIdAndEpoch,
    pub commit: bool,
    pub partitions: PartitionSet,
}

impl TransactionRequest {
    /// Returns the id whose coordinator must get this request. ListTransactions names none.
    pub fn transactional_id(&self) -> Option<&StrBytes> {
        match self {
            Self::Init { id, .. }
            | Self::AddPartitions { id, .. }
            | Self::End { id, .. }
            | Self::Describe(id) => Some(id),
            Self::List(_) => None,
        }
    }
}
