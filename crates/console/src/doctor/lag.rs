//! Findings about a group that reads too slowly, or has nobody to read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clattering_broker::Backlog;
use clattering_coordinator::NamedPartition;
use clattering_records::Timestamp;

use super::context::{Entry, end_of};
use super::trend::{self, RATE_MARGIN, Reading, Trend, WINDOW};
use super::{Context, Diagnosis, Finding, commands, members};
use crate::words;

/// Lag must have grown in each of this many parts of the window, so that a burst does not count.
const PARTS: u32 = 3;
/// A trend needs at least this time, or half of `max_stall` if that is longer.
const MIN_WINDOW: Duration = Duration::from_secs(3);
/// A lag counts once it is worth `max_stall` divided by this number. That is 10 s by default, and
/// twice what a consumer gathers between two automatic commits.
const LAG_DIVISOR: u32 = 3;

/// Examines the partitions that are not `stuck`.
pub(super) fn check(
    context: &Context<'_>,
    stuck: &BTreeSet<&NamedPartition>,
    diagnosis: &mut Diagnosis,
) {
    let has_members = !context.report.view.members.is_empty();
    let committed = context.unpaused().filter(|(_, it)| it.commit.is_some());
    let committed: Vec<_> = committed.filter(|(key, _)| !stuck.contains(key)).collect();
    if !has_members && !is_read_without_members(context, &committed) {
        return diagnosis.find(no_members(context, committed));
    }
    if context.is_rebalancing() {
        return;
    }
    // One slow member would not show in the sums of a large group.
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for entry @ (_, it) in committed {
        let owner = it.owner.map(|place| &context.report.view.members[place].identity);
        if !has_members || owner.is_some_and(|it| context.disconnected_for(it).is_none()) {
            by_owner.entry(it.owner).or_default().push(entry);
        }
    }
    let (slow, others): (Vec<_>, Vec<_>) =
        by_owner.into_values().partition(|all| is_falling_behind(context, all));
    diagnosis.find(falling_behind(context, sorted(slow)));
    behind(context, sorted(others), diagnosis);
}

fn sorted(groups: Vec<Vec<Entry<'_>>>) -> Vec<Entry<'_>> {
    let mut all = groups.concat();
    all.sort_by_key(|(key, _)| *key);
    all
}

/// A consumer that assigns partitions by itself commits without being a member.
fn is_read_without_members(context: &Context<'_>, partitions: &[Entry<'_>]) -> bool {
    let emptied = context.past.rebalances.back().map(end_of);
    partitions.iter().any(|entry @ (_, it)| {
        let since_then = trend::samples(context, *entry).filter(|it| Some(it.at) > emptied);
        let commits: BTreeSet<_> = since_then.map(|sample| sample.commit).collect();
        let is_recent = |since| context.report.now - since < context.max_stall;
        commits.len() > 1 && it.commit.is_some_and(|commit| is_recent(commit.since))
    })
}

pub(super) fn no_members(context: &Context<'_>, mut partitions: Vec<Entry<'_>>) -> Option<Finding> {
    partitions.retain(|(_, it)| it.backlog != Backlog::None && it.lag() > Some(0));
    let last = context.past.rebalances.back().filter(|_| context.past.non_empty_since.is_none());
    let since = last.map(|it| {
        format!("It has had none for {}. ", words::duration(context.report.now - end_of(it)))
    });
    (!partitions.is_empty()).then(|| Finding {
        kind: "no-members",
        summary: "It has unread records, and no members.".into(),
        evidence: format!(
            "{}Records wait in {}. {}",
            since.unwrap_or_default(),
            words::partitions(partitions.iter().map(|(key, _)| *key)),
            trend::outlook(context, &partitions, Reading::Stopped)
        ),
        remedy: format!(
            "Start its consumers. If the group is no longer in use, run {}.",
            commands::groups("delete", context.id, "")
        ),
        action: None,
    })
}

