//! The typed settings of one topic: the broker's defaults under the topic's overrides.

use std::time::Duration;

use super::Given;
use crate::Overrides;
use crate::table::Value;

/// `compression.type`: the codec of stored batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionType {
    /// Whichever the producer chose.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// `message.timestamp.type`: whose clock stamps a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// The topic settings that take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicConfig {
    pub max_message_bytes: usize,
    pub segment_bytes: u64,
    pub compression_type: CompressionType,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    /// `cleanup.policy` includes `compact`, so every record needs a key.
    pub compact: bool,
}

impl TopicConfig {
    pub(super) fn defaults(given: &Given) -> Self {
        let text = |name| given.effective(name).map(|value| value.to_string()).unwrap_or_default();
        Self {
            max_message_bytes: given.number("message.max.bytes"),
            segment_bytes: given.number("log.segment.bytes"),
            compression_type: compression_type(&text("compression.type")),
            timestamp_type: timestamp_type(&text("log.message.timestamp.type")),
            timestamp_before_max: given.millis("log.message.timestamp.before.max.ms"),
            timestamp_after_max: given.millis("log.message.timestamp.after.max.ms"),
            compact: compacts(&text("log.cleanup.policy")),
        }
    }

    pub(super) fn with(self, overrides: &Overrides) -> Self {
        let text = |name| overrides.get(name).and_then(Value::as_text);
        let count = |name| u64::try_from(overrides.get(name)?.as_number()?).ok();
        let size = |name| usize::try_from(count(name)?).ok();
        let millis = |name| count(name).map(Duration::from_millis);
        Self {
            max_message_bytes: size("max.message.bytes").unwrap_or(self.max_message_bytes),
            segment_bytes: count("internal.segment.bytes")
                .or_else(|| count("segment.bytes"))
                .unwrap_or(self.segment_bytes),
            compression_type: text("compression.type")
                .map_or(self.compression_type, compression_type),
            timestamp_type: text("message.timestamp.type")
                .map_or(self.timestamp_type, timestamp_type),
            timestamp_before_max: millis("message.timestamp.before.max.ms")
                .unwrap_or(self.timestamp_before_max),
            timestamp_after_max: millis("message.timestamp.after.max.ms")
                .unwrap_or(self.timestamp_after_max),
            compact: text("cleanup.policy").map_or(self.compact, compacts),
        }
    }
}

fn compression_type(name: &str) -> CompressionType {
    match name {
        "uncompressed" => CompressionType::Uncompressed,
        "gzip" => CompressionType::Gzip,
        "snappy" => CompressionType::Snappy,
        "lz4" => CompressionType::Lz4,
        "zstd" => CompressionType::Zstd,
        _ => CompressionType::Producer,
    }
}

fn timestamp_type(name: &str) -> TimestampType {
    if name == "LogAppendTime" { TimestampType::LogAppendTime } else { TimestampType::CreateTime }
}

fn compacts(policies: &str) -> bool {
    policies.split(',').any(|policy| policy == "compact")
}
