//! These are Kafka 4.4's group settings. Those with a description take effect.

use super::definition::*;

pub const GROUP: &[Definition] = &[
    int("consumer.assignment.interval.ms").or("1000").min(0).inherits(&[("group.consumer.assignment.interval.ms", 1)]),
    boolean("consumer.assignor.offload.enable").or("true").hidden().inherits(&[("group.consumer.assignor.offload.enable", 1)]),
    int("consumer.heartbeat.interval.ms").or("250").min(1).inherits(&[("group.consumer.heartbeat.interval.ms", 1)]).doc("How often the group's KIP-848 members send a heartbeat. If you set it, the broker uses your value unchanged."),
    int("consumer.session.timeout.ms").or("45000").min(1).inherits(&[("group.consumer.session.timeout.ms", 1)]).doc("How long one of the group's KIP-848 members may go without a heartbeat before it is removed."),
    boolean("errors.deadletterqueue.copy.record.enable").or("false").doc("Whether a dead letter has the key and the value of the record that was given up."),
    string("errors.deadletterqueue.topic.name").or("").rule(Rule::DeadLetterTopic).doc("The topic that gets a dead letter for each record that the share group gives up. If it is empty, there is none."),
    int("share.assignment.interval.ms").or("1000").min(0).inherits(&[("group.share.assignment.interval.ms", 1)]),
    boolean("share.assignor.offload.enable").or("true").hidden().inherits(&[("group.share.assignor.offload.enable", 1)]),
    string("share.auto.offset.reset").or("latest").rule(Rule::OffsetReset).doc("Where the share group starts in a partition that it has not read before: `latest` (the default), `earliest`, or a duration such as `by_duration:PT1H`."),
    int("share.delivery.count.limit").or("5").min(2).inherits(&[("group.share.delivery.count.limit", 1)]).doc("How many times a record is delivered before it is given up."),
    int("share.heartbeat.interval.ms").or("5000").min(1).inherits(&[("group.share.heartbeat.interval.ms", 1)]).doc("How often the share group's members send a heartbeat. If you set it, the broker uses your value unchanged."),
    string("share.isolation.level").or("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]).doc("Whether the share group gets only the committed records of transactions. The default is `read_uncommitted`."),
    int("share.partition.max.record.locks").or("2000").min(100).inherits(&[("group.share.partition.max.record.locks", 1)]).doc("The maximum number of one partition's records that are in flight."),
    int("share.record.lock.duration.ms").or("30000").min(1000).inherits(&[("group.share.record.lock.duration.ms", 1)]).doc("How long a member may hold a record before the record is delivered again."),
    boolean("share.renew.acknowledge.enable").or("true").doc("Whether members may renew their locks. By default they may."),
    int("share.session.timeout.ms").or("45000").min(1).inherits(&[("group.share.session.timeout.ms", 1)]).doc("How long one of the share group's members may go without a heartbeat before it is removed."),
    long("streams.acceptable.recovery.lag").or("10000").min(0).hidden().inherits(&[("group.streams.acceptable.recovery.lag", 1)]),
    int("streams.assignment.interval.ms").or("1000").min(0).inherits(&[("group.streams.assignment.interval.ms", 1)]),
    string("streams.assignor.name").or("sticky").inherits(&[("group.streams.assignors", 1)]),
    boolean("streams.assignor.offload.enable").or("true").hidden().inherits(&[("group.streams.assignor.offload.enable", 1)]),
    int("streams.heartbeat.interval.ms").or("5000").min(1).inherits(&[("group.streams.heartbeat.interval.ms", 1)]),
    int("streams.initial.rebalance.delay.ms").or("3000").min(0).inherits(&[("group.streams.initial.rebalance.delay.ms", 1)]),
    int("streams.num.standby.replicas").or("0").min(0).inherits(&[("group.streams.num.standby.replicas", 1)]),
    int("streams.num.warmup.replicas").or("2").min(0).hidden().inherits(&[("group.streams.num.warmup.replicas", 1)]),
    list("streams.rack.aware.assignment.tags").or("").rule(Rule::DistinctTags).inherits(&[("group.streams.rack.aware.assignment.tags", 1)]),
    int("streams.session.timeout.ms").or("45000").min(1).inherits(&[("group.streams.session.timeout.ms", 1)]),
    int("streams.task.offset.interval.ms").or("60000").min(1).hidden().inherits(&[("group.streams.task.offset.interval.ms", 1)]),
];

/// These broker settings give the minimum and the maximum of a group setting.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub name: &'static str,
    pub min: Option<&'static str>,
    pub max: Option<&'static str>,
}

macro_rules! range {
    ($family:literal, $setting:literal) => {
        Bounds {
            name: concat!($family, ".", $setting),
            min: Some(concat!("group.", $family, ".min.", $setting)),
            max: Some(concat!("group.", $family, ".max.", $setting)),
        }
    };
}

/// The bounds are in the order in which Kafka checks them.
pub const GROUP_BOUNDS: &[Bounds] = &[
    range!("consumer", "heartbeat.interval.ms"),
    range!("consumer", "session.timeout.ms"),
    range!("consumer", "assignment.interval.ms"),
    range!("share", "heartbeat.interval.ms"),
    range!("share", "session.timeout.ms"),
    range!("share", "record.lock.duration.ms"),
    range!("share", "delivery.count.limit"),
    range!("share", "partition.max.record.locks"),
    range!("share", "assignment.interval.ms"),
    range!("streams", "heartbeat.interval.ms"),
    range!("streams", "session.timeout.ms"),
    Bounds {
        name: "streams.num.standby.replicas",
        min: None,
        max: Some("group.streams.max.standby.replicas"),
    },
    range!("streams", "assignment.interval.ms"),
    Bounds { max: None, ..range!("streams", "task.offset.interval.ms") },
    Bounds {
        name: "streams.num.warmup.replicas",
        min: None,
        max: Some("group.streams.max.warmup.replicas"),
    },
];
