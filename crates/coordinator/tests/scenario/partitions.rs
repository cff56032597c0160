//! Scripts write partitions as `t/0,1+u/2`.

use bytes::Bytes;
use clattering_metadata::Image;
use clattering_protocol::consumer;
use clattering_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName,
    consumer_protocol_assignment, consumer_protocol_subscription,
};
use clattering_records::TopicId;
use uuid::Uuid;

use crate::arguments::text;

pub type Listed = Vec<(TopicName, Vec<i32>)>;

/// Reads `t/0,1`.
pub fn parse_topic(word: &str) -> (TopicName, Vec<i32>) {
    let (topic, indexes) = word.split_once('/').unwrap();
    (TopicName(text(topic)), indexes.split(',').map(|index| index.parse().unwrap()).collect())
}

pub fn parse(word: &str) -> Listed {
    word.split('+').filter(|part| part.contains('/')).map(parse_topic).collect()
}

pub fn show(listed: impl IntoIterator<Item = (TopicName, Vec<i32>)>) -> String {
    let topics = listed.into_iter().map(|(name, indexes)| {
        let indexes: Vec<_> = indexes.iter().map(i32::to_string).collect();
        format!("{}/{}", name.as_str(), indexes.join(","))
    });
    Some(topics.collect::<Vec<_>>().join("+")).filter(|it| !it.is_empty()).unwrap_or("none".into())
}

pub fn name_of(image: &Image, id: Uuid) -> TopicName {
    TopicName(text(image.topic_by_id(TopicId(id)).map_or("deleted", |topic| &topic.name)))
}

pub fn subscription(topics: &[&str], owned: Listed) -> Bytes {
    let owned = owned.into_iter().map(|(name, indexes)| {
        let topic = consumer_protocol_subscription::TopicPartition::default();
        topic.with_topic(name).with_partitions(indexes)
    });
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().copied().map(text).collect())
        .with_owned_partitions(owned.collect());
    consumer::encode(&subscription, 3)
}

pub fn assignment(listed: Listed, user_data: Option<Bytes>) -> Bytes {
    let topics = listed.into_iter().map(|(name, indexes)| {
        let topic = consumer_protocol_assignment::TopicPartition::default();
        topic.with_topic(name).with_partitions(indexes)
    });
    let assignment = ConsumerProtocolAssignment::default().with_user_data(user_data);
    consumer::encode(&assignment.with_assigned_partitions(topics.collect()), 3)
}

pub fn in_assignment(bytes: &Bytes) -> Option<Listed> {
    let topics = consumer::assignment(bytes).ok()?.assigned_partitions;
    Some(topics.into_iter().map(|topic| (topic.topic, topic.partitions)).collect())
}
