//! Which parts of a request a fault or an ACL is about.

use clattering_metadata::Resource;
use clattering_records::TopicId;
use uuid::Uuid;

use crate::storage::Topics;

/// A selector names the group, the topic and the partition that a fault is for. Each may be left open.
#[derive(Clone, Default)]
pub(crate) struct Selector {
    group: Option<String>,
    topic: Option<String>,
    topic_id: Option<Uuid>,
    pub partition: Option<i32>,
}

/// This is what one part of a request is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct RequestPart<'a> {
    transactional_id: Option<&'a str>,
    group: Option<&'a str>,
    topic: Option<&'a str>,
    topic_id: Uuid,
    partition: Option<i32>,
}

impl<'a> RequestPart<'a> {
    pub fn group(id: &'a str) -> Self {
        Self::default().of_group(id)
    }

    pub fn topic(name: &'a str) -> Self {
        Self { topic: Some(name), ..Self::default() }
    }

    pub fn partition(topic: &'a str, index: i32) -> Self {
        Self { partition: Some(index), ..Self::topic(topic) }
    }

    pub fn transaction(id: &'a str) -> Self {
        Self { transactional_id: Some(id), ..Self::default() }
    }

    /// Returns the narrowest resource that the part names, or `None` for an id that no topic has.
    pub fn resource(self, topics: &'a Topics) -> Option<Resource<'a>> {
        if !self.topic_id.is_nil() {
            return topics.with_id(TopicId(self.topic_id)).map(|it| Resource::Topic(&it.wire_name));
        }
        let named = self.topic.map(Resource::Topic).or(self.group.map(Resource::Group));
        named.or(self.transactional_id.map(Resource::TransactionalId)).or(Some(Resource::Cluster))
    }

    pub fn of_group(self, id: &'a str) -> Self {
        Self { group: Some(id), ..self }
    }

    pub fn with_id(self, topic_id: Uuid) -> Self {
        Self { topic_id, ..self }
    }
}

impl Selector {
    pub(crate) fn new(
        group: Option<String>,
        topic: Option<String>,
        partition: Option<i32>,
    ) -> Self {
        Self { group, topic, topic_id: None, partition }
    }

    /// Returns a copy that also has the id which its topic has now.
    pub(crate) fn among(&self, topics: &Topics) -> Self {
        let topic = self.topic.as_ref().and_then(|name| topics.named(name));
        Self { topic_id: topic.map(|topic| topic.metadata.id.0), ..self.clone() }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.group.is_none() && self.topic.is_none()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        agree(&self.group, &other.group)
            && agree(&self.topic, &other.topic)
            && agree(&self.partition, &other.partition)
    }

    pub(crate) fn has_group(&self) -> bool {
        self.group.is_some()
    }

    pub(crate) fn covers(&self, part: RequestPart<'_>) -> bool {
        self.touches(part) && self.partition.is_none_or(|index| part.partition == Some(index))
    }

    /// Says whether it covers `part`, or some partition of it.
    pub(crate) fn touches(&self, part: RequestPart<'_>) -> bool {
        let agrees =
            |wanted: &Option<String>, given| wanted.is_none() || wanted.as_deref() == given;
        agrees(&self.group, part.group)
            && (agrees(&self.topic, part.topic) || self.topic_id == Some(part.topic_id))
    }
}
