//! Explains a rebalance in plain words, for the command line, the page and the demo alike.

use clattering_coordinator::{Cause, CauseKind, Event, GroupKind, Move, Progress, Rebalance};
use clattering_protocol::{Count, Quoted};
use indexmap::IndexMap;

use crate::words;

const MAX_MOVE_LINES: usize = 8;

/// Says in one sentence why a rebalance began.
pub(crate) fn cause(cause: &Cause) -> String {
    let kind = &cause.kind;
    let member =
        cause.member.as_ref().map(|it| format!("{} at {}", words::member(it), words::host(it)));
    match member {
        Some(member) if kind.topic().is_none() => format!("Member {member} {kind}."),
        Some(member) => format!("The {kind}, and member {member} noticed."),
        None if kind.topic().is_some() => format!("The {kind}."),
        None if *kind == CauseKind::Forced => "It was forced on demand.".to_owned(),
        None if matches!(kind, CauseKind::Requested { .. }) => format!("{kind}."),
        None if *kind == CauseKind::ActionInterrupted => {
            "A pause, a resume or a move of offsets was interrupted.".to_owned()
        }
        None => "Its topics changed while the broker was down.".to_owned(),
    }
}

/// Returns the sentences that follow the cause.
pub(crate) fn details(rebalance: &Rebalance) -> Vec<String> {
    let Rebalance { event, moved, .. } = rebalance;
    let Event { cause, timing, dropped, .. } = event;
    let mut lines = Vec::new();
    lines.extend(
        cause.inferred_from.as_ref().map(|evidence| format!("This is inferred: {evidence}.")),
    );
    lines
        .extend(cause.reason.as_ref().map(|reason| format!("The client said {}.", Quoted(reason))));
    let is_static = cause.member.as_ref().is_some_and(|member| member.instance_id.is_some());
    if matches!(cause.kind, CauseKind::SessionExpired(_))
        && (is_static || event.kind != GroupKind::Classic)
    {
        lines.push(
            "It crashed, hung or lost its network, or overran max.poll.interval.ms in silence."
                .into(),
        );
    }
    if let CauseKind::LeftConnected(interval) = cause.kind {
        lines.push(format!(
            "It stayed connected and gave no reason. It unsubscribed, or it had not polled for {}.",
            words::duration(interval)
        ));
    }
    lines.push(match rebalance.is_interrupted {
        true => "It had not ended when its coordinator stopped or moved.".into(),
        false => outcome(event),
    });
    if let Some((member, wait)) = timing.slowest.as_ref().filter(|(_, wait)| !wait.is_zero()) {
        lines.push(format!(
            "The slowest was {}, at {}.",
            words::member(member),
            words::duration(*wait)
        ));
    }
    if let Some((member, why)) = dropped.first() {
        let others = if rebalance.dropped_count() > 1 {
            format!(", and {} more", rebalance.dropped_count() - 1)
        } else {
            String::new()
        };
        lines
            .push(format!("It waited in vain for {}, which {why}{others}.", words::member(member)));
    }
    match event.progress {
        Progress::Stable { .. } if rebalance.moved_count() == 0 => {
            lines.push("No partition moved.".into())
        }
        _ => lines.extend(moves(event.kind, moved, rebalance.moved_count())),
    }
    lines
}

fn outcome(Event { kind, generation, progress, timing, .. }: &Event) -> String {
    let counter = if *kind == GroupKind::Classic { "Generation" } else { "Epoch" };
    let phases = timing.phases.iter().filter(|(_, took)| !took.is_zero());
    let phases: Vec<_> =
        phases.map(|(name, took)| format!("{name} {}", words::duration(*took))).collect();
    let phases = if phases.len() > 1 { format!(" ({})", phases.join(", ")) } else { String::new() };
    let after = |took| format!("after {}{phases}", words::duration(took));
    match *progress {
        Progress::Began => format!("{counter} {generation} is still forming."),
        Progress::Stable { members, took } => {
            format!(
                "{counter} {generation} was stable with {} {}.",
                Count(members, "member"),
                after(took)
            )
        }
        Progress::Empty { took } => format!("The group was empty {}.", after(took)),
        Progress::Abandoned { took } => format!("The next change overtook it {}.", after(took)),
    }
}

fn moves(kind: GroupKind, moved: &[Move], total: usize) -> Vec<String> {
    let mut routes = IndexMap::<_, Vec<&Move>>::new();
    for step in moved {
        let route = [&step.from, &step.to].map(|end| end.as_ref().map(|member| &member.member_id));
        routes.entry(route).or_default().push(step);
    }
    let lines = routes.values().take(MAX_MOVE_LINES).map(|steps| {
        let count = Count(steps.len(), "partition");
        let route =
            match [&steps[0].from, &steps[0].to].map(|end| end.as_deref().map(words::member)) {
                [Some(from), Some(to)] => format!("{count} moved from {from} to {to}"),
                // Other members of a share group may have the same partitions.
                [Some(from), None] if kind == GroupKind::Share => format!("{from} gave up {count}"),
                [Some(from), None] => format!("{count} went from {from} to nobody"),
                [None, to] => format!("{count} went to {}", to.unwrap_or_default()),
            };
        format!("{route}: {}.", words::partitions(steps.iter().map(|step| &step.partition)))
    });
    let rest = total - routes.values().take(MAX_MOVE_LINES).map(Vec::len).sum::<usize>();
    lines.chain((rest > 0).then(|| format!("{rest} more moved, of {total} in all."))).collect()
}
