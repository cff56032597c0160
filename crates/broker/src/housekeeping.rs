//! Retention and compaction. Each runs in the background, one partition at a time.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Compaction, Retention, StorageError};
use clattering_metadata::{CLUSTER_METADATA, TopicConfig};

use crate::node::{Node, blocking};
use crate::topics::{HostedPartition, STATE_SEGMENT_BYTES};

/// So that a backoff of 0 does not keep an idle broker busy.
const MIN_BACKOFF: Duration = Duration::from_millis(10);
/// A deleted topic's tombstone tells the next start which leftover files it may remove.
const METADATA_DELETE_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) async fn run(node: Arc<Node>) {
    let mut first_delay = Some(node.settings.log_initial_task_delay);
    let interval = || first_delay.take().unwrap_or(node.settings.log_retention_check_interval);
    let backoff = || node.settings.cleaner_backoff(&node.catalog.topics().image).max(MIN_BACKOFF);
    // Side by side, so that a long compaction does not let the disk fill.
    tokio::join!(
        repeat(&node, interval, retain),
        repeat(&node, backoff, |node| blocking(move || compact(&node)))
    );
}

async fn repeat<F: Future>(
    node: &Arc<Node>,
    mut pause: impl FnMut() -> Duration,
    work: impl Fn(Arc<Node>) -> F,
) {
    loop {
        node.clock.sleep_until(Some(node.clock.steady() + pause())).await;
        work(node.clone()).await;
    }
}

fn retention_of(config: &TopicConfig) -> Retention {
    Retention {
        max_age: config.retention_age.filter(|_| config.deletes),
        max_bytes: config.retention_bytes.filter(|_| config.deletes),
    }
}

/// In a cluster the leader moves the start for all replicas, and each frees its own space.
async fn retain(node: Arc<Node>) {
    let Some(cluster) = &node.cluster else {
        return blocking(move || apply_retention(&node, retention_of)).await;
    };
    let topics = node.catalog.topics();
    for topic in topics.all() {
        for (_, HostedPartition { log, .. }) in topic.partitions().filter(|(_, it)| it.is_led()) {
            let start = log.retained_from(node.clock.wall(), retention_of(&topic.config));
            if start > log.view().log_start {
                // After a failure, the next leader has its turn.
                let _ = cluster.trim(log, start).await;
            }
        }
    }
    blocking(move || apply_retention(&node, |_| Retention { max_age: None, max_bytes: None }))
        .await;
}

/// Every partition gets a turn, since this also forgets idle producers. Blocks.
fn apply_retention(node: &Node, retention_of: fn(&TopicConfig) -> Retention) {
    node.catalog.store.retire_journal();
    let topics = node.catalog.topics();
    for topic in topics.all().take_while(|_| !node.stopping.is_cancelled()) {
        for (index, partition) in topic.partitions() {
            let outcome =
                partition.log.apply_retention(node.clock.wall(), retention_of(&topic.config));
            report("retention", &topic.metadata.name, index, outcome);
        }
    }
}

/// Blocks.
fn compact(node: &Node) {
    let topics = node.catalog.topics();
    let memory_bytes = node.settings.cleaner_memory_bytes(&topics.image);
    let stop = || node.stopping.is_cancelled();
    let metadata = Compaction {
        delete_retention: METADATA_DELETE_RETENTION,
        min_lag: Duration::ZERO,
        max_lag: Duration::MAX,
        min_dirty_ratio: 0.5,
        segment_bytes: STATE_SEGMENT_BYTES,
        memory_bytes,
    };
    let outcome = node.catalog.metadata_log.compact(node.clock.wall(), metadata, &stop);
    report("compaction", CLUSTER_METADATA, 0, outcome);
    if !node.settings.is_cleaner_enabled(&topics.image) {
        return;
    }
    for topic in topics.all().filter(|topic| topic.config.compacted).take_while(|_| !stop()) {
        let TopicConfig { delete_retention, min_dirty_ratio, .. } = topic.config;
        let compaction = Compaction {
            delete_retention,
            min_lag: topic.config.min_compaction_lag,
            max_lag: topic.config.max_compaction_lag,
            min_dirty_ratio,
            segment_bytes: topic.roll().segment_bytes,
            memory_bytes,
        };
        for (index, partition) in topic.partitions() {
            let outcome = partition.log.compact(node.clock.wall(), compaction, &stop);
            report("compaction", &topic.metadata.name, index, outcome);
        }
    }
}

fn report(work: &str, topic: &str, index: i32, outcome: Result<(), StorageError>) {
    if let Err(cause) = outcome {
        tracing::warn!("{work} of {topic}-{index} failed, and will be tried again: {cause}");
    }
}
