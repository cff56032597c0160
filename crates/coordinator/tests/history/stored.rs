//! These tests store a history in a compacted log, and load it again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::{
    Action, ActionKind, Cause, CauseKind, ClockOffset, EncodedRecord, Event, History, Leftovers,
    OffsetMove, Progress, Rebalance, Scope, StoredHistory, Timing,
};
use clattering_metadata::Image;
use clattering_records::{Offset, Timestamp};

use crate::{STATED_BYTES, forced, group, held_after, identity, members, play, rebalance};

/// The manual promises this bound for the value of one record.
const STATED_VALUE_BYTES: usize = 8 << 10;

/// This is a log after compaction. It keeps its tombstones, as a real one does for a day.
#[derive(Default)]
pub struct Log(BTreeMap<Bytes, Option<Bytes>>);

impl Log {
    pub fn of(history: &mut History) -> Self {
        let mut log = Self::default();
        log.save(history);
        log
    }

    /// Returns the number of records written.
    fn save(&mut self, history: &mut History) -> usize {
        let groups = history.unsaved_groups();
        self.append(groups.iter().flat_map(|it| history.take_records(it)).collect())
    }

    fn append(&mut self, records: Vec<EncodedRecord>) -> usize {
        let count = records.len();
        self.0.extend(records.into_iter().map(|it| (it.key, it.value)));
        count
    }

    fn load_into(&self, history: &mut History, now: Timestamp, exists: bool) -> Leftovers {
        let mut stored = StoredHistory::default();
        self.0.iter().for_each(|(key, value)| assert!(stored.replay(key, value.as_deref())));
        history.load(now, stored, |_| exists)
    }

    pub fn load(&self) -> History {
        let mut history = History::default();
        assert_eq!(self.load_into(&mut history, Timestamp(0), true).unreadable, 0);
        history
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.0.values().flatten().map(Bytes::len)
    }
}

fn moves(rebalance: &Rebalance) -> Vec<String> {
    rebalance.moved.iter().map(|it| format!("{it:?}")).collect()
}

fn generations(history: &History) -> Vec<i32> {
    history.of(&group(0)).rebalances.iter().map(|it| it.event.generation).collect()
}

#[test]
fn every_cause_comes_back_with_its_members_timings_and_moves() {
    use CauseKind::*;
    let (span, topic) = (Duration::from_millis(1234), || Arc::from("orders"));
    let kinds = [
        vec![Joined, Left, Removed, SyncMissed, MetadataChanged, LeaderRejoined, Restarted],
        vec![AssignorChanged, TopicsChanged, Forced, ActionInterrupted],
        vec![Requested { action: ActionKind::Skip, actor: "User:alice".into() }],
        vec![Resubscribed { added: vec![topic()], removed: vec!["a".into(), "b".into()] }],
        [SessionExpired, PollOverrun, LeftConnected, RevocationMissed, JoinMissed]
            .map(|it| it(span))
            .into(),
        [TopicCreated, PartitionsAdded, TopicDeleted].map(|it| it(topic())).into(),
    ];
    let mut history = History::default();
    for (generation, kind) in (1..).zip(kinds.concat()) {
        let (member, reason) = (Some(identity(1)), Some("\"why\"\n".to_owned().into()));
        let cause = Cause { kind, member, reason, inferred_from: Some("a guess".into()) };
        let timing =
            Timing { phases: vec![("join".into(), span)], slowest: Some((identity(2), span)) };
        let dropped = vec![(identity(3), JoinMissed(span))];
        play(&mut history, Event { cause, timing, dropped, ..forced(group(0), generation) }, 3);
    }
    let (before, after) = (history.of(&group(0)), Log::of(&mut history).load().of(&group(0)));
    assert_eq!(after.rebalances.len(), kinds.concat().len());
    for (before, after) in before.rebalances.iter().zip(&after.rebalances) {
        assert_eq!(
            (before.id, &before.event, moves(before)),
            (after.id, &after.event, moves(after))
        );
    }
    assert_eq!(format!("{:?}", before.departures), format!("{:?}", after.departures));
}

#[test]
fn stored_times_are_those_of_the_wall_clock() {
    let mut history = History::default();
    history.clock_offset = ClockOffset::between(Timestamp(0), Timestamp(5000));
    rebalance(&mut history, group(0), 1);
    let log = Log::of(&mut history);
    // The second node's wall clock is behind the first one's.
    for (wall, age) in [(8000, 3), (4000, 0)] {
        let (mut loaded, now) = (History::default(), Timestamp(100));
        loaded.clock_offset = ClockOffset::between(now, Timestamp(wall));
        log.load_into(&mut loaded, now, true);
        let it = &loaded.of(&group(0)).rebalances[0];
        assert_eq!((it.began_wall, now.0 - it.began.0), (Timestamp(5000), age * 1000));
    }
}

