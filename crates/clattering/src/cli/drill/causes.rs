//! Infers the flaw behind each lost or repeated record, from the commits and rebalances around it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::evidence::{Commit, Event, EventKind, Evidence, Phase, Reading, Record, covers};
use super::plan::BlowKind;
use super::verdict::{Promise, Verdict};

/// A copy that lives on for this long after a commit has had the time to finish the commit's records.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    SeekOnAssignment,
    OffsetResetLatest,
    OutputNotFlushed,
    OffsetsOutsideTransaction,
    CommitOnRevocation,
    CommitOnShutdown,
    CommitAheadOfWorkers,
    CommitBeforeProcessing,
    RecordDropped,
    OutputNotTransactional,
    RepeatedInTransactions,
    AcceptBeforeProcessing,
    AcceptOnShutdown,
    AcceptedButDropped,
    RecordRejected,
    NeverAcknowledged,
    Redelivery,
}

/// The records that were lost, or those that were repeated, for one cause.
pub struct Finding<'a> {
    pub cause: Cause,
    pub is_loss: bool,
    pub records: Vec<usize>,
    /// These events tell what happened to the first of the records.
    pub events: Vec<&'a Event>,
}

/// Returns the findings that break the promise, those with the most records first.
pub fn find<'a>(evidence: &'a Evidence, verdict: &Verdict, promise: Promise) -> Vec<Finding<'a>> {
    let mut findings = BTreeMap::new();
    let mut add = |index: usize, is_loss, (cause, events): (Cause, Vec<&'a Event>)| {
        let new = || Finding { cause, is_loss, records: Vec::new(), events };
        findings.entry((is_loss, cause)).or_insert_with(new).records.push(index);
    };
    // The records that one commit has passed in one partition share their fate.
    let mut known = BTreeMap::new();
    for &index in &verdict.lost {
        let record = &evidence.records[index];
        let (cause, events, until) = match known.get(&record.partition) {
            Some(&(cause, until)) if record.offset < until => (cause, Vec::new(), until),
            _ if evidence.is_share_group => {
                let (cause, events) = explain_share_loss(evidence, record);
                (cause, events, 0)
            }
            _ => explain_loss(evidence, record),
        };
        known.insert(record.partition, (cause, until));
        add(index, true, (cause, events));
    }
    if let (Promise::ExactlyOnce, [first, rest @ ..]) = (promise, &verdict.repeated[..]) {
        let (cause, events) = explain_repeat(evidence, &evidence.records[*first]);
        add(*first, false, (cause, events));
        rest.iter().for_each(|index| add(*index, false, (cause, Vec::new())));
    }
    let mut findings = Vec::from_iter(findings.into_values());
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.records.len()));
    findings
}

/// Also returns the offset up to which the same explanation holds.
fn explain_loss<'a>(evidence: &'a Evidence, record: &Record) -> (Cause, Vec<&'a Event>, i64) {
    let Record { partition, offset, .. } = *record;
    let passing = evidence.commits().find_map(|(event, commit)| {
        Some((event, commit, commit.passed.get(&partition).filter(|it| it.contains(&offset))?.end))
    });
    let Some((event, commit, end)) = passing else { return (Cause::RecordDropped, Vec::new(), 0) };
    let reading =
        evidence.readings(partition).rfind(|it| it.0.copy == event.copy && it.0.at <= event.at);
    if let Some((start, Reading { offset: first, committed, .. })) = reading
        && *first > offset
    {
        let has_ever_sought = evidence.events.iter().any(|it| {
            matches!(&it.kind, EventKind::Reading(it) if it.committed.is_some_and(|at| at < it.offset))
        });
        let is_reset = committed.is_none() && !has_ever_sought;
        let cause = if is_reset { Cause::OffsetResetLatest } else { Cause::SeekOnAssignment };
        let blow = evidence.blows().rfind(|it| it.0.at <= start.at).map(|it| it.0);
        return (cause, blow.into_iter().chain([start, event]).collect(), end.min(*first));
    }

    let Aftermath { has_lived_on, has_unsent_output, death } = aftermath(evidence, event);
    let start = reading.map(|it| it.0);
    let cause = match commit.phase {
        _ if evidence.uses_transactions && !commit.is_transactional => {
            Cause::OffsetsOutsideTransaction
        }
        _ if has_unsent_output => Cause::OutputNotFlushed,
        Phase::Revoking => Cause::CommitOnRevocation,
        Phase::ShuttingDown => Cause::CommitOnShutdown,
        Phase::Consuming if has_lived_on || commit.is_transactional => Cause::RecordDropped,
        Phase::Consuming if was_under_way(evidence, start, event, commit) => {
            Cause::CommitAheadOfWorkers
        }
        Phase::Consuming => Cause::CommitBeforeProcessing,
    };
    let next = evidence.readings(partition).map(|it| it.0).find(|it| it.at > event.at);
    let mut events = Vec::from_iter([start, Some(event), death, next].into_iter().flatten());
    events.sort_by_key(|event| event.at);
    (cause, events, end)
}

