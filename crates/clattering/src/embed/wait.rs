//! Waiting for a group to reach a state.

use std::time::{Duration, Instant};

use clattering_broker::{Backlog, Control, GroupReport};
use clattering_protocol::Count;

use super::{Broker, Error, ErrorKind};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(5);
const LAG_LOOKUP_TIME: Duration = Duration::from_millis(100);
/// A message names at most this many members or partitions.
const MAX_NAMED: usize = 10;

/// A condition for [`Broker::wait`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Until {
    group: String,
    goal: Goal,
    timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Goal {
    Members(usize),
    CaughtUp,
}

impl Until {
    /// The group has exactly `members` members, and no rebalance is under way.
    pub fn stable(group: impl Into<String>, members: usize) -> Self {
        Self { group: group.into(), goal: Goal::Members(members), timeout: DEFAULT_TIMEOUT }
    }

    /// The group has committed past every record of its topics. Transaction markers and aborted
    /// records do not count.
    pub fn caught_up(group: impl Into<String>) -> Self {
        Self { group: group.into(), goal: Goal::CaughtUp, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets how long to wait. The default is 30 s.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Says why the condition does not hold yet, or returns `None` if it holds.
    fn unmet_reason(&self, control: Option<Control>) -> Option<String> {
        let Some(control) = control else {
            return Some("the broker that coordinates it is stopped, or cannot serve it".into());
        };
        match (control.group(&self.group), self.goal) {
            (None, Goal::Members(0)) => None,
            (None, _) => Some("there is no such group".into()),
            (Some(report), Goal::Members(count)) => {
                let is_met = report.view.members.len() == count && report.is_settled();
                (!is_met).then(|| membership(&report))
            }
            (Some(mut report), Goal::CaughtUp) => {
                control.date_backlog(&mut report, Instant::now() + LAG_LOOKUP_TIME);
                Some(format!("{}; {}", membership(&report), backlog(&report)?))
            }
        }
    }

    fn timed_out(&self, unmet_reason: &str) -> Error {
        let Self { group, goal, timeout } = self;
        let goal = match goal {
            Goal::Members(count) => format!("be stable with {}", Count(*count, "member")),
            Goal::CaughtUp => "catch up".to_owned(),
        };
        let message =
            format!("waited {timeout:?} for the group {group:?} to {goal}: {unmet_reason}");
        Error::new(ErrorKind::TimedOut, message)
    }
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
        let is_open = partition.log.last_stable < partition.log.high_watermark;
        if is_open || partition.backlog != Backlog::None {
            let commit = partition.commit.map(|commit| format!("the commit {}", commit.offset.0));
            let (commit, end) =
                (commit.unwrap_or("no commit".into()), partition.log.high_watermark.0);
            let open = if is_open { " in an open transaction" } else { "" };
            behind.push(format!("{topic}-{index} has {commit} and ends at {end}{open}"));
        }
        if behind.len() == MAX_NAMED {
            break;
        }
    }
    (!behind.is_empty()).then(|| behind.join(", "))
}

impl Broker {
    /// Blocks until the condition holds. If it does not in time, the error says what was seen.
    pub fn wait(&self, until: Until) -> Result<(), Error> {
        self.runtime.run(watch(std::slice::from_ref(self), until))
    }

    /// Works like [`wait`](Self::wait), for async tests whose clients may need this thread
    /// meanwhile. It runs on any executor.
    pub async fn wait_async(&self, until: Until) -> Result<(), Error> {
        self.runtime.spawn(watch(std::slice::from_ref(self), until)).await
    }
}

/// Waits for the condition at whichever of `brokers` coordinates the group.
pub(super) fn watch(
    brokers: &[Broker],
    until: Until,
) -> impl Future<Output = Result<(), Error>> + use<> {
    let brokers = Vec::from_iter(brokers.iter().map(|broker| broker.control.subscribe()));
    async move {
        let started = Instant::now();
        loop {
            let mut running = brokers.iter().filter_map(|broker| broker.borrow().clone());
            let control = running.find(|it| it.coordinates(&until.group));
            match until.unmet_reason(control) {
                None => return Ok(()),
                Some(it) if started.elapsed() >= until.timeout => return Err(until.timed_out(&it)),
                Some(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }
}
