//! The doctor's findings about share groups.

use std::time::Duration;

use clattering_broker::{GivenUp, ShareReport};
use clattering_coordinator::{
    DeadLetterPosition, GiveUpReason, GivenUpRange, GroupKind, InFlightRange, InFlightState,
    ReturnReason, ShareCounters, SharePartitionView,
};
use clattering_metadata::{ShareGroupSettings, ShareOffsetReset};

use super::case::{Case, at, key};
use super::{assert_says, kinds, only_finding};

const NOW: i64 = 1000;

/// One partition has had `end` records since second 0. The workers have been given those below
/// `delivered`, and have just finished all of them but `in_flight`.
fn share(workers: &[&str], end: i64, delivered: i64, in_flight: Vec<InFlightRange>) -> Case {
    let start = in_flight.first().map_or(delivered, |it| it.first_offset);
    let size = |it: &InFlightRange| it.last_offset - it.first_offset + 1;
    let mut case = Case::new(NOW, workers).partition(None, |_| end, |_| start);
    let acquired = in_flight.iter().filter(|it| it.state == InFlightState::Acquired);
    let view = SharePartitionView {
        group: "g".into(),
        topic: "t".into(),
        topic_id: 1,
        partition: 0,
        leader_epoch: 0,
        start_offset: start,
        end_offset: delivered,
        high_watermark: end,
        lag: end - delivered + in_flight.iter().map(size).sum::<i64>(),
        acquired: acquired.map(size).sum(),
        is_at_lock_limit: delivered - start >= 100,
        in_flight,
        given_up: Vec::new(),
        counters: ShareCounters { acquired: delivered as u64, ..ShareCounters::default() },
        last_delivery_at_ms: Some(at(NOW).0),
    };
    let partition = case.state(0);
    (partition.commit, partition.share) = (None, Some(view));
    partition.is_subscribed = !workers.is_empty();
    case.log(0).samples.clear();
    let settings = ShareGroupSettings {
        session_timeout: Duration::from_secs(45),
        heartbeat_interval: None,
        record_lock_duration: Duration::from_secs(30),
        delivery_count_limit: 5,
        max_record_locks: 100,
        renew_acknowledge_enable: true,
        read_committed: false,
        auto_offset_reset: ShareOffsetReset::Latest,
        dead_letter_topic: None,
        dead_letter_copies_record: false,
    };
    case.report.view.kind = GroupKind::Share;
    case.report.share = Some(ShareReport {
        settings,
        has_dead_letter_topic: false,
        is_state_known: true,
        given_up: Vec::new(),
    });
    case
}

fn view(case: &mut Case) -> &mut SharePartitionView {
    case.state(0).share.as_mut().unwrap()
}

fn held(offsets: [i64; 2], worker: &str, delivery_count: i16, seconds: i64) -> InFlightRange {
    InFlightRange {
        first_offset: offsets[0],
        last_offset: offsets[1],
        state: InFlightState::Acquired,
        delivery_count,
        holder: Some(format!("{worker}-0000")),
        acquired_at_ms: Some(at(NOW - seconds).0),
        lock_expires_at_ms: Some(at(NOW - seconds + 30).0),
        last_return: (delivery_count > 1).then_some(ReturnReason::LockExpired),
    }
}

fn note_kinds(case: Case) -> Vec<&'static str> {
    let diagnosis = case.examine();
    assert_eq!(diagnosis.findings.len(), 0);
    diagnosis.notes.iter().map(|it| it.kind).collect()
}

#[test]
fn more_workers_than_partitions_and_no_commits_are_not_faults() {
    assert_eq!(note_kinds(share(&["a", "b", "c"], 10, 10, Vec::new())), [""; 0]);
    assert_eq!(note_kinds(share(&["a", "b", "c"], 5000, 10, Vec::new())), ["behind"]);
}

#[test]
fn it_says_which_worker_holds_which_records_the_slowest_first() {
    let ranges =
        vec![held([3, 4], "a", 1, 1), held([5, 5], "gone", 1, 20), held([8, 9], "a", 1, 2)];
    let notes = share(&["a"], 10, 10, ranges).examine().notes;
    assert_says(&notes[0], "held-records", &["1 record is held by the former member", "in 10 s"]);
    let words = ["4 records are held by \"a#0000\"", "offsets 3–4 of t-0 and offsets 8–9 of t-0"];
    assert_says(&notes[1], "held-records", &words);
}

#[test]
fn a_record_keeps_coming_back_from_its_second_return() {
    let case = |count| share(&["a"], 10, 10, vec![held([7, 7], "a", count, 1)]);
    assert_eq!(kinds(case(2)), [""; 0]);
    let words =
        ["offset 7 of t-0 keeps", "3 of at most 5", "lock timed out", "no dead-letter topic"];
    only_finding(case(3), "redelivered-record", &words);
}

#[test]
fn one_record_is_blamed_at_the_lock_limit_only_if_it_lingers_and_the_others_are_finished() {
    let case = |end, last, seconds| share(&["a"], end, 107, vec![held([7, last], "a", 1, seconds)]);
    let words =
        ["offset 7 of t-0 holds up", "\"a#0000\" has held the lock for 12 s", "393 records"];
    only_finding(case(500, 7, 12), "lock-limit-blocked", &words);
    assert_eq!(kinds(case(500, 7, 2)), [""; 0]);
    assert_eq!(kinds(case(107, 7, 12)), [""; 0]);
    assert_eq!(note_kinds(case(500, 106, 12)), ["lock-limit", "held-records"]);
}

#[test]
fn only_a_recent_record_over_the_delivery_limit_is_a_finding() {
    let case = |reason, seconds: i64| {
        let range = GivenUpRange {
            first_offset: 7,
            last_offset: 7,
            reason,
            delivery_count: 5,
            member: Some("a-0000".into()),
            at_ms: at(NOW - seconds).0,
            dead_letter: Some(DeadLetterPosition {
                topic: "dlq.t".into(),
                partition: 0,
                offset: 2,
            }),
        };
        let mut case = share(&["a"], 10, 10, Vec::new());
        let given_up = GivenUp { partition: key(0), range, has_dead_letter: true };
        case.report.share.as_mut().unwrap().given_up.push(given_up);
        case
    };
    let words = ["after 5 deliveries", "offset 7 of t-0 (dead letter at offset 2 of dlq.t-0)"];
    only_finding(case(GiveUpReason::DeliveryLimit, 5), "delivery-limit-reached", &words);
    assert_eq!(note_kinds(case(GiveUpReason::DeliveryLimit, 700)), ["delivery-limit-reached"]);
    assert_eq!(note_kinds(case(GiveUpReason::Rejected, 5)), ["rejected-records"]);
}

#[test]
fn records_wait_if_there_is_no_worker_or_none_fetches() {
    only_finding(share(&[], 10, 4, Vec::new()), "no-members", &["The lag is 6 records"]);
    let mut case = share(&["a"], 10, 4, Vec::new());
    view(&mut case).last_delivery_at_ms = Some(at(NOW - 31).0);
    only_finding(case, "not-fetching", &["t 0", "6 records"]);
}

#[test]
fn it_explains_a_start_at_the_end_and_admits_what_it_does_not_know() {
    let mut case = share(&["a"], 10, 10, Vec::new());
    view(&mut case).counters.acquired = 0;
    assert_says(&case.examine().notes[0], "starts-at-end", &["share.auto.offset.reset"]);
    let mut case = share(&["a"], 10, 4, Vec::new());
    case.state(0).share = None;
    case.report.share.as_mut().unwrap().is_state_known = false;
    assert_eq!(kinds(case), ["share-state-unavailable"]);
}
