//! Moves the brokers' wall clock ahead.
//!
//! The monotonic clock does not move, so no member loses its session and no request times out.
//! The locks on a share group's records do time out.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clattering_records::Timestamp;

use super::{LocalError, LocalNodes, poll};
use crate::control::Control;
use crate::runtime::Clock;

pub(super) const MAX_YEARS_AHEAD: u64 = 100;
const MAX_AHEAD: Duration = Duration::from_secs(MAX_YEARS_AHEAD * 366 * 24 * 60 * 60);

impl LocalNodes {
    /// Returns how far the brokers' clock is ahead of the system's.
    pub fn clock_ahead(&self) -> Duration {
        Duration::from_millis(self.all()[0].clock_ahead_ms.load(Ordering::Relaxed))
    }

    pub fn wall_time(&self) -> Timestamp {
        Clock::system().wall() + self.clock_ahead()
    }

    /// Moves the clock, and returns once the work that has become due is done.
    pub async fn advance_clock(&self, by: Duration) -> Result<(), LocalError> {
        self.check_is_disposable()?;
        let _alone = self.changing.write().await;
        let running = self.running()?;
        let ahead = self.clock_ahead().checked_add(by).filter(|ahead| *ahead <= MAX_AHEAD);
        let ahead = ahead.ok_or(LocalError::TooFarAhead)?;
        for node in self.all() {
            node.clock_ahead_ms.store(ahead.as_millis() as u64, Ordering::Relaxed);
        }
        // Transactions go first, since an open one holds back compaction and the expiry of offsets.
        for (node, control) in running.clone() {
            node.spawn(async move {
                control.services.transactions.follow_clock();
                control.services.share_partitions.follow_clock();
            })
            .await?;
        }
        let controls = Vec::from_iter(running.iter().map(|it| it.1.clone()));
        let is_ending = |it: &Control| it.services.transactions.has_pending_markers();
        poll("transactions to end", || Ok((!controls.iter().any(is_ending)).then_some(()))).await?;
        await_replicas(&controls).await?;
        for (node, control) in running {
            node.spawn(async move {
                control.services.groups.expire_offsets_now().await;
                control.services.maintenance().clean_up_now().await;
            })
            .await?;
        }
        await_replicas(&controls).await
    }
}

/// Waits until every node's replicas start and end where the most advanced ones do now.
async fn await_replicas(nodes: &[Control]) -> Result<(), LocalError> {
    let bounds = |node: &Control| {
        node.topics().into_iter().flat_map(|topic| {
            let (id, partitions) = (topic.metadata.id, topic.partitions.into_iter().enumerate());
            partitions.filter_map(move |(index, it)| {
                let view = it.log?.view;
                Some(((id, index), (view.log_start, view.high_watermark)))
            })
        })
    };
    let mut furthest = HashMap::new();
    for (partition, (start, end)) in nodes.iter().flat_map(bounds) {
        let known = furthest.entry(partition).or_insert((start, end));
        *known = (known.0.max(start), known.1.max(end));
    }
    let has_arrived = || {
        nodes.iter().flat_map(bounds).all(|(partition, (start, end))| {
            furthest.get(&partition).is_none_or(|it| start >= it.0 && end >= it.1)
        })
    };
    poll("the replicas to catch up", || Ok(has_arrived().then_some(()))).await
}
