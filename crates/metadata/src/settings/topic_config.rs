//! The typed settings of one topic: the broker's defaults under the topic's overrides.

use clattering_records::{Codec, Rules, TimestampType};

use super::Given;
use crate::table::Value;

/// The topic settings that take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicConfig {
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub segment_bytes: usize,
    /// `compression.type`, where `None` is `producer`.
    pub compression: Option<Codec>,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// Whether `cleanup.policy` includes `compact`.
    pub compacted: bool,
}

impl TopicConfig {
    /// What these settings ask of a batch for one partition.
    pub fn rules<'a>(&self, topic: &'a str, partition: i32, allow_zstd: bool) -> Rules<'a> {
        Rules {
            topic,
            partition,
            allow_zstd,
            max_batch_bytes: self.max_message_bytes,
            max_decompressed_bytes: self.max_decompressed_message_bytes,
            segment_bytes: self.segment_bytes,
            compression: self.compression,
            timestamp_type: self.timestamp_type,
            timestamp_before_max_ms: self.timestamp_before_max_ms,
            timestamp_after_max_ms: self.timestamp_after_max_ms,
            compacted: self.compacted,
        }
    }

    pub(super) fn defaults(given: &Given) -> Self {
        let text = |name| given.effective(name).map(|value| value.to_string()).unwrap_or_default();
        Self {
            max_message_bytes: given.number("message.max.bytes"),
            max_decompressed_message_bytes: given.number("max.decompressed.message.bytes"),
            segment_bytes: given.number("log.segment.bytes"),
            compression: codec(&text("compression.type")),
            timestamp_type: timestamp_type(&text("log.message.timestamp.type")),
            timestamp_before_max_ms: given.number("log.message.timestamp.before.max.ms"),
            timestamp_after_max_ms: given.number("log.message.timestamp.after.max.ms"),
            compacted: compacts(&text("log.cleanup.policy")),
        }
    }

    /// These settings under those that `set` finds by their topic-level names.
    pub(super) fn with<'a>(self, set: impl Fn(&str) -> Option<&'a Value>) -> Self {
        let text = |name| set(name).and_then(Value::as_text);
        let number = |name| set(name).and_then(Value::as_number);
        let size = |name| usize::try_from(number(name)?).ok();
        Self {
            max_message_bytes: size("max.message.bytes").unwrap_or(self.max_message_bytes),
            max_decompressed_message_bytes: size("max.decompressed.message.bytes")
                .unwrap_or(self.max_decompressed_message_bytes),
            segment_bytes: size("internal.segment.bytes")
                .or_else(|| size("segment.bytes"))
                .unwrap_or(self.segment_bytes),
            compression: text("compression.type").map_or(self.compression, codec),
            timestamp_type: text("message.timestamp.type")
                .map_or(self.timestamp_type, timestamp_type),
            timestamp_before_max_ms: number("message.timestamp.before.max.ms")
                .unwrap_or(self.timestamp_before_max_ms),
            timestamp_after_max_ms: number("message.timestamp.after.max.ms")
                .unwrap_or(self.timestamp_after_max_ms),
            compacted: text("cleanup.policy").map_or(self.compacted, compacts),
        }
    }
}

fn codec(name: &str) -> Option<Codec> {
    match name {
        "uncompressed" => Some(Codec::None),
        "gzip" => Some(Codec::Gzip),
        "snappy" => Some(Codec::Snappy),
        "lz4" => Some(Codec::Lz4),
        "zstd" => Some(Codec::Zstd),
        _ => None,
    }
}

fn timestamp_type(name: &str) -> TimestampType {
    if name == "LogAppendTime" { TimestampType::LogAppendTime } else { TimestampType::CreateTime }
}

fn compacts(policies: &str) -> bool {
    policies.split(',').any(|policy| policy == "compact")
}
