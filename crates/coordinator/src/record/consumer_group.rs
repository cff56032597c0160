//! Kafka stores a consumer group (KIP-848) as two records for the group, and three for each member.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use bytes::Bytes;
use clattering_metadata::AclSubject;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::TopicName;
use clattering_records::{Timestamp, TopicId};
use indexmap::IndexMap;

use super::RecordError;
use super::codec::{Reader, Writer};
use crate::MemberIdentity;
use crate::common::partition::{self, Partition, Partitions};

const GROUP_EPOCH: i16 = 3;
const MEMBER_METADATA: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET_ASSIGNMENT: i16 = 7;
const MEMBER_ASSIGNMENT: i16 = 8;

/// Each of these values has one version, which is flexible. Kafka gives each at most one tagged
/// field, with this tag.
const VERSION: i16 = 0;
const TAG: usize = 0;
/// Clattering adds this tagged field to a member's metadata. The tag is far above Kafka's, and
/// Kafka's tools skip it.
const SUBJECT_TAG: usize = 10_000;

type Result<T> = std::result::Result<T, RecordError>;

/// Each variant holds the part of the key after the group id, and the value. `None` is a tombstone.
#[derive(Debug)]
pub(crate) enum ConsumerGroupRecord {
    GroupEpoch(Option<GroupEpoch>),
    TargetEpoch(Option<TargetEpoch>),
    Member(StrBytes, Option<Arc<ConsumerMember>>),
    /// Kafka's `ConsumerGroupTargetAssignmentMember` lists the partitions that the assignor wants
    /// the member to have.
    TargetAssignment(StrBytes, Option<Partitions>),
    MemberAssignment(StrBytes, Option<MemberAssignment>),
}

/// This is Kafka's `ConsumerGroupMetadata`. The epoch rises whenever the assignor's input changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupEpoch {
    pub epoch: i32,
    /// This is a hash of the subscribed topics and their partition counts at this epoch. It is 0 if
    /// there are none.
    pub topics_hash: i64,
}

/// Kafka's `ConsumerGroupTargetAssignmentMetadata` holds the group epoch that the target assignment
/// was computed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TargetEpoch {
    pub epoch: i32,
    pub computed: Timestamp,
}

/// Kafka's `ConsumerGroupMemberMetadata` holds what a member has sent about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ConsumerMember {
    pub identity: MemberIdentity,
    pub rack_id: Option<StrBytes>,
    pub subscription: Arc<Subscription>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<StrBytes>,
    /// This is set if the member speaks the classic protocol.
    pub classic: Option<ClassicMemberMetadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subscription {
    pub names: BTreeSet<TopicName>,
    /// This is empty if the member has no regex.
    pub regex: StrBytes,
    /// The regex matches only the topics that this client may describe.
    pub subject: Option<AclSubject>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicMemberMetadata {
    pub session_timeout_ms: i32,
    /// This is the member's metadata for each protocol that it supports, the preferred one first.
    pub protocols: IndexMap<StrBytes, Bytes>,
}

/// Kafka's `ConsumerGroupCurrentMemberAssignment` holds the partitions that a member has now, on
/// the way to its target assignment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemberAssignment {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub member_state: MemberState,
    pub assigned: AssignmentEpochs,
    /// The member has been told to give these partitions up, and has not confirmed that yet.
    pub revoking: AssignmentEpochs,
}

/// This maps each partition to the epoch since which the member has held it (KIP-1251).
pub(crate) type AssignmentEpochs = BTreeMap<Partition, i32>;

/// This says how far a member has come towards its target assignment. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum MemberState {
    /// The member has its whole target assignment for its epoch.
    #[default]
    Stable = 0,
    /// The member must give up partitions before its epoch can rise.
    UnrevokedPartitions = 1,
    /// Other members still hold a part of this member's target assignment.
    UnreleasedPartitions = 2,
}

impl ConsumerGroupRecord {
    pub(super) const TYPES: [i16; 5] =
        [GROUP_EPOCH, MEMBER_METADATA, TARGET_EPOCH, TARGET_ASSIGNMENT, MEMBER_ASSIGNMENT];

