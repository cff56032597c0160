//! Partitions as the consumer protocol names them: by topic id, so that a new topic of an old name
//! is never mistaken for the old one.

use std::collections::BTreeSet;

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::TopicName;
use clattering_records::TopicId;

use crate::NamedPartition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Partition {
    pub topic: TopicId,
    pub index: i32,
}

impl Partition {
    /// `None` if its topic has been deleted.
    pub fn named(&self, image: &Image) -> Option<NamedPartition> {
        Some((image.topic_by_id(self.topic)?.name.clone(), self.index))
    }
}

pub(crate) type Partitions = BTreeSet<Partition>;

pub(crate) fn of_topic(topic: TopicId, indexes: &[i32]) -> impl Iterator<Item = Partition> {
    indexes.iter().map(move |&index| Partition { topic, index })
}

pub(crate) fn wire_name(topic: &Topic) -> TopicName {
    TopicName(topic.name.to_string().into())
}

/// Gathers partitions that are in order under their topics, as messages and records list them.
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
