//! Listing, describing, creating and deleting topics, their partitions and their records.

use clattering_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use clattering_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use clattering_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use clattering_protocol::messages::metadata_request::MetadataRequestTopic;
use clattering_protocol::messages::metadata_response::MetadataResponseTopic;
use clattering_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest,
    DeleteTopicsRequest, MetadataRequest,
};
use clattering_records::TopicId;

use crate::client::partitions::{by_topic, check_partition};
use crate::client::{Route, text};
use crate::error::{check, check_with, only};
use crate::{Client, Offsets, Partition, Result};

pub(crate) const TIMEOUT_MS: i32 = 25_000;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub is_internal: bool,
    /// The partitions, in the order of their indexes.
    pub partitions: Vec<Replicas>,
}

#[derive(Clone, Debug)]
pub struct Replicas {
    pub leader: i32,
    pub all: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl Topic {
    pub fn all_partitions(&self) -> impl Iterator<Item = Partition> {
        (0..self.partitions.len() as i32).map(|index| (self.name.clone(), index))
    }

    fn new(mut topic: MetadataResponseTopic) -> Result<Self> {
        let name = topic.name.unwrap_or_default().to_string();
        check(topic.error_code, "topic", &name)?;
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
        let partitions = topic.partitions.iter().map(|it| Replicas {
            leader: it.leader_id.0,
            all: ids(&it.replica_nodes),
            in_sync: ids(&it.isr_nodes),
        });
        let (id, is_internal) = (TopicId(topic.topic_id), topic.is_internal);
        Ok(Self { name, id, is_internal, partitions: partitions.collect() })
    }
}

impl Client {
    /// Lists the topics, in the order of their names.
    pub fn topics(&mut self) -> Result<Vec<Topic>> {
        self.retry(|client| client.look_up(None, false))
    }

    pub fn topic(&mut self, name: &str) -> Result<Topic> {
        only(self.retry(|client| client.look_up(Some(name), false))?)
    }

    pub(crate) fn look_up(&mut self, name: Option<&str>, may_create: bool) -> Result<Vec<Topic>> {
        let named =
            name.map(|name| vec![MetadataRequestTopic::default().with_name(Some(text(name)))]);
        let request = MetadataRequest::default()
            .with_topics(named)
            .with_allow_auto_topic_creation(may_create);
        let topics = self.metadata(&request)?.topics.into_iter().map(Topic::new);
        let mut topics = topics.collect::<Result<Vec<_>>>()?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        self.known_topics.extend(topics.iter().map(|topic| (topic.name.clone(), topic.clone())));
        Ok(topics)
    }

    /// Creates a topic, and returns its number of partitions. The broker chooses each value that is
    /// `None`.
    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: Option<i32>,
        replication_factor: Option<i16>,
        settings: &[(String, String)],
    ) -> Result<i32> {
        let settings = settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(partitions.unwrap_or(-1))
            .with_replication_factor(replication_factor.unwrap_or(-1))
            .with_configs(settings.collect());
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let created = only(self.call(Route::Any, &request)?.topics)?;
        check_with(created.error_code, &created.error_message, "topic", name)?;
        Ok(created.num_partitions)
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(name)]);
        let deleted = only(self.call(Route::Any, &request.with_timeout_ms(TIMEOUT_MS))?.responses)?;
        check_with(deleted.error_code, &deleted.error_message, "topic", name)
    }

    /// Adds partitions, so that the topic has `count` in all.
    pub fn create_partitions(&mut self, name: &str, count: i32) -> Result<()> {
        let topic = CreatePartitionsTopic::default()
            .with_name(text(name))
            .with_count(count)
            .with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let result = only(self.call(Route::Any, &request)?.results)?;
        check_with(result.error_code, &result.error_message, "topic", name)
    }

    /// Deletes the records before these offsets.
    pub fn delete_records(&mut self, before: &Offsets) -> Result<()> {
        self.retry(|client| {
            for (leader, share) in client.by_leader(before.keys())? {
                let asked = share.into_iter().map(|it| {
                    let asked = DeleteRecordsPartition::default().with_partition_index(it.1);
                    (it, asked.with_offset(before[it].0))
                });
                let topics = by_topic(asked, |name, asked| {
                    DeleteRecordsTopic::default().with_name(name).with_partitions(asked)
                });
                let request =
                    DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(TIMEOUT_MS);
                for topic in client.call(Route::Broker(leader), &request)?.topics {
                    for it in topic.partitions {
                        check_partition(it.error_code, &topic.name, it.partition_index)?;
                    }
                }
            }
            Ok(())
        })
    }
}
