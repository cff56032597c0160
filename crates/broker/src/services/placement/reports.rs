//! Writes the state of the shards that this node leads to the metadata, for the nodes that do not hold them.

use std::sync::Arc;

use clattering_metadata::{Change, Image, Shard};
use clattering_replication::{HeldShards, METADATA_SHARD};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Placement;

impl Placement {
    pub(super) async fn report(self: Arc<Self>, held: watch::Receiver<Arc<HeldShards>>) {
        // This also fires at each change of the held shards.
        let mut applied = self.catalog.applied.subscribe();
        let decide = |image: &Image| reports(self.env.id.0, &held.borrow().clone(), image);
        loop {
            applied.mark_unchanged();
            if decide(&self.catalog.topics().image).is_empty() {
                let _ = applied.changed().await;
            } else if self.metadata.change_in_background(decide).await.is_err() {
                sleep(self.env.settings.cluster_lease / 4).await;
            }
        }
    }
}

fn reports(own: i32, held: &HeldShards, image: &Image) -> Vec<Change> {
    let mut changes = Vec::new();
    for (&number, shard) in held.iter().filter(|_| image.has_placement()) {
        let reported = image.shard_state(number);
        let Some(state) = shard.leadership.to_state().filter(|it| it.leader == own) else {
            continue;
        };
        if reported.is_some_and(|it| it.epoch > state.epoch) {
            continue;
        }
        if let Some(record) = image.shard(number)
            && !record.leaving.is_empty()
            && shard.reached_version == Some(record.version)
        {
            // A copy on a live node is kept for as long as one of the new replicas is not in sync.
            let live = &held[&METADATA_SHARD].leadership.in_sync;
            if record.nodes().all(|it| state.in_sync.contains(&it))
                || record.leaving.iter().all(|it| !live.contains(&it.node))
            {
                let shard = Shard { leaving: Vec::new(), ..record.clone() };
                changes.push(Change::Shard { number, shard });
            }
        }
        if reported != Some(&state) {
            changes.push(Change::ShardState { number, state });
        }
    }
    changes
}
