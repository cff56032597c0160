//! What is wrong with a group, with the evidence and the remedy.

mod churn;
mod members;
mod partitions;

use std::time::Duration;

use clattering_broker::{Control, GroupReport, Vanished};
use clattering_coordinator::{MemberView, Past};
use serde::Serialize;

/// Of each kind.
const MAX_FINDINGS: usize = 10;

#[derive(Serialize)]
pub(crate) struct Finding {
    kind: &'static str,
    summary: String,
    evidence: String,
    remedy: String,
}

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    findings: Vec<Finding>,
    /// What may surprise, though nothing is wrong.
    notes: Vec<Finding>,
}

struct Patient<'a> {
    broker: &'a Control,
    id: &'a str,
    report: &'a GroupReport,
    past: Past,
    vanished: Vec<Vanished>,
    /// How long a partition may stand still.
    patience: Duration,
}

/// `report` must have its backlog dated.
pub(crate) fn examine(
    broker: &Control,
    id: &str,
    report: &GroupReport,
    patience: Duration,
) -> Diagnosis {
    let patient = Patient {
        broker,
        id,
        report,
        past: broker.past(id),
        vanished: broker.vanished(id),
        patience,
    };
    let findings = [
        members::missing_topics,
        members::unlike_subscriptions,
        churn::unsteady,
        churn::disconnected,
        members::idle,
        partitions::passed_by_retention,
        partitions::blocked_by_transaction,
        partitions::stuck,
        partitions::hot,
    ];
    let notes = [partitions::caught_up, partitions::never_committed, partitions::skewed];
    let run = |checks: &[fn(&Patient<'_>) -> Vec<Finding>]| {
        checks.iter().flat_map(|check| check(&patient).into_iter().take(MAX_FINDINGS)).collect()
    };
    Diagnosis { findings: run(&findings), notes: run(&notes) }
}

/// For a group that does not exist: why its would-be members have not joined, if that is known.
pub(crate) fn examine_absent(broker: &Control, id: &str) -> Option<Diagnosis> {
    let findings = members::unspoken_topics(broker, id, false, |_| false);
    (!findings.is_empty()).then_some(Diagnosis { findings, notes: Vec::new() })
}

impl Patient<'_> {
    /// For how long a member has had no connection.
    fn absence(&self, member: &MemberView) -> Option<Duration> {
        let gone = self.vanished.iter().find(|it| it.member_id == member.identity.member_id)?;
        Some(self.report.now - gone.at)
    }

    /// The start of a command that moves its commits. An odd id is left out, as it could not be pasted.
    fn reset_command(&self) -> String {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        let is_safe = self.id.chars().all(is_plain) && self.id.starts_with(char::is_alphanumeric);
        format!("clattering groups reset-offsets {}", if is_safe { self.id } else { "GROUP" })
    }
}
