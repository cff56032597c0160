//! AddPartitionsToTxn adds partitions to a transaction. The first partition begins the transaction.

use clattering_protocol::messages::TopicName;
use clattering_protocol::{ErrorCode, StrBytes, owned};

use super::{PartitionSet, ProducerIdAndEpoch, TransactionCoordinator, TransactionResponse};
use crate::record::{Transaction, TxnState};

impl TransactionCoordinator {
    pub(super) fn add_partitions(
        &mut self,
        id: &StrBytes,
        producer: ProducerIdAndEpoch,
        wanted: &PartitionSet,
        verify_only: bool,
    ) -> Result<TransactionResponse, ErrorCode> {
        let transaction =
            self.transactions.get(id).filter(|known| known.producer.id == producer.id);
        let transaction = transaction.ok_or(ErrorCode::InvalidProducerIdMapping)?;
        if transaction.producer != producer || producer.epoch.0 == i16::MAX {
            return Err(ErrorCode::ProducerFenced);
        }
        let started = match transaction.state {
            TxnState::Prepare { .. } => return Err(ErrorCode::ConcurrentTransactions),
            TxnState::Ongoing => transaction.started,
            TxnState::Empty | TxnState::Complete { .. } => self.wall_time(),
        };
        let missing = missing(&transaction.partitions, wanted);
        if verify_only || missing.is_empty() && transaction.state == TxnState::Ongoing {
            return Ok(TransactionResponse::Missing(missing));
        }
        let mut transaction =
            Transaction { state: TxnState::Ongoing, started, ..transaction.clone() };
        for (topic, indexes) in missing {
            transaction.partitions.entry(TopicName(owned(&topic))).or_default().extend(indexes);
        }
        // A producer that has begun a transaction has heard of its epoch.
        transaction.previous_producer = None;
        self.store(id, transaction);
        Ok(TransactionResponse::Missing(PartitionSet::new()))
    }
}

fn missing(added: &PartitionSet, wanted: &PartitionSet) -> PartitionSet {
    let topics = wanted.iter().map(|(topic, indexes)| {
        (topic.clone(), added.get(topic).map_or_else(|| indexes.clone(), |known| indexes - known))
    });
    topics.filter(|(_, indexes)| !indexes.is_empty()).collect()
}
