//! The end of a transaction: the decision, and its completion once the markers are durable.
//!
//! Under KIP-890 the markers carry the next epoch, so that nothing late from this transaction, an
//! EndTxn least of all, can be taken for a part of the next one.
//!
//! EndTxn is answered on completion. Its producer's next request then never has to be repeated for
//! CONCURRENT_TRANSACTIONS, and readers see what was committed as soon as the producer knows of it.

use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{ProducerId, Timestamp};

use super::{Incarnation, PartitionSet, TransactionCoordinator, TransactionResponse};
use crate::Ticket;
use crate::record::{Stage, Transaction};

#[derive(Clone, Copy)]
pub(super) struct EndTxn {
    pub producer: Incarnation,
    pub commit: bool,
    pub fresh: Option<ProducerId>,
}

impl TransactionCoordinator {
    /// `None` if the request has been parked.
    pub(super) fn end(
        &mut self,
        id: &StrBytes,
        ticket: Ticket,
        EndTxn { producer, commit, fresh }: EndTxn,
        bumps_epoch: bool,
    ) -> Result<Option<TransactionResponse>, ErrorCode> {
        let (id, known) =
            self.transactions.get_key_value(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        let is_ended = matches!(known.stage, Stage::Prepare { .. } | Stage::Complete { .. });
        // The request that ended the last transaction would look like this if it came again.
        let is_repeat = is_ended
            && Some(producer) == if bumps_epoch { known.predecessor } else { Some(known.producer) };
        if !is_repeat && producer.id != known.producer.id {
            return Err(ErrorCode::InvalidProducerIdMapping);
        }
        if !is_repeat && (producer != known.producer || producer.epoch.0 == i16::MAX) {
            return Err(ErrorCode::ProducerFenced);
        }
        let started = match known.stage {
            Stage::Ongoing => known.started,
            Stage::Complete { commit: done } if is_repeat && done == commit => {
                return Ok(Some(TransactionResponse::Continue(known.producer)));
            }
            Stage::Prepare { .. } if !is_repeat => return Err(ErrorCode::ProducerFenced),
            Stage::Prepare { commit: decided } if decided == commit => {
                return Err(ErrorCode::ConcurrentTransactions);
            }
            // A producer that does not know whether its writes arrived may always abort.
            Stage::Empty | Stage::Complete { .. } if bumps_epoch && !is_repeat && !commit => {
                self.wall_time()
            }
            _ => return Err(ErrorCode::InvalidTxnState),
        };

        let mut ending = Transaction { stage: Stage::Prepare { commit }, started, ..known.clone() };
        if bumps_epoch {
            if producer.is_exhausted() && fresh.is_none() {
                return Ok(Some(TransactionResponse::NeedsProducerId));
            }
            ending.next_id = fresh.filter(|_| producer.is_exhausted());
            (ending.producer, ending.predecessor) = (producer.next(), Some(producer));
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
        let (producer, predecessor) = (open.producer.next(), Some(open.producer));
        let stage = Stage::Prepare { commit: false };
        self.store(id, Transaction { stage, producer, predecessor, ..open.clone() });
    }

    /// A marker has failed, and may go on failing. The EndTxn is told to ask again, as a repeat would be.
    pub fn markers_delayed(&mut self, id: &StrBytes) {
        if let Some(ticket) = self.parked.remove(id) {
            let refusal = TransactionResponse::Refused(ErrorCode::ConcurrentTransactions);
            self.outbox.reply(None, ticket, refusal);
        }
    }

    /// Completes the transaction of an [`Ending`](super::Ending) whose markers are all durable.
    pub fn markers_written(&mut self, now: Timestamp, id: &StrBytes) {
        self.now = now;
        let Some(ending) = self.transactions.get(id).filter(|_| self.status.check().is_ok()) else {
            return;
        };
        let Stage::Prepare { commit } = ending.stage else { return };
        let producer = ending.next_id.map_or(ending.producer, Incarnation::first);
        let (stage, partitions) = (Stage::Complete { commit }, PartitionSet::new());
        self.store(id, Transaction { stage, producer, next_id: None, partitions, ..*ending });
        // The decision is durable, so the reply need not wait for this record.
        if let Some(ticket) = self.parked.remove(id) {
            self.outbox.reply(None, ticket, TransactionResponse::Continue(producer));
        }
    }
}
