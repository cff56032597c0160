//! What faults and ACLs must know of an API, and the three forms that most APIs have.

mod apis;

use clattering_metadata::Resource;
use clattering_protocol::Request;
use clattering_records::TopicId;
use uuid::Uuid;

pub(crate) use self::apis::{BY_GROUP, BY_PARTITION, BY_TOPIC};
use crate::topics::Topics;

/// The group, topic and partition that a fault is for, as far as it says.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    group: Option<String>,
    topic: Option<String>,
    topic_id: Option<Uuid>,
    pub partition: Option<i32>,
}

/// What one part of a request is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Part<'a> {
    transactional_id: Option<&'a str>,
    group: Option<&'a str>,
    topic: Option<&'a str>,
    topic_id: Uuid,
    partition: Option<i32>,
}

impl<'a> Part<'a> {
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

    /// The narrowest thing that it names. `None` for an id that no topic has.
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

impl Selection {
    pub(crate) fn new(
        group: Option<String>,
        topic: Option<String>,
        partition: Option<i32>,
    ) -> Self {
        Self { group, topic, topic_id: None, partition }
    }

    /// The same, with the id that its topic has now.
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

    pub(crate) fn covers(&self, part: Part<'_>) -> bool {
        self.touches(part) && self.partition.is_none_or(|index| part.partition == Some(index))
    }

    /// Whether it covers `part`, or some partition of it.
    pub(crate) fn touches(&self, part: Part<'_>) -> bool {
        let agrees =
            |wanted: &Option<String>, given| wanted.is_none() || wanted.as_deref() == given;
        agrees(&self.group, part.group)
            && (agrees(&self.topic, part.topic) || self.topic_id == Some(part.topic_id))
    }
}

pub(crate) trait Shape: Request + Clone + Send + Sync {
    /// Whether `selection` covers any part of this request.
    fn is_named_by(&self, selection: &Selection) -> bool;

    /// Whether its reply has a place for this error.
    fn can_show(&self, _version: i16, _code: i16) -> bool {
        true
    }

    /// The reply in which every part has failed with `code`.
    fn refusal(&self, version: i16, code: i16) -> Self::Response;

    /// The parts that `selection` covers, and the others if there are any.
    fn divide(self, _selection: &Selection) -> (Self, Option<Self>) {
        (self, None)
    }

    /// Adds the reply for those others to a refusal.
    fn merge(_refusal: &mut Self::Response, _served: Self::Response, _selection: &Selection) {}
}

/// A request whose parts succeed or fail on their own.
pub(crate) trait Divisible: Shape {
    fn find_part(&self, test: &dyn Fn(Part<'_>) -> bool) -> Option<Part<'_>>;

    /// The parts that pass `test`, and the others if there are any.
    fn split(self, test: &dyn Fn(Part<'_>) -> bool) -> (Self, Option<Self>);
}

/// Adds an empty item, to be filled in.
fn added<T: Default>(list: &mut Vec<T>) -> &mut T {
    list.push_mut(T::default())
}

/// A request that succeeds or fails as one.
macro_rules! whole {
    ($request:ty $(, group: $group:ident)? $(, |$version:ident, $reply:ident| $adjust:expr)?) => {
        impl Shape for $request {
            fn is_named_by(&self, selection: &Selection) -> bool {
                selection.covers(Part::default()$(.of_group(&self.$group))?)
            }

            fn refusal(&self, _version: i16, code: i16) -> Self::Response {
                let reply = Self::Response::default().with_error_code(code);
                $(let ($version, $reply) = (_version, reply); let reply = $adjust;)?
                reply
            }
        }
    };
}

/// A request with a list, and a result for each item.
macro_rules! by_item {
    ($request:ty: $items:ident => $results:ident, |$item:ident, $result:ident| $part:expr, $fill:expr) => {
        impl Shape for $request {
            fn is_named_by(&self, selection: &Selection) -> bool {
                self.find_part(&|part| selection.covers(part)).is_some()
            }

            fn refusal(&self, _: i16, code: i16) -> Self::Response {
                let mut reply = Self::Response::default();
                for $item in &self.$items {
                    let $result = added(&mut reply.$results);
                    $result.error_code = code;
                    $fill;
                }
                reply
            }

            fn divide(self, selection: &Selection) -> (Self, Option<Self>) {
                self.split(&|part| selection.covers(part))
            }

            fn merge(refusal: &mut Self::Response, served: Self::Response, _: &Selection) {
                refusal.$results.extend(served.$results);
            }
        }

        impl Divisible for $request {
            fn find_part(&self, test: &dyn Fn(Part<'_>) -> bool) -> Option<Part<'_>> {
                self.$items.iter().map(|$item| $part).find(|part| test(*part))
            }

            fn split(mut self, test: &dyn Fn(Part<'_>) -> bool) -> (Self, Option<Self>) {
                let mut rest = self.clone();
                self.$items.retain(|$item| test($part));
                rest.$items.retain(|$item| !test($part));
                (self, Some(rest).filter(|rest| !rest.$items.is_empty()))
            }
        }
    };
}

/// A request with topics and their partitions, and a result for each partition.
macro_rules! by_partition {
    (
        $request:ty: $topics:ident[$($key:ident),+].$partitions:ident => $answers:ident.$results:ident,
        |$whole:ident, $topic:ident, $asked:ident, $result:ident| $part:expr, $fill:expr
        $(, without $wait:ident)?
    ) => {
        impl Shape for $request {
            fn is_named_by(&self, selection: &Selection) -> bool {
                self.find_part(&|part| selection.covers(part)).is_some()
            }

            fn refusal(&self, _: i16, code: i16) -> Self::Response {
                let mut reply = Self::Response::default();
                for topic in &self.$topics {
                    let answer = added(&mut reply.$answers);
                    $(answer.$key.clone_from(&topic.$key);)+
                    for $asked in &topic.$partitions {
                        let $result = added(&mut answer.$results);
                        $result.error_code = code;
                        $fill;
                    }
                }
                reply
            }

            fn divide(self, selection: &Selection) -> (Self, Option<Self>) {
                self.split(&|part| selection.covers(part))
            }

            /// Some clients keep only one entry for each topic.
            fn merge(refusal: &mut Self::Response, served: Self::Response, selection: &Selection) {
                if selection.partition.is_none() {
                    return refusal.$answers.extend(served.$answers);
                }
                for answer in served.$answers {
                    match refusal.$answers.iter_mut().find(|it| $(it.$key == answer.$key)&&+) {
                        Some(same) => same.$results.extend(answer.$results),
                        None => refusal.$answers.push(answer),
                    }
                }
            }
        }

        impl Divisible for $request {
            fn find_part(&self, test: &dyn Fn(Part<'_>) -> bool) -> Option<Part<'_>> {
                let $whole = self;
                self.$topics.iter().find_map(|$topic| {
                    $topic.$partitions.iter().map(|$asked| $part).find(|part| test(*part))
                })
            }

            fn split(self, test: &dyn Fn(Part<'_>) -> bool) -> (Self, Option<Self>) {
                let $whole = &self;
                let [covered, rest] = [true, false].map(|is_covered| {
                    let mut half = self.clone();
                    $(half.$wait = 0;)?
                    for (kept, $topic) in half.$topics.iter_mut().zip(&self.$topics) {
                        kept.$partitions.retain(|$asked| test($part) == is_covered);
                    }
                    half.$topics.retain(|topic| !topic.$partitions.is_empty());
                    half
                });
                (covered, Some(rest).filter(|rest| !rest.$topics.is_empty()))
            }
        }
    };
}

use {by_item, by_partition, whole};
