//! The doctor says what is wrong with a group, with the evidence and the remedy.

mod churn;
mod members;
mod partitions;

use std::time::Duration;

use clattering_broker::{Control, DisconnectedMember, GroupReport};
use clattering_coordinator::{GroupHistory, MemberView, NamedPartition};
use serde::Serialize;

use crate::error::HttpError;

/// The doctor reports at most this many findings of each kind.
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
    /// Notes explain what may surprise a user, although nothing is wrong.
    notes: Vec<Finding>,
}

/// The id, the age and the timeout of a transaction.
pub(crate) type OpenTransaction = (String, Duration, Duration);
/// Finds the oldest open transaction of a partition, whichever node coordinates it.
type FindTransaction = fn(&Control, &NamedPartition) -> Result<Option<OpenTransaction>, HttpError>;

/// Everything that the checks know about one group.
struct Context<'a> {
    broker: &'a Control,
    id: &'a str,
    report: &'a GroupReport,
    past: GroupHistory,
    vanished: Vec<DisconnectedMember>,
    /// A partition counts as stuck once it has made no progress for this long.
    max_stall: Duration,
    oldest_transaction: FindTransaction,
}

/// Runs every check on a group. The backlog in `report` must have its timestamps already.
pub(crate) fn examine(
    broker: &Control,
    id: &str,
    report: &GroupReport,
    max_stall: Duration,
    oldest_transaction: FindTransaction,
) -> Diagnosis {
    let context = Context {
        broker,
        id,
        report,
        past: broker.group_history(id),
        vanished: broker.disconnected_members(id),
        max_stall,
        oldest_transaction,
    };
    let findings = [
        members::missing_topics,
        members::differing_subscriptions,
        churn::flapping,
        churn::disconnected,
        members::idle,
        partitions::passed_by_retention,
        partitions::blocked_by_transaction,
        partitions::stuck,
        partitions::hot,
    ];
    let notes = [partitions::caught_up, partitions::never_committed, partitions::skewed];
    let run = |checks: &[fn(&Context<'_>) -> Vec<Finding>]| {
        checks.iter().flat_map(|check| check(&context).into_iter().take(MAX_FINDINGS)).collect()
    };
    Diagnosis { findings: run(&findings), notes: run(&notes) }
}

/// Explains why no member has joined a group that does not exist, if the reason is known.
pub(crate) fn examine_absent(broker: &Control, id: &str) -> Option<Diagnosis> {
    let findings = members::inferred_missing_topics(broker, id, false, |_| false);
    (!findings.is_empty()).then_some(Diagnosis { findings, notes: Vec::new() })
}

impl Context<'_> {
    /// Returns how long a member has been without a connection.
    fn disconnected_for(&self, member: &MemberView) -> Option<Duration> {
        let gone = self.vanished.iter().find(|it| it.member_id == member.identity.member_id)?;
        Some(self.report.now - gone.at)
    }

    /// Returns the start of a command that resets the group's offsets. An id with unusual
    /// characters is left out, because it could not be pasted into a shell safely.
    fn reset_command(&self) -> String {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        let is_safe = self.id.chars().all(is_plain) && self.id.starts_with(char::is_alphanumeric);
        format!("clattering groups reset-offsets {}", if is_safe { self.id } else { "GROUP" })
    }
}
