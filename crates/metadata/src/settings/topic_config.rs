//! A topic's effective settings are its overrides, and otherwise the broker's defaults.

use std::time::Duration;

use clattering_records::{Codec, Rules, TimestampType};

use crate::definitions::Value;

/// These topic settings take effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopicConfig {
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub min_in_sync_replicas: usize,
    pub segment_bytes: usize,
    pub segment_age: Duration,
    /// This is `compression.type`, where `None` means `producer`.
    pub compression: Option<Codec>,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// This is true if `cleanup.policy` includes `compact`.
    pub compacted: bool,
    /// This is true if `cleanup.policy` includes `delete`. Otherwise retention has no effect.
    pub deletes: bool,
    pub retention_age: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Duration,
    pub min_dirty_ratio: f64,
}

impl TopicConfig {
    /// Returns the rules that a batch for one partition must follow under these settings.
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

    /// `value` finds a setting by its topic-level name.
    pub(super) fn new(value: impl Fn(&str) -> Option<Value>) -> Self {
        let text = |name| value(name).map(|value| value.to_string()).unwrap_or_default();
        let number = |name| value(name)?.as_number();
        let size = |name| usize::try_from(number(name)?).ok();
        let millis = |name| value(name)?.as_millis();
        let has_policy = |wanted| text("cleanup.policy").split(',').any(|policy| policy == wanted);
        Self {
            max_message_bytes: size("max.message.bytes").unwrap_or_default(),
            max_decompressed_message_bytes: size("max.decompressed.message.bytes")
                .unwrap_or_default(),
            min_in_sync_replicas: size("min.insync.replicas").unwrap_or_default(),
            segment_bytes: size("internal.segment.bytes")
                .or(size("segment.bytes"))
                .unwrap_or_default(),
            segment_age: millis("segment.ms").unwrap_or(Duration::MAX),
            compression: codec(&text("compression.type")),
            timestamp_type: timestamp_type(&text("message.timestamp.type")),
            timestamp_before_max_ms: number("message.timestamp.before.max.ms").unwrap_or(i64::MAX),
            timestamp_after_max_ms: number("message.timestamp.after.max.ms").unwrap_or(i64::MAX),
            compacted: has_policy("compact"),
            deletes: has_policy("delete"),
            retention_age: millis("retention.ms"),
            retention_bytes: number("retention.bytes").and_then(|bytes| bytes.try_into().ok()),
            delete_retention: millis("delete.retention.ms").unwrap_or_default(),
            min_compaction_lag: millis("min.compaction.lag.ms").unwrap_or_default(),
            max_compaction_lag: millis("max.compaction.lag.ms").unwrap_or(Duration::MAX),
            min_dirty_ratio: text("min.cleanable.dirty.ratio").parse().unwrap_or_default(),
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
