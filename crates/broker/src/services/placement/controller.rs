//! The controller's loop: it balances the cluster, replaces lost nodes, and starts the moves that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clattering_metadata::{Image, SHARE_GROUP_STATE, placement};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use super::Placement;
use super::moves::{Batch, Route};
use crate::storage::Topics;

/// So many batches of partitions move at a time. A node's throttle is shared by all that it receives.
const MAX_BATCHES: usize = 4;
/// The partitions of a batch are frozen together, so their last records must be copied quickly.
const BATCH_PARTITIONS: usize = 64;

impl Placement {
    pub(super) async fn control(self: Arc<Self>) {
        let mut applied = self.catalog.applied.subscribe();
        let leads = || self.catalog.topics().leaders.of_metadata().leader == Some(self.env.id.0);
        while applied.wait_for(|_| leads()).await.is_ok() {
            tokio::select! {
                biased;
                _ = applied.wait_for(|_| !leads()) => {}
                () = self.plan() => {}
                () = self.run_moves() => {}
            }
        }
    }

    /// Decides which shards and partitions must move. This never returns.
    async fn plan(&self) {
        let (mut applied, lease) =
            (self.catalog.applied.subscribe(), self.env.settings.cluster_lease);
        // A new controller starts these clocks anew, so a repair can come late but never early.
        let mut away_since = BTreeMap::new();
        loop {
            applied.mark_unchanged();
            let topics = self.catalog.topics();
            let holders = topics.image.shards().flat_map(|(_, shard)| shard.nodes());
            let away = BTreeSet::from_iter(
                holders.filter(|it| !topics.leaders.of_metadata().in_sync.contains(it)),
            );
            away_since.retain(|node, _| away.contains(node));
            let delay = self.env.settings.repair_delay(&topics.image);
            let is_lost = |node: &i32| {
                away_since.entry(*node).or_insert_with(Instant::now).elapsed() >= delay
            };
            let lost = BTreeSet::from_iter(away.iter().copied().filter(is_lost));
            let decide = |image: &Image| {
                [self.metadata.first_placement(image), placement::balance(image, &lost)].concat()
            };
            if !decide(&topics.image).is_empty() {
                if !lost.is_empty() {
                    tracing::warn!(
                        "the nodes {lost:?} have been away for {delay:?}, so other nodes take their replicas"
                    );
                }
                if self.metadata.change_in_background(decide).await.is_err() {
                    sleep(lease / 4).await;
                }
                continue;
            }
            // A new shard needs a partition for its share state.
            let lacks_share_state = topics.image.has_placement()
                && topics.named(SHARE_GROUP_STATE).is_some()
                && self.metadata.ensure_share_state_topic().await.is_err();
            if away.len() > lost.len() || lacks_share_state {
                let _ = timeout(lease, applied.changed()).await;
            } else {
                let _ = applied.changed().await;
            }
        }
    }

    /// Moves the partitions that the metadata marks as moving. This never returns.
    async fn run_moves(&self) {
        let mut applied = self.catalog.applied.subscribe();
        let (mut running, mut routes) = (FuturesUnordered::new(), BTreeSet::new());
        // The routes take turns, so that those that keep failing cannot hold up the others.
        let mut last_tried = BTreeMap::new();
        loop {
            applied.mark_unchanged();
            let mut due = due_batches(&self.catalog.topics());
            if due.is_empty() {
                last_tried.clear();
            }
            due.sort_by_key(|it| (last_tried.get(&it.route).copied(), !it.is_requested));
            for batch in due {
                if (routes.len() < MAX_BATCHES || batch.is_frozen) && routes.insert(batch.route) {
                    last_tried.insert(batch.route, Instant::now());
                    running.push(self.run_batch(batch));
                }
            }
            tokio::select! {
                biased;
                Some(route) = running.next() => routes.retain(|it| *it != route),
                _ = applied.changed() => {}
            }
        }
    }
}

/// Returns one batch for each pair of shards between which partitions can move now. Partitions that are
/// frozen are always due, because they serve nobody.
fn due_batches(topics: &Topics) -> Vec<Batch> {
    let mut batches = BTreeMap::<Route, Batch>::new();
    let all = topics.image.topics().take_while(|_| topics.image.moving_count() > 0);
    for topic in all {
        for (index, partition) in topic.placement.iter() {
            let Some(moving) = partition.moving else { continue };
            let route = Route { from: partition.shard, to: moving.to };
            let batch = batches.entry(route).or_insert_with(|| Batch::new(route));
            batch.is_requested |= moving.is_requested;
            batch.is_frozen |= moving.freeze.is_some();
            if batch.partitions.len() < BATCH_PARTITIONS || moving.freeze.is_some() {
                batch.partitions.push((topic.id, index));
            }
        }
    }
    batches.into_values().filter(|it| it.is_frozen || it.route.ends(topics).is_some()).collect()
}
