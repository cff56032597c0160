//! Tests of the drill's pure parts, on evidence that is made up.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::causes::{self, Cause};
use super::copy_output::Lines;
use super::evidence::*;
use super::plan::{BlowKind, Plan};
use super::report::escape_xml;
use super::story;
use super::verdict::Promise::{AtLeastOnce, ExactlyOnce};
use super::verdict::{Outcome, judge};

/// Makes one partition of ten records, all committed. Copy 1 has processed these offsets, in this
/// order, at 1 s.
fn processed(offsets: impl IntoIterator<Item = usize>) -> Evidence {
    let mut records = Vec::from_iter((0..10).map(|offset| Record { offset, ..Record::default() }));
    for (sequence, offset) in (0..).zip(offsets) {
        let at = Duration::from_secs(1);
        records[offset].times_processed += 1;
        records[offset].first.get_or_insert(Sighting { at, stream: Stream::Stdout(1), sequence });
    }
    let duration = Duration::from_secs(60);
    Evidence { records, committed: [(0, 10)].into(), duration, ..Evidence::default() }
}

/// Adds events of copy 1, each at its second.
fn with(evidence: Evidence, events: impl IntoIterator<Item = (u64, EventKind)>) -> Evidence {
    let event = |(at, kind)| Event { at: Duration::from_secs(at), copy: 1, kind };
    Evidence { events: events.into_iter().map(event).collect(), ..evidence }
}

fn reading(offset: i64, committed: Option<i64>) -> EventKind {
    let member_id = "m\x1b[2J".to_owned();
    EventKind::Reading(Reading { partition: 0, offset, committed, member_id, generation: 4 })
}

fn commit(passed: Range<i64>, phase: Phase) -> EventKind {
    EventKind::Commit(Commit { passed: [(0, passed)].into(), phase, is_transactional: false })
}

fn causes_of(evidence: &Evidence) -> Vec<(Cause, usize)> {
    let findings = causes::find(evidence, &judge(evidence, ExactlyOnce), ExactlyOnce);
    findings.iter().map(|it| (it.cause, it.records.len())).collect()
}

fn is_incomplete(evidence: &Evidence) -> bool {
    matches!(judge(evidence, AtLeastOnce).outcome, Outcome::Incomplete(_))
}

#[test]
fn a_seed_repeats_its_plan_and_every_plan_has_every_blow() {
    let plans = Vec::from_iter((0..20).map(|seed| Plan::new(seed, &[])));
    for plan in &plans {
        assert_eq!(*plan, Plan::new(plan.seed, &[]));
        assert!(BlowKind::ALL.iter().all(|kind| plan.blows.contains(kind)));
    }
    assert_eq!(BTreeSet::from_iter(plans.iter().map(|it| format!("{:?}", it.blows))).len(), 20);
    let mut expected = Plan::new(7, &[]).blows;
    expected.retain(|kind| *kind != BlowKind::Freeze);
    assert_eq!(Plan::new(7, &[BlowKind::Freeze]).blows, expected);
}

#[test]
fn repeats_break_only_exactly_once() {
    assert_eq!(judge(&processed(0..10), ExactlyOnce).outcome, Outcome::Passed);
    let evidence = processed((0..5).chain(3..10));
    let verdict = judge(&evidence, AtLeastOnce);
    assert_eq!(verdict.outcome, Outcome::Passed);
    assert_eq!((verdict.repeated, verdict.out_of_order), (vec![3, 4], vec![]));
    assert_eq!(judge(&evidence, ExactlyOnce).outcome, Outcome::Failed);
}

#[test]
fn order_counts_within_one_stream_and_breaks_no_promise() {
    let mut evidence = processed([0, 3, 1, 2].into_iter().chain(4..10));
    let verdict = judge(&evidence, ExactlyOnce);
    assert_eq!((verdict.outcome, verdict.out_of_order), (Outcome::Passed, vec![1, 2]));
    evidence.records[3].first.as_mut().unwrap().stream = Stream::Stdout(2);
    assert!(judge(&evidence, ExactlyOnce).out_of_order.is_empty());
}

#[test]
fn a_record_is_lost_only_once_a_commit_has_passed_it() {
    let mut evidence = processed(0..7);
    evidence.committed.insert(0, 8);
    let verdict = judge(&evidence, AtLeastOnce);
    assert_eq!((verdict.outcome, verdict.lost), (Outcome::Failed, vec![7]));
    evidence.committed.insert(0, 7);
    assert!(is_incomplete(&evidence));
}

#[test]
fn a_drill_in_trouble_never_passes_but_can_still_fail() {
    let trouble = || Some("no commit came".to_owned());
    assert!(is_incomplete(&Evidence { trouble: trouble(), ..processed(0..10) }));
    assert!(is_incomplete(&Evidence { was_cut_short: true, ..processed(0..10) }));
    assert!(is_incomplete(&Evidence { was_cut_short: true, ..processed(0..5) }));
    assert!(is_incomplete(&processed([])));
    assert!(is_incomplete(&Evidence::default()));
    let evidence = Evidence { trouble: trouble(), ..processed(0..5) };
    assert_eq!(judge(&evidence, AtLeastOnce).outcome, Outcome::Failed);
}

