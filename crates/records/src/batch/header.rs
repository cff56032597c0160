//! The 61 bytes that open a batch.
//!
//! The checksum covers everything from the attributes on, so the base offset and the leader epoch
//! can change without a pass over the records.

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};

use crate::{BatchError, Codec, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};

/// The base offset and the length field, which the length does not count.
pub(crate) const PREFIX_BYTES: usize = 12;
pub(crate) const MAGIC_AT: usize = 16;
pub(crate) const ATTRIBUTES_AT: usize = 21;
pub(crate) const MAGIC: i8 = 2;

pub(crate) const CODEC_BITS: i16 = 0b111;
pub(crate) const LOG_APPEND_TIME_BIT: i16 = 1 << 3;
pub(crate) const TRANSACTIONAL_BIT: i16 = 1 << 4;
pub(crate) const CONTROL_BIT: i16 = 1 << 5;
pub(crate) const DELETE_HORIZON_BIT: i16 = 1 << 6;

/// Whose clock a record's timestamp comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// The producer id, epoch and first sequence in an idempotent producer's batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    pub base_sequence: i32,
}

impl Producer {
    pub(crate) const NONE: Self =
        Self { id: ProducerId::NONE, epoch: ProducerEpoch::NONE, base_sequence: -1 };

    /// Returns the fields for a batch that a coordinator writes on a producer's behalf.
    pub fn without_sequence(id: ProducerId, epoch: ProducerEpoch) -> Self {
        Self { id, epoch, ..Self::NONE }
    }
}

/// All that is known of a batch without reading its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub(crate) base_offset: Offset,
    pub(crate) body_bytes: usize,
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) crc: u32,
    pub(crate) codec: Codec,
    /// The attributes, less the codec.
    pub(crate) flags: i16,
    pub(crate) last_offset_delta: i32,
    pub(crate) base_timestamp: Timestamp,
    pub(crate) max_timestamp: Timestamp,
    pub(crate) producer: Producer,
    pub(crate) record_count: i32,
}

impl BatchHeader {
    /// The size of an encoded header.
    pub const SIZE: usize = 61;

    /// Reads the header at the start of `bytes`. The records need not follow.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let mut bytes = bytes.get(..Self::SIZE).ok_or(BatchError::Truncated)?;
        let base_offset = Offset(bytes.get_i64());
        let length = bytes.get_i32();
        let body_bytes = usize::try_from(length)
            .ok()
            .and_then(|length| length.checked_sub(Self::SIZE - PREFIX_BYTES))
            .ok_or(BatchError::Length(length))?;
        let leader_epoch = LeaderEpoch(bytes.get_i32());
        let magic = bytes.get_i8();
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let crc = bytes.get_u32();
        let attributes = bytes.get_i16();
        Ok(Self {
            base_offset,
            body_bytes,
            leader_epoch,
            crc,
            codec: Codec::from_id(attributes & CODEC_BITS)?,
            flags: attributes & !CODEC_BITS,
            last_offset_delta: bytes.get_i32(),
            base_timestamp: Timestamp(bytes.get_i64()),
            max_timestamp: Timestamp(bytes.get_i64()),
            producer: Producer {
                id: ProducerId(bytes.get_i64()),
                epoch: ProducerEpoch(bytes.get_i16()),
                base_sequence: bytes.get_i32(),
            },
            record_count: bytes.get_i32(),
        })
    }

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut encoded = [0; Self::SIZE];
        let mut out = &mut encoded[..];
        out.put_i64(self.base_offset.0);
        out.put_i32(i32::try_from(self.size() - PREFIX_BYTES).unwrap_or(i32::MAX));
        out.put_i32(self.leader_epoch.0);
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.flags | self.codec as i16);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp.0);
        out.put_i64(self.max_timestamp.0);
        out.put_i64(self.producer.id.0);
        out.put_i16(self.producer.epoch.0);
        out.put_i32(self.producer.base_sequence);
        out.put_i32(self.record_count);
        encoded
    }

    /// Returns the size of the whole batch, this header included.
    pub fn size(&self) -> usize {
        Self::SIZE + self.body_bytes
    }

    pub fn base_offset(&self) -> Offset {
        self.base_offset
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    /// Returns the offset after the last record.
    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    pub fn max_timestamp(&self) -> Timestamp {
        self.max_timestamp
    }

    pub fn timestamp_type(&self) -> TimestampType {
        match self.flags & LOG_APPEND_TIME_BIT {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.flags & TRANSACTIONAL_BIT != 0
    }

    pub fn is_control(&self) -> bool {
        self.flags & CONTROL_BIT != 0
    }

    /// Returns when compaction may remove the batch's tombstones, or its marker (KIP-534).
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        (self.flags & DELETE_HORIZON_BIT != 0).then_some(self.base_timestamp)
    }

    /// Returns the idempotent producer that wrote the batch, if one did.
    pub fn producer(&self) -> Option<Producer> {
        (self.producer.id.0 >= 0).then_some(self.producer)
    }

    /// Returns the last record's sequence number. Sequences wrap from `i32::MAX` to 0.
    pub fn last_sequence(&self) -> i32 {
        match self.producer.base_sequence {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta) & i32::MAX,
        }
    }

    /// Returns the checksum that this header should carry in front of `body`.
    pub(crate) fn checksum(&self, body: &[u8]) -> u32 {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.encode()[ATTRIBUTES_AT..]);
        digest.update(body);
        digest.finalize() as u32
    }
}
