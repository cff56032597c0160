//! The admin requests with which experiments set up and inspect a broker.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clattering_test_support::AsyncConnection;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FindCoordinatorRequest, GroupId, ListOffsetsRequest,
    OffsetFetchRequest, TopicName,
};
use kafka_protocol::protocol::StrBytes;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// No wait lasts longer than this.
pub const TIMEOUT: Duration = Duration::from_secs(120);
/// Kafka refuses to create 10,000 partitions in one request.
const MAX_TOPIC_PARTITIONS: usize = 5000;
const LATEST_OFFSET: i64 = -1;

pub fn check(api: &str, error_code: i16) -> Result<()> {
    match ResponseError::try_from_code(error_code) {
        None => Ok(()),
        Some(error) => bail!("{api} gave {error:?}"),
    }
}

/// Topics of equal size, whose partitions are numbered straight through from 0.
#[derive(Clone)]
pub struct Topics {
    pub names: Vec<TopicName>,
    pub ids: Vec<Uuid>,
    size: usize,
}

impl Topics {
    /// Returns topics that no broker has created.
    pub fn imagined(partitions: usize) -> Self {
        let count = partitions.div_ceil(MAX_TOPIC_PARTITIONS);
        let names = (0..count).map(|index| TopicName(format!("of-{partitions}-{index}").into()));
        Self { names: names.collect(), ids: Vec::new(), size: partitions / count }
    }

    pub fn partitions(&self) -> usize {
        self.names.len() * self.size
    }

    /// Returns the number of a partition of the topic at position `topic`.
    pub fn number(&self, topic: usize, partition: i32) -> usize {
        topic * self.size + partition as usize
    }

    /// Returns the topic and the partition that a number stands for.
    pub fn place(&self, number: usize) -> (&str, i32) {
        (&self.names[number / self.size], (number % self.size) as i32)
    }

    /// Returns those of `numbers` that belong to the topic at position `topic`, as partition
    /// indexes.
    pub fn select(&self, topic: usize, numbers: impl IntoIterator<Item = usize>) -> Vec<i32> {
        let within = numbers.into_iter().filter(|number| number / self.size == topic);
        within.map(|number| (number % self.size) as i32).collect()
    }
}

/// Returns once every partition can be read, which is long after Kafka has answered the request.
pub async fn create_topics(address: &str, partitions: usize) -> Result<Topics> {
    let mut topics = Topics::imagined(partitions);
    let mut connection = AsyncConnection::open(address).await?;
    for name in &topics.names {
        let topic = CreatableTopic::default()
            .with_name(name.clone())
            .with_num_partitions(topics.size.try_into()?)
            .with_replication_factor(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let reply = connection.call(7, &request).await?;
        let created = reply.topics.first().context("CreateTopics gave no result")?;
        check("CreateTopics", created.error_code)?;
        topics.ids.push(created.topic_id);
    }

    let request = end_offsets(&topics);
    retry("the new partitions", async || {
        let reply = connection.call(7, &request).await?;
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.filter(|partition| partition.error_code == 0).count() == topics.partitions())
    })
    .await?;
    Ok(topics)
}

pub async fn delete_topics(address: &str, topics: &Topics) -> Result<()> {
    let request = DeleteTopicsRequest::default()
        .with_topic_names(topics.names.clone())
        .with_timeout_ms(60_000);
    let reply = AsyncConnection::open(address).await?.call(5, &request).await?;
    reply.responses.iter().try_for_each(|topic| check("DeleteTopics", topic.error_code))
}

/// Returns the sum of the partitions' end offsets.
pub async fn records_stored(address: &str, topics: &Topics) -> Result<i64> {
    let reply = AsyncConnection::open(address).await?.call(7, &end_offsets(topics)).await?;
    let ends = reply.topics.iter().flat_map(|topic| &topic.partitions);
    ends.map(|end| check("ListOffsets", end.error_code).map(|()| end.offset)).sum()
}

fn end_offsets(topics: &Topics) -> ListOffsetsRequest {
    let end = ListOffsetsPartition::default().with_timestamp(LATEST_OFFSET);
    let ends = (0..topics.size as i32).map(|index| end.clone().with_partition_index(index));
    let topic = ListOffsetsTopic::default().with_partitions(ends.collect());
    let topics = topics.names.iter().map(|name| topic.clone().with_name(name.clone()));
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect())
}

/// Waits until the group's coordinator serves, so that no measurement includes the creation or the
/// loading of `__consumer_offsets`.
pub async fn await_coordinator(address: &str, group: &str) -> Result<()> {
    let group = StrBytes::from(group.to_owned());
    let find = FindCoordinatorRequest::default().with_key(group.clone());
    let fetch = OffsetFetchRequest::default().with_group_id(GroupId(group)).with_topics(None);
    let mut connection = AsyncConnection::open(address).await?;
    retry("the coordinator", async || {
        Ok(connection.call(3, &find).await?.error_code == 0
            && connection.call(7, &fetch).await?.error_code == 0)
    })
    .await
}

pub async fn retry(what: &str, mut is_ready: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while !is_ready().await? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
