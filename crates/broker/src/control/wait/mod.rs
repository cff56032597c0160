//! Waiting for a group to reach a state, and saying why it has not.

mod share_group;

use std::time::{Duration, Instant};

use clattering_protocol::{Count, Quoted};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{Backlog, Control, GroupReport};
use crate::services::peers::Source;

const PAUSE: Duration = Duration::from_millis(5);
const LAG_LOOKUP_TIME: Duration = Duration::from_millis(100);
/// One check waits this long for the leaders to say where their partitions end.
const LEADER_LOOKUP_TIME: Duration = Duration::from_secs(1);
/// A message names at most this many members or partitions.
const MAX_NAMED: usize = 10;

/// A state of a group.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// The group has exactly this many members, and no rebalance is under way. A share group also
    /// has a start offset in each of its partitions.
    Stable(usize),
    /// The group has a commit, and has committed past every record of its topics. A share group has
    /// started, and has finished every record.
    CaughtUp,
}

#[derive(Debug, thiserror::Error)]
#[error("waited {timeout:?} for the group {} to {}: {reason}", Quoted(group), goal.describe())]
pub struct WaitTimedOut {
    group: String,
    goal: Goal,
    timeout: Duration,
    reason: String,
}

impl Goal {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// Says why a goal does not hold while no broker can answer for the group.
    pub const NO_COORDINATOR: &str =
        "the broker that coordinates it is stopped, or cannot serve it";

    /// Says why nothing is known of a share group's records.
    pub const NO_SHARE_STATE: &str =
        "a broker that keeps the state of its records does not answer, or is loading it";

    /// Calls `unmet_reason` until it returns `None`, or until the time is up.
    pub async fn wait<F: Future<Output = Option<String>>>(
        self,
        group: &str,
        timeout: Duration,
        mut unmet_reason: impl FnMut() -> F,
    ) -> Result<(), WaitTimedOut> {
        let started = Instant::now();
        while let Some(reason) = unmet_reason().await {
            if started.elapsed() >= timeout {
                return Err(WaitTimedOut { group: group.to_owned(), goal: self, timeout, reason });
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }

    fn describe(self) -> String {
        match self {
            Self::Stable(count) => format!("be stable with {}", Count(count, "member")),
            Self::CaughtUp => "catch up".to_owned(),
        }
    }
}

impl Control {
    /// Says why a group that this node coordinates has not reached the goal, or returns `None` if
    /// it has.
    pub async fn unmet_reason(&self, group: &str, goal: Goal) -> Option<String> {
        let reason = self.unmet_reason_by(Source::AnyReplica, group, goal).await;
        if reason.is_some()
            || !matches!(goal, Goal::CaughtUp)
            || self.services.peers.cluster.is_none()
        {
            return reason;
        }
        // This node's replicas may lack records that their leaders have acknowledged.
        let partitions = self.group(group).map(|it| it.partitions).unwrap_or_default();
        for (topic, index) in partitions.into_keys() {
            let caught_up = timeout(LEADER_LOOKUP_TIME, self.catch_up(&topic, index)).await;
            if !matches!(caught_up, Ok(Ok(()))) {
                return Some(silent_leader(&topic, index));
            }
        }
        self.unmet_reason_by(Source::Leader, group, goal).await
    }

    /// Judges by this node's replicas, and by `source` for the other partitions.
    async fn unmet_reason_by(&self, source: Source, group: &str, goal: Goal) -> Option<String> {
        let mut report = self.group(group);
        if let Some(report) = &mut report {
            self.read_share_state(group, report).await;
            if matches!(goal, Goal::CaughtUp) {
                let logs = self.read_group_logs(source, report.partitions.iter_mut().collect());
                if timeout(LEADER_LOOKUP_TIME, logs).await.is_err() {
                    return Some("the leader of one of its partitions does not answer".into());
                }
            }
            if let Some(share) = &report.share {
                return self.unmet_share_reason(report, share, goal).await;
            }
        }
        match (report, goal) {
            // The coordinator may have moved away since the caller chose this node.
            (None, _) if !self.knows_absent(group) => Some(Goal::NO_COORDINATOR.into()),
            (None, Goal::Stable(0)) => None,
            (None, _) => Some("there is no such group".into()),
            (Some(report), Goal::Stable(count)) => {
                let is_met = report.view.members.len() == count && report.is_settled();
                (!is_met).then(|| membership(&report))
            }
            (Some(mut report), Goal::CaughtUp) => {
                let partitions = report.partitions.iter_mut().collect();
                self.date_backlog(partitions, Instant::now() + LAG_LOOKUP_TIME).await;
                Some(format!("{}; {}", membership(&report), backlog(&report)?))
            }
        }
    }
}

fn silent_leader(topic: &str, index: i32) -> String {
    format!("the leader of {topic}-{index} does not answer")
}

fn membership(report: &GroupReport) -> String {
    let view = &report.view;
    let members = view.members.iter().take(MAX_NAMED).map(|member| {
        format!(", {} with {}", member.identity, Count(member.partitions.len(), "partition"))
    });
    let count = Count(view.members.len(), "member");
    format!("it is {} with {count}{}", view.state, String::from_iter(members))
}

fn backlog(report: &GroupReport) -> Option<String> {
    if report.partitions.is_empty() {
        return Some("it has no commit, and subscribes to no topic that exists".into());
    }
    let mut behind = Vec::new();
    for ((topic, index), partition) in &report.partitions {
        let Some(log) = partition.log else { return Some(silent_leader(topic, *index)) };
        let is_open = log.last_stable < log.high_watermark;
        if is_open || partition.backlog != Backlog::None {
            let commit = partition.commit.map(|commit| format!("the commit {}", commit.offset.0));
            let (commit, end) = (commit.unwrap_or("no commit".into()), log.high_watermark.0);
            let open = if is_open { " in an open transaction" } else { "" };
            behind.push(format!("{topic}-{index} has {commit} and ends at {end}{open}"));
        }
        if behind.len() == MAX_NAMED {
            break;
        }
    }
    // Without this, a test could pass while its topics are empty, before anything has been consumed.
    if behind.is_empty() && report.partitions.values().all(|it| it.commit.is_none()) {
        return Some("it has not committed any offset yet".into());
    }
    (!behind.is_empty()).then(|| behind.join(", "))
}