/// Returns true if producers outran the partitions' owner in each part of the window.
fn is_falling_behind(context: &Context<'_>, partitions: &[Entry<'_>]) -> bool {
    let now = context.report.now;
    let firsts = partitions.iter().filter_map(|entry| trend::samples(context, *entry).next());
    let Some(first) = firsts.map(|it| it.at).min() else { return false };
    let window = (now - first).min(WINDOW);
    let edge = |part| Timestamp(now.0 - (window * part / PARTS).as_millis() as i64);
    let was_outrun = |part| {
        let (mut written, mut read) = (0.0, 0.0);
        for entry in partitions {
            let [from, to] = [part + 1, part].map(|part| offsets_at(context, *entry, edge(part)));
            if let Some((from, to)) = from.zip(to) {
                (written, read) = (written + to.0 - from.0, read + to.1 - from.1);
            }
        }
        written > read * RATE_MARGIN
    };
    let trend = Trend::of(context, partitions, Reading::GoesOn);
    window >= MIN_WINDOW.max(context.max_stall / 2)
        && trend.read > 0.0
        && trend.written > trend.read * RATE_MARGIN
        && trend.lag as f64 >= trend.written * (context.max_stall / LAG_DIVISOR).as_secs_f64()
        && partitions.iter().any(|(_, it)| it.backlog != Backlog::None)
        && (0..PARTS).all(was_outrun)
}

/// Returns a partition's end and its commit, as they were last seen at a given time.
fn offsets_at(context: &Context<'_>, entry: Entry<'_>, at: Timestamp) -> Option<(f64, f64)> {
    let mut samples = trend::samples(context, entry);
    let sample = samples.clone().rfind(|it| it.at <= at).or(samples.next())?;
    let (end, commit) = match at < context.report.now {
        true => (sample.end, sample.commit),
        false => (entry.1.log?.high_watermark, entry.1.commit?.offset),
    };
    Some((end.0 as f64, commit.0 as f64))
}

fn falling_behind(context: &Context<'_>, partitions: Vec<Entry<'_>>) -> Option<Finding> {
    let members = &context.report.view.members;
    let owners: BTreeSet<_> = partitions.iter().filter_map(|(_, it)| it.owner).collect();
    let readers = match owners.len() {
        0 => "its consumers read".into(),
        1 => format!("{} reads", members::named(owners.iter().map(|it| &members[*it]))),
        _ => format!("{} read", members::named(owners.iter().map(|it| &members[*it]))),
    };
    let trend = Trend::of(context, &partitions, Reading::GoesOn);
    let more = match partitions.len() > owners.len() {
        true => "Run more members, up to one for each partition",
        false => "Each partition has a member to itself, so add partitions and members",
    };
    (!partitions.is_empty()).then(|| Finding {
        kind: "falling-behind",
        summary: "It reads more slowly than producers write, and will not catch up.".into(),
        evidence: format!(
            "Producers write {} to {}, and {readers} {}. {}",
            words::rate(trend.written),
            words::partitions(partitions.iter().map(|(key, _)| *key)),
            words::rate(trend.read),
            trend::outlook(context, &partitions, Reading::GoesOn)
        ),
        remedy: format!("{more}, or spend less time on each record."),
        action: None,
    })
}

/// Reports a lag that does not keep growing. It is a finding only if retention will come first.
fn behind(context: &Context<'_>, mut partitions: Vec<Entry<'_>>, diagnosis: &mut Diagnosis) {
    let old_enough = Backlog::Waiting(context.max_stall / LAG_DIVISOR);
    partitions.retain(|(_, it)| it.backlog >= old_enough);
    let trend = Trend::of(context, &partitions, Reading::GoesOn);
    if trend.read <= 0.0 {
        return;
    }
    let loss = trend::first_loss(context, &partitions, Reading::GoesOn);
    // A group that catches up within a minute is faster than the next check of retention.
    let is_at_risk = loss.is_some_and(|loss| match trend.time_to_catch_up() {
        Some(time) => time > loss.after.max(WINDOW),
        None => loss.after < WINDOW * 60,
    });
    let names = words::partitions(partitions.iter().map(|(key, _)| *key));
    let (list, kind, summary, remedy) = match is_at_risk {
        true => (
            &mut diagnosis.findings,
            "retention-risk",
            format!("Retention may overtake the group in {names}."),
            "Raise that setting of the topic until the group has caught up, or run more members.",
        ),
        false => (
            &mut diagnosis.notes,
            "behind",
            format!("It is behind in {names}."),
            "More members would read faster, up to one for each partition.",
        ),
    };
    let evidence = format!(
        "Producers write {}, and the group reads {}. {}",
        words::rate(trend.written),
        words::rate(trend.read),
        trend::outlook(context, &partitions, Reading::GoesOn)
    );
    list.push(Finding { kind, summary, evidence, remedy: remedy.into(), action: None });
}
