//! Findings about the records that a share group has finished without accepting them.

use std::time::Duration;

use clattering_broker::{GivenUp, ShareReport};
use clattering_coordinator::GiveUpReason;
use clattering_protocol::Count;

use super::{records, since, worker};
use crate::doctor::{Context, Diagnosis, Finding};
use crate::words;

/// After this time, a finding becomes a note, so that a mended group is healthy again.
const RECENT: Duration = Duration::from_secs(600);

pub(super) fn check(context: &Context<'_>, share: &ShareReport, diagnosis: &mut Diagnosis) {
    for reason in [GiveUpReason::DeliveryLimit, GiveUpReason::Rejected] {
        let all =
            Vec::from_iter(share.given_up.iter().rev().filter(|it| it.range.reason == reason));
        let Some(newest) = all.first() else { continue };
        let age = since(context, newest.range.at_ms);
        let lacks_copy = share.has_dead_letter_topic && !newest.has_dead_letter;
        // A rejection is the application's own decision.
        let is_fault = age < RECENT && (reason == GiveUpReason::DeliveryLimit || lacks_copy);
        let list = if is_fault { &mut diagnosis.findings } else { &mut diagnosis.notes };
        list.push(describe(context, share, &all));
    }
}

/// Describes ranges that were given up for one reason, of which the newest comes first.
fn describe(context: &Context<'_>, share: &ShareReport, all: &[&GivenUp]) -> Finding {
    let newest = &all[0].range;
    let count: i64 = all.iter().map(|it| it.range.last_offset - it.range.first_offset + 1).sum();
    let count = Count(count, "record");
    let (kind, summary) = match newest.reason {
        GiveUpReason::Rejected => ("rejected-records", format!("Workers have rejected {count}.")),
        GiveUpReason::DeliveryLimit => (
            "delivery-limit-reached",
            format!(
                "The broker has given up on {count}, after {}.",
                deliveries(newest.delivery_count)
            ),
        ),
    };
    let by =
        newest.member.as_deref().map(|id| format!(", and went to {} last", worker(context, id)));
    let remedy = match (all[0].has_dead_letter, share.has_dead_letter_topic) {
        (true, _) => {
            "The group will not get such a record again. Read the dead letters with `clattering consume`."
        }
        (false, true) => {
            "The group has a dead-letter topic now. If it had one then, the broker's log says why it wrote no dead letter."
        }
        (false, false) => {
            "The group will not get such a record again, but it stays in its topic. To collect such \
             records, set the group's errors.deadletterqueue.topic.name."
        }
    };
    Finding {
        kind,
        summary,
        evidence: format!(
            "The group gave up {}. The latest was {} ago{}.",
            words::list(all.iter().copied().map(place)),
            words::duration(since(context, newest.at_ms)),
            by.unwrap_or_default()
        ),
        remedy: remedy.into(),
        action: None,
    }
}

fn deliveries(count: i16) -> String {
    if count == 1 { "1 delivery".into() } else { format!("{count} deliveries") }
}

fn place(GivenUp { partition, range, has_dead_letter }: &GivenUp) -> String {
    let source = records(partition, range.first_offset, range.last_offset);
    match &range.dead_letter {
        Some(it) => {
            let copy = records(&(it.topic.as_str().into(), it.partition), it.offset, it.offset);
            format!("{source} (dead letter at {copy})")
        }
        None if *has_dead_letter => {
            format!("{source} (dead letter in a topic that you may not see)")
        }
        None => format!("{source} (no dead letter)"),
    }
}
