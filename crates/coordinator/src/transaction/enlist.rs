//! The partitions of a transaction. The first to be added begins it.

use clattering_protocol::messages::TopicName;
use clattering_protocol::{ErrorCode, StrBytes, owned};

use super::{Incarnation, PartitionSet, TransactionCoordinator, TransactionResponse};
use crate::record::{Stage, Transaction};

impl TransactionCoordinator {
    pub(super) fn enlist(
        &mut self,
        id: &StrBytes,
        producer: Incarnation,
        wanted: &PartitionSet,
        verify_only: bool,
    ) -> Result<TransactionResponse, ErrorCode> {
        let transaction =
            self.transactions.get(id).filter(|known| known.producer.id == producer.id);
        let transaction = transaction.ok_or(ErrorCode::InvalidProducerIdMapping)?;
        if transaction.producer != producer || producer.epoch.0 == i16::MAX {
            return Err(ErrorCode::ProducerFenced);
        }
        let started = match transaction.stage {
            Stage::Prepare { .. } => return Err(ErrorCode::ConcurrentTransactions),
            Stage::Ongoing => transaction.started,
            Stage::Empty | Stage::Complete { .. } => self.wall_time(),
        };
        let missing = missing(&transaction.partitions, wanted);
        if verify_only || missing.is_empty() && transaction.stage == Stage::Ongoing {
            return Ok(TransactionResponse::Missing(missing));
        }
        let mut transaction = Transaction { stage: Stage::Ongoing, started, ..transaction.clone() };
        for (topic, indexes) in missing {
            transaction.partitions.entry(TopicName(owned(&topic))).or_default().extend(indexes);
        }
        // A producer that has begun a transaction has heard of its epoch.
        transaction.predecessor = None;
        self.store(id, transaction);
        Ok(TransactionResponse::Missing(PartitionSet::new()))
    }
}

fn missing(enlisted: &PartitionSet, wanted: &PartitionSet) -> PartitionSet {
    let topics = wanted.iter().map(|(topic, indexes)| {
        (
            topic.clone(),
            enlisted.get(topic).map_or_else(|| indexes.clone(), |known| indexes - known),
        )
    });
    topics.filter(|(_, indexes)| !indexes.is_empty()).collect()
}
