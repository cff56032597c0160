//! Kafka stores a share group's members (KIP-932) as it stores a consumer group's, in records that
//! have other types and fewer fields. One more record lists the partitions that the group reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::TopicName;
use clattering_records::TopicId;

use super::RecordError;
use super::codec::{Reader, Writer};
use super::consumer_group::{
    ConsumerGroupRecord, ConsumerMember, GroupEpoch, MemberAssignment, Subscription, TargetEpoch,
    decode_value, encode_value, read_target, write_target,
};
use crate::MemberIdentity;

const MEMBER_METADATA: i16 = 10;
const GROUP_EPOCH: i16 = 11;
const TARGET_EPOCH: i16 = 12;
const TARGET_ASSIGNMENT: i16 = 13;
const MEMBER_ASSIGNMENT: i16 = 14;
pub(super) const TYPES: [i16; 5] =
    [MEMBER_METADATA, GROUP_EPOCH, TARGET_EPOCH, TARGET_ASSIGNMENT, MEMBER_ASSIGNMENT];

type Result<T> = std::result::Result<T, RecordError>;

/// Kafka's `ShareGroupStatePartitionMetadata` lists the partitions in which a share group may have
/// state.
pub type ShareTopics = BTreeMap<TopicId, ShareTopic>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShareTopic {
    pub name: TopicName,
    pub partitions: BTreeSet<i32>,
    /// These of the partitions were added when the group already had the topic. As in Kafka, they
    /// are read from their start, whatever `share.auto.offset.reset` says.
    pub added: BTreeSet<i32>,
}

impl ConsumerMember {
    /// A member of a share group never has to give up a partition, so it has no rebalance timeout.
    pub fn of_share_group(
        identity: MemberIdentity,
        rack_id: Option<StrBytes>,
        names: BTreeSet<TopicName>,
    ) -> Self {
        let subscription = Arc::new(Subscription { names, ..Subscription::default() });
        let (rebalance_timeout_ms, assignor, classic) = (i32::MAX, None, None);
        Self { identity, rack_id, subscription, rebalance_timeout_ms, assignor, classic }
    }
}

/// Returns the record type, the member id if the key has one, and the value.
pub(super) fn encode(record: &ConsumerGroupRecord) -> (i16, Option<&StrBytes>, Option<Bytes>) {
    use ConsumerGroupRecord as Record;
    match record {
        Record::GroupEpoch(it) => (GROUP_EPOCH, None, encode_value(it.as_ref(), write_epoch)),
        Record::TargetEpoch(it) => {
            (TARGET_EPOCH, None, encode_value(it.as_ref(), TargetEpoch::write))
        }
        Record::Member(id, it) => {
            (MEMBER_METADATA, Some(id), encode_value(it.as_deref(), write_member))
        }
        Record::TargetAssignment(id, it) => {
            (TARGET_ASSIGNMENT, Some(id), encode_value(it.as_ref(), write_target))
        }
        Record::MemberAssignment(id, it) => {
            (MEMBER_ASSIGNMENT, Some(id), encode_value(it.as_ref(), write_assignment))
        }
    }
}

/// `key` has been read up to the end of the group id.
pub(super) fn decode(
    kind: i16,
    key: &mut Reader<'_>,
    value: Option<&[u8]>,
) -> Result<ConsumerGroupRecord> {
    use ConsumerGroupRecord as Record;
    Ok(match kind {
        GROUP_EPOCH => Record::GroupEpoch(decode_value(value, read_epoch)?),
        TARGET_EPOCH => Record::TargetEpoch(decode_value(value, TargetEpoch::read)?),
        MEMBER_METADATA => {
            let id = key.string()?;
            let member = decode_value(value, |reader| read_member(id.clone(), reader))?;
            Record::Member(id, member.map(Arc::new))
        }
        TARGET_ASSIGNMENT => {
            Record::TargetAssignment(key.string()?, decode_value(value, read_target)?)
        }
        MEMBER_ASSIGNMENT => {
            Record::MemberAssignment(key.string()?, decode_value(value, read_assignment)?)
        }
        unknown => return Err(RecordError::UnknownType(unknown)),
    })
}

fn write_epoch(epoch: &GroupEpoch, writer: &mut Writer) {
    writer.i32(epoch.epoch);
    writer.i64(epoch.topics_hash);
    writer.no_tagged_fields();
}

fn read_epoch(reader: &mut Reader<'_>) -> Result<GroupEpoch> {
    Ok(GroupEpoch { epoch: reader.i32()?, topics_hash: reader.i64()? })
}

fn write_member(member: &ConsumerMember, writer: &mut Writer) {
    writer.nullable_string(member.rack_id.as_deref());
    writer.string(&member.identity.client_id);
    writer.string(&member.identity.client_host);
    writer.array(&member.subscription.names, |name, writer| writer.string(name));
    writer.no_tagged_fields();
}

fn read_member(member_id: StrBytes, reader: &mut Reader<'_>) -> Result<ConsumerMember> {
    let rack_id = reader.nullable_string()?;
    let (client_id, client_host) = (reader.string()?, reader.string()?);
    let names = reader.array(|reader| reader.string().map(TopicName))?;
    let identity = MemberIdentity { member_id, instance_id: None, client_id, client_host };
    Ok(ConsumerMember::of_share_group(identity, rack_id, names.into_iter().collect()))
}

fn write_assignment(assignment: &MemberAssignment, writer: &mut Writer) {
    writer.i32(assignment.epoch);
    writer.i32(assignment.previous_epoch);
    writer.i8(assignment.member_state as i8);
    write_target(&assignment.assigned.keys().copied().collect(), writer);
}

fn read_assignment(reader: &mut Reader<'_>) -> Result<MemberAssignment> {
    let (epoch, previous_epoch, _always_stable) = (reader.i32()?, reader.i32()?, reader.i8()?);
    let assigned = read_target(reader)?.into_iter().map(|partition| (partition, epoch)).collect();
    Ok(MemberAssignment { epoch, previous_epoch, assigned, ..MemberAssignment::default() })
}

/// Kafka has three lists of partitions: initializing, initialized and being deleted. The added
/// partitions go in the first, and the last stays empty.
pub(super) fn write_topics(topics: &ShareTopics, writer: &mut Writer) {
    let lists: [fn(&ShareTopic) -> BTreeSet<i32>; 3] =
        [|it| it.added.clone(), |it| &it.partitions - &it.added, |_| BTreeSet::new()];
    for indexes_of in lists {
        let list = topics.iter().map(|(id, topic)| (id, &topic.name, indexes_of(topic)));
        let list = Vec::from_iter(list.filter(|(_, _, indexes)| !indexes.is_empty()));
        writer.array(&list, |(id, name, indexes), writer| {
            writer.uuid(id.0);
            writer.string(name);
            writer.array(indexes, |index, writer| writer.i32(*index));
            writer.no_tagged_fields();
        });
    }
    writer.no_tagged_fields();
}

pub(super) fn read_topics(reader: &mut Reader<'_>) -> Result<ShareTopics> {
    let mut topics = ShareTopics::new();
    for are_added in [true, false] {
        let list = reader.array(|reader| {
            let (id, name) = (TopicId(reader.uuid()?), TopicName(reader.string()?));
            let indexes = reader.array(Reader::i32)?;
            reader.skip_tagged_fields().map(|()| (id, name, indexes))
        })?;
        for (id, name, indexes) in list {
            let topic = topics.entry(id).or_insert(ShareTopic { name, ..ShareTopic::default() });
            topic.added.extend(indexes.iter().filter(|_| are_added));
            topic.partitions.extend(indexes);
        }
    }
    Ok(topics)
}
