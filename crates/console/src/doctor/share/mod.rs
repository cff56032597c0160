//! The checks of a share group, which has locks on records where other groups have owners and
//! commits.
//!
//! `in_flight` examines the records that workers hold, `given_up` those that no worker accepted, and
//! `progress` those that have yet to be delivered.

mod given_up;
mod in_flight;
mod progress;

use std::time::Duration;

use clattering_broker::ShareReport;
use clattering_coordinator::NamedPartition;
use clattering_protocol::Quoted;
use clattering_records::Timestamp;

use super::{Context, Diagnosis, Finding, churn, lag, pause};
use crate::words;

pub(super) fn check(context: &Context<'_>, share: &ShareReport, diagnosis: &mut Diagnosis) {
    diagnosis.find(pause::paused(context));
    diagnosis.find(churn::flapping(context));
    diagnosis.find(churn::disconnected(context));
    if !share.is_state_known {
        return diagnosis.find([unavailable()]);
    }
    in_flight::check(context, share, diagnosis);
    given_up::check(context, share, diagnosis);
    if context.report.view.members.is_empty() {
        diagnosis.find(lag::no_members(context, context.unpaused().collect()));
    } else {
        progress::check(context, share, diagnosis);
    }
}

fn unavailable() -> Finding {
    Finding {
        kind: "share-state-unavailable",
        summary: "The state of its records is not known just now.".into(),
        evidence: "A node that keeps part of that state does not answer, or is still loading it."
            .into(),
        remedy: "Run `clattering cluster nodes` to see which nodes are live, and ask again.".into(),
        action: None,
    }
}

/// Returns the time since a moment on the wall clock.
fn since(context: &Context<'_>, at_ms: i64) -> Duration {
    context.wall_time - Timestamp(at_ms)
}

/// Names the worker with a member id. A worker keeps its locks after it has dropped out of the group.
fn worker(context: &Context<'_>, id: &str) -> String {
    match context.report.view.members.iter().find(|it| it.identity.member_id.as_str() == id) {
        Some(member) => words::member(&member.identity),
        None => format!("the former member {}", Quoted(id)),
    }
}

/// Formats a range as `offset 7 of t-0`, or as `offsets 7–9 of t-0`.
fn records(partition: &NamedPartition, first: i64, last: i64) -> String {
    match first == last {
        true => format!("offset {first} of {}", words::partition(partition)),
        false => format!("offsets {first}–{last} of {}", words::partition(partition)),
    }
}
