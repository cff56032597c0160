//! The doctor as a function of a report, with its default thresholds.

mod case;
mod share;

use std::time::Duration;

use clattering_broker::Backlog;
use clattering_coordinator::{AwaitedMember, AwaitedStep};

use self::case::{Case, identity};
use super::{Action, Finding, commands};

fn kinds(case: Case) -> Vec<&'static str> {
    case.examine().findings.iter().map(|it| it.kind).collect()
}

#[track_caller]
fn assert_says(finding: &Finding, kind: &str, words: &[&str]) {
    let text = format!("{} {} {}", finding.summary, finding.evidence, finding.remedy);
    assert_eq!(finding.kind, kind, "{text}");
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in: {text}"));
    assert_eq!(text.contains("groups skip"), kind == "blocking-record", "{text}");
}

#[track_caller]
fn only_finding(case: Case, kind: &str, words: &[&str]) -> Finding {
    let mut findings = case.examine().findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.kind)), [kind]);
    assert_says(&findings[0], kind, words);
    findings.remove(0)
}

/// Both members stopped committing at second 10, when a rebalance began.
fn frozen(now: i64) -> Case {
    let (end, read) = (|it| it * 10, |it: i64| it.min(10) * 10);
    Case::new(now, &["hung", "fine"]).partition(Some(0), end, read).partition(Some(1), end, read)
}

