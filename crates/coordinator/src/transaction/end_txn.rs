//! EndTxn stores the decision to commit or abort. The transaction is complete once its markers are
//! durable.
//!
//! Under KIP-890 the markers carry the next epoch. A late request of this transaction, above all an
//! EndTxn, then cannot be taken for a part of the next one.
//!
//! EndTxn is answered on completion. So the producer's next request never gets
//! CONCURRENT_TRANSACTIONS, and readers see the committed records as soon as the producer knows of
//! the commit.

use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{ProducerId, Timestamp};

use super::{PartitionSet, ProducerIdAndEpoch, TransactionCoordinator, TransactionResponse};
use crate::Ticket;
use crate::record::{Transaction, TxnState};

#[derive(Clone, Copy)]
pub(super) struct EndTxn {
    pub producer: ProducerIdAndEpoch,
    pub commit: bool,
    pub fresh: Option<ProducerId>,
}

impl TransactionCoordinator {
    /// Returns `None` if the request has been parked until its markers are written.
    pub(super) fn end(
        &mut self,
        id: &StrBytes,
        ticket: Ticket,
        EndTxn { producer, commit, fresh }: EndTxn,
        bumps_epoch: bool,
    ) -> Result<Option<TransactionResponse>, ErrorCode> {
        let (id, known) =
            self.transactions.get_key_value(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        let is_ended = matches!(known.state, TxnState::Prepare { .. } | TxnState::Complete { .. });
        // This detects a retry of the request that ended the last transaction.
        let is_repeat = is_ended
            && Some(producer)
                == if bumps_epoch { known.previous_producer } else { Some(known.producer) };
        if !is_repeat && producer.id != known.producer.id {
            return Err(ErrorCode::InvalidProducerIdMapping);
        }
        if !is_repeat && (producer != known.producer || producer.epoch.0 == i16::MAX) {
            return Err(ErrorCode::ProducerFenced);
        }
        let started = match known.state {
            TxnState::Ongoing => known.started,
            TxnState::Complete { commit: done } if is_repeat && done == commit => {
                return Ok(Some(TransactionResponse::Continue(known.producer)));
            }
            TxnState::Prepare { .. } if !is_repeat => return Err(ErrorCode::ProducerFenced),
            TxnState::Prepare { commit: decided } if decided == commit => {
                return Err(ErrorCode::ConcurrentTransactions);
            }
            // A producer that does not know whether its writes arrived may always abort.
            TxnState::Empty | TxnState::Complete { .. } if bumps_epoch && !is_repeat && !commit => {
                self.wall_time()
            }
            _ => return Err(ErrorCode::InvalidTxnState),
        };

        let mut ending =
            Transaction { state: TxnState::Prepare { commit }, started, ..known.clone() };
        if bumps_epoch {
            if producer.is_exhausted() && fresh.is_none() {
                return Ok(Some(TransactionResponse::NeedsProducerId));
            }
            ending.next_id = fresh.filter(|_| producer.is_exhausted());
            (ending.producer, ending.previous_producer) = (producer.next(), Some(producer));
        }
        ending.bumps_epoch = bumps_epoch;
        let id = id.clone();
        self.store(&id, ending);
        self.parked.insert(id, ticket);
        Ok(None)
    }

    /// Aborts an open transaction under an epoch that its producer does not have.
    pub(super) fn abort_and_fence(&mut self, id: &StrBytes) {
        let Some(open) = self.transactions.get(id) else { return };
        let (producer, previous_producer) = (open.producer.next(), Some(open.producer));
        let state = TxnState::Prepare { commit: false };
        self.store(id, Transaction { state, producer, previous_producer, ..open.clone() });
    }

    /// The driver calls this when a marker could not be written, and may keep failing. The parked
    /// EndTxn gets CONCURRENT_TRANSACTIONS, so that the producer retries.
    pub fn markers_delayed(&mut self, id: &StrBytes) {
        if let Some(ticket) = self.parked.remove(id) {
            let refusal = TransactionResponse::Refused(ErrorCode::ConcurrentTransactions);
            self.outbox.reply(None, ticket, refusal);
        }
    }

    /// Completes the transaction of an [`PendingMarkers`](super::PendingMarkers) whose markers are all durable.
    pub fn markers_written(&mut self, now: Timestamp, id: &StrBytes) {
        self.now = now;
        let Some(ending) = self.transactions.get(id).filter(|_| self.status.check().is_ok()) else {
            return;
        };
        let TxnState::Prepare { commit } = ending.state else { return };
        let producer = ending.next_id.map_or(ending.producer, ProducerIdAndEpoch::first);
        let (state, partitions) = (TxnState::Complete { commit }, PartitionSet::new());
        self.store(id, Transaction { state, producer, next_id: None, partitions, ..*ending });
        // The decision is durable, so the reply need not wait for this record.
        if let Some(ticket) = self.parked.remove(id) {
            self.outbox.reply(None, ticket, TransactionResponse::Continue(producer));
        }
    }
}
