//! Findings about the records that a share group's members have yet to be given.

use std::time::Duration;

use clattering_broker::{Backlog, ShareReport};
use clattering_metadata::ShareOffsetReset;
use clattering_protocol::Count;

use super::since;
use crate::doctor::context::Entry;
use crate::doctor::{Context, Diagnosis, Finding, commands};
use crate::words;

/// A lag is noted once its oldest record has waited for `max_stall` divided by this number.
const LAG_DIVISOR: u32 = 3;

pub(super) fn check(context: &Context<'_>, share: &ShareReport, diagnosis: &mut Diagnosis) {
    let (ignored, others): (Vec<_>, Vec<_>) =
        context.unpaused().partition(|entry| is_ignored(context, *entry));
    diagnosis.find(not_fetching(context, ignored));
    diagnosis.notes.extend(behind(context, others));
    diagnosis.notes.extend(started_at_end(context, share));
}

/// Says whether the members have left a partition alone for `max_stall`, although they hold none
/// of its records and there are some to take.
fn is_ignored(context: &Context<'_>, (key, it): Entry<'_>) -> bool {
    let has_lasted = |span: Duration| span >= context.max_stall;
    let has_settled =
        context.undisturbed_since(key).is_some_and(|at| has_lasted(context.report.now - at));
    let is_waiting = it.share.as_ref().is_none_or(|view| {
        view.acquired == 0
            && view.lag > 0
            && !view.is_at_lock_limit
            && it.backlog >= Backlog::Waiting(context.max_stall)
            && view.last_delivery_at_ms.is_none_or(|at| has_lasted(since(context, at)))
    });
    it.is_subscribed && has_settled && is_waiting
}

fn not_fetching(context: &Context<'_>, partitions: Vec<Entry<'_>>) -> Option<Finding> {
    let lag: i64 = partitions.iter().filter_map(|(_, it)| it.lag()).sum();
    let waiting = match lag {
        0 => "They have never done so, so the group has no start offset there.".into(),
        _ => format!("The lag there is {}, and no worker holds any.", Count(lag, "record")),
    };
    (!partitions.is_empty()).then(|| Finding {
        kind: "not-fetching",
        summary: format!(
            "Its members do not fetch from {}.",
            words::partitions(partitions.iter().map(|(key, _)| *key))
        ),
        evidence: format!(
            "They have taken nothing from there for at least {}. {waiting}",
            words::duration(context.max_stall)
        ),
        remedy: "Check that each worker still polls, and that the ACLs allow it Read on the topic. \
                 A worker that is slow on another partition also causes this, and more workers then help."
            .into(),
        action: None,
    })
}

fn behind(context: &Context<'_>, mut partitions: Vec<Entry<'_>>) -> Option<Finding> {
    let old_enough = Backlog::Waiting(context.max_stall / LAG_DIVISOR);
    partitions.retain(|(_, it)| {
        let has_more = it.share.as_ref().is_some_and(|view| {
            view.end_offset < view.high_watermark && view.lag > 0 && !view.is_at_lock_limit
        });
        has_more && it.is_subscribed && it.backlog >= old_enough
    });
    let age = partitions.iter().filter_map(|(_, it)| it.backlog.age()).max()?;
    let lag: i64 = partitions.iter().filter_map(|(_, it)| it.lag()).sum();
    Some(Finding {
        kind: "behind",
        summary: format!(
            "It is behind in {}.",
            words::partitions(partitions.iter().map(|(key, _)| *key))
        ),
        evidence: format!(
            "The lag is {}, and the oldest is {} old.",
            Count(lag, "record"),
            words::duration(age)
        ),
        remedy:
            "More workers would finish them sooner. A share group can use more workers than it \
                 has partitions."
                .into(),
        action: None,
    })
}

/// Explains why a group gets nothing from a topic that has records.
fn started_at_end(context: &Context<'_>, share: &ShareReport) -> Option<Finding> {
    let views = || {
        context.report.partitions.iter().filter_map(|(key, it)| Some((key, it, it.share.as_ref()?)))
    };
    let is_waiting = views().all(|(.., view)| view.counters.acquired == 0 && view.lag == 0);
    let passed = views()
        .filter(|(_, it, view)| it.log.is_some_and(|log| view.start_offset > log.log_start.0));
    let names = words::partitions(passed.map(|(key, ..)| key));
    let is_latest = matches!(share.settings.auto_offset_reset, ShareOffsetReset::Latest);
    (is_latest && is_waiting && !names.is_empty()).then(|| Finding {
        kind: "starts-at-end",
        summary: format!("It waits for new records, and will not get those that are in {names} now."),
        evidence: "Either it has finished them, or they are older than its first fetch. A share group \
                   starts at the end by default, whatever a client's auto.offset.reset says."
            .into(),
        remedy: format!(
            "To start a new group at the beginning, first set its share.auto.offset.reset to earliest. \
             To move this one, stop its workers and run {}.",
            commands::groups("reset-offsets", context.id, "--to-earliest --execute")
        ),
        action: None,
    })
}
