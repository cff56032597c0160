//! Findings about partitions whose commit stands still although there is a record to read.

mod evidence;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clattering_broker::{Backlog, ReadStart};
use clattering_coordinator::{MemberIdentity, NamedPartition};
use clattering_protocol::Count;
use clattering_records::Timestamp;

use self::evidence::Exits;
use super::context::{Entry, end_of, position};
use super::trend::{self, Reading};
use super::{Action, Context, Diagnosis, Finding, MAX_FINDINGS, commands};
use crate::words;

/// A member makes its first fetch well within this time after a rebalance.
const FIRST_FETCH_TIME: Duration = Duration::from_secs(10);
/// A partition may wait this many times `max_stall`, while its owner is busy with older records.
const BUSY_FACTOR: u32 = 10;
/// One examination reads at most this many partitions without a commit.
const MAX_LOOKUPS: usize = 100;
const MAX_TOPIC_NAME_BYTES: usize = 249;

/// A partition's owner has had a record to read for `span`, and has not committed it.
struct Stall<'a> {
    entry: Entry<'a>,
    owner: &'a MemberIdentity,
    span: Duration,
}

/// Reports the partitions that are stuck, and returns them.
pub(super) fn check<'a>(
    context: &Context<'a>,
    diagnosis: &mut Diagnosis,
) -> BTreeSet<&'a NamedPartition> {
    let waiting = context.unpaused().filter(|(_, it)| {
        matches!(it.backlog, Backlog::Waiting(_))
            && it.commit.zip(it.log).is_none_or(|(commit, log)| commit.offset >= log.log_start)
    });
    let waiting: Vec<_> = waiting.collect();
    let mut found = BTreeMap::from_iter(fatal(context, &waiting));
    let (mut stalls, mut unread) = (Vec::new(), Vec::new());
    for stall in waiting.iter().filter_map(|entry| stall(context, *entry)) {
        let key = stall.entry.0;
        let span = match stall.entry.1.commit {
            _ if found.contains_key(key) => continue,
            Some(_) => Some(stall.span),
            None => first_record_wait(context, &stall, stalls.len() + unread.len() < MAX_LOOKUPS),
        };
        match span {
            Some(span) => stalls.push(Stall { span, ..stall }),
            None => unread.push(key),
        }
    }
    let mut reported: BTreeSet<_> = found.keys().copied().collect();
    for stall in stalls.iter().filter(|it| !awaits_its_turn(context, it)) {
        reported.insert(stall.entry.0);
        if found.len() < MAX_LOOKUPS {
            found.insert(stall.entry.0, explain(context, stall, &stalls));
        }
    }
    let (blocking, others): (Vec<_>, Vec<_>) =
        found.into_values().partition(|it| it.kind == "blocking-record");
    diagnosis.find(blocking);
    diagnosis.find(others);
    diagnosis.notes.extend(never_committed(unread));
    reported
}

fn stall<'a>(context: &Context<'a>, entry @ (key, it): Entry<'a>) -> Option<Stall<'a>> {
    let owner = &context.report.view.members[it.owner?].identity;
    let since = context.undisturbed_since(key)?;
    let since = it.commit.map_or(since, |commit| commit.since.max(since));
    let span = (context.report.now - since).min(it.readable_for.unwrap_or(Duration::MAX));
    let could_read = !context.is_rebalancing() && context.disconnected_for(owner).is_none();
    (could_read && span >= context.max_stall).then_some(Stall { entry, owner, span })
}

