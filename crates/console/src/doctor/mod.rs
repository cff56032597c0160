//! The doctor says what is wrong with a group, with the evidence and the remedy.
//!
//! | Module | Its findings |
//! |---|---|
//! | `pause` | The group is paused |
//! | `rebalance` | An open rebalance waits for a member |
//! | `members`, `churn` | Members are misconfigured, idle, gone or coming and going |
//! | `stuck` | A commit stands still |
//! | `lag` | The group reads too slowly, or nobody reads |
//! | `throttled` | A quota slows a member down |
//! | `partitions` | Retention, an open transaction, skewed keys or silent nodes are in the way |
//! | `share` | A share group's records come back, hold up others, or are given up |
//!
//! `context` has what the checks know, `trend` estimates rates and times, and `commands` writes the
//! commands that a remedy suggests.

mod churn;
mod commands;
mod context;
mod lag;
mod members;
mod partitions;
mod pause;
mod rebalance;
mod share;
mod stuck;
#[cfg(test)]
mod tests;
mod throttled;
mod trend;

use std::time::Duration;

use clattering_broker::{Control, GroupReport, ThrottledFetcher};
use clattering_coordinator::NamedPartition;
use serde::Serialize;

use self::context::Context;
pub(crate) use self::rebalance::waits;
use crate::error::HttpError;

/// The doctor reports at most this many findings of each kind.
const MAX_FINDINGS: usize = 10;

#[derive(Serialize)]
pub(crate) struct Finding {
    kind: &'static str,
    summary: String,
    evidence: String,
    remedy: String,
    action: Option<Action>,
}

/// This is a remedy in a form that a program can carry out.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Action {
    Skip { topic: String, partition: i32, offset: i64 },
    Resume,
}

#[derive(Default, Serialize)]
pub(crate) struct Diagnosis {
    findings: Vec<Finding>,
    /// Notes explain what may surprise a user, although nothing is wrong.
    notes: Vec<Finding>,
}

/// The id, the age and the timeout of a transaction.
pub(crate) type OpenTransaction = (String, Duration, Duration);
/// Finds the oldest open transaction of a partition, whichever node coordinates it.
type FindTransaction = fn(&Control, &NamedPartition) -> Result<Option<OpenTransaction>, HttpError>;

/// Runs every check on a group. The backlog in `report` must have its timestamps already.
pub(crate) fn examine(
    broker: &Control,
    id: &str,
    report: &GroupReport,
    max_stall: Duration,
    oldest_transaction: FindTransaction,
    throttled: &[ThrottledFetcher],
) -> Diagnosis {
    let context = Context::gather(broker, id, report, max_stall);
    let mut diagnosis = Diagnosis::default();
    diagnosis.find(members::missing_topics(&context, broker));
    diagnosis.find(throttled::lagging(report, throttled));
    diagnosis.check(&context);
    if report.share.as_ref().is_none_or(|it| it.settings.read_committed) {
        diagnosis.find(partitions::blocked_by_transaction(&context, broker, oldest_transaction));
    }
    diagnosis
}

/// Explains why no member has joined a group that does not exist, if the reason is known.
pub(crate) fn examine_absent(broker: &Control, id: &str) -> Option<Diagnosis> {
    let findings = members::inferred_missing_topics(broker, id, false, |_| false);
    (!findings.is_empty()).then_some(Diagnosis { findings, notes: Vec::new() })
}

impl Diagnosis {
    /// Runs the checks that need nothing but the context.
    fn check(&mut self, context: &Context<'_>) {
        self.find(partitions::unavailable(context));
        if let Some(share) = &context.report.share {
            return share::check(context, share, self);
        }
        self.find(pause::paused(context));
        rebalance::check(context, self);
        self.find(members::differing_subscriptions(context));
        self.find(churn::flapping(context));
        self.find(churn::disconnected(context));
        self.find(members::idle(context));
        self.find(partitions::passed_by_retention(context));
        let stuck = stuck::check(context, self);
        lag::check(context, &stuck, self);
        self.find(partitions::hot(context));
        self.notes.extend(partitions::caught_up(context));
        self.notes.extend(partitions::skewed(context).into_iter().take(MAX_FINDINGS));
    }

    fn find(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().take(MAX_FINDINGS));
    }
}
