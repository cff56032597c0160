//! The leader of a classic group assigns the partitions, and watches the group's topics.

use clattering_metadata::Image;
use clattering_protocol::consumer;
use clattering_protocol::messages::consumer_protocol_assignment::TopicPartition;
use clattering_protocol::messages::join_group_response::JoinGroupResponseMember as Joiner;
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment as Share;
use clattering_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription as Metadata,
};

use crate::topics::{self, NAMES, Partition, Partitions, partitions_of, wire_name};

const ASSIGNMENT_VERSION: i16 = 3;

/// An assignment was made for these partition counts.
pub struct Plan(Vec<(&'static str, usize)>);

impl Plan {
    pub fn new(members: &[Joiner], image: &Image) -> Self {
        let metadata = read(members);
        let names = NAMES.into_iter().filter(|name| metadata.iter().any(|it| wants(it, name)));
        Self(names.map(|name| (name, partitions_of(name, image).count())).collect())
    }

    pub fn is_outdated(&self, image: &Image) -> bool {
        self.0.iter().any(|&(name, size)| partitions_of(name, image).count() != size)
    }
}

/// Deals each topic out to its subscribers. A partition that has to move goes to nobody until its
/// owner has rejoined without it (KIP-429). Of two owners, the later generation counts.
pub fn assign(members: &[Joiner], image: &Image) -> Vec<Share> {
    let mut members = members.to_vec();
    members.sort_by(|left, right| left.member_id.cmp(&right.member_id));
    let metadata = read(&members);
    let mut shares = vec![Partitions::new(); members.len()];
    for name in NAMES {
        let subscribers = (0..members.len()).filter(|&member| wants(&metadata[member], name));
        for (partition, taker) in partitions_of(name, image).zip(subscribers.cycle()) {
            let owned_in = |member: usize| owning_generation(&metadata[member], &partition);
            let mut rivals = (0..members.len()).filter(|&it| it != taker).filter_map(owned_in);
            if rivals.all(|generation| Some(generation) < owned_in(taker)) {
                shares[taker].insert(partition);
            }
        }
    }
    members.into_iter().zip(&shares).map(|(member, partitions)| share(member, partitions)).collect()
}

fn read(members: &[Joiner]) -> Vec<Metadata> {
    members.iter().map(|member| consumer::subscription(&member.metadata).unwrap()).collect()
}

fn wants(metadata: &Metadata, name: &str) -> bool {
    metadata.topics.iter().any(|topic| topic.as_str() == name)
}

fn owning_generation(metadata: &Metadata, partition: &Partition) -> Option<i32> {
    let owned = metadata.owned_partitions.iter().find(|it| it.topic.as_str() == partition.topic)?;
    owned.partitions.contains(&partition.index).then_some(metadata.generation_id)
}

fn share(member: Joiner, partitions: &Partitions) -> Share {
    let topics = topics::by_topic(partitions, |it| wire_name(it.topic)).into_iter();
    let topics =
        topics.map(|(name, it)| TopicPartition::default().with_topic(name).with_partitions(it));
    let assignment =
        ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
    Share::default()
        .with_member_id(member.member_id)
        .with_assignment(consumer::encode(&assignment, ASSIGNMENT_VERSION))
}
