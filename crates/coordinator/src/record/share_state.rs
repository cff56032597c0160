//! The records of `__share_group_state`. Only brokers read them, so the formats are Clattering's own.
//!
//! A share-partition is its latest snapshot, with the deltas that follow it. The deltas between two
//! snapshots have different slots in their keys, so compaction keeps all that count, and few others.

use std::ops::Range;
use std::sync::Arc;

use clattering_records::TopicId;
use serde::{Deserialize, Serialize};

use super::RecordError;
use super::codec::{Reader, Writer};
use crate::EncodedRecord;

const SNAPSHOT: i16 = 10_000;
const DELTA: i16 = 10_001;
const GIVEN_UP: i16 = 10_002;
const ADOPTED: i16 = 10_003;

/// This names a share-partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShareKey {
    pub group: Arc<str>,
    pub topic: TopicId,
    pub partition: i32,
}

/// This says why a record will not be delivered again, although no member has accepted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GiveUpReason {
    Rejected,
    DeliveryLimit,
}

/// These are neighbouring records that were given up together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GivenUpRange {
    pub first_offset: i64,
    pub last_offset: i64,
    pub reason: GiveUpReason,
    pub delivery_count: i16,
    /// This member held them last.
    pub member: Option<String>,
    pub at_ms: i64,
    pub dead_letter: Option<DeadLetterPosition>,
}

/// This is where a dead-letter topic has the copy of a range's first record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetterPosition {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// A record that is locked is stored as it was before its member acquired it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoredState {
    Available,
    Acknowledged,
    Archiving(GiveUpReason),
    Archived,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredRange {
    pub offsets: Range<i64>,
    pub state: StoredState,
    pub delivery_count: i16,
}

/// Every record below `start` is finished. One that no range names has never been delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredRanges {
    pub start: i64,
    pub ranges: Vec<StoredRange>,
}

/// `None` is a tombstone.
#[derive(Debug)]
pub(crate) enum ShareRecord {
    Snapshot(ShareKey, Option<StoredRanges>),
    /// This has a slot, and the ranges that have changed.
    Delta(ShareKey, i16, Option<StoredRanges>),
    /// This has a slot, and a range with its serial number.
    GivenUp(ShareKey, i16, Option<(i64, GivenUpRange)>),
    /// The coordinator has taken over its part of the state that a single broker had stored.
    Adopted,
}

impl ShareRecord {
    pub fn encode(&self) -> EncodedRecord {
        let mut value = Writer::new(0, true);
        let (key, written) = match self {
            Self::Snapshot(key, it) => {
                (key.write(SNAPSHOT, 0), it.as_ref().map(|it| it.write(&mut value)))
            }
            Self::Delta(key, slot, it) => {
                (key.write(DELTA, *slot), it.as_ref().map(|it| it.write(&mut value)))
            }
            Self::GivenUp(key, slot, it) => (
                key.write(GIVEN_UP, *slot),
                it.as_ref().map(|(serial, range)| range.write(*serial, &mut value)),
            ),
            Self::Adopted => (Writer::new(ADOPTED, false), Some(())),
        };
        value.no_tagged_fields();
        EncodedRecord { key: key.finish(), value: written.map(|()| value.finish()) }
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        let (kind, mut key) = Reader::key(key)?;
        match kind {
            SNAPSHOT | DELTA | GIVEN_UP => {}
            ADOPTED => return Ok(Self::Adopted),
            other => return Err(RecordError::UnknownType(other)),
        }
        let (group, topic) = (key.string()?.as_str().into(), TopicId(key.uuid()?));
        let (name, slot) = (ShareKey { group, topic, partition: key.i32()? }, key.i16()?);
        let value = value.map(|it| Reader::value(it, 0, 0)).transpose()?.map(|(_, value)| value);
        Ok(match kind {
            SNAPSHOT => Self::Snapshot(name, value.map(StoredRanges::read).transpose()?),
            DELTA => Self::Delta(name, slot, value.map(StoredRanges::read).transpose()?),
            _ => Self::GivenUp(name, slot, value.map(GivenUpRange::read).transpose()?),
        })
    }
}

impl ShareKey {
    fn write(&self, kind: i16, slot: i16) -> Writer {
        let mut key = Writer::new(kind, false);
        key.string(&self.group);
        key.uuid(self.topic.0);
        key.i32(self.partition);
        key.i16(slot);
        key
    }
}

impl StoredRanges {
    fn write(&self, value: &mut Writer) {
        value.i64(self.start);
        value.array(&self.ranges, |range, value| {
            value.i64(range.offsets.start);
            value.i64(range.offsets.end);
            value.i8(range.state.number());
            value.i16(range.delivery_count);
        });
    }

    fn read(mut value: Reader<'_>) -> Result<Self, RecordError> {
        let start = value.i64()?;
        let ranges = value.array(|value| {
            let offsets = value.i64()?..value.i64()?;
            if offsets.start < 0 || offsets.is_empty() {
                return Err(RecordError::InvalidLength);
            }
            let state = StoredState::numbered(value.i8()?)?;
            Ok(StoredRange { offsets, state, delivery_count: value.i16()? })
        })?;
        Ok(Self { start, ranges })
    }
}

impl StoredState {
    fn number(self) -> i8 {
        match self {
            Self::Available => 0,
            Self::Acknowledged => 1,
            Self::Archived => 2,
            Self::Archiving(GiveUpReason::Rejected) => 3,
            Self::Archiving(GiveUpReason::DeliveryLimit) => 4,
        }
    }

    fn numbered(number: i8) -> Result<Self, RecordError> {
        Ok(match number {
            0 => Self::Available,
            1 => Self::Acknowledged,
            2 => Self::Archived,
            3 => Self::Archiving(GiveUpReason::Rejected),
            4 => Self::Archiving(GiveUpReason::DeliveryLimit),
            other => return Err(RecordError::UnknownState(other)),
        })
    }
}

impl GivenUpRange {
    fn write(&self, serial: i64, value: &mut Writer) {
        value.i64(serial);
        value.i64(self.first_offset);
        value.i64(self.last_offset);
        value.i8(StoredState::Archiving(self.reason).number());
        value.i16(self.delivery_count);
        value.nullable_string(self.member.as_deref());
        value.i64(self.at_ms);
        value.nullable_string(self.dead_letter.as_ref().map(|it| &*it.topic));
        if let Some(position) = &self.dead_letter {
            value.i32(position.partition);
            value.i64(position.offset);
        }
    }

    fn read(mut value: Reader<'_>) -> Result<(i64, Self), RecordError> {
        let (serial, first_offset, last_offset) = (value.i64()?, value.i64()?, value.i64()?);
        let number = value.i8()?;
        let StoredState::Archiving(reason) = StoredState::numbered(number)? else {
            return Err(RecordError::UnknownState(number));
        };
        let delivery_count = value.i16()?;
        let (member, at_ms) = (value.nullable_string()?.map(|it| it.to_string()), value.i64()?);
        let dead_letter = match value.nullable_string()?.map(|it| it.to_string()) {
            Some(topic) => {
                Some(DeadLetterPosition { topic, partition: value.i32()?, offset: value.i64()? })
            }
            None => None,
        };
        let range =
            Self { first_offset, last_offset, reason, delivery_count, member, at_ms, dead_letter };
        Ok((serial, range))
    }
}
