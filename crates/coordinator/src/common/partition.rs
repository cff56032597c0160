//! The consumer protocol names a partition by topic id, so that a new topic is never mistaken for a
//! deleted one of the same name. Transactions and people use the topic's name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::TopicName;
use clattering_records::TopicId;

/// This is a topic's name and a partition's index.
pub type NamedPartition = (Arc<str>, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Partition {
    pub topic: TopicId,
    pub index: i32,
}

impl Partition {
    /// Returns `None` if the topic has been deleted.
    pub fn named(&self, image: &Image) -> Option<NamedPartition> {
        Some((image.topic_by_id(self.topic)?.name.clone(), self.index))
    }
}

pub(crate) type Partitions = BTreeSet<Partition>;

/// This holds partition indexes by topic name.
pub type PartitionSet = BTreeMap<TopicName, BTreeSet<i32>>;

pub(crate) fn of_topic(topic: TopicId, indexes: &[i32]) -> impl Iterator<Item = Partition> {
    indexes.iter().map(move |&index| Partition { topic, index })
}

pub(crate) fn wire_name(topic: &Topic) -> TopicName {
    TopicName(topic.name.to_string().into())
}

/// Groups sorted partitions by topic, as messages and records list them.
pub(crate) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a Partition>,
) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for &Partition { topic, index } in partitions {
        match topics.last_mut() {
            Some((last, indexes)) if *last == topic => indexes.push(index),
            _ => topics.push((topic, vec![index])),
        }
    }
    topics
}
