//! A classic member embeds its subscription and its assignment as bytes. This module converts those
//! to and from the types of a consumer group.

use std::sync::Arc;

use bytes::Bytes;
use clattering_metadata::Image;
use clattering_protocol::messages::consumer_protocol_assignment::TopicPartition;
use clattering_protocol::messages::{ConsumerProtocolAssignment, TopicName};
use clattering_protocol::{DecodeError, StrBytes, consumer, owned};
use indexmap::IndexMap;

use crate::MemberIdentity;
use crate::common::clock::to_millis;
use crate::common::partition::{self, Partition, Partitions, wire_name};
use crate::group::member::JoinParams;
use crate::record::{ClassicMemberMetadata, ConsumerMember, Subscription};

/// Returns a classic member in a consumer group's form, and the partitions that it says it owns. As
/// in Kafka, both come from the metadata of its preferred protocol.
pub(super) fn read_member(
    identity: MemberIdentity,
    params: &JoinParams,
    image: &Image,
) -> Result<(ConsumerMember, Partitions), DecodeError> {
    let subscription = consumer::subscription(&preferred_metadata(&params.protocols))?;
    let names = subscription.topics.iter().map(|name| TopicName(owned(name))).collect();
    let member = ConsumerMember {
        identity,
        rack_id: subscription.rack_id.as_ref().filter(|rack| !rack.is_empty()).map(owned),
        subscription: Arc::new(Subscription { names, regex: StrBytes::default(), subject: None }),
        rebalance_timeout_ms: to_millis(params.rebalance_timeout),
        assignor: None,
        classic: Some(ClassicMemberMetadata {
            session_timeout_ms: to_millis(params.session_timeout),
            protocols: params.protocols.clone(),
        }),
    };
    let topics = subscription.owned_partitions.iter().map(|it| (&it.topic, &it.partitions));
    Ok((member, by_id(topics, image)))
}

/// Partitions of topics that no longer exist are left out.
pub(super) fn by_id<'a>(
    topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
    image: &Image,
) -> Partitions {
    let known = topics.filter_map(|(name, indexes)| Some((image.topic(name)?.id, indexes)));
    known.flat_map(|(id, indexes)| partition::of_topic(id, indexes)).collect()
}

/// Encodes an assignment at the version of the member's own subscription. `partitions` must be
/// sorted.
pub(super) fn write_assignment<'a>(
    member: &ClassicMemberMetadata,
    partitions: impl IntoIterator<Item = &'a Partition>,
    image: &Image,
) -> Bytes {
    let topics = partition::by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = wire_name(image.topic_by_id(id)?);
        Some(TopicPartition::default().with_topic(name).with_partitions(indexes))
    });
    let assignment =
        ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
    let version = consumer::version(&preferred_metadata(&member.protocols)).unwrap_or(0);
    consumer::encode(&assignment, version)
}

fn preferred_metadata(protocols: &IndexMap<StrBytes, Bytes>) -> Bytes {
    protocols.values().next().cloned().unwrap_or_default()
}
