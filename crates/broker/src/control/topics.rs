//! Topics, and the transactions that are open in them.

use std::sync::Arc;

use clattering_coordinator::{NamedPartition, OpenTransaction};
use clattering_log::StorageError;
use clattering_metadata::Operation::{Create, Describe};
use clattering_metadata::{Image, Refusal, Resource, Topic, create_topics};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use clattering_protocol::messages::{CreateTopicsRequest, TopicName};
use clattering_records::ProducerId;
use clattering_replication::LeaderAndIsr;

use super::{Control, failure};
use crate::services::peers::Source;
use crate::services::peers::queries::{LogState, OldestProducer, Query, State};
use crate::storage::HostedTopic;

pub struct TopicReport {
    pub metadata: Arc<Topic>,
    pub partitions: Vec<LogReport>,
}

pub struct LogReport {
    pub leadership: Arc<LeaderAndIsr>,
    /// Unless this node has a whole replica, this is unknown until [`Control::read_remote_logs`] has
    /// heard from a node that has one.
    pub log: Option<LogState>,
    /// This is set if this node's replica is damaged, or needs an operator for another reason.
    pub trouble: Option<StorageError>,
}

/// This describes a topic that is to be created.
pub struct NewTopic {
    pub name: String,
    /// With `None`, the topic gets `num.partitions`.
    pub partitions: Option<i32>,
    pub configs: Vec<(String, String)>,
}

impl Control {
    /// Creates a topic. With `None`, it gets `num.partitions`.
    pub async fn create_topic(&self, name: &str, partitions: Option<i32>) -> Result<(), Refusal> {
        self.services.metadata.create_topic(name, partitions).await
    }

    /// Creates a topic as a CreateTopics request would, with the same rights.
    pub async fn create_topic_with(&self, topic: &NewTopic) -> Result<(), Refusal> {
        self.require_create(&topic.name)?;
        if topic.partitions.is_some_and(|count| count < 1) {
            let cause = "it needs at least 1 partition";
            return Err(failure(ErrorCode::InvalidPartitions, &topic.name, cause));
        }
        let configs = topic.configs.iter().cloned().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        });
        let wanted = CreatableTopic::default()
            .with_name(TopicName(topic.name.clone().into()))
            .with_num_partitions(topic.partitions.unwrap_or(-1))
            .with_replication_factor(-1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![wanted]);
        let env = &self.services.env;
        let decide = |image: &Image| {
            create_topics(image, &env.settings, &request, |name| env.random.topic_id(name))
        };
        let (stored, response) = self.services.metadata.change(decide).await;
        let refusal = response.topics.iter().find_map(|it| {
            let code = ErrorCode::try_from_code(it.error_code)?;
            Some(Refusal::new(code, it.error_message.as_deref().unwrap_or_default()))
        });
        refusal.map_or(stored, Err)
    }

    pub(super) fn require_create(&self, name: &str) -> Result<(), Refusal> {
        self.require(Create, Resource::Cluster)
            .or_else(|_| self.require(Create, Resource::Topic(name)))
    }

    /// Returns the topics in the order of their names.
    pub fn topics(&self) -> Vec<TopicReport> {
        let topics = self.services.catalog.topics();
        let visible =
            topics.all().filter(|it| self.may(Describe, Resource::Topic(&it.metadata.name)));
        visible.map(|topic| self.topic_report(topic)).collect()
    }

    pub fn topic(&self, name: &str) -> Result<TopicReport, Refusal> {
        Ok(self.topic_report(&*self.hosted(name)?))
    }

    fn topic_report(&self, topic: &HostedTopic) -> TopicReport {
        let partitions = topic.leaderships().map(|(index, leadership)| {
            let own = self.services.peers.whole_replica(topic, index);
            LogReport {
                leadership,
                log: own.and_then(|log| State::default().run(log).ok()),
                trouble: topic.partition(index).ok().and_then(|it| it.log.storage_error()),
            }
        });
        TopicReport { metadata: topic.metadata.clone(), partitions: partitions.collect() }
    }

    /// Returns what [`LogReport::trouble`] would be for the metadata log.
    pub fn metadata_storage_error(&self) -> Option<StorageError> {
        self.services.catalog.metadata_log.storage_error()
    }

    /// Returns the transaction that holds back a partition's `read_committed` readers, if this node
    /// coordinates it. This call blocks.
    pub fn oldest_transaction(
        &self,
        (topic, index): &NamedPartition,
    ) -> Result<Option<OpenTransaction>, Refusal> {
        let coordinators = self.services.transactions.coordinators.all();
        if coordinators.is_empty() || self.hosted(topic).is_err() {
            return Ok(None);
        }
        let producer = self.query_blocking(Source::AnyReplica, (topic, *index), OldestProducer)?;
        let Some(producer) = producer.map(ProducerId) else { return Ok(None) };
        let open = coordinators.iter().find_map(|coordinator| {
            coordinator.operate(|it, now, _| it.open_transaction_of(now, producer))
        });
        Ok(open.filter(|open| self.may(Describe, Resource::TransactionalId(&open.id))))
    }

    pub(super) fn hosted(&self, name: &str) -> Result<Arc<HostedTopic>, Refusal> {
        self.require(Describe, Resource::Topic(name))?;
        let found = self.services.catalog.topics().named(name).cloned();
        found.ok_or_else(|| failure(ErrorCode::UnknownTopicOrPartition, name, "it does not exist"))
    }
}
