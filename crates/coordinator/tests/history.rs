//! The bounds of the history. What it says is tested with real clients.

use std::time::Duration;

use clattering_coordinator::{Cause, CauseKind, Event, GroupKind, History, Progress, Timing};
use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

fn group(number: usize) -> GroupId {
    GroupId(format!("g{number}").into())
}

fn rebalance(history: &mut History, group_id: GroupId, generation: i32) {
    let cause = Cause { kind: CauseKind::Forced, member: None, reason: None, inferred_from: None };
    let (kind, dropped, timing) = (GroupKind::Classic, Vec::new(), Timing::default());
    let event =
        Event { group_id, kind, generation, progress: Progress::Began, cause, dropped, timing };
    for progress in [Progress::Began, Progress::Empty { took: Duration::ZERO }] {
        history.record(
            Timestamp(0),
            &Image::default(),
            Event { progress, ..event.clone() },
            Vec::new,
        );
    }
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
