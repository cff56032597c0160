//! Topics, and the transactions that are open in them.

use std::sync::Arc;

use clattering_coordinator::{NamedPartition, OpenTransaction};
use clattering_log::{StorageError, View};
use clattering_metadata::Operation::Describe;
use clattering_metadata::{Refusal, Resource, Topic};
use clattering_protocol::ErrorCode;
use clattering_replication::LeaderAndIsr;

use super::{Control, failure};
use crate::storage::HostedTopic;

pub struct TopicReport {
    pub metadata: Arc<Topic>,
    pub partitions: Vec<LogReport>,
}

pub struct LogReport {
    pub view: View,
    pub leadership: Arc<LeaderAndIsr>,
    /// This is the size of the partition's segments.
    pub bytes: u64,
    /// This is set if the partition is damaged, or needs an operator for another reason.
    pub trouble: Option<StorageError>,
}

impl TopicReport {
    fn new(topic: &HostedTopic) -> Self {
        let partitions = topic.partitions().map(|(_, it)| LogReport {
            view: it.log.view(),
            leadership: it.leadership.clone(),
            bytes: it.log.size_bytes(),
            trouble: it.log.storage_error(),
        });
        Self { metadata: topic.metadata.clone(), partitions: partitions.collect() }
    }
}

impl Control {
    /// Creates a topic. With `None`, it gets `num.partitions`.
    pub async fn create_topic(&self, name: &str, partitions: Option<i32>) -> Result<(), Refusal> {
        self.services.metadata.create_topic(name, partitions).await
    }

    /// Returns the topics in the order of their names.
    pub fn topics(&self) -> Vec<TopicReport> {
        let topics = self.services.catalog.topics();
        let visible =
            topics.all().filter(|it| self.may(Describe, Resource::Topic(&it.metadata.name)));
        visible.map(|topic| TopicReport::new(topic)).collect()
    }

    pub fn topic(&self, name: &str) -> Result<TopicReport, Refusal> {
        Ok(TopicReport::new(&*self.hosted(name)?))
    }

    /// Returns what [`LogReport::trouble`] would be for the metadata log.
    pub fn metadata_storage_error(&self) -> Option<StorageError> {
        self.services.catalog.metadata_log.storage_error()
    }

    /// Returns the transaction that holds back a partition's `read_committed` readers.
    pub fn oldest_transaction(&self, (topic, index): &NamedPartition) -> Option<OpenTransaction> {
        let producers = self.hosted(topic).ok()?.partition(*index).ok()?.log.active_producers();
        let (_, producer) =
            producers.iter().filter_map(|it| Some((it.open_since?, it.id))).min()?;
        let coordinators = self.services.transactions.coordinators.all();
        coordinators
            .iter()
            .find_map(|coordinator| {
                coordinator.operate(|it, now, _| it.open_transaction_of(now, producer))
            })
            .filter(|open| self.may(Describe, Resource::TransactionalId(&open.id)))
    }

    pub(super) fn hosted(&self, name: &str) -> Result<Arc<HostedTopic>, Refusal> {
        self.require(Describe, Resource::Topic(name))?;
        let found = self.services.catalog.topics().named(name).cloned();
        found.ok_or_else(|| failure(ErrorCode::UnknownTopicOrPartition, name, "it does not exist"))
    }
}