#[test]
fn the_moment_of_the_commit_tells_the_flaw() {
    let lose = |passed, phase, last| {
        let events =
            [(0, reading(0, Some(0))), (2, commit(passed, phase)), last, (9, EventKind::Ended)];
        with(processed(0..6), events)
    };
    let end = || (3, EventKind::Ended);
    let cases = [
        (lose(6..10, Phase::Consuming, end()), Cause::CommitBeforeProcessing),
        (lose(0..10, Phase::Consuming, end()), Cause::CommitAheadOfWorkers),
        (lose(0..10, Phase::Revoking, end()), Cause::CommitOnRevocation),
        (lose(0..10, Phase::ShuttingDown, end()), Cause::CommitOnShutdown),
        (lose(0..10, Phase::Consuming, (3, reading(10, Some(10)))), Cause::RecordDropped),
        (
            Evidence { uses_transactions: true, ..lose(6..10, Phase::Consuming, end()) },
            Cause::OffsetsOutsideTransaction,
        ),
    ];
    for (evidence, cause) in cases {
        assert_eq!(causes_of(&evidence), [(cause, 4)]);
    }
    let unsent = [(2, commit(0..10, Phase::Consuming)), (2, EventKind::OutputUnsent), end()];
    assert_eq!(causes_of(&with(processed(0..6), unsent)), [(Cause::OutputNotFlushed, 4)]);
}

#[test]
fn in_a_share_group_the_acknowledgement_tells_the_flaw() {
    let lose = |accepted, rejected, is_leaving, end| {
        let (accepted, rejected) = (vec![(0, accepted)], vec![(0, rejected)]);
        let events = [
            (0, EventKind::Acquisition(vec![(0, 0..10)])),
            (2, EventKind::Acknowledgement(Acknowledgement { accepted, rejected, is_leaving })),
            (end, EventKind::Ended),
        ];
        Evidence { is_share_group: true, ..with(processed(0..6), events) }
    };
    let cases = [
        (lose(0..10, 0..0, false, 3), Cause::AcceptBeforeProcessing),
        (lose(0..10, 0..0, true, 3), Cause::AcceptOnShutdown),
        (lose(0..10, 0..0, false, 30), Cause::AcceptedButDropped),
        (lose(0..6, 6..10, false, 3), Cause::RecordRejected),
        (lose(0..6, 0..0, false, 3), Cause::NeverAcknowledged),
    ];
    for (evidence, cause) in cases {
        assert_eq!(causes_of(&evidence), [(cause, 4)]);
    }
    let repeated = Evidence { is_share_group: true, ..processed((0..5).chain(3..10)) };
    assert_eq!(causes_of(&repeated), [(Cause::Redelivery, 2)]);
}

#[test]
fn a_late_start_is_a_seek_unless_the_group_had_no_offset() {
    for (committed, cause) in [(Some(0), Cause::SeekOnAssignment), (None, Cause::OffsetResetLatest)]
    {
        let events = [(0, reading(3, committed)), (2, commit(0..10, Phase::Consuming))];
        assert_eq!(causes_of(&with(processed(3..10), events)), [(cause, 3)]);
    }
}

#[test]
fn repeats_are_explained_by_how_the_application_commits() {
    let mut evidence = with(processed((0..5).chain(3..10)), [(2, commit(0..10, Phase::Consuming))]);
    assert_eq!(causes_of(&evidence), [(Cause::OutputNotTransactional, 2)]);
    evidence.uses_transactions = true;
    assert_eq!(causes_of(&evidence), [(Cause::OffsetsOutsideTransaction, 2)]);
    assert!(causes::find(&evidence, &judge(&evidence, AtLeastOnce), AtLeastOnce).is_empty());
}

#[test]
fn a_story_names_the_record_the_member_the_commit_and_the_rebalance() {
    let events = [
        (0, reading(0, Some(0))),
        (2, commit(6..10, Phase::Consuming)),
        (2, EventKind::Blow(BlowKind::KillAfterCommit)),
        (2, EventKind::Ended),
    ];
    let evidence = with(processed(0..6), events);
    let findings = causes::find(&evidence, &judge(&evidence, AtLeastOnce), AtLeastOnce);
    assert_eq!(
        story::tell(&findings[0], &evidence, "orders").lines,
        [
            "Record drill-000006, at offset 6 of orders-0, was never processed.",
            r#"At 0.0 s, a rebalance (generation 4) gave orders-0 to copy 1, member "m\u{1b}[2J", which started at offset 0."#,
            "At 2.0 s, copy 1 committed offset 10, which is past the unprocessed record.",
            "At 2.0 s, copy 1 was killed just after a commit.",
        ]
    );
}

#[test]
fn ids_are_found_across_reads_and_count_once_in_a_line() {
    let text = b"drill-000007 drill-000007 drill-000008\r\ndrill-000007 drill-12 drill-000009";
    for size in 1..=text.len() {
        let mut lines = Lines::default();
        assert_eq!(Vec::from_iter(text.chunks(size).flat_map(|it| lines.push(it))), [7, 8, 7, 9]);
    }
}

#[test]
fn the_output_that_is_kept_is_bounded_and_stays_text() {
    let mut lines = Lines::default();
    lines.push(&b"noise\n".repeat(1000));
    lines.push(&[b'x'; 10_000]);
    lines.push(b"\n\x1b[2J\xff\r\n");
    let last = lines.last();
    assert!(last.concat().len() < 500);
    assert_eq!(last.last().unwrap(), r"\u{1b}[2J\xff");
    assert_eq!(escape_xml("<a b=\"&\">\0\u{ffff}"), r"&lt;a b=&quot;&amp;&quot;&gt;\0\u{ffff}");
}