    /// Returns the record type, the member id if the key has one, and the value.
    pub(super) fn encode(&self) -> (i16, Option<&StrBytes>, Option<Bytes>) {
        match self {
            Self::GroupEpoch(it) => {
                (GROUP_EPOCH, None, encode_value(it.as_ref(), GroupEpoch::write))
            }
            Self::TargetEpoch(it) => {
                (TARGET_EPOCH, None, encode_value(it.as_ref(), TargetEpoch::write))
            }
            Self::Member(id, it) => {
                (MEMBER_METADATA, Some(id), encode_value(it.as_deref(), ConsumerMember::write))
            }
            Self::TargetAssignment(id, it) => {
                (TARGET_ASSIGNMENT, Some(id), encode_value(it.as_ref(), write_target))
            }
            Self::MemberAssignment(id, it) => {
                (MEMBER_ASSIGNMENT, Some(id), encode_value(it.as_ref(), MemberAssignment::write))
            }
        }
    }

    /// `key` has been read up to the end of the group id.
    pub(super) fn decode(kind: i16, key: &mut Reader<'_>, value: Option<&[u8]>) -> Result<Self> {
        Ok(match kind {
            GROUP_EPOCH => Self::GroupEpoch(decode_value(value, GroupEpoch::read)?),
            TARGET_EPOCH => Self::TargetEpoch(decode_value(value, TargetEpoch::read)?),
            MEMBER_METADATA => {
                let id = key.string()?;
                let member =
                    decode_value(value, |reader| ConsumerMember::read(id.clone(), reader))?;
                Self::Member(id, member.map(Arc::new))
            }
            TARGET_ASSIGNMENT => {
                Self::TargetAssignment(key.string()?, decode_value(value, read_target)?)
            }
            MEMBER_ASSIGNMENT => {
                Self::MemberAssignment(key.string()?, decode_value(value, MemberAssignment::read)?)
            }
            unknown => return Err(RecordError::UnknownType(unknown)),
        })
    }
}

pub(super) fn encode_value<T>(value: Option<&T>, write: impl Fn(&T, &mut Writer)) -> Option<Bytes> {
    let mut writer = Writer::new(VERSION, true);
    write(value?, &mut writer);
    Some(writer.finish())
}

pub(super) fn decode_value<T>(
    value: Option<&[u8]>,
    read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
) -> Result<Option<T>> {
    value.map(|bytes| read(&mut Reader::value(bytes, VERSION, VERSION)?.1)).transpose()
}

impl GroupEpoch {
    fn write(&self, writer: &mut Writer) {
        writer.i32(self.epoch);
        writer.tagged_field(TAG, |field| field.i64(self.topics_hash));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let epoch = reader.i32()?;
        Ok(Self { epoch, topics_hash: reader.tagged_field(TAG, Reader::i64)?.unwrap_or(0) })
    }
}

impl TargetEpoch {
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.i32(self.epoch);
        writer.tagged_field(TAG, |field| field.i64(self.computed.0));
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let epoch = reader.i32()?;
        let computed = Timestamp(reader.tagged_field(TAG, Reader::i64)?.unwrap_or(0));
        Ok(Self { epoch, computed })
    }
}

impl ConsumerMember {
    fn write(&self, writer: &mut Writer) {
        writer.nullable_string(self.identity.instance_id.as_deref());
        writer.nullable_string(self.rack_id.as_deref());
        writer.string(&self.identity.client_id);
        writer.string(&self.identity.client_host);
        writer.array(&self.subscription.names, |name, writer| writer.string(name));
        writer.string(&self.subscription.regex);
        writer.i32(self.rebalance_timeout_ms);
        writer.nullable_string(self.assignor.as_deref());
        let classic = Writer::field(|field| {
            field.i8(self.classic.is_some().into());
            self.classic.iter().for_each(|classic| classic.write(field));
        });
        let subject = self
            .subscription
            .subject
            .iter()
            .map(|it| (SUBJECT_TAG, Writer::field(|field| write_subject(it, field))));
        writer.tagged_fields(&Vec::from_iter([(TAG, classic)].into_iter().chain(subject)));
    }

    fn read(member_id: StrBytes, reader: &mut Reader<'_>) -> Result<Self> {
        let (instance_id, rack_id) = (reader.nullable_string()?, reader.nullable_string()?);
        let (client_id, client_host) = (reader.string()?, reader.string()?);
        let names = reader.array(|reader| reader.string().map(TopicName))?.into_iter().collect();
        let regex = reader.nullable_string()?.unwrap_or_default();
        let (rebalance_timeout_ms, assignor) = (reader.i32()?, reader.nullable_string()?);
        let subject = reader.clone().tagged_field(SUBJECT_TAG, read_subject)?;
        Ok(Self {
            identity: MemberIdentity { member_id, instance_id, client_id, client_host },
            rack_id,
            subscription: Arc::new(Subscription { names, regex, subject }),
            rebalance_timeout_ms,
            assignor,
            classic: reader.tagged_field(TAG, ClassicMemberMetadata::read)?.flatten(),
        })
    }
}

