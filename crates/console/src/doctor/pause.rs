//! The finding about a group that somebody has paused, in whole or in part.

use clattering_protocol::Quoted;

use super::trend::{self, Reading};
use super::{Action, Context, Finding, commands};
use crate::words;

pub(super) fn paused(context: &Context<'_>) -> Option<Finding> {
    let pause = context.report.view.pause.as_ref()?;
    let partitions = context.report.partitions.iter().filter(|(_, it)| it.is_paused);
    let partitions: Vec<_> = partitions.collect();
    let summary = match words::partitions(partitions.iter().map(|(key, _)| *key)) {
        _ if pause.is_whole_group() => "It is paused.".into(),
        none if none.is_empty() => "It is paused in a topic that it does not read now.".into(),
        names => format!("It is paused in {names}."),
    };
    Some(Finding {
        kind: "paused",
        summary,
        evidence: format!(
            "The pause was last set by {}, {} ago. {}",
            Quoted(&pause.actor),
            words::duration(context.wall_time - pause.since),
            trend::outlook(context, &partitions, Reading::Stopped)
        ),
        remedy: format!("To go on, run {}.", commands::groups("resume", context.id, "")),
        action: Some(Action::Resume),
    })
}