/// Returns how long the owner of a partition without a commit has had a record. With
/// `auto.offset.reset=latest`, it never gets the records that were there before it.
fn first_record_wait(context: &Context<'_>, stall: &Stall<'_>, may_read: bool) -> Option<Duration> {
    let (key, now) = (stall.entry.0, context.report.now);
    // Another group's consumer may have the same client id, but it hardly starts at the same time.
    let follows_a_rebalance = |start: &&ReadStart| {
        let mut all = context.past.rebalances.iter();
        all.any(|it| (it.began..=end_of(it) + FIRST_FETCH_TIME).contains(&start.at))
    };
    let starts = context.progress.get(key).into_iter().flat_map(|it| &it.read_starts);
    let mut own = starts.filter(|it| {
        evidence::is_by(it, stall.owner) && Some(it.at) >= context.past.non_empty_since
    });
    let fetched = own.find(|it| it.is_repeat || follows_a_rebalance(it));
    // Of a loop of retries only the latest fetches are known.
    let fetched = fetched.map(|it| if it.is_repeat { stall.span } else { now - it.at });
    let written = || {
        let owned_for = now - context.undisturbed_since(key).filter(|_| may_read)?;
        context.records.oldest_within(key, owned_for.checked_sub(FIRST_FETCH_TIME)?)
    };
    Some(fetched.or_else(written)?.min(stall.span)).filter(|it| *it >= context.max_stall)
}

/// Returns the owner's other partitions whose commits have moved lately, and since the stall began.
fn moving<'a>(context: &Context<'a>, stall: &Stall<'_>) -> impl Iterator<Item = Entry<'a>> {
    let (now, within) = (context.report.now, stall.span.min(trend::WINDOW));
    context.unpaused().filter(move |(_, it)| {
        it.owner == stall.entry.1.owner && it.commit.is_some_and(|it| now - it.since < within)
    })
}

/// Returns the owner's other partitions in which it has read records that came well after the stall
/// began.
fn overtaking<'a>(context: &Context<'a>, stall: &Stall<'_>) -> Vec<&'a NamedPartition> {
    let time = began(context, stall) + context.max_stall / 3;
    let newer = moving(context, stall).filter(|it| evidence::has_read_newer(context, *it, time));
    newer.map(|(key, _)| key).collect()
}

fn began(context: &Context<'_>, stall: &Stall<'_>) -> Timestamp {
    Timestamp(context.report.now.0 - stall.span.as_millis() as i64)
}

/// A client hands out what it has fetched one partition at a time, so a slow member can leave one
/// partition alone for long.
fn awaits_its_turn(context: &Context<'_>, stall: &Stall<'_>) -> bool {
    let is_busy = |(_, it): Entry<'_>| {
        it.commit.is_some_and(|it| context.report.now - it.since < context.max_stall)
    };
    stall.span < context.max_stall.saturating_mul(BUSY_FACTOR)
        && moving(context, stall).any(is_busy)
        && overtaking(context, stall).is_empty()
        && !is_retried(context, stall)
}

fn is_retried(context: &Context<'_>, stall: &Stall<'_>) -> bool {
    evidence::is_retried(context, stall.entry, stall.owner, began(context, stall))
}