impl ClassicMemberMetadata {
    fn write(&self, writer: &mut Writer) {
        writer.i32(self.session_timeout_ms);
        writer.array(&self.protocols, |(name, metadata), writer| {
            writer.string(name);
            writer.bytes(metadata);
            writer.no_tagged_fields();
        });
        writer.no_tagged_fields();
    }

    fn read(reader: &mut Reader<'_>) -> Result<Option<Self>> {
        if reader.i8()? <= 0 {
            return Ok(None);
        }
        let session_timeout_ms = reader.i32()?;
        let protocols = reader.array(|reader| {
            let protocol = (reader.string()?, reader.bytes()?);
            reader.skip_tagged_fields().map(|()| protocol)
        })?;
        Ok(Some(Self { session_timeout_ms, protocols: protocols.into_iter().collect() }))
    }
}

fn write_subject(subject: &AclSubject, writer: &mut Writer) {
    let host = match subject.host {
        IpAddr::V4(host) => host.to_ipv6_mapped(),
        IpAddr::V6(host) => host,
    };
    writer.bytes(&Bytes::copy_from_slice(subject.principal.as_bytes()));
    writer.uuid(uuid::Uuid::from_u128(host.to_bits()));
    writer.i8(subject.allows_if_no_acl.into());
}

fn read_subject(reader: &mut Reader<'_>) -> Result<AclSubject> {
    Ok(AclSubject {
        principal: String::from_utf8_lossy(&reader.bytes()?).into(),
        host: Ipv6Addr::from_bits(reader.uuid()?.as_u128()).to_canonical(),
        allows_if_no_acl: reader.i8()? != 0,
    })
}

pub(super) fn write_target(target: &Partitions, writer: &mut Writer) {
    writer.array(&partition::by_topic(target), |(topic, indexes), writer| {
        write_topic(*topic, indexes, writer);
        writer.no_tagged_fields();
    });
    writer.no_tagged_fields();
}

pub(super) fn read_target(reader: &mut Reader<'_>) -> Result<Partitions> {
    let topics = reader.array(|reader| {
        let partitions = read_topic(reader)?;
        reader.skip_tagged_fields().map(|()| partitions)
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn write_topic(topic: TopicId, indexes: &[i32], writer: &mut Writer) {
    writer.uuid(topic.0);
    writer.array(indexes, |index, writer| writer.i32(*index));
}

fn read_topic(reader: &mut Reader<'_>) -> Result<Vec<Partition>> {
    let topic = TopicId(reader.uuid()?);
    Ok(partition::of_topic(topic, &reader.array(Reader::i32)?).collect())
}

impl MemberAssignment {
    /// Returns every partition that no other member may have yet.
    pub fn held(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    fn write(&self, writer: &mut Writer) {
        writer.i32(self.epoch);
        writer.i32(self.previous_epoch);
        writer.i8(self.member_state as i8);
        for held in [&self.assigned, &self.revoking] {
            writer.array(&partition::by_topic(held.keys()), |(topic, indexes), writer| {
                write_topic(*topic, indexes, writer);
                let since = |&index: &i32| held[&Partition { topic: *topic, index }];
                writer.tagged_field(TAG, |field| {
                    field.array(indexes, |index, field| field.i32(since(index)));
                });
            });
        }
        writer.no_tagged_fields();
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (epoch, previous_epoch) = (reader.i32()?, reader.i32()?);
        let member_state = match reader.i8()? {
            0 => MemberState::Stable,
            1 => MemberState::UnrevokedPartitions,
            2 => MemberState::UnreleasedPartitions,
            unknown => return Err(RecordError::UnknownState(unknown)),
        };
        let mut read_held = || -> Result<AssignmentEpochs> {
            let topics = reader.array(|reader| {
                let partitions = read_topic(reader)?;
                let since = reader.tagged_field(TAG, |field| field.array(Reader::i32))?;
                let since = since.unwrap_or_default().into_iter().chain(std::iter::repeat(epoch));
                Ok(partitions.into_iter().zip(since))
            })?;
            Ok(topics.into_iter().flatten().collect())
        };
        Ok(Self {
            epoch,
            previous_epoch,
            member_state,
            assigned: read_held()?,
            revoking: read_held()?,
        })
    }
}
