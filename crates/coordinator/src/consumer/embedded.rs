//! Translates between a classic member's embedded bytes and a consumer group's terms.

use std::sync::Arc;

use bytes::Bytes;
use clattering_metadata::Image;
use clattering_protocol::messages::consumer_protocol_assignment::TopicPartition;
use clattering_protocol::messages::{ConsumerProtocolAssignment, TopicName};
use clattering_protocol::{DecodeError, StrBytes, consumer, owned};
use indexmap::IndexMap;

use crate::MemberIdentity;
use crate::member::{Terms, to_millis};
use crate::partition::{self, Partition, Partitions, wire_name};
use crate::record::{ClassicProfile, Profile, Subscription};

/// A classic member's profile, and the partitions that it says it owns. As in Kafka, both come
/// from the metadata of its favourite protocol.
pub(super) fn read_member(
    identity: MemberIdentity,
    terms: &Terms,
    image: &Image,
) -> Result<(Profile, Partitions), DecodeError> {
    let embedded = consumer::subscription(&favourite_metadata(&terms.protocols))?;
    let names = embedded.topics.iter().map(|name| TopicName(owned(name))).collect();
    let profile = Profile {
        identity,
        rack_id: embedded.rack_id.as_ref().filter(|rack| !rack.is_empty()).map(owned),
        subscription: Arc::new(Subscription { names, regex: StrBytes::default(), subject: None }),
        rebalance_timeout_ms: to_millis(terms.rebalance_timeout),
        assignor: None,
        classic: Some(ClassicProfile {
            session_timeout_ms: to_millis(terms.session_timeout),
            protocols: terms.protocols.clone(),
        }),
    };
    let topics = embedded.owned_partitions.iter().map(|it| (&it.topic, &it.partitions));
    Ok((profile, by_id(topics, image)))
}

/// Partitions of topics that no longer exist are left out.
pub(super) fn by_id<'a>(
    topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
    image: &Image,
) -> Partitions {
    let known = topics.filter_map(|(name, indexes)| Some((image.topic(name)?.id, indexes)));
    known.flat_map(|(id, indexes)| partition::of_topic(id, indexes)).collect()
}

/// An assignment at the version of the member's own subscription. `partitions` must be in order.
pub(super) fn write_assignment<'a>(
    member: &ClassicProfile,
    partitions: impl IntoIterator<Item = &'a Partition>,
    image: &Image,
) -> Bytes {
    let topics = partition::by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = wire_name(image.topic_by_id(id)?);
        Some(TopicPartition::default().with_topic(name).with_partitions(indexes))
    });
    let assignment =
        ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
    let version = consumer::version(&favourite_metadata(&member.protocols)).unwrap_or(0);
    consumer::encode(&assignment, version)
}

fn favourite_metadata(protocols: &IndexMap<StrBytes, Bytes>) -> Bytes {
    protocols.values().next().cloned().unwrap_or_default()
}
