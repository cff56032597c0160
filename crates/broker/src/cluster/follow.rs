//! Keeps the catalog and the coordinators in step with the metadata log and the roster.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::ShardLeaders;
use crate::LoadError;
use crate::catalog::concerns_groups;
use crate::node::{Node, blocking};

const RETRY: Duration = Duration::from_secs(1);

pub(super) async fn run(node: Arc<Node>, mut roster: watch::Receiver<Arc<ShardLeaders>>) {
    let written = Arc::<Notify>::default();
    let _watch = node.catalog.metadata_log.watch(&written);
    let mut copies = 0;
    loop {
        let (follower, latest) = (node.clone(), roster.borrow_and_update().clone());
        let turn = node.catalog.log.clone().lock_owned().await;
        match blocking(move || (step(&follower, latest, copies), turn).0).await {
            Ok(followed) => copies = followed,
            Err(cause) => {
                tracing::error!("cannot follow the metadata log: {cause}");
                tokio::time::sleep(RETRY).await;
                continue;
            }
        }
        tokio::select! {
            () = written.notified() => {}
            Ok(()) = roster.changed() => {}
        }
    }
}

/// Removes the files of deleted topics. Every shard's writes wait for the metadata to take effect, so
/// [`run`] must not wait for this.
pub(super) async fn remove_deleted_files(node: Arc<Node>) {
    let mut in_effect = node.catalog.in_effect.subscribe();
    while in_effect.changed().await.is_ok() {
        let store = node.catalog.store.clone();
        if let Err(cause) = blocking(move || store.remove_deleted_files()).await {
            tracing::warn!("a deleted topic's files stay until the next start: {cause}");
        }
    }
}

/// `copies` counts the times that catching up has replaced the log, as far as that has been
/// followed. Returns the new count. Blocks.
fn step(node: &Arc<Node>, roster: Arc<ShardLeaders>, copies: u32) -> Result<u32, LoadError> {
    let catalog = &node.catalog;
    let before = catalog.topics();
    let (end, found) = (catalog.metadata_log.view().high_watermark, catalog.metadata_log.copies());
    let mut is_news_to_groups = found != copies;
    if found != copies {
        catalog.reload(&node.settings)?;
    } else if end > before.metadata_end {
        let (changes, end) = catalog.changes_from(before.metadata_end)?;
        if catalog.metadata_log.copies() != copies {
            return step(node, roster, copies);
        }
        is_news_to_groups = changes.iter().any(concerns_groups);
        catalog.publish(changes, end, &node.settings);
    }
    if roster != before.roster {
        catalog.publish_roster(roster);
    }
    node.follow_topics(is_news_to_groups);
    catalog.in_effect.send_replace(catalog.topics().metadata_end);
    Ok(found)
}
