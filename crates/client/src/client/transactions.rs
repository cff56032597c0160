//! Listing, describing and aborting transactions.

use clattering_protocol::messages::describe_producers_request::TopicRequest;
use clattering_protocol::messages::describe_producers_response::ProducerState;
use clattering_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use clattering_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, InitProducerIdRequest,
    ListTransactionsRequest, WriteTxnMarkersRequest,
};
use clattering_records::{Offset, ProducerEpoch, ProducerId, Timestamp};

use crate::client::groups::of_topic;
use crate::client::partitions::{by_topic, check_partition};
use crate::client::{Route, text};
use crate::error::{check, only};
use crate::{Client, Partition, Result};

/// This is a transactional id, as its coordinator sees it.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub id: String,
    /// This is the state as Kafka spells it, such as `Ongoing`.
    pub state: String,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub timeout_ms: i32,
    pub started: Option<Timestamp>,
    pub partitions: Vec<Partition>,
}

impl Transaction {
    /// Returns whether it has begun, and its markers are not all written.
    pub fn is_open(&self) -> bool {
        self.state == "Ongoing" || self.state.starts_with("Prepare")
    }
}

/// This is a transaction that is open in a partition, as the partition's leader sees it.
#[derive(Clone, Debug)]
pub struct OpenTransaction {
    pub partition: Partition,
    pub start_offset: Offset,
    pub producer_id: ProducerId,
    producer_epoch: ProducerEpoch,
    coordinator_epoch: i32,
}

impl Client {
    /// Describes all transactional ids, in order.
    pub fn transactions(&mut self) -> Result<Vec<Transaction>> {
        let mut all = self.retry(|client| {
            let mut all = Vec::new();
            for broker in client.broker_ids()? {
                let route = Route::Broker(broker);
                let listed = client.call(route, &ListTransactionsRequest::default())?;
                check(listed.error_code, "broker", &broker.to_string())?;
                let ids = listed.transaction_states.iter().map(|it| it.transactional_id.as_str());
                all.extend(client.describe_transactions(route, ids)?);
            }
            Ok(all)
        })?;
        all.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(all)
    }

    pub fn transaction(&mut self, id: &str) -> Result<Transaction> {
        let route = Route::TransactionCoordinatorOf(id);
        only(self.retry(|client| client.describe_transactions(route, [id].into_iter()))?)
    }

    fn describe_transactions<'a>(
        &mut self,
        route: Route<'_>,
        ids: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Transaction>> {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(ids.map(text).collect());
        let described = self.call(route, &request)?.transaction_states.into_iter().map(|it| {
            check(it.error_code, "transactional id", &it.transactional_id)?;
            let partitions = it.topics.iter().flat_map(|it| of_topic(&it.topic, &it.partitions));
            let started = it.transaction_start_time_ms;
            Ok(Transaction {
                id: it.transactional_id.to_string(),
                state: it.transaction_state.to_string(),
                producer_id: ProducerId(it.producer_id.0),
                producer_epoch: ProducerEpoch(it.producer_epoch),
                timeout_ms: it.transaction_timeout_ms,
                started: (started >= 0).then_some(Timestamp(started)),
                partitions: partitions.collect(),
            })
        });
        described.collect()
    }

    /// Fences the producer, as a new producer with its id would. That aborts its open transaction.
    pub fn fence(&mut self, Transaction { id, timeout_ms, .. }: &Transaction) -> Result<()> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(*timeout_ms);
        self.retry(|client| {
            let reply = client.call(Route::TransactionCoordinatorOf(id), &request)?;
            check(reply.error_code, "transactional id", id)
        })
    }

    /// Lists the transactions that are open in these partitions, in the order of their places.
    pub fn open_transactions(&mut self, partitions: &[Partition]) -> Result<Vec<OpenTransaction>> {
        let producers = self.producers(partitions)?.into_iter();
        let producers = producers.filter(|(_, it)| it.current_txn_start_offset >= 0);
        let mut open = Vec::from_iter(producers.map(|(partition, it)| OpenTransaction {
            partition,
            start_offset: Offset(it.current_txn_start_offset),
            producer_id: ProducerId(it.producer_id.0),
            producer_epoch: ProducerEpoch(it.producer_epoch as i16),
            coordinator_epoch: it.coordinator_epoch,
        }));
        open.sort_by_key(|it| (it.partition.clone(), it.start_offset));
        Ok(open)
    }

    pub(crate) fn producers(
        &mut self,
        partitions: &[Partition],
    ) -> Result<Vec<(Partition, ProducerState)>> {
        self.retry(|client| {
            let mut all = Vec::new();
            for (leader, share) in client.by_leader(partitions)? {
                let topics = by_topic(share.into_iter().map(|it| (it, it.1)), |name, indexes| {
                    TopicRequest::default().with_name(name).with_partition_indexes(indexes)
                });
                let request = DescribeProducersRequest::default().with_topics(topics);
                for topic in client.call(Route::Broker(leader), &request)?.topics {
                    for found in topic.partitions {
                        let partition =
                            check_partition(found.error_code, &topic.name, found.partition_index)?;
                        all.extend(
                            found.active_producers.into_iter().map(|it| (partition.clone(), it)),
                        );
                    }
                }
            }
            Ok(all)
        })
    }

    /// Writes an abort marker to one partition, without the transaction's coordinator.
    pub fn write_abort_marker(&mut self, open: &OpenTransaction) -> Result<()> {
        let (name, index) = &open.partition;
        let topic = WritableTxnMarkerTopic::default()
            .with_name(text(name))
            .with_partition_indexes(vec![*index]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(open.producer_id.0.into())
            .with_producer_epoch(open.producer_epoch.0)
            .with_coordinator_epoch(open.coordinator_epoch.max(0))
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        self.retry(|client| {
            let leader = only(client.by_leader([&open.partition])?.into_keys().collect())?;
            let marker = only(client.call(Route::Broker(leader), &request)?.markers)?;
            let result = only(only(marker.topics)?.partitions)?;
            check_partition(result.error_code, name, *index).map(drop)
        })
    }
}
