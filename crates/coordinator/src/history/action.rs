//! This module keeps what a user did to a running group.

use std::sync::Arc;

use clattering_records::{Offset, Timestamp};

use crate::{Action, ActionKind, OffsetMove};

/// An action lists at most this many of its targets.
const MAX_TARGETS: usize = 100;

/// This says who paused, resumed or moved which partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PastAction {
    /// Actions and rebalances take their ids from one sequence.
    pub id: u64,
    /// The action took effect at this time, on the monotonic clock and on the wall clock.
    pub at: Timestamp,
    pub at_wall: Timestamp,
    pub kind: ActionKind,
    pub actor: Arc<str>,
    /// These are the first of the action's targets, in order.
    pub targets: Vec<ActionTarget>,
    /// This is 0 for a pause or a resume of the whole group.
    pub target_count: usize,
    /// A skipped record was copied to this topic.
    pub copied_to: Option<Arc<str>>,
}

/// A target is one partition of an action, or a whole topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActionTarget {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
    /// These are the group's offsets before and after an action that moved it.
    pub old_offset: Option<Offset>,
    pub new_offset: Option<Offset>,
}

impl PastAction {
    pub(super) fn new(id: u64, now: Timestamp, action: &Action) -> Self {
        let mut targets = targets(action);
        let target_count = targets.len();
        targets.truncate(MAX_TARGETS);
        targets.shrink_to_fit();
        let Action { at, kind, actor, copied_to, .. } = action;
        let (actor, copied_to) = (actor.clone(), copied_to.clone());
        Self { id, at: now, at_wall: *at, kind: *kind, actor, targets, target_count, copied_to }
    }
}

fn targets(action: &Action) -> Vec<ActionTarget> {
    let target = |topic: &Arc<str>, partition, old_offset, new_offset| ActionTarget {
        topic: topic.clone(),
        partition,
        old_offset,
        new_offset,
    };
    let mut targets = Vec::new();
    for OffsetMove { partition: (topic, index), from, to } in &action.moves {
        targets.push(target(topic, Some(*index), *from, Some(*to)));
    }
    for (topic, indexes) in action.scope.0.iter().filter(|_| action.moves.is_empty()) {
        let partitions =
            indexes.iter().copied().map(Some).chain(indexes.is_empty().then_some(None));
        targets.extend(partitions.map(|partition| target(topic, partition, None, None)));
    }
    targets
}
