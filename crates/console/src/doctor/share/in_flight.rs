//! Findings about the records that a share group has delivered and not finished.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clattering_broker::ShareReport;
use clattering_coordinator::{
    InFlightRange, InFlightState, NamedPartition, ReturnReason, SharePartitionView,
};
use clattering_protocol::Count;
use clattering_records::Timestamp;

use super::{records, since, worker};
use crate::doctor::{Context, Diagnosis, Finding, MAX_FINDINGS};
use crate::words;

/// A record that has come back once may just have met a restart.
const MANY_RETURNS: i16 = 2;
/// A record that holds up others is reported after `max_stall` divided by this number. That is 10 s
/// by default, well before its lock times out.
const BLOCKING_STALL_DIVISOR: u32 = 3;

pub(super) fn check(context: &Context<'_>, share: &ShareReport, diagnosis: &mut Diagnosis) {
    let (mut blocking, mut full) = (Vec::new(), Vec::new());
    for (key, partition) in context.unpaused() {
        let is_held_back =
            |it: &&SharePartitionView| it.is_at_lock_limit && it.end_offset < it.high_watermark;
        let Some(view) = partition.share.as_ref().filter(is_held_back) else { continue };
        // If workers have finished most of what they were given, the oldest record is to blame.
        let unfinished = partition.in_flight_count().unwrap_or_default();
        match view.in_flight.first().filter(|it| it.first_offset == view.start_offset) {
            Some(first) if view.end_offset - view.start_offset >= unfinished * 2 => {
                blocking.extend(blocks_others(context, share, key, view, first));
            }
            _ => full.push(key),
        }
    }
    diagnosis.find(blocking);
    let mut returning =
        Vec::from_iter(context.report.in_flight().filter(|(_, it)| is_returning(it)));
    returning.sort_by_key(|(_, it)| Reverse(it.delivery_count));
    diagnosis.find(returning.into_iter().map(|(key, it)| comes_back(context, share, key, it)));
    diagnosis.notes.extend(all_locks_in_use(share, full));
    diagnosis.notes.extend(holders(context));
}

fn returns(range: &InFlightRange) -> i16 {
    range.delivery_count - i16::from(range.state == InFlightState::Acquired)
}

fn is_returning(range: &InFlightRange) -> bool {
    range.state != InFlightState::Archiving && returns(range) >= MANY_RETURNS
}

/// Returns the subject of a sentence about a range, and the form of a verb that goes with it.
fn subject(key: &NamedPartition, range: &InFlightRange, [one, many]: [&str; 2]) -> String {
    let place = records(key, range.first_offset, range.last_offset);
    match range.first_offset == range.last_offset {
        true => format!("The record at {place} {one}"),
        false => format!("The records at {place} {many}"),
    }
}

/// Says how often a range has been delivered, and where it is now.
fn whereabouts(context: &Context<'_>, share: &ShareReport, range: &InFlightRange) -> String {
    let now = match (range.state, range.holder.as_deref(), range.acquired_at_ms) {
        (InFlightState::Acquired, Some(holder), Some(at)) => format!(
            "{} has held the lock for {}",
            worker(context, holder),
            words::duration(since(context, at))
        ),
        (InFlightState::Archiving, ..) => "the broker has yet to write the dead letter".into(),
        _ => "no worker holds the lock just now".into(),
    };
    let (count, limit) = (range.delivery_count, share.settings.delivery_count_limit);
    format!("The delivery count is {count} of at most {limit}, and {now}.")
}

fn fate(share: &ShareReport) -> &'static str {
    match share.has_dead_letter_topic {
        true => "At the limit, the broker gives up and writes a dead letter.",
        false => "At the limit, the broker gives up, and the group has no dead-letter topic.",
    }
}

fn comes_back(
    context: &Context<'_>,
    share: &ShareReport,
    key: &NamedPartition,
    range: &InFlightRange,
) -> Finding {
    let lock = words::duration(share.settings.record_lock_duration);
    let (cause, remedy) = match range.last_return {
        Some(ReturnReason::Released) => (
            " The last delivery ended with a release.".into(),
            "Look in the workers' logs for the error. A worker should reject a record that can never succeed.",
        ),
        Some(ReturnReason::LockExpired) => (
            format!(" The last delivery ended when the lock timed out, after {lock}."),
            "If the work needs longer, renew the lock, take fewer records at a time (max.poll.records), \
             or raise the group's share.record.lock.duration.ms.",
        ),
        Some(ReturnReason::SessionClosed) => (
            " The last delivery ended when its worker closed or lost its connection.".into(),
            "Look in the workers' logs for a crash that this data causes.",
        ),
        None => (String::new(), "Look in the workers' logs for the cause."),
    };
    Finding {
        kind: "redelivered-record",
        summary: format!("{} coming back.", subject(key, range, ["keeps", "keep"])),
        evidence: format!("{}{cause} {}", whereabouts(context, share, range), fate(share)),
        remedy: remedy.into(),
        action: None,
    }
}

