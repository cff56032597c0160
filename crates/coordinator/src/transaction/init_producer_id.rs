//! This module handles InitProducerId for a producer with a transactional id.
//!
//! Each call raises the epoch, which fences the earlier producers. A call that finds an open
//! transaction aborts it, and the producer must call again when the abort is complete.

use std::time::Duration;

use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::ProducerId;

use super::{ProducerIdAndEpoch, TransactionCoordinator, TransactionResponse};
use crate::record::{Transaction, TxnState};

impl TransactionCoordinator {
    pub(super) fn init(
        &mut self,
        id: &StrBytes,
        timeout_ms: i32,
        expected: Option<ProducerIdAndEpoch>,
        fresh: Option<ProducerId>,
    ) -> Result<TransactionResponse, ErrorCode> {
        let timeout = Duration::from_millis(timeout_ms.unsigned_abs().into());
        if timeout_ms <= 0 || timeout > self.config.max_timeout {
            return Err(ErrorCode::InvalidTransactionTimeout);
        }
        let known = self.transactions.get(id);
        if let Some(known) = known {
            if expected
                .is_some_and(|it| it != known.producer && Some(it) != known.previous_producer)
            {
                return Err(ErrorCode::ProducerFenced);
            }
            match known.state {
                TxnState::Empty | TxnState::Complete { .. } => {}
                TxnState::Prepare { .. } => return Err(ErrorCode::ConcurrentTransactions),
                TxnState::Ongoing => {
                    self.abort_and_fence(id);
                    return Err(ErrorCode::ConcurrentTransactions);
                }
            }
        }
        let current = known.map(|known| known.producer);
        let producer = match current {
            // The epoch has risen already, for a reply that was lost or for an abort.
            Some(current)
                if expected.is_some_and(|it| it != current) && current.epoch.0 < i16::MAX =>
            {
                current
            }
            Some(current) if !current.is_exhausted() => current.next(),
            _ => match fresh {
                Some(fresh) => ProducerIdAndEpoch::first(fresh),
                None => return Ok(TransactionResponse::NeedsProducerId),
            },
        };
        let previous_producer = expected.filter(|_| known.is_some());
        self.store(id, Transaction { previous_producer, ..Transaction::new(producer, timeout_ms) });
        Ok(TransactionResponse::Continue(producer))
    }
}
