//! Topics, and the transactions that are open in them.

use std::sync::Arc;

use clattering_coordinator::{NamedPartition, OpenTransaction};
use clattering_log::View;
use clattering_metadata::{Refusal, Topic};
use clattering_protocol::ErrorCode;

use super::{Control, failure};
use crate::topics::HostedTopic;

pub struct TopicReport {
    pub metadata: Arc<Topic>,
    /// What each partition shows, and the size of its segments.
    pub partitions: Vec<(View, u64)>,
}

impl TopicReport {
    fn new(topic: &HostedTopic) -> Self {
        let partitions = topic.partitions().map(|(_, it)| (it.log.view(), it.log.size_bytes()));
        Self { metadata: topic.metadata.clone(), partitions: partitions.collect() }
    }
}

impl Control {
    /// `None` takes `num.partitions`.
    pub async fn create_topic(&self, name: &str, partitions: Option<i32>) -> Result<(), Refusal> {
        self.node.create_topic(name, partitions).await
    }

    /// In the order of their names.
    pub fn topics(&self) -> Vec<TopicReport> {
        self.node.catalog.topics().all().map(|topic| TopicReport::new(topic)).collect()
    }

    pub fn topic(&self, name: &str) -> Result<TopicReport, Refusal> {
        Ok(TopicReport::new(&*self.hosted(name)?))
    }

    /// The transaction that holds back a partition's `read_committed` readers.
    pub fn oldest_transaction(&self, (topic, index): &NamedPartition) -> Option<OpenTransaction> {
        let producers = self.hosted(topic).ok()?.partition(*index).ok()?.log.active_producers();
        let (_, producer) =
            producers.iter().filter_map(|it| Some((it.open_since?, it.id))).min()?;
        let shards = self.node.transactions.all();
        shards
            .iter()
            .find_map(|shard| shard.operate(&self.node, |it, now, _| it.open_of(now, producer)))
    }

    pub(super) fn hosted(&self, name: &str) -> Result<Arc<HostedTopic>, Refusal> {
        let found = self.node.catalog.topics().named(name).cloned();
        found.ok_or_else(|| failure(ErrorCode::UnknownTopicOrPartition, name, "it does not exist"))
    }
}
