//! The finding about an open rebalance, which names the members that it waits for.

use std::time::Duration;

use clattering_coordinator::{AwaitedMember, AwaitedStep, GroupKind};
use indexmap::IndexMap;

use super::{Context, Diagnosis, Finding, churn};
use crate::{explain, words};

/// A healthy classic member hears of a rebalance within 3 s, and answers at once.
const USUAL_WAIT: Duration = Duration::from_secs(4);
/// A healthy member of a consumer group sends a heartbeat every 5 s.
const USUAL_HEARTBEAT_WAIT: Duration = Duration::from_secs(7);

/// Reports an open rebalance as a note at first, and as a finding once a member is late.
pub(super) fn check(context: &Context<'_>, diagnosis: &mut Diagnosis) {
    let (report, under_way) = (context.report, context.past.under_way.as_ref());
    let Some(since) = under_way.map(|it| it.began).or(context.past.non_empty_since) else { return };
    let age = report.now - since;
    // The first round of a cooperative rebalance does not count against those awaited later.
    let earlier = under_way.into_iter().flat_map(|it| &it.event.timing.phases);
    let wait = age.saturating_sub(earlier.map(|(_, took)| *took).sum());
    let is_late = |it: &&AwaitedMember| {
        let usual =
            if it.step == AwaitedStep::Heartbeat { USUAL_HEARTBEAT_WAIT } else { USUAL_WAIT };
        wait >= usual.min(context.max_stall)
    };
    let late: Vec<_> = report.view.awaited.iter().filter(is_late).collect();
    let awaited = if late.is_empty() { report.view.awaited.iter().collect() } else { late.clone() };
    if awaited.is_empty() {
        return;
    }
    let cause =
        under_way.map(|it| format!(" It began with this: {}", explain::cause(&it.event.cause)));
    let is_gone = |it: &&AwaitedMember| churn::is_gone(context, &it.member);
    let finding = Finding {
        kind: "rebalance-waiting",
        summary: format!(
            "A rebalance is waiting for {}.",
            words::list(awaited.iter().map(|it| words::member(&it.member)))
        ),
        evidence: format!(
            "{} The rebalance has been open for {}.{}",
            waits(awaited.iter().copied()).join(" "),
            words::duration(age),
            cause.unwrap_or_default()
        ),
        remedy: if late.is_empty() {
            "A healthy member answers within a few seconds.".into()
        } else if late.iter().all(is_gone) {
            "Its connection has closed, so the rebalance goes on when its session ends.".into()
        } else {
            remedy(context, &late)
        },
        action: None,
    };
    // Members that are gone have a finding of their own.
    if late.iter().all(is_gone) {
        diagnosis.notes.push(finding);
    } else {
        diagnosis.findings.push(finding);
    }
}

/// Says whom an open rebalance waits for, in one sentence for each step that members owe it.
pub(crate) fn waits<'a>(awaited: impl IntoIterator<Item = &'a AwaitedMember>) -> Vec<String> {
    let mut by_step = IndexMap::<_, Vec<_>>::new();
    for AwaitedMember { member, step } in awaited {
        let step = match step {
            AwaitedStep::Join => "to rejoin",
            AwaitedStep::Assign => "to send the assignments, as its leader",
            AwaitedStep::Revoke => "to give up partitions",
            AwaitedStep::Heartbeat => "to send a heartbeat",
        };
        let name = format!("{} at {}", words::member(member), words::host(member));
        by_step.entry(step).or_default().push(name);
    }
    let sentence =
        |(step, names)| format!("The group is waiting for {} {step}.", words::list(names));
    by_step.into_iter().map(sentence).collect()
}

fn remedy(context: &Context<'_>, late: &[&AwaitedMember]) -> String {
    let view = &context.report.view;
    // A classic round lasts for the longest timeout among all members.
    let counted = view.members.iter().filter(|member| {
        view.kind == GroupKind::Classic || late.iter().any(|it| it.member == member.identity)
    });
    let timeout = counted.map(|it| it.poll_interval).max().unwrap_or_default();
    format!(
        "A member takes part in a rebalance only when its application polls. Look for a handler or a \
         rebalance listener that hangs there, or restart that member. Otherwise the group waits for up \
         to {} in all (max.poll.interval.ms). The other members are not at fault.",
        words::duration(timeout)
    )
}
