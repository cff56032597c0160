//! Kafka's `OffsetCommitKey` and `OffsetCommitValue` hold one group's position in one partition.

use bytes::Bytes;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::{GroupId, TopicName};
use clattering_records::{LeaderEpoch, Offset, Timestamp, TopicId};

use super::RecordError;
use super::codec::{Reader, Writer};

/// Only this version has an expiry time. It has no leader epoch and no topic id.
const EXPIRING_VERSION: i16 = 1;
const NEWEST_VERSION: i16 = 4;
const FIRST_FLEXIBLE_VERSION: i16 = 4;
const TOPIC_ID_TAG: usize = 0;
/// This tag is Clattering's own, and its field is empty. Kafka skips tags that it does not know.
const MOVED_TAG: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OffsetKey {
    pub group_id: GroupId,
    pub topic: TopicName,
    pub partition: i32,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CommittedOffset {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: StrBytes,
    pub commit_timestamp: Timestamp,
    /// This is set only if the client chose its own retention. The leader epoch and the topic id
    /// must then be `NONE`, because no version stores them together with it.
    pub expire_timestamp: Timestamp,
    pub topic_id: TopicId,
    /// This is true if a live reset or a skip has set the offset, and no client.
    pub is_moved: bool,
}

impl OffsetKey {
    pub(super) fn write(&self, writer: &mut Writer) {
        writer.string(&self.group_id);
        writer.string(&self.topic);
        writer.i32(self.partition);
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, RecordError> {
        Ok(Self {
            group_id: GroupId(reader.string()?),
            topic: TopicName(reader.string()?),
            partition: reader.i32()?,
        })
    }
}

impl CommittedOffset {
    pub(super) fn encode(&self) -> Bytes {
        let expires = self.expire_timestamp != Timestamp::NONE;
        let version = if expires { EXPIRING_VERSION } else { NEWEST_VERSION };
        let mut writer = Writer::new(version, version >= FIRST_FLEXIBLE_VERSION);
        writer.i64(self.offset.0);
        if !expires {
            writer.i32(self.leader_epoch.0);
        }
        writer.string(&self.metadata);
        writer.i64(self.commit_timestamp.0);
        if expires {
            writer.i64(self.expire_timestamp.0);
        }
        let fields = [(TOPIC_ID_TAG, &self.topic_id.0.as_bytes()[..]), (MOVED_TAG, &[])];
        writer.tagged_fields(&fields[..if self.is_moved { 2 } else { 1 }]);
        writer.finish()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, RecordError> {
        let (version, mut reader) = Reader::value(bytes, NEWEST_VERSION, FIRST_FLEXIBLE_VERSION)?;
        let expires = version == EXPIRING_VERSION;
        Ok(Self {
            offset: Offset(reader.i64()?),
            leader_epoch: if version >= 3 { LeaderEpoch(reader.i32()?) } else { LeaderEpoch::NONE },
            metadata: reader.string()?,
            commit_timestamp: Timestamp(reader.i64()?),
            expire_timestamp: if expires { Timestamp(reader.i64()?) } else { Timestamp::NONE },
            is_moved: reader.clone().tagged_field(MOVED_TAG, |_| Ok(()))?.is_some(),
            topic_id: TopicId(reader.tagged_field(TOPIC_ID_TAG, Reader::uuid)?.unwrap_or_default()),
        })
    }
}