#[test]
fn a_rebalance_that_was_under_way_comes_back_as_interrupted_until_its_end_is_stored() {
    let (mut history, image, began) = (History::default(), Image::default(), forced(group(0), 1));
    history.record(Timestamp(0), &image, began.clone(), Vec::new);
    let mut log = Log::of(&mut history);
    assert!(log.load().of(&group(0)).rebalances[0].is_interrupted);

    let progress = Progress::Empty { took: Duration::ZERO };
    history.record(Timestamp(0), &image, Event { progress, ..began }, Vec::new);
    assert_eq!((log.save(&mut history), log.0.len()), (1, 1));
    assert!(!log.load().of(&group(0)).rebalances[0].is_interrupted);
}

#[test]
fn a_cause_that_is_inferred_later_is_stored_again() {
    let (mut history, mut event) = (History::default(), forced(group(0), 1));
    (event.cause.kind, event.cause.member) = (CauseKind::Left, Some(identity(1)));
    play(&mut history, event, 0);
    let mut log = Log::of(&mut history);
    let cause =
        history.mark_left_connected(&group(0), &identity(1).member_id, Duration::from_secs(9));
    log.save(&mut history);
    let (past, kind) = (log.load().of(&group(0)), cause.unwrap().kind);
    assert_ne!(kind, CauseKind::Left);
    assert_eq!([&past.rebalances[0].event.cause.kind, &past.departures[0].kind], [&kind; 2]);
}

#[test]
fn a_group_reuses_its_hundred_keys_through_restarts_and_frees_them_when_it_is_deleted() {
    let (mut history, mut log) = (History::default(), Log::default());
    for generation in 1..=450 {
        rebalance(&mut history, group(0), generation);
        assert_eq!(log.save(&mut history), 1);
        if generation % 70 == 0 {
            history = log.load();
        }
    }
    assert_eq!((log.0.len(), generations(&log.load())), (100, Vec::from_iter(351..=450)));
    log.append(history.delete(&group(0)));
    assert_eq!(log.sizes().count(), 0);
}

#[test]
fn a_large_group_writes_a_small_record_that_still_counts_all_moves_and_members() {
    let (mut history, image) = (History::default(), Image::default());
    for (generation, stride) in [(1, 1), (2, 1000)] {
        let mut all = members(1000, generation);
        for (number, member) in (0..).zip(&mut all) {
            let first = if stride == 1 { number * 10 } else { number };
            member.partitions = (0..10).map(|it| ("t".into(), first + it * stride)).collect();
        }
        let began = forced(group(0), generation);
        let dropped = (0..1000).map(|it| (identity(it), CauseKind::SyncMissed)).collect();
        let progress = Progress::Stable { members: 1000, took: Duration::ZERO };
        history.record(Timestamp(0), &image, began.clone(), Vec::new);
        history.record(Timestamp(0), &image, Event { progress, dropped, ..began }, || all);
    }
    let log = Log::of(&mut history);
    assert!(log.sizes().all(|size| size <= STATED_VALUE_BYTES));
    assert!(log.sizes().sum::<usize>() < 50_000);
    for (before, after) in
        history.of(&group(0)).rebalances.iter().zip(log.load().of(&group(0)).rebalances)
    {
        assert_eq!((after.moved_count(), after.dropped_count()), (10_000, 1000));
        let (all, listed) = (moves(before), moves(&after));
        assert!(listed.len() >= 20 && listed[..8] == all[..8], "{}", listed.len());
    }
}

#[test]
fn ten_thousand_partitions_that_move_in_ranges_are_all_stored() {
    let (mut history, image, began) = (History::default(), Image::default(), forced(group(0), 1));
    let mut all = members(10, 0);
    for (number, member) in (0..).zip(&mut all) {
        member.partitions = (0..1000).map(|it| ("t".into(), number * 1000 + it)).collect();
    }
    let progress = Progress::Stable { members: 10, took: Duration::ZERO };
    history.record(Timestamp(0), &image, began.clone(), Vec::new);
    history.record(Timestamp(0), &image, Event { progress, ..began }, || all);
    let after = Log::of(&mut history).load().of(&group(0));
    assert!(moves(&after.rebalances[0]) == moves(&history.of(&group(0)).rebalances[0]));
}

#[test]
fn the_longest_names_still_fit_one_record() {
    let (mut history, mut event) = (History::default(), forced(group(0), 1));
    let (mut member, long) = (identity(1), "\u{1}".repeat(32_000));
    (member.member_id, member.client_id) = (format!("{long}end").into(), long.clone().into());
    member.instance_id = Some(long.clone().into());
    let topics = vec![Arc::from(long); 10];
    event.cause.kind = CauseKind::Resubscribed { added: topics.clone(), removed: topics };
    (event.cause.member, event.timing.slowest) =
        (Some(member.clone()), Some((member, Duration::ZERO)));
    play(&mut history, event, 0);
    let log = Log::of(&mut history);
    assert!(log.sizes().all(|size| size <= STATED_VALUE_BYTES));
    let past = log.load().of(&group(0));
    assert!(past.rebalances[0].event.cause.member.as_ref().unwrap().member_id.ends_with("end"));
}

