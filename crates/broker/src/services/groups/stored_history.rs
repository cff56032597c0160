//! Writes the history of groups to `__consumer_offsets`.
//!
//! The records go into batches of their own, a moment after the change, and no reply waits for them.
//! Only the tombstones of a deleted group are different: they are in the batch that deletes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Groups;
use crate::services::coordinator_driver::WriteStatus;

/// All changes within this time share one write. The rest of a second is left for its sync.
const WRITE_DELAY: Duration = Duration::from_millis(500);
/// A stop waits this long for the history to be replicated, which takes a majority.
const STOP_WAIT: Duration = Duration::from_secs(1);

impl Groups {
    /// Writes the history whenever it has changed, and sleeps otherwise.
    pub(crate) async fn store_history(self: Arc<Self>) {
        self.peers.wait_for_feature_level().await;
        loop {
            self.coordinators.driver.shared.history_changed.notified().await;
            sleep(WRITE_DELAY).await;
            self.write_history();
        }
    }

    /// Writes the history at once, and waits until it is durable.
    pub(crate) async fn flush_history(&self) {
        let writes = self.write_history();
        if timeout(STOP_WAIT, join_all(writes.iter().map(WriteStatus::succeeds))).await.is_err() {
            tracing::warn!("the newest history of groups may be lost, as its write is slow");
        }
    }

    /// Has each coordinator write the changes of its groups, and returns every write of history that
    /// is not known to be durable.
    pub(super) fn write_history(&self) -> Vec<WriteStatus> {
        if self.peers.check_feature_level().is_err() {
            return Vec::new();
        }
        let (unsaved, mut by_coordinator) = (self.history().unsaved_groups(), BTreeMap::new());
        for id in unsaved {
            if let Some(coordinator) = self.coordinators.of(&id) {
                by_coordinator.entry(coordinator.index).or_insert_with(Vec::new).push(id);
            }
        }
        let writes = self.coordinators.all().into_iter().map(|coordinator| {
            let groups = by_coordinator.remove(&coordinator.index).unwrap_or_default();
            coordinator.append_unawaited(|machine| machine.take_history_records(&groups))
        });
        writes.collect()
    }
}
