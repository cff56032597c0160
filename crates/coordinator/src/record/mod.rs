//! This module encodes and decodes the records of `__consumer_offsets` and `__transaction_state`,
//! in Kafka's formats.
//!
//! A key starts with its record type and a value with its version, each an int16. Every version
//! that Kafka has written can be read.

mod classic_group;
mod codec;
mod consumer_group;
mod offset;
mod pause;
mod share_group;
mod share_state;
mod transaction;

use std::collections::BTreeSet;

use clattering_protocol::messages::GroupId;
use clattering_records::ProducerId;

use self::codec::{Reader, Writer};
use self::consumer_group::{decode_value, encode_value};
use crate::{EncodedRecord, NamedPartition, Pause};

pub(crate) use self::classic_group::{GroupMetadata, MemberMetadata};
pub(crate) use self::codec::MAX_STRING_BYTES;
pub(crate) use self::consumer_group::{
    AssignmentEpochs, ClassicMemberMetadata, ConsumerGroupRecord, ConsumerMember, GroupEpoch,
    MemberAssignment, MemberState, Subscription, TargetEpoch,
};
pub(crate) use self::offset::{CommittedOffset, OffsetKey};
pub use self::share_group::{ShareTopic, ShareTopics};
pub use self::share_state::{DeadLetterPosition, GiveUpReason, GivenUpRange, ShareKey};
pub(crate) use self::share_state::{ShareRecord, StoredRange, StoredRanges, StoredState};
pub(crate) use self::transaction::{Transaction, TxnState};

const LEGACY_OFFSET_COMMIT: i16 = 0;
const OFFSET_COMMIT: i16 = 1;
const GROUP_METADATA: i16 = 2;
const SHARE_TOPICS: i16 = 15;
/// Clattering's own types are far above Kafka's.
const PAUSE: i16 = 10_000;
const WITHHELD: i16 = 10_001;

/// A record is a key and its value. `None` is a tombstone.
#[derive(Debug)]
pub(crate) enum Record {
    Offset(OffsetKey, Option<CommittedOffset>),
    /// This offset belongs to a transaction. The producer id is stored in the batch, not in the
    /// record.
    Pending(ProducerId, OffsetKey, CommittedOffset),
    Group(GroupId, Option<GroupMetadata>),
    Consumer(GroupId, ConsumerGroupRecord),
    Share(GroupId, ConsumerGroupRecord),
    ShareTopics(GroupId, Option<ShareTopics>),
    Pause(GroupId, Option<Pause>),
    /// These partitions were left out of the group's latest assignment.
    Withheld(GroupId, Option<BTreeSet<NamedPartition>>),
}

/// This error says why a stored record cannot be read. Serving without the record would lose state,
/// so the load must fail.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("the record has the unknown type {0}")]
    UnknownType(i16),
    #[error("the record's value has the unknown version {0}")]
    UnknownVersion(i16),
    #[error("the record has the unknown state {0}")]
    UnknownState(i8),
    #[error("a transaction holds a record that is no offset")]
    NotAnOffset,
    #[error("the record ends in the middle of a field")]
    Truncated,
    #[error("the record has a field with an impossible length")]
    InvalidLength,
    #[error("the record has a string that is not UTF-8")]
    InvalidString,
}

impl Record {
    pub fn group_id(&self) -> &GroupId {
        match self {
            Self::Offset(key, _) | Self::Pending(_, key, _) => &key.group_id,
            Self::Group(group_id, _)
            | Self::Consumer(group_id, _)
            | Self::Share(group_id, _)
            | Self::ShareTopics(group_id, _)
            | Self::Pause(group_id, _)
            | Self::Withheld(group_id, _) => group_id,
        }
    }

    pub fn encode(&self) -> EncodedRecord {
        let offset = |offset_key: &OffsetKey, committed: Option<&CommittedOffset>| {
            let mut key = Writer::new(OFFSET_COMMIT, false);
            offset_key.write(&mut key);
            EncodedRecord { key: key.finish(), value: committed.map(CommittedOffset::encode) }
        };
        let of_group = |record_type, value| {
            let mut key = Writer::new(record_type, false);
            key.string(self.group_id());
            EncodedRecord { key: key.finish(), value }
        };
        match self {
            Self::Offset(key, committed) => offset(key, committed.as_ref()),
            Self::Pending(_, key, committed) => offset(key, Some(committed)),
            Self::Group(_, it) => of_group(GROUP_METADATA, it.as_ref().map(GroupMetadata::encode)),
            Self::Pause(_, it) => of_group(PAUSE, it.as_ref().map(pause::encode_pause)),
            Self::Withheld(_, it) => of_group(WITHHELD, it.as_ref().map(pause::encode_withheld)),
            Self::ShareTopics(_, it) => {
                of_group(SHARE_TOPICS, encode_value(it.as_ref(), share_group::write_topics))
            }
            Self::Consumer(group_id, record) | Self::Share(group_id, record) => {
                let (record_type, member_id, value) = match self {
                    Self::Share(..) => share_group::encode(record),
                    _ => record.encode(),
                };
                let mut key = Writer::new(record_type, false);
                key.string(group_id);
                member_id.into_iter().for_each(|member_id| key.string(member_id));
                EncodedRecord { key: key.finish(), value }
            }
        }
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        let (record_type, mut key) = Reader::key(key)?;
        match record_type {
            LEGACY_OFFSET_COMMIT | OFFSET_COMMIT => {
                let committed = value.map(CommittedOffset::decode).transpose()?;
                Ok(Self::Offset(OffsetKey::read(&mut key)?, committed))
            }
            GROUP_METADATA => {
                let metadata = value.map(GroupMetadata::decode).transpose()?;
                Ok(Self::Group(GroupId(key.string()?), metadata))
            }
            PAUSE => {
                let pause = value.map(pause::decode_pause).transpose()?;
                Ok(Self::Pause(GroupId(key.string()?), pause))
            }
            WITHHELD => {
                let partitions = value.map(pause::decode_withheld).transpose()?;
                Ok(Self::Withheld(GroupId(key.string()?), partitions))
            }
            _ if ConsumerGroupRecord::TYPES.contains(&record_type) => {
                let group_id = GroupId(key.string()?);
                Ok(Self::Consumer(
                    group_id,
                    ConsumerGroupRecord::decode(record_type, &mut key, value)?,
                ))
            }
            SHARE_TOPICS => {
                let topics = decode_value(value, share_group::read_topics)?;
                Ok(Self::ShareTopics(GroupId(key.string()?), topics))
            }
            _ if share_group::TYPES.contains(&record_type) => {
                let group_id = GroupId(key.string()?);
                Ok(Self::Share(group_id, share_group::decode(record_type, &mut key, value)?))
            }
            unknown => Err(RecordError::UnknownType(unknown)),
        }
    }
}
