//! Tells Clattering's own command line of a group's pause, in a tagged field of the APIs that list
//! and describe groups. Only a request that has the tag gets it back, so other clients get exactly
//! Kafka's answers.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use clattering_coordinator::GroupView;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Topic;
use clattering_protocol::messages::consumer_protocol_assignment::TopicPartition;
use clattering_protocol::messages::{ConsumerProtocolAssignment, GroupId, TopicName};
use clattering_protocol::{PAUSE_TAG, consumer};

use crate::api::Call;

type Tags = BTreeMap<i32, Bytes>;

/// Adds the tag to the entry of each paused group in a reply, if the request's tags ask for it.
pub(super) fn add<'a>(
    call: &Call<'_>,
    asked: &Tags,
    entries: impl Iterator<Item = (&'a GroupId, &'a mut Tags)>,
) {
    if !asked.contains_key(&PAUSE_TAG) {
        return;
    }
    for (id, tags) in entries {
        let coordinator = call.services.groups.coordinators.of(id);
        let view =
            coordinator.and_then(|it| it.operate(|it, _, image| it.inner.inspect(image, id)));
        tags.extend(view.and_then(|view| paused(call, &view)).map(|value| (PAUSE_TAG, value)));
    }
}

/// Encodes the paused partitions of the group's topics that the client may describe.
fn paused(call: &Call<'_>, view: &GroupView) -> Option<Bytes> {
    let (pause, topics, subject) = (view.pause.as_ref()?, call.topics(), call.subject());
    let subscribed = view.members.iter().flat_map(|it| it.topics.iter());
    let names = BTreeSet::from_iter(view.commits.keys().map(|(name, _)| name).chain(subscribed));
    let visible = names.into_iter().filter(|name| {
        subject.as_ref().is_none_or(|who| topics.image.acls().allow(who, Describe, Topic(name)))
    });
    let partitions = visible.filter_map(|name| topics.image.topic(name)).map(|topic| {
        let indexes = (0..topic.partitions).filter(|index| pause.covers(&topic.name, *index));
        TopicPartition::default()
            .with_topic(TopicName(topic.name.to_string().into()))
            .with_partitions(indexes.collect())
    });
    let all = ConsumerProtocolAssignment::default().with_assigned_partitions(partitions.collect());
    Some(consumer::encode(&all, 0))
}
