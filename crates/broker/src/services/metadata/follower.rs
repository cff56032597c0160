//! Keeps the catalog and the coordinators in step with the metadata log and the shards' leaders.

use std::sync::Arc;
use std::time::Duration;

use clattering_replication::HeldShards;
use tokio::sync::{Notify, watch};

use super::{MetadataWriter, concerns_groups};
use crate::runtime::blocking;
use crate::storage::state_log::LoadError;

const RETRY: Duration = Duration::from_secs(1);

impl MetadataWriter {
    pub(super) async fn follow_metadata_log(
        self: Arc<Self>,
        mut leaders: watch::Receiver<Arc<HeldShards>>,
    ) {
        let written = Arc::<Notify>::default();
        let _watch = self.catalog.metadata_log.watch(&written);
        let mut copies = 0;
        loop {
            leaders.mark_unchanged();
            let follower = self.clone();
            let guard = self.catalog.log.clone().lock_owned().await;
            match blocking(move || (follower.apply_new_records(copies), guard).0).await {
                Ok(followed) => copies = followed,
                Err(cause) => {
                    tracing::error!("cannot follow the metadata log: {cause}");
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            }
            tokio::select! {
                () = written.notified() => {}
                Ok(()) = leaders.changed() => {}
            }
        }
    }

    /// Removes the files of deleted topics and moved partitions. Every shard's writes wait for the metadata to be applied,
    /// so the task that applies it must not wait for this.
    pub(super) async fn remove_deleted_files(self: Arc<Self>) {
        let mut applied = self.catalog.applied.subscribe();
        while applied.changed().await.is_ok() {
            let store = self.catalog.store.clone();
            if let Err(cause) = blocking(move || store.remove_deleted_files()).await {
                tracing::warn!("a deleted topic's files stay until the next start: {cause}");
            }
        }
    }

    /// Applies the new records and leaders. Catching up can replace the log, and `copies` counts the
    /// replacements that have been applied. Returns the new count. This call blocks.
    fn apply_new_records(&self, copies: u16) -> Result<u16, LoadError> {
        let catalog = &self.catalog;
        let before = catalog.topics();
        let (end, found) =
            (catalog.metadata_log.view().high_watermark, catalog.metadata_log.copies());
        let mut affects_groups = found != copies;
        if found != copies {
            catalog.reload(&self.env.settings)?;
        } else if end > before.metadata_end {
            let (changes, end) = catalog.changes_from(before.metadata_end)?;
            if catalog.metadata_log.copies() != copies {
                return self.apply_new_records(copies);
            }
            affects_groups = changes.iter().any(concerns_groups);
            catalog.publish(changes, end, &self.env.settings);
        }
        catalog.publish_leaders(&self.env.settings);
        self.update_coordinators(affects_groups);
        catalog.applied.send_replace(catalog.topics().metadata_end);
        Ok(found)
    }
}
