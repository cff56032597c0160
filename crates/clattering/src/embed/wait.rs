//! Waiting for a group to reach a state.

use std::time::Duration;

use clattering_broker::{Goal, LocalNodes};

use super::{Broker, Error, ErrorKind};

/// A condition for [`Broker::wait`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Until {
    group: String,
    goal: Goal,
    timeout: Duration,
}

impl Until {
    /// The group has exactly `members` members, and no rebalance is under way. A share group must
    /// also have fetched from each of its partitions, so it gets every record that is written later.
    pub fn stable(group: impl Into<String>, members: usize) -> Self {
        Self { group: group.into(), goal: Goal::Stable(members), timeout: Goal::DEFAULT_TIMEOUT }
    }

    /// The group has committed past every record of its topics. Transaction markers and aborted
    /// records do not count. The condition never holds before the group's first commit. A share group
    /// must have started in each of its partitions, and have finished every record.
    pub fn caught_up(group: impl Into<String>) -> Self {
        Self { group: group.into(), goal: Goal::CaughtUp, timeout: Goal::DEFAULT_TIMEOUT }
    }

    /// Sets how long to wait. The default is 30 s.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl Broker {
    /// Blocks until the condition holds. If it does not in time, the error says what was seen.
    pub fn wait(&self, until: Until) -> Result<(), Error> {
        self.runtime.run(watch(self.nodes.clone(), until))
    }

    /// Works like [`wait`](Self::wait), for async tests whose clients may need this thread
    /// meanwhile. It runs on any executor.
    pub async fn wait_async(&self, until: Until) -> Result<(), Error> {
        self.runtime.spawn(watch(self.nodes.clone(), until)).await
    }
}

/// Waits for the condition at whichever of `nodes` coordinates the group.
pub(super) async fn watch(nodes: LocalNodes, until: Until) -> Result<(), Error> {
    let Until { group, goal, timeout } = until;
    let unmet_reason = || async {
        let mut running = nodes.running().unwrap_or_default().into_iter();
        let Some((node, control)) = running.find(|it| it.1.coordinates(&group)) else {
            return Some(Goal::NO_COORDINATOR.into());
        };
        let group = group.clone();
        let reason = node.spawn(async move { control.unmet_reason(&group, goal).await });
        reason.await.unwrap_or_else(|cause| Some(cause.to_string()))
    };
    let outcome = goal.wait(&group, timeout, unmet_reason).await;
    outcome.map_err(|timed_out| Error::new(ErrorKind::TimedOut, timed_out))
}