fn explain_share_loss<'a>(evidence: &'a Evidence, record: &Record) -> (Cause, Vec<&'a Event>) {
    let Record { partition, offset, .. } = *record;
    let acquisition = evidence.acquisitions(partition, offset).last();
    let finishing = evidence.events.iter().find_map(|event| match &event.kind {
        EventKind::Acknowledgement(it) => {
            let is_rejected = covers(&it.rejected, partition, offset);
            (is_rejected || covers(&it.accepted, partition, offset)).then_some((
                event,
                it,
                is_rejected,
            ))
        }
        _ => None,
    });
    let Some((event, acknowledgement, is_rejected)) = finishing else {
        return (Cause::NeverAcknowledged, Vec::from_iter(acquisition));
    };
    let Aftermath { has_lived_on, has_unsent_output, death } = aftermath(evidence, event);
    let cause = match acknowledgement.is_leaving {
        _ if is_rejected => Cause::RecordRejected,
        _ if has_unsent_output => Cause::OutputNotFlushed,
        true => Cause::AcceptOnShutdown,
        false if has_lived_on => Cause::AcceptedButDropped,
        false => Cause::AcceptBeforeProcessing,
    };
    let mut events = Vec::from_iter([acquisition, Some(event), death].into_iter().flatten());
    events.sort_by_key(|event| event.at);
    (cause, events)
}

/// What became of a copy after its commit or acknowledgement.
struct Aftermath<'a> {
    has_lived_on: bool,
    /// The copy died soon, and some of its output was still on its way.
    has_unsent_output: bool,
    /// This is the blow that soon ended the copy, or else its exit.
    death: Option<&'a Event>,
}

fn aftermath<'a>(evidence: &'a Evidence, event: &Event) -> Aftermath<'a> {
    let later = || evidence.events.iter().filter(|it| it.copy == event.copy && it.at >= event.at);
    let ended = later().find(|it| matches!(it.kind, EventKind::Ended));
    let has_lived_on = ended.map_or(evidence.duration, |it| it.at) > event.at + TIME_TO_FINISH;
    let signal = evidence.blows().find(|(it, kind)| {
        let is_fatal = matches!(
            kind,
            BlowKind::Leave
                | BlowKind::KillAfterCommit
                | BlowKind::KillBeforeCommit
                | BlowKind::KillInRevocation
        );
        it.copy == event.copy && is_fatal
    });
    Aftermath {
        has_lived_on,
        has_unsent_output: !has_lived_on
            && later().any(|it| matches!(it.kind, EventKind::OutputUnsent)),
        death: signal.map(|it| it.0).or(ended).filter(|_| !has_lived_on),
    }
}

/// Says whether the copy had processed some of a commit's records by the time of that commit.
fn was_under_way(
    evidence: &Evidence,
    start: Option<&Event>,
    event: &Event,
    commit: &Commit,
) -> bool {
    let since = start.map_or(Duration::ZERO, |it| it.at);
    evidence.records.iter().any(|record| {
        commit.passed.get(&record.partition).is_some_and(|it| it.contains(&record.offset))
            && record.first.is_some_and(|first| (since..=event.at).contains(&first.at))
    })
}

fn explain_repeat<'a>(evidence: &'a Evidence, record: &Record) -> (Cause, Vec<&'a Event>) {
    if evidence.is_share_group {
        let mut events =
            Vec::from_iter(evidence.acquisitions(record.partition, record.offset).take(2));
        let at = events.last().map_or(evidence.duration, |it| it.at);
        events.extend(evidence.blows().map(|it| it.0).rfind(|it| it.at <= at));
        events.sort_by_key(|event| event.at);
        return (Cause::Redelivery, events);
    }
    let cause = match evidence.uses_transactions {
        false => Cause::OutputNotTransactional,
        true if evidence.commits().any(|it| !it.1.is_transactional) => {
            Cause::OffsetsOutsideTransaction
        }
        true => Cause::RepeatedInTransactions,
    };
    let until = record.repeated_at.unwrap_or(evidence.duration);
    let mut readings =
        evidence.readings(record.partition).rev().map(|it| it.0).filter(|it| it.at <= until);
    let (second, first) = (readings.next(), readings.next());
    let at = second.map_or(until, |it| it.at);
    let blow = evidence.blows().map(|it| it.0).rfind(|it| it.at <= at);
    let commits = evidence
        .commits()
        .filter(|it| it.0.at <= at && it.1.passed.contains_key(&record.partition));
    let commit = commits.last().map(|it| it.0);
    let mut events = Vec::from_iter([first, commit, blow, second].into_iter().flatten());
    events.sort_by_key(|event| event.at);
    (cause, events)
}