#[test]
fn an_open_rebalance_names_the_awaited_member_and_blames_no_partition() {
    let waiting = |now| {
        let mut case = frozen(now);
        case.rebalance(10, None);
        let awaited = AwaitedMember { member: identity("hung"), step: AwaitedStep::Join };
        case.report.view.awaited.push(awaited);
        case
    };
    let words = [r#"waiting for "hung#0000"."#, "to rejoin", r#""new#0000" at 127.0.0.1 joined"#];
    let early = waiting(11).examine();
    assert!(early.findings.is_empty());
    assert_says(&early.notes[0], "rebalance-waiting", &words);
    for now in [14, 45, 290] {
        only_finding(waiting(now), "rebalance-waiting", &words);
    }
}

#[test]
fn the_time_of_a_rebalance_does_not_count_as_a_stall() {
    for (now, expected) in [(311, 0), (339, 0), (340, 2)] {
        let mut case = frozen(now);
        case.rebalance(10, Some(310));
        assert_eq!(kinds(case), vec!["stuck-partition"; expected]);
    }
}

/// Partition 0 stopped at offset 100, at second 10.
fn stopped(now: i64) -> Case {
    Case::new(now, &["app"]).partition(Some(0), |it| it * 10, |it| it.min(10) * 10)
}

#[test]
fn a_stall_without_evidence_gets_no_advice_to_skip() {
    let words = ["t-0 is stuck at offset 100.", "Nothing shows", "grows by 10 records a second"];
    assert_eq!(only_finding(stopped(60), "stuck-partition", &words).action, None);
    let both = stopped(60).partition(Some(0), |it| it * 10, |it| it.min(15) * 10).examine();
    assert_says(&both.findings[0], "stuck-partition", &["stuck in t 1 too"]);
}

#[test]
fn a_record_blocks_if_its_owner_goes_on_with_newer_records_elsewhere() {
    let case = stopped(60).partition(Some(0), |it| it * 10, |it| it * 10);
    let command = "`clattering groups skip g --topic t:0 --offset 100 --to t.parked --execute`";
    let finding = only_finding(case, "blocking-record", &["newer records of t 1", command]);
    assert_eq!(finding.action, Some(Action::Skip { topic: "t".into(), partition: 0, offset: 100 }));
}

#[test]
fn a_member_that_works_through_one_partition_at_a_time_is_not_stuck() {
    let case = Case::new(60, &["app"]).partition(Some(0), |_| 9000, |_| 0);
    assert_eq!(kinds(case.partition(Some(0), |_| 9000, |it| it * 10)), [""; 0]);
}

#[test]
fn retries_single_out_a_record_only_if_they_concern_one_partition() {
    let retried = |mut case: Case, indexes: &[i32], client| {
        for (index, second) in indexes.iter().flat_map(|it| [(*it, 58), (*it, 59)]) {
            case.fetch(index, client, second, true);
        }
        kinds(case)
    };
    let two = || stopped(60).partition(Some(0), |it| it * 10, |it| it.min(10) * 10);
    assert_eq!(retried(stopped(60), &[0], "app"), ["blocking-record"]);
    assert_eq!(retried(stopped(60), &[0], "stranger"), ["stuck-partition"]);
    assert_eq!(retried(two(), &[0], "app"), ["blocking-record", "stuck-partition"]);
    assert_eq!(retried(two(), &[0, 1], "app"), ["stuck-partition"; 2]);
}

#[test]
fn crashes_single_out_a_record_only_if_they_concern_one_partition() {
    let crashed = |indexes: &[i32], seconds: &[i64]| {
        let (end, read) = (|_| 200, |_| 100);
        let mut case = Case::new(60, &[]).partition(None, end, read).partition(None, end, read);
        seconds.iter().for_each(|second| case.crash(indexes, *second));
        kinds(case)
    };
    let three = [20, 30, 40];
    assert_eq!(crashed(&[0], &[20]), ["no-members"]);
    assert_eq!(crashed(&[0], &three), ["member-restarting", "blocking-record", "no-members"]);
    assert_eq!(
        crashed(&[0, 1], &three),
        ["member-restarting", "stuck-partition", "stuck-partition"]
    );
}

#[test]
fn a_new_group_is_stuck_on_its_first_record_only_if_it_has_fetched_one() {
    let new = || {
        let mut case = Case::new(40, &["app"]).partition(Some(0), |_| 50, |_| 0);
        case.state(0).commit = None;
        case
    };
    let from_latest = new().examine();
    assert_eq!((from_latest.findings.len(), from_latest.notes[0].kind), (0, "no-commit"));
    let mut case = new();
    case.fetch(0, "app", 1, false);
    only_finding(
        case,
        "stuck-partition",
        &["at its first record", "lag is 50 records", "retention.ms"],
    );
}

#[test]
fn another_clients_fetch_does_not_show_where_a_group_without_a_commit_stands() {
    for (start, expected) in [(0, "blocking-record"), (40, "stuck-partition")] {
        let case = Case::new(60, &["app"]).partition(Some(0), |_| 50, |_| 0);
        let mut case = case.partition(Some(0), |it| it * 10, |it| it * 10);
        case.state(0).commit = None;
        case.fetch(0, "app", 1, false);
        case.log(0).read_starts[0].offset.0 = start;
        case.fetch(0, "stranger", 2, false);
        assert_eq!(kinds(case), [expected]);
    }
}

fn slow(now: i64) -> Case {
    Case::new(now, &["app"]).partition(Some(0), |it| it * 100, |it| it * 20)
}

#[test]
fn a_slow_consumer_gets_its_rates_and_the_time_until_retention() {
    (20..200).for_each(|now| assert_eq!(kinds(slow(now)), ["falling-behind"], "at {now} s"));
    let rates = ["write 100 records a second", "reads 20 records a second", "grows by 80 records"];
    only_finding(slow(100), "falling-behind", &rates);
    // The oldest unread record is 79 s old, and ages by 0.8 s each second.
    let mut by_age = slow(100);
    by_age.log(0).retention_age = Some(Duration::from_secs(600));
    only_finding(by_age, "falling-behind", &["t-0 in about 10 min (retention.ms)"]);
    // There is room for 4,000 more records.
    let mut by_size = slow(100);
    by_size.log(0).retention_bytes = Some(1_200_000);
    only_finding(by_size, "falling-behind", &["t-0 in about 50 s (retention.bytes)"]);
}

#[test]
fn one_slow_member_is_found_among_fast_ones() {
    let case = Case::new(60, &["fast", "slow"]).partition(Some(0), |it| it * 300, |it| it * 300);
    let case = case.partition(Some(1), |it| it * 100, |it| it * 20);
    only_finding(case, "falling-behind", &[r#"to t 1, and "slow#0000" reads"#]);
}

#[test]
fn healthy_groups_get_no_finding_at_any_second() {
    type Curve = fn(i64) -> i64;
    let cases: [(&str, Curve, Curve); 6] = [
        ("steady", |it| it * 1000, |it| it * 1000 - it.min(1) * 900),
        ("rising", |it| it * it * 10, |it| it * it * 9 + (it - 1).max(0).pow(2)),
        ("one burst", |it| (it - 50).clamp(0, 4) * 2500, |it| (it - 50).max(0) * 100),
        ("bursts", |it| (it / 40 + 1) * 3000, |it| it / 40 * 3000 + (it % 40).min(30) * 100),
        ("rare records", |it| it / 70, |it| it / 70),
        ("catching up", |it| 50_000 + it * 100, |it| it * 500),
    ];
    for (name, end, read) in cases {
        for now in 0..200 {
            let found = kinds(Case::new(now, &["app"]).partition(Some(0), end, read));
            assert_eq!(found, [""; 0], "{name} at {now} s");
        }
    }
}

#[test]
fn a_marker_at_the_end_of_a_partition_is_no_lag() {
    for (members, owner) in [(&["app"][..], Some(0)), (&[], None)] {
        let mut case = Case::new(600, members).partition(owner, |_| 11, |_| 10);
        case.state(0).backlog = Backlog::None;
        assert_eq!(kinds(case), [""; 0]);
    }
}

#[test]
fn catching_up_is_a_note_unless_retention_comes_first() {
    let behind = || Case::new(60, &["app"]).partition(Some(0), |_| 66_000, |it| it * 100);
    assert_says(&behind().examine().notes[0], "behind", &["catch up in about 10 min"]);
    let mut case = behind();
    case.log(0).retention_age = Some(Duration::from_secs(180));
    only_finding(case, "retention-risk", &["in about 2 min (retention.ms)"]);
}

#[test]
fn lag_without_members_is_a_finding_unless_somebody_commits() {
    let mut case = Case::new(100, &[]).partition(None, |it| it * 10, |_| 0);
    case.log(0).retention_age = Some(Duration::from_secs(3700));
    let words = ["lag is 1000 records", "grows by 10 records", "in about 60 min (retention.ms)"];
    only_finding(case, "no-members", &words);
    assert_eq!(kinds(Case::new(103, &[]).partition(None, |it| it * 10, |it| it * 10)), [""; 0]);
}

#[test]
fn a_paused_partition_is_not_stuck_hot_or_unread_and_leaves_no_member_idle() {
    for members in [&["app"][..], &[]] {
        let case = Case::new(600, members).partition(None, |it| it * 10, |_| 0);
        let mut case = case.partition(None, |_| 0, |_| 0);
        (0..2).for_each(|index| case.state(index).is_paused = true);
        assert_eq!(kinds(case), [""; 0]);
    }
}

#[test]
fn a_group_id_is_quoted_for_the_shell() {
    for (id, expected) in [
        ("a.b-c", "a.b-c --live"),
        ("my group; $(x)", "'my group; $(x)' --live"),
        ("it's", r"'it'\''s' --live"),
        ("-g", "--live -- -g"),
        ("", "'' --live"),
        ("a\nb", "GROUP --live"),
    ] {
        assert_eq!(
            commands::groups("x", id, "--live"),
            format!("`clattering groups x {expected}`")
        );
    }
}
