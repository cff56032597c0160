//! Findings about the partitions themselves: their retention, their transactions and their sizes.

use std::collections::BTreeMap;
use std::fmt::Display;

use clattering_broker::{Backlog, Control, PartitionReport, View};
use clattering_coordinator::NamedPartition;
use clattering_protocol::{Count, Quoted};

use super::context::Entry;
use super::{Context, FindTransaction, Finding, MAX_FINDINGS, commands};
use crate::words;

/// An open transaction is reported after `max_stall` divided by this number, which is 10 s by
/// default.
const TRANSACTION_STALL_DIVISOR: u32 = 3;
/// A hot partition has this many times the mean of the others.
const HOT_FACTOR: i64 = 4;
const MIN_HOT_LAG: i64 = 100;
const MIN_SKEWED_RECORDS: i64 = 1000;

pub(super) fn unavailable(context: &Context<'_>) -> Option<Finding> {
    let unknown = context.report.partitions.iter().filter(|(_, it)| it.log.is_none());
    let names = words::partitions(unknown.map(|(key, _)| key));
    (!names.is_empty()).then(|| Finding {
        kind: "partition-unavailable",
        summary: "Some of its partitions cannot be examined just now.".into(),
        evidence: format!("No node that holds {names} answers."),
        remedy: "Run `clattering cluster nodes` to see which nodes are live, and ask again.".into(),
        action: None,
    })
}

pub(super) fn passed_by_retention(context: &Context<'_>) -> Vec<Finding> {
    let findings = context.report.partitions.iter().filter_map(|(key, it)| {
        let (commit, start) = (it.commit?.offset, it.log?.log_start);
        (commit < start).then(|| Finding {
            kind: "commit-out-of-range",
            summary: format!("Retention has passed the commit of {}.", words::partition(key)),
            evidence: format!(
                "The commit is {commit} and the partition now starts at {start}, so {} went unread.",
                Count(start.0.saturating_sub(commit.0), "offset")
            ),
            remedy: format!(
                "A member will jump to where its auto.offset.reset says. To choose, run {}. To prevent it, \
                 raise the topic's retention.ms or retention.bytes.",
                commands::groups("reset-offsets", context.id, &format!("--topic={}:{} --to-earliest --live --execute", key.0, key.1))
            ),
            action: None,
        })
    });
    findings.take(MAX_FINDINGS).collect()
}

pub(super) fn blocked_by_transaction(
    context: &Context<'_>,
    broker: &Control,
    oldest_transaction: FindTransaction,
) -> Vec<Finding> {
    let logs = context.report.partitions.iter().filter_map(|(key, it)| Some((key, it.log?)));
    let open = logs.filter(|(_, log)| log.last_stable < log.high_watermark);
    let findings = open.take(MAX_FINDINGS * 10).filter_map(|(key, log)| {
        let (id, age, timeout) = match oldest_transaction(broker, key) {
            Ok(open) => open?,
            Err(cause) => return Some(unknown_transaction(key, log, cause)),
        };
        (age >= context.max_stall / TRANSACTION_STALL_DIVISOR).then(|| Finding {
            kind: "open-transaction",
            summary: format!("An open transaction blocks the read_committed readers of {}.", words::partition(key)),
            evidence: format!(
                "Transaction {} has been open for {}. They stop at offset {}, and the partition ends at {}.",
                Quoted(&id),
                words::duration(age),
                log.last_stable,
                log.high_watermark
            ),
            remedy: format!(
                "Commit or abort it, or start a producer with that transactional.id. Otherwise the broker \
                 aborts it in {}, at its transaction.timeout.ms.",
                words::duration(timeout.saturating_sub(age))
            ),
            action: None,
        })
    });
    findings.collect()
}

