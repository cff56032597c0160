//! Kafka's `GroupMetadataValue` holds a classic group as it was when it was last Stable or Empty.

use bytes::Bytes;
use clattering_protocol::StrBytes;
use clattering_records::Timestamp;

use super::RecordError;
use super::codec::{Reader, Writer};
use crate::MemberIdentity;

/// Version 4 adds only the flexible encoding, and Kafka does not write it.
const WRITTEN_VERSION: i16 = 3;
const NEWEST_VERSION: i16 = 4;
const FIRST_FLEXIBLE_VERSION: i16 = 4;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct GroupMetadata {
    /// This is empty until the first member has joined.
    pub protocol_type: StrBytes,
    pub generation: i32,
    pub protocol: Option<StrBytes>,
    pub leader: Option<StrBytes>,
    /// The group entered its state at this time.
    pub state_timestamp: Timestamp,
    pub members: Vec<MemberMetadata>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct MemberMetadata {
    pub identity: MemberIdentity,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// This is the member's metadata for the group's protocol.
    pub subscription: Bytes,
    pub assignment: Bytes,
}

impl GroupMetadata {
    pub(super) fn encode(&self) -> Bytes {
        let mut writer = Writer::new(WRITTEN_VERSION, false);
        writer.string(&self.protocol_type);
        writer.i32(self.generation);
        writer.nullable_string(self.protocol.as_deref());
        writer.nullable_string(self.leader.as_deref());
        writer.i64(self.state_timestamp.0);
        writer.array(&self.members, MemberMetadata::write);
        writer.finish()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, RecordError> {
        let (version, mut reader) = Reader::value(bytes, NEWEST_VERSION, FIRST_FLEXIBLE_VERSION)?;
        let metadata = Self {
            protocol_type: reader.string()?,
            generation: reader.i32()?,
            protocol: reader.nullable_string()?,
            leader: reader.nullable_string()?,
            state_timestamp: if version >= 2 { Timestamp(reader.i64()?) } else { Timestamp::NONE },
            members: reader.array(|reader| MemberMetadata::read(reader, version))?,
        };
        reader.skip_tagged_fields()?;
        Ok(metadata)
    }
}

impl MemberMetadata {
    fn write(&self, writer: &mut Writer) {
        writer.string(&self.identity.member_id);
        writer.nullable_string(self.identity.instance_id.as_deref());
        writer.string(&self.identity.client_id);
        writer.string(&self.identity.client_host);
        writer.i32(self.rebalance_timeout_ms);
        writer.i32(self.session_timeout_ms);
        writer.bytes(&self.subscription);
        writer.bytes(&self.assignment);
    }

    fn read(reader: &mut Reader<'_>, version: i16) -> Result<Self, RecordError> {
        let identity = MemberIdentity {
            member_id: reader.string()?,
            instance_id: if version >= 3 { reader.nullable_string()? } else { None },
            client_id: reader.string()?,
            client_host: reader.string()?,
        };
        let rebalance_timeout_ms = if version >= 1 { Some(reader.i32()?) } else { None };
        let session_timeout_ms = reader.i32()?;
        let member = Self {
            identity,
            rebalance_timeout_ms: rebalance_timeout_ms.unwrap_or(session_timeout_ms),
            session_timeout_ms,
            subscription: reader.bytes()?,
            assignment: reader.bytes()?,
        };
        reader.skip_tagged_fields()?;
        Ok(member)
    }
}