fn blocks_others(
    context: &Context<'_>,
    share: &ShareReport,
    key: &NamedPartition,
    view: &SharePartitionView,
    first: &InFlightRange,
) -> Option<Finding> {
    let min_duration = context.max_stall / BLOCKING_STALL_DIVISOR;
    let has_lasted = |at: Option<i64>| at.is_some_and(|at| since(context, at) >= min_duration);
    let (is_stalled, remedy) = match first.state {
        InFlightState::Acquired => (
            returns(first) > 0 || has_lasted(first.acquired_at_ms),
            "Find out why that worker is slow, or restart it. To let the others get further ahead, raise \
             the group's share.partition.max.record.locks.",
        ),
        InFlightState::Archiving => (
            view.last_delivery_at_ms.is_none() || has_lasted(view.last_delivery_at_ms),
            "Look in the broker's log for why it cannot write to the dead-letter topic.",
        ),
        // Any fetch would take this record, so it is not the obstacle.
        InFlightState::Available => return None,
    };
    is_stalled.then(|| Finding {
        kind: "lock-limit-blocked",
        summary: format!("{} up the whole partition.", subject(key, first, ["holds", "hold"])),
        evidence: format!(
            "{} The broker delivers at most {} from the oldest unfinished one, so it keeps back the \
             {} from offset {}.",
            whereabouts(context, share, first),
            Count(share.settings.max_record_locks, "record"),
            Count(view.high_watermark - view.end_offset, "record"),
            view.end_offset
        ),
        remedy: remedy.into(),
        action: None,
    })
}

fn all_locks_in_use(share: &ShareReport, partitions: Vec<&NamedPartition>) -> Option<Finding> {
    (!partitions.is_empty()).then(|| Finding {
        kind: "lock-limit",
        summary: format!("It is at the limit on locks in {}.", words::partitions(partitions)),
        evidence: format!(
            "A partition may have {} in flight. Further records wait until workers acknowledge those.",
            Count(share.settings.max_record_locks, "record")
        ),
        remedy: "If some workers get nothing, lower their max.poll.records, or raise the group's \
                 share.partition.max.record.locks."
            .into(),
        action: None,
    })
}

/// Says which records each worker holds. The worker that has held a record longest comes first.
fn holders(context: &Context<'_>) -> Vec<Finding> {
    let mut by_worker = BTreeMap::<_, Vec<_>>::new();
    for (holder, key, range) in context.report.acquired() {
        by_worker.entry(holder).or_default().push((key, range));
    }
    let mut workers =
        Vec::from_iter(by_worker.into_iter().map(|(id, held)| {
            (held.iter().filter_map(|(_, it)| it.acquired_at_ms).min(), id, held)
        }));
    workers.sort_by_key(|(oldest, ..)| *oldest);
    let notes = workers.into_iter().take(MAX_FINDINGS).map(|(oldest, id, held)| {
        let count: i64 = held.iter().map(|(_, it)| it.last_offset - it.first_offset + 1).sum();
        let places = held.iter().map(|(key, it)| records(key, it.first_offset, it.last_offset));
        let expiry = held.iter().filter_map(|(_, it)| it.lock_expires_at_ms).min();
        let left = expiry.map(|at| Timestamp(at) - context.wall_time);
        Finding {
            kind: "held-records",
            summary: format!(
                "{} {} held by {}.",
                Count(count, "record"),
                if count == 1 { "is" } else { "are" },
                worker(context, id)
            ),
            evidence: format!(
                "It holds {}, and has done so for up to {}.",
                words::list(places),
                words::duration(oldest.map(|at| since(context, at)).unwrap_or_default())
            ),
            remedy: format!(
                "Unless it acknowledges or renews, its first lock times out in {}.",
                words::duration(left.unwrap_or_default())
            ),
            action: None,
        }
    });
    notes.collect()
}