#[test]
fn all_groups_together_fit_the_stated_bound_on_disk_and_after_a_fail_over() {
    let mut logs = [0, 1].map(|node| {
        let (mut history, mut log) = (History::default(), Log::default());
        for number in node * 4000..(node + 1) * 4000 {
            play(&mut history, forced(group(number), 1), 4);
            rebalance(&mut history, group(number), 2);
            log.save(&mut history);
        }
        let bytes = log.sizes().sum::<usize>() as i64;
        assert!(bytes <= STATED_BYTES && log.sizes().count() < 8000, "{bytes} bytes");
        log
    });
    let load_both = |history: &mut History, logs: &[Log]| {
        logs.iter().for_each(|log| drop(log.load_into(history, Timestamp(0), true)));
    };
    let held = held_after(|history| load_both(history, &logs));
    assert!((STATED_BYTES / 4..=STATED_BYTES).contains(&held), "{held} bytes");

    let (mut history, stored) = (History::default(), logs[0].sizes().count());
    load_both(&mut history, &logs);
    logs[0].save(&mut history);
    assert!(logs[0].sizes().count() < stored * 3 / 4);
}

#[test]
fn a_damaged_or_unknown_record_costs_only_its_own_entry() {
    let mut history = History::default();
    (1..=3).for_each(|generation| play(&mut history, forced(group(0), generation), 2));
    let mut log = Log::of(&mut history);
    let (key, value) =
        log.0.iter().nth(1).map(|(key, it)| (key.clone(), it.clone().unwrap())).unwrap();
    let edited = |old: &str, new: &str| {
        let text = String::from_utf8(value.to_vec()).unwrap();
        assert!(text.contains(old), "{text}");
        Bytes::from(text.replacen(old, new, 1))
    };
    let mut load_with = |value: Bytes| {
        log.0.insert(key.clone(), Some(value));
        let mut loaded = History::default();
        (log.load_into(&mut loaded, Timestamp(0), true).unreadable, generations(&loaded))
    };
    let unreadable =
        [("\0\0", "\0\x01"), ("forced", "newer"), ("rebalance", "newer"), ("[[0,", "[[99,")];
    for value in (0..value.len())
        .map(|end| value.slice(..end))
        .chain(unreadable.map(|it| edited(it.0, it.1)))
    {
        assert_eq!(load_with(value), (1, vec![1, 3]));
    }
    assert_eq!(load_with(edited("\"cause\"", "\"newer\":1,\"cause\"")), (0, vec![1, 2, 3]));
    assert_eq!(load_with(edited(",0,1]", ",0,999999999999]")), (0, vec![1, 2, 3]));
    for place in 0..value.len() {
        let mut flipped = value.to_vec();
        flipped[place] ^= 1 << (place % 8);
        assert!(load_with(flipped.into()).1.len() >= 2);
    }
}

#[test]
fn a_load_returns_tombstones_for_the_records_of_no_group() {
    let mut history = History::default();
    rebalance(&mut history, group(0), 1);
    let mut log = Log::of(&mut history);
    let cut_short = log.0.keys().next().unwrap().slice(..3);
    log.0.insert(cut_short, Some(Bytes::new()));
    let mut loaded = History::default();
    let leftovers = log.load_into(&mut loaded, Timestamp(0), false);
    assert_eq!((log.append(leftovers.tombstones), log.sizes().count()), (2, 0));
    assert!(generations(&loaded).is_empty());
}

#[test]
fn a_group_keeps_its_last_hundred_actions_however_often_it_rebalances() {
    use ActionKind::{Pause, Reset, Resume, Skip};
    let mut history = History::default();
    let moves = |count| {
        let step = |index| OffsetMove { partition: ("t".into(), index), from: None, to: Offset(7) };
        Vec::from_iter((0..count).map(step))
    };
    let scope = Scope::from_iter([("a", vec![]), ("b", vec![1, 2])]);
    let actions = [
        (Pause, Scope::default(), moves(0), None),
        (Resume, scope, moves(0), None),
        (Reset, Scope::default(), moves(10_000), None),
        (Skip, Scope::default(), moves(1), Some("parked".into())),
    ];
    for (kind, scope, moves, copied_to) in actions.into_iter().cycle().take(104) {
        let (group_id, at, actor) = (group(0), Timestamp(0), "User:alice".into());
        history.record_action(at, &Action { group_id, at, actor, kind, scope, moves, copied_to });
    }
    (1..=150).for_each(|generation| rebalance(&mut history, group(0), generation));
    let actions = Log::of(&mut history).load().of(&group(0)).actions;
    assert_eq!((actions.len(), &actions), (100, &history.of(&group(0)).actions));
    let sizes = actions.iter().take(4).map(|it| (it.targets.len(), it.target_count));
    assert!(sizes.eq([(0, 0), (3, 3), (100, 10_000), (1, 1)]));
}
