//! Who paused, resumed or moved a group, as JSON and in plain words.

use std::collections::VecDeque;

use clattering_broker::Control;
use clattering_coordinator::{ActionKind, ActionTarget, PastAction};
use clattering_metadata::{Operation, Resource};
use clattering_protocol::{Count, Quoted};
use serde_json::{Value, json};

use crate::words;

const MAX_OFFSET_LINES: usize = 8;

/// Lists a group's actions. It counts the topics that the viewer may not describe, but hides them.
pub(super) fn list(broker: &Control, actions: VecDeque<PastAction>) -> Value {
    let is_visible =
        |topic: &str| broker.require(Operation::Describe, Resource::Topic(topic)).is_ok();
    let shown = actions.into_iter().map(|mut action| {
        action.targets.retain(|it| is_visible(&it.topic));
        action.copied_to.take_if(|topic| !is_visible(topic));
        describe(&action)
    });
    shown.collect()
}

fn describe(action: &PastAction) -> Value {
    let targets = action.targets.iter().map(|it| {
        json!({
            "topic": &*it.topic,
            "partition": it.partition,
            "old_offset": it.old_offset.map(|offset| offset.0),
            "new_offset": it.new_offset.map(|offset| offset.0),
        })
    });
    json!({
        "id": action.id,
        "kind": action.kind.name(),
        "actor": &*action.actor,
        "timestamp_ms": action.at_wall.0,
        "targets": Value::from_iter(targets),
        "target_count": action.target_count,
        "copied_to": action.copied_to.as_deref(),
        "summary": summary(action),
        "details": details(action),
    })
}

fn summary(action: &PastAction) -> String {
    let actor = Quoted(&action.actor);
    match action.kind {
        ActionKind::Pause => format!("{actor} paused {}.", scope(action)),
        ActionKind::Resume => format!("{actor} resumed {}.", scope(action)),
        ActionKind::Reset => format!("{actor} reset {}.", Count(action.target_count, "offset")),
        ActionKind::Skip => format!("{actor} skipped a record."),
    }
}

fn scope(PastAction { targets, target_count, .. }: &PastAction) -> String {
    if *target_count == 0 {
        return "the whole group".to_owned();
    }
    let whole = targets.iter().filter(|it| it.partition.is_none());
    let mut parts = Vec::from_iter(whole.map(|it| format!("topic {}", Quoted(&it.topic))));
    let partitions =
        Vec::from_iter(targets.iter().filter_map(|it| Some((it.topic.clone(), it.partition?))));
    parts.extend((!partitions.is_empty()).then(|| words::partitions(&partitions)));
    let unlisted = target_count - targets.len();
    parts.extend((unlisted > 0).then(|| format!("{unlisted} not listed here")));
    words::list(parts)
}

fn details(action: &PastAction) -> Vec<String> {
    let moves = action.targets.iter().filter_map(offset_move);
    let mut lines = Vec::from_iter(moves.take(MAX_OFFSET_LINES));
    let rest = action.target_count - lines.len();
    if rest > 0 && !lines.is_empty() {
        lines.push(format!("{rest} more moved."));
    }
    let copy = action.copied_to.as_ref();
    lines.extend(copy.map(|topic| format!("The record was copied to topic {}.", Quoted(topic))));
    lines
}

fn offset_move(target: &ActionTarget) -> Option<String> {
    let (partition, to) =
        (words::partition(&(target.topic.clone(), target.partition?)), target.new_offset?);
    Some(match target.old_offset {
        Some(from) => format!("{partition} moved from offset {} to {}.", from.0, to.0),
        None => format!("{partition} had no commit, and moved to offset {}.", to.0),
    })
}