fn explain(context: &Context<'_>, stall: &Stall<'_>, all: &[Stall<'_>]) -> Finding {
    let (owner, span) = (words::member(stall.owner), words::duration(stall.span));
    let facts = match stall.entry.1.commit {
        Some(_) => format!("Its commit has not moved for {span}. Its owner is {owner}."),
        None => {
            format!("Its owner {owner} has had a record for {span}, and has committed nothing.")
        }
    };
    let overtaking = overtaking(context, stall);
    if !overtaking.is_empty() {
        let others = words::partitions(overtaking);
        let facts = format!("{facts} That member goes on to commit newer records of {others}.");
        return match evidence::is_position_known(context, stall.entry, stall.owner) {
            true => blocking(context, stall.entry, &facts),
            false => stuck(context, stall.entry, &facts),
        };
    }
    let others = all.iter().filter(|it| it.owner == stall.owner && it.entry.0 != stall.entry.0);
    let others: Vec<_> = others.collect();
    let is_retried_here = is_retried(context, stall);
    if is_retried_here && !others.iter().any(|it| is_retried(context, it)) {
        let facts = format!("{facts} That member keeps going back to fetch this offset again.");
        return blocking(context, stall.entry, &facts);
    }
    let names = words::partitions(others.iter().map(|it| it.entry.0));
    let known = match (is_retried_here, others.is_empty()) {
        (true, _) => format!("It keeps fetching this offset again, but is stuck in {names} too."),
        (false, false) => format!("That member is stuck in {names} too."),
        (false, true) => "Nothing shows that the record is the cause.".into(),
    };
    stuck(context, stall.entry, &format!("{facts} {known}"))
}

/// Finds the partitions whose readers exit, one after another. The group may have no member now.
fn fatal<'a>(context: &Context<'_>, waiting: &[Entry<'a>]) -> Vec<(&'a NamedPartition, Finding)> {
    let all = waiting.iter().filter_map(|entry| Some((*entry, Exits::of(context, *entry)?)));
    let all: Vec<_> = all.collect();
    let lasting = all.iter().filter(|((_, it), exits)| {
        let since = it.commit.map_or(exits.since, |commit| commit.since);
        let span = (context.report.now - since).min(it.readable_for.unwrap_or(Duration::MAX));
        exits.are_many() && span >= context.max_stall
    });
    let findings = lasting.take(MAX_FINDINGS).map(|(entry, exits)| {
        let facts = format!(
            "{} fetched from there, and exited without a commit.",
            Count(exits.members.len(), "member")
        );
        // A member that exits takes all its partitions with it.
        let suspects = all.iter().filter(|(other, theirs)| {
            other.0 != entry.0 && theirs.members.is_superset(&exits.members)
        });
        let finding = match words::partitions(suspects.map(|(other, _)| other.0)) {
            none if none.is_empty() => blocking(context, *entry, &facts),
            names => stuck(context, *entry, &format!("{facts} The cause may also lie in {names}.")),
        };
        (entry.0, finding)
    });
    findings.collect()
}

/// Says what is known of a stuck partition, when the cause is not.
fn stuck(context: &Context<'_>, entry @ (key, it): Entry<'_>, facts: &str) -> Finding {
    let name = words::partition(key);
    let (summary, also) = match it.commit {
        Some(commit) => (format!("{name} is stuck at offset {}.", commit.offset), ""),
        None => (format!("{name} is stuck at its first record."), " It may also never commit."),
    };
    Finding {
        kind: "stuck-partition",
        summary,
        evidence: format!("{facts} {}", trend::outlook(context, &[entry], Reading::Stopped)),
        remedy: format!(
            "Look at the consumer's log and threads. It may have stopped polling, be waiting for \
             another system, be failing on a record, or have paused the partition.{also}"
        ),
        action: None,
    }
}

fn blocking(context: &Context<'_>, entry @ (key, it): Entry<'_>, facts: &str) -> Finding {
    let (topic, partition) = key;
    let Some(offset) = context.records.next(key, position(it)) else {
        return stuck(context, entry, facts);
    };
    let parked = format!("{}.parked", &topic[..topic.len().min(MAX_TOPIC_NAME_BYTES - 7)]);
    // A topic's name needs no quotes, but it may begin with a hyphen.
    let joint = if topic.starts_with('-') { '=' } else { ' ' };
    let flags = format!(
        "--topic{joint}{topic}:{partition} --offset {offset} --to{joint}{parked} --execute"
    );
    Finding {
        kind: "blocking-record",
        summary: format!("{} is stuck on the record at offset {offset}.", words::partition(key)),
        evidence: format!("{facts} {}", trend::outlook(context, &[entry], Reading::Stopped)),
        remedy: format!(
            "Check in the consumer's log that it fails on this record: if it commits in batches, the \
             bad one may come a little later. To copy the record to another topic and skip it, run {}.",
            commands::groups("skip", context.id, &flags)
        ),
        action: Some(Action::Skip {
            topic: topic.to_string(),
            partition: *partition,
            offset: offset.0,
        }),
    }
}

fn never_committed(unread: Vec<&NamedPartition>) -> Option<Finding> {
    (!unread.is_empty()).then(|| Finding {
        kind: "no-commit",
        summary: "Some partitions have records and no commit.".into(),
        evidence: format!("They are {}.", words::partitions(unread)),
        remedy: "With auto.offset.reset=latest, the default, a new group skips the records that are there \
                 already. Otherwise their owners do not commit, or are stuck on the first record."
            .into(),
        action: None,
    })
}
