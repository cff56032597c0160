//! The fields that only a share group's JSON has.

use std::cmp::Reverse;
use std::collections::HashMap;

use clattering_broker::{GivenUp, GroupReport, PartitionReport, ShareReport};
use clattering_coordinator::{
    GiveUpReason, InFlightRange, InFlightState, NamedPartition, ReturnReason,
};
use clattering_records::Timestamp;
use serde_json::{Value, json};

/// A reply lists at most this many ranges in flight, and as many that were given up.
const MAX_RANGES: usize = 100;

/// Adds the fields to the description of a group, whose lists are in the order of the report.
pub(super) fn add_fields(group: &mut Value, report: &GroupReport, now: Timestamp) {
    let Some(share) = &report.share else { return };
    let mut held = HashMap::<_, i64>::new();
    for (holder, _, range) in report.acquired() {
        *held.entry(holder).or_default() += range.last_offset - range.first_offset + 1;
    }
    for (place, member) in report.view.members.iter().enumerate() {
        let count = held.get(member.identity.member_id.as_str()).copied().unwrap_or(0);
        group["members"][place]["acquired_count"] = share.is_state_known.then_some(count).into();
    }
    for (place, partition) in report.partitions.values().enumerate() {
        add_partition_fields(&mut group["partitions"][place], partition);
    }
    group["share"] = records(report, share, now);
}

fn add_partition_fields(item: &mut Value, partition: &PartitionReport) {
    let view = partition.share.as_ref();
    item["start_offset"] = view.map(|it| it.start_offset).into();
    item["in_flight_count"] = partition.in_flight_count().into();
    item["at_lock_limit"] = view.is_some_and(|it| it.is_at_lock_limit).into();
}

fn records(report: &GroupReport, share: &ShareReport, now: Timestamp) -> Value {
    let mut ranges = Vec::from_iter(report.in_flight());
    ranges.sort_by_key(|(_, it)| (Reverse(it.delivery_count), it.acquired_at_ms));
    let shown = ranges.iter().take(MAX_RANGES).map(|(key, range)| in_flight(key, range, now));
    let newest = &share.given_up[share.given_up.len().saturating_sub(MAX_RANGES)..];
    let settings = &share.settings;
    json!({
        "available": share.is_state_known,
        "lock_duration_ms": settings.record_lock_duration.as_millis() as u64,
        "delivery_count_limit": settings.delivery_count_limit,
        "max_record_locks": settings.max_record_locks,
        "dead_letter_topic": settings.dead_letter_topic,
        "in_flight": Value::from_iter(shown),
        "in_flight_range_count": ranges.len(),
        "given_up": Value::from_iter(newest.iter().map(given_up)),
    })
}

fn in_flight((topic, index): &NamedPartition, range: &InFlightRange, now: Timestamp) -> Value {
    json!({
        "topic": &**topic,
        "partition": index,
        "first_offset": range.first_offset,
        "last_offset": range.last_offset,
        "state": match range.state {
            InFlightState::Available => "available",
            InFlightState::Acquired => "acquired",
            InFlightState::Archiving => "archiving",
        },
        "delivery_count": range.delivery_count,
        "member_id": range.holder,
        "held_ms": range.acquired_at_ms.map(|at| (now.0 - at).max(0)),
        "lock_left_ms": range.lock_expires_at_ms.map(|at| (at - now.0).max(0)),
        "last_return": range.last_return.map(|reason| match reason {
            ReturnReason::Released => "released",
            ReturnReason::LockExpired => "lock-expired",
            ReturnReason::SessionClosed => "session-closed",
        }),
    })
}

fn given_up(GivenUp { partition: (topic, index), range, has_dead_letter }: &GivenUp) -> Value {
    let dead_letter = range.dead_letter.as_ref();
    json!({
        "topic": &**topic,
        "partition": index,
        "first_offset": range.first_offset,
        "last_offset": range.last_offset,
        "reason": match range.reason {
            GiveUpReason::Rejected => "rejected",
            GiveUpReason::DeliveryLimit => "delivery-limit",
        },
        "delivery_count": range.delivery_count,
        "member_id": range.member,
        "timestamp_ms": range.at_ms,
        "copied": has_dead_letter,
        "dead_letter": dead_letter.map(|it| json!({ "topic": it.topic, "partition": it.partition, "offset": it.offset })),
    })
}
