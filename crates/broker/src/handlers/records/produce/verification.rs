//! Asks a transaction's coordinator whether a request's partitions are in the transaction.
//!
//! A batch on a partition that the transaction does not include would never get a marker, and would
//! hold up `read_committed` readers for ever (KIP-890).

use std::collections::HashMap;

use clattering_coordinator::{PartitionSet, ProducerIdAndEpoch};
use clattering_log::TransactionGuard;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::produce_response::PartitionProduceResponse;
use clattering_protocol::messages::{ProduceRequest, TopicName, TransactionalId};
use clattering_records::BatchHeader;

use super::{failure, find};
use crate::api::Call;
use crate::storage::{HostedTopic, Topics};

const FIRST_VERSION_WITH_ABORTABLE_ERROR: i16 = 11;
/// From here on, a batch adds its partition to the transaction by itself.
const FIRST_VERSION_THAT_ADDS_PARTITIONS: i16 = 12;

type Refused = Box<PartitionProduceResponse>;

#[derive(Default)]
pub(super) struct Verification {
    /// This is the producer of the request's first transactional batch. A request may have only one.
    producer: Option<ProducerIdAndEpoch>,
    partitions: HashMap<(TopicName, i32), Result<TransactionGuard, Refused>>,
    /// The transaction is not open on these partitions yet, so the coordinator must be asked.
    unverified: PartitionSet,
}

impl Verification {
    /// Notes where the producer stands on each partition, before its coordinator is asked.
    pub(super) fn begin(topics: &Topics, version: i16, request: &ProduceRequest) -> Self {
        let mut verification = Self::default();
        for data in request.topic_data.iter().filter(|_| request.transactional_id.is_some()) {
            let Some(topic) =
                find(topics, version, data).ok().filter(|it| !it.metadata.is_internal())
            else {
                continue;
            };
            for sent in &data.partition_data {
                let header = BatchHeader::parse(sent.records.as_deref().unwrap_or_default());
                if let Some(producer) = header.ok().as_ref().and_then(transactional_producer)
                    && let Ok(partition) = topic.partition(sent.index)
                    && *verification.producer.get_or_insert(producer) == producer
                {
                    let mut guard = partition.log.transaction_guard(producer.id, producer.epoch);
                    guard.starts_at_zero = version >= FIRST_VERSION_THAT_ADDS_PARTITIONS;
                    verification
                        .partitions
                        .insert((topic.wire_name.clone(), sent.index), Ok(guard));
                    if !guard.is_open {
                        verification
                            .unverified
                            .entry(topic.wire_name.clone())
                            .or_default()
                            .insert(sent.index);
                    }
                }
            }
        }
        verification
    }

    pub(super) fn is_complete(&self) -> bool {
        self.unverified.is_empty()
    }

    /// Asks the coordinator about the partitions that need it.
    pub(super) async fn complete(&mut self, call: &Call<'_>, id: Option<&TransactionalId>) {
        let Some((id, producer)) = id.zip(self.producer).filter(|_| !self.is_complete()) else {
            return;
        };
        let wanted = std::mem::take(&mut self.unverified);
        let verify_only = call.version < FIRST_VERSION_THAT_ADDS_PARTITIONS;
        let (refused, error) = match call
            .services
            .transactions
            .add_partitions_anywhere(id, producer, wanted.clone(), verify_only)
            .await
        {
            Ok(missing) => (missing, ErrorCode::TransactionAbortable),
            Err(error) => (wanted, error),
        };
        for (topic, indexes) in refused {
            let refuse = |index| ((topic.clone(), index), Err(refusal(error, call.version)));
            self.partitions.extend(indexes.into_iter().map(refuse));
        }
    }

    /// Returns the guard that must go with a batch to its partition.
    pub(super) fn guard(
        &self,
        topic: &HostedTopic,
        index: i32,
        batch: &BatchHeader,
    ) -> Result<Option<TransactionGuard>, Refused> {
        if !batch.is_transactional() {
            return Ok(None);
        }
        match self.partitions.get(&(topic.wire_name.clone(), index)) {
            Some(verified) if transactional_producer(batch) == self.producer => {
                verified.clone().map(Some)
            }
            _ if self.producer.is_some() => Err(failure(ErrorCode::InvalidProducerIdMapping)),
            _ => Err(failure(ErrorCode::TransactionalIdAuthorizationFailed)),
        }
    }
}

fn transactional_producer(batch: &BatchHeader) -> Option<ProducerIdAndEpoch> {
    let producer = batch.producer().filter(|_| batch.is_transactional())?;
    Some(ProducerIdAndEpoch { id: producer.id, epoch: producer.epoch })
}

/// Turns a coordinator's error into one that a producer of this version understands in a Produce
/// response.
fn refusal(error: ErrorCode, version: i16) -> Refused {
    let explained = |error, message: &'static str| {
        Box::new(failure(error).with_error_message(Some(message.into())))
    };
    match error {
        ErrorCode::TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE_ERROR => {
            explained(ErrorCode::InvalidTxnState, "Partition was not added to the transaction")
        }
        ErrorCode::ProducerFenced => failure(ErrorCode::InvalidProducerEpoch),
        _ if error.is_retriable() || error == ErrorCode::ConcurrentTransactions => explained(
            ErrorCode::NotEnoughReplicas,
            "Unable to verify the partition has been added to the transaction.",
        ),
        _ => failure(error),
    }
}
