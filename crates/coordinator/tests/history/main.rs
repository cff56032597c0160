//! These tests check the bounds of the history. Its content is tested with real clients.

mod stored;

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{
    Cause, CauseKind, Event, GroupKind, History, MemberIdentity, MemberView, Progress, Timing,
};
use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

/// The manual promises this bound for all groups together.
const STATED_BYTES: i64 = 8 << 20;

fn group(number: usize) -> GroupId {
    GroupId(format!("g{number}").into())
}

fn identity(number: usize) -> MemberIdentity {
    MemberIdentity {
        member_id: format!("client-{number:036}").into(),
        instance_id: None,
        client_id: "client".to_owned().into(),
        client_host: "/127.0.0.1".to_owned().into(),
    }
}

/// Returns members with one partition each, whose ids no other generation has. As in a classic
/// group, each has its own copy of the topic's name.
fn members(count: i32, generation: i32) -> Vec<MemberView> {
    Vec::from_iter((0..count).map(|index| MemberView {
        identity: identity((generation * count + index) as usize),
        topics: Arc::default(),
        partitions: [("t".repeat(249).into(), index)].into(),
        poll_interval: Duration::ZERO,
        must_revoke: false,
    }))
}

fn forced(group_id: GroupId, generation: i32) -> Event {
    let cause = Cause { kind: CauseKind::Forced, member: None, reason: None, inferred_from: None };
    let (kind, dropped, timing) = (GroupKind::Classic, Vec::new(), Timing::default());
    Event { group_id, kind, generation, progress: Progress::Began, cause, dropped, timing }
}

/// Takes `event` from its beginning to its end, which leaves `size` members.
fn play(history: &mut History, event: Event, size: i32) {
    let took = Duration::ZERO;
    let end = match size {
        0 => Progress::Empty { took },
        _ => Progress::Stable { members: size as usize, took },
    };
    for progress in [Progress::Began, end] {
        let step = Event { progress, ..event.clone() };
        history.record(Timestamp(0), &Image::default(), step, || members(size, event.generation));
    }
}

fn rebalance(history: &mut History, group_id: GroupId, generation: i32) {
    play(history, forced(group_id, generation), 0);
}

/// Returns the bytes that a history holds after `fill`.
fn held_after(fill: impl FnOnce(&mut History)) -> i64 {
    let mut history = History::default();
    allocation_counter::measure(|| fill(&mut history)).bytes_current
}

#[track_caller]
fn assert_fills_its_memory(fill: impl FnOnce(&mut History)) {
    let held = held_after(fill);
    assert!((STATED_BYTES / 4..=STATED_BYTES).contains(&held), "{held} bytes");
}

#[test]
fn a_group_keeps_its_last_hundred_rebalances_until_it_is_deleted() {
    let mut history = History::default();
    (1..=150).for_each(|generation| rebalance(&mut history, group(0), generation));
    assert!(history.of(&group(0)).rebalances.iter().map(|it| it.event.generation).eq(51..=150));
    history.forget(&group(0));
    assert!(history.of(&group(0)).rebalances.is_empty());
}

#[test]
fn the_oldest_groups_make_room_for_new_ones() {
    let mut history = History::default();
    (0..30_000).for_each(|number| rebalance(&mut history, group(number), 1));
    let kept =
        Vec::from_iter((0..30_000).filter(|it| !history.of(&group(*it)).rebalances.is_empty()));
    assert!(
        (1000..20_000).contains(&kept.len()) && kept[0] + kept.len() == 30_000,
        "{}",
        kept.len()
    );
}

#[test]
fn groups_that_came_and_went_fit_the_stated_memory() {
    assert_fills_its_memory(|history| {
        for generation in [1, 2] {
            (0..20_000).for_each(|it| play(history, forced(group(it), generation), 2 - generation));
        }
    });
}

#[test]
fn members_that_are_known_only_by_their_moves_fit_the_stated_memory() {
    assert_fills_its_memory(|history| {
        for number in 0..20 {
            (1..100).for_each(|generation| play(history, forced(group(number), generation), 50));
            rebalance(history, group(number), 100);
        }
    });
}

#[test]
fn members_that_stay_cost_a_large_group_none_of_its_hundred_rebalances() {
    let (mut history, image) = (History::default(), Image::default());
    for generation in 1..=100 {
        let mut all = members(500, 0);
        for (_, index) in all.iter_mut().flat_map(|it| &mut it.partitions) {
            *index = (*index + generation) % 500;
        }
        let began = forced(group(0), generation);
        let progress = Progress::Stable { members: all.len(), took: Duration::ZERO };
        history.record(Timestamp(0), &image, began.clone(), Vec::new);
        history.record(Timestamp(0), &image, Event { progress, ..began }, || all);
    }
    assert!(history.of(&group(0)).rebalances.iter().map(|it| it.moved.len()).eq([500; 100]));
}

#[test]
fn long_reasons_and_lists_of_topics_fit_the_stated_memory() {
    let topics = || Vec::from_iter((0..10).map(|it| Arc::from(format!("{it:249}"))));
    assert_fills_its_memory(|history| {
        for number in 0..10_000 {
            let mut event = forced(group(number), 1);
            event.cause.kind = CauseKind::Resubscribed { added: topics(), removed: topics() };
            event.cause.reason = Some("r".repeat(255).into());
            play(history, event, 0);
        }
    });
}

#[test]
fn a_live_group_gives_back_the_room_of_the_rebalances_that_it_forgets() {
    let play_all = |history: &mut History, last| {
        for number in 0..400 {
            (1..=last).for_each(|generation| play(history, forced(group(number), generation), 1));
        }
    };
    let live_groups = held_after(|history| play_all(history, 1));
    let held = held_after(|history| play_all(history, 100));
    assert!(held - live_groups <= STATED_BYTES, "{held} bytes");
}
