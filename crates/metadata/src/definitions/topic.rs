//! These are Kafka 4.4's topic settings. Those with a description take effect.

use super::definition::*;

pub const TOPIC: &[Definition] = &[
    list("cleanup.policy")
        .or("delete")
        .one_of(&["compact", "delete"])
        .inherits(&[("log.cleanup.policy", 1)])
        .doc("`delete` removes old segments, and `compact` keeps the last record of each key and refuses records without one."),
    int("compression.gzip.level")
        .or("-1")
        .rule(Rule::GzipLevel)
        .inherits(&[("compression.gzip.level", 1)]),
    int("compression.lz4.level").or("9").between(1, 17).inherits(&[("compression.lz4.level", 1)]),
    string("compression.type")
        .or("producer")
        .one_of(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"])
        .inherits(&[("compression.type", 1)])
        .doc("The codec of stored batches. `producer` keeps each as it came."),
    int("compression.zstd.level")
        .or("3")
        .between(-131_072, 22)
        .inherits(&[("compression.zstd.level", 1)]),
    long("delete.retention.ms")
        .or("86400000")
        .min(0)
        .inherits(&[("log.cleaner.delete.retention.ms", 1)])
        .doc("How long a tombstone stays after it was first compacted."),
    boolean("errors.deadletterqueue.group.enable")
        .or("false")
        .doc("Whether share groups may use this topic as their dead-letter topic."),
    long("file.delete.delay.ms").or("60000").min(0).inherits(&[("log.segment.delete.delay.ms", 1)]),
    long("flush.messages").or(LONG_MAX).min(1).inherits(&[("log.flush.interval.messages", 1)]),
    long("flush.ms")
        .or(LONG_MAX)
        .min(0)
        .inherits(&[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)]),
    list("follower.replication.throttled.replicas").or("").rule(Rule::Replicas),
    int("index.interval.bytes").or("4096").min(0).inherits(&[("log.index.interval.bytes", 1)]),
    int("internal.segment.bytes")
        .min(1)
        .hidden()
        .doc("Replaces `segment.bytes`, without its lower limit."),
    list("leader.replication.throttled.replicas").or("").rule(Rule::Replicas),
    long("local.retention.bytes").or("-2").min(-2).inherits(&[("log.local.retention.bytes", 1)]),
    long("local.retention.ms").or("-2").min(-2).inherits(&[("log.local.retention.ms", 1)]),
    long("max.compaction.lag.ms")
        .or(LONG_MAX)
        .min(1)
        .inherits(&[("log.cleaner.max.compaction.lag.ms", 1)])
        .doc("How long a record may wait before it is compacted."),
    int("max.decompressed.message.bytes")
        .or("134217728")
        .between(1, 2_147_483_639)
        .inherits(&[("max.decompressed.message.bytes", 1)])
        .doc("The most that one record of a compressed batch may expand to. Kafka's default is 2147483639."),
    int("max.message.bytes")
        .or("1048588")
        .min(0)
        .inherits(&[("message.max.bytes", 1)])
        .doc("The largest record batch, as it is stored."),
    long("message.timestamp.after.max.ms")
        .or("3600000")
        .min(0)
        .inherits(&[("log.message.timestamp.after.max.ms", 1)])
        .doc("How far a producer's timestamp may lie in the future."),
    long("message.timestamp.before.max.ms")
        .or(LONG_MAX)
        .min(0)
        .inherits(&[("log.message.timestamp.before.max.ms", 1)])
        .doc("How far a producer's timestamp may lie in the past."),
    string("message.timestamp.type")
        .or("CreateTime")
        .one_of(&["CreateTime", "LogAppendTime"])
        .inherits(&[("log.message.timestamp.type", 1)])
        .doc("Whether records carry the producer's time or the broker's."),
    double("min.cleanable.dirty.ratio")
        .or("0.5")
        .rule(Rule::Fraction)
        .inherits(&[("log.cleaner.min.cleanable.ratio", 1)])
        .doc("The share of a partition that must be new before it is compacted."),
    long("min.compaction.lag.ms")
        .or("0")
        .min(0)
        .inherits(&[("log.cleaner.min.compaction.lag.ms", 1)])
        .doc("How long a record is safe from compaction."),
    int("min.insync.replicas").or("1").min(1).inherits(&[("min.insync.replicas", 1)]).doc(
        "A write with `acks=all` is refused while fewer replicas are in sync. As in Kafka it counts only up to the number of replicas.",
    ),
    boolean("preallocate").or("false").inherits(&[("log.preallocate", 1)]),
    long("remote.copy.lag.bytes").or("-1").min(-1).inherits(&[("log.remote.copy.lag.bytes", 1)]),
    long("remote.copy.lag.ms").or("0").min(-1).inherits(&[("log.remote.copy.lag.ms", 1)]),
    boolean("remote.log.copy.disable").or("false"),
    boolean("remote.log.delete.on.disable").or("false"),
    boolean("remote.storage.enable").or("false"),
    long("retention.bytes").or("-1").inherits(&[("log.retention.bytes", 1)])
        .doc("The size beyond which a partition loses its oldest segments; -1 for no limit."),
    long("retention.ms").or("604800000").min(-1).inherits(&[
        ("log.retention.ms", 1),
        ("log.retention.minutes", MINUTE),
        ("log.retention.hours", HOUR),
    ]).doc("How long a segment is kept after its newest record; -1 for ever."),
    int("segment.bytes")
        .or("1073741824")
        .min(1_048_576)
        .inherits(&[("log.segment.bytes", 1)])
        .doc("The size at which a partition starts a new segment file."),
    int("segment.index.bytes").or("10485760").min(4).inherits(&[("log.index.size.max.bytes", 1)]),
    long("segment.jitter.ms")
        .or("0")
        .min(0)
        .inherits(&[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR)]),
    long("segment.ms")
        .or("604800000")
        .min(1)
        .inherits(&[("log.roll.ms", 1), ("log.roll.hours", HOUR)])
        .doc("The age at which a partition starts a new segment file."),
    boolean("unclean.leader.election.enable")
        .or("false")
        .inherits(&[("unclean.leader.election.enable", 1)]),
];