/// Reports an open transaction whose coordinator did not answer.
fn unknown_transaction(key: &NamedPartition, log: View, cause: impl Display) -> Finding {
    Finding {
        kind: "open-transaction",
        summary: format!(
            "An open transaction blocks the read_committed readers of {}.",
            words::partition(key)
        ),
        evidence: format!(
            "They stop at offset {}, and the partition ends at {}. The transaction's id and age \
             are not known, because {cause}.",
            log.last_stable, log.high_watermark
        ),
        remedy: "Run `clattering cluster nodes` to see which nodes are live, and ask again.".into(),
        action: None,
    }
}

/// Finds, in each topic, a partition that has far more by `measure` than the others. Also returns
/// their total. It leaves out a topic of which a partition is unknown.
fn outliers<'a>(
    context: &Context<'a>,
    least: i64,
    measure: fn(&PartitionReport) -> i64,
) -> Vec<(Entry<'a>, i64)> {
    let mut topics = BTreeMap::<_, Vec<Entry<'_>>>::new();
    context
        .report
        .partitions
        .iter()
        .for_each(|entry| topics.entry(&entry.0.0).or_default().push(entry));
    topics.retain(|_, all| all.iter().all(|(_, it)| it.log.is_some()));
    let outliers = topics.into_values().filter(|all| all.len() > 1).filter_map(|all| {
        let top = *all.iter().max_by_key(|(_, it)| measure(it))?;
        let total = all.iter().map(|(_, it)| measure(it)).fold(0, i64::saturating_add);
        let mean_of_others = (total - measure(top.1)) / (all.len() as i64 - 1);
        (measure(top.1) >= least.max(mean_of_others.saturating_mul(HOT_FACTOR)))
            .then_some((top, total))
    });
    outliers.collect()
}

fn size(partition: &PartitionReport) -> i64 {
    partition.log.map_or(0, |log| log.high_watermark.0 - log.log_start.0)
}

fn is_behind(partition: &PartitionReport) -> bool {
    partition.lag() >= Some(MIN_HOT_LAG)
}

fn describe_heat(((key, it), total): (Entry<'_>, i64)) -> Finding {
    let lag = it.lag().map_or("no commit".into(), |lag| format!("a lag of {lag}"));
    Finding {
        kind: "hot-partition",
        summary: format!("{} is hot.", words::partition(key)),
        evidence: format!("It has {} of the topic's {total} records, and {lag}.", size(it)),
        remedy: "Only one member can read it, so more members will not help. Look for one key that most \
                 records share, or a producer that names a partition, and spread them out."
            .into(),
        action: None,
    }
}

pub(super) fn hot(context: &Context<'_>) -> Vec<Finding> {
    let outliers = outliers(context, MIN_HOT_LAG, size).into_iter();
    let is_at_fault = |it: &PartitionReport| !it.is_paused && !context.is_rebalancing();
    outliers.filter(|((_, it), _)| is_behind(it) && is_at_fault(it)).map(describe_heat).collect()
}

/// Reports a partition that gets most of the records, but has little lag.
pub(super) fn skewed(context: &Context<'_>) -> Vec<Finding> {
    let outliers = outliers(context, MIN_SKEWED_RECORDS, size).into_iter();
    outliers.filter(|((_, it), _)| !is_behind(it)).map(describe_heat).collect()
}

pub(super) fn caught_up(context: &Context<'_>) -> Vec<Finding> {
    let partitions = || context.report.partitions.values();
    let is_read = |it: &PartitionReport| {
        let Some(log) = it.log else { return false };
        let is_lost = it.commit.is_some_and(|commit| commit.offset < log.log_start);
        it.backlog == Backlog::None && log.last_stable == log.high_watermark && !is_lost
    };
    let has_read = partitions().any(|it| it.commit.is_some_and(|commit| commit.offset.0 > 0));
    let note = (has_read && partitions().all(is_read)).then(|| Finding {
        kind: "caught-up",
        summary: "It has read everything, and its commits override --from-beginning.".into(),
        evidence:
            "--from-beginning and auto.offset.reset apply only to a partition without a commit."
                .into(),
        remedy: format!(
            "To read again, use a new group, or run {}.",
            commands::groups("reset-offsets", context.id, "--to-earliest --live --execute")
        ),
        action: None,
    });
    note.into_iter().collect()
}
