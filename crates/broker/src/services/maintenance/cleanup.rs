//! Retention and compaction. Each runs in the background, one partition at a time.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Compaction, Retention, StorageError};
use clattering_metadata::{CLUSTER_METADATA, TopicConfig};

use super::Maintenance;
use crate::runtime::blocking;
use crate::storage::{HostedPartition, HostedTopic, STATE_SEGMENT_BYTES};

/// This minimum keeps a backoff of 0 from making an idle broker busy.
const MIN_BACKOFF: Duration = Duration::from_millis(10);
/// A deleted topic's tombstone tells the next start which leftover files it may remove.
const METADATA_DELETE_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(super) async fn run(maintenance: Arc<Maintenance>) {
    let mut first_delay = Some(maintenance.env.settings.log_initial_task_delay);
    let interval =
        || first_delay.take().unwrap_or(maintenance.env.settings.log_retention_check_interval);
    let backoff = || {
        maintenance
            .env
            .settings
            .cleaner_backoff(&maintenance.catalog.topics().image)
            .max(MIN_BACKOFF)
    };
    // These run side by side, so that a long compaction does not let the disk fill.
    tokio::join!(
        compact_internal_topics(&maintenance),
        repeat(&maintenance, interval, retain),
        repeat(&maintenance, backoff, |maintenance| blocking(move || {
            compact(&maintenance, |topic| topic.config.max_compaction_lag)
        }))
    );
}

/// Compacts the coordinators' logs as they grow, since each start must replay them.
async fn compact_internal_topics(maintenance: &Arc<Maintenance>) {
    loop {
        maintenance.catalog.store.coordinator_segment_sealed().await;
        let maintenance = maintenance.clone();
        blocking(move || {
            let topics = maintenance.catalog.topics();
            let internal =
                topics.all().filter(|it| it.config.compacted && it.metadata.is_internal());
            internal.for_each(|it| compact_topic(&maintenance, it, it.config.max_compaction_lag));
        })
        .await;
    }
}

/// Only a newer timestamp rolls a segment by age, and clients' timestamps do not move with the
/// broker's clock. So here a segment is also due for compaction once it is older than `segment.ms`.
pub(super) async fn run_once(maintenance: Arc<Maintenance>) {
    retain(maintenance.clone()).await;
    let max_lag =
        |topic: &HostedTopic| topic.config.max_compaction_lag.min(topic.roll().segment_age);
    blocking(move || compact(&maintenance, max_lag)).await;
}

async fn repeat<F: Future>(
    maintenance: &Arc<Maintenance>,
    mut pause: impl FnMut() -> Duration,
    work: impl Fn(Arc<Maintenance>) -> F,
) {
    loop {
        maintenance.env.clock.sleep(pause()).await;
        work(maintenance.clone()).await;
    }
}

fn retention_of(config: &TopicConfig) -> Retention {
    Retention {
        max_age: config.retention_age.filter(|_| config.deletes),
        max_bytes: config.retention_bytes.filter(|_| config.deletes),
    }
}

/// In a cluster the leader moves the start for all replicas, and each frees its own space.
async fn retain(maintenance: Arc<Maintenance>) {
    let Some(cluster) = &maintenance.cluster else {
        return blocking(move || apply_retention(&maintenance, retention_of)).await;
    };
    let topics = maintenance.catalog.topics();
    for topic in topics.all() {
        for (index, HostedPartition { log, .. }) in topic.replicas().filter(|(_, it)| it.is_led()) {
            let start =
                log.retained_from(maintenance.env.clock.wall(), retention_of(&topic.config));
            if start > log.view().log_start {
                // After a failure, the next leader has its turn.
                let _ = cluster.trim(topic.shard_of(index), log, start).await;
            }
        }
    }
    blocking(move || {
        apply_retention(&maintenance, |_| Retention { max_age: None, max_bytes: None })
    })
    .await;
}

/// Every partition gets a turn, since this also forgets idle producers. This call blocks.
fn apply_retention(maintenance: &Maintenance, retention_of: fn(&TopicConfig) -> Retention) {
    maintenance.catalog.store.retire_journal();
    let topics = maintenance.catalog.topics();
    for topic in topics.all().take_while(|_| !maintenance.env.tasks.stopping.is_cancelled()) {
        for (index, partition) in topic.replicas() {
            let outcome = partition
                .log
                .apply_retention(maintenance.env.clock.wall(), retention_of(&topic.config));
            report("retention", &topic.metadata.name, index, outcome);
        }
    }
}

/// Compacts every partition that is due. This call blocks.
fn compact(maintenance: &Maintenance, max_lag: fn(&HostedTopic) -> Duration) {
    let topics = maintenance.catalog.topics();
    let memory_bytes = maintenance.env.settings.cleaner_memory_bytes(&topics.image);
    let stop = || maintenance.env.tasks.stopping.is_cancelled();
    let metadata = Compaction {
        delete_retention: METADATA_DELETE_RETENTION,
        min_lag: Duration::ZERO,
        max_lag: Duration::MAX,
        min_dirty_ratio: 0.5,
        segment_bytes: STATE_SEGMENT_BYTES,
        memory_bytes,
    };
    let outcome =
        maintenance.catalog.metadata_log.compact(maintenance.env.clock.wall(), metadata, &stop);
    report("compaction", CLUSTER_METADATA, 0, outcome);
    // Internal topics have no retention, so they would grow without bound if the cleaner left them.
    let is_enabled = maintenance.env.settings.is_cleaner_enabled(&topics.image);
    let compacted = topics.all().filter(|topic| topic.config.compacted);
    for topic in
        compacted.filter(|topic| is_enabled || topic.metadata.is_internal()).take_while(|_| !stop())
    {
        compact_topic(maintenance, topic, max_lag(topic));
    }
}

/// Compacts the topic's partitions that are due. This call blocks.
fn compact_topic(maintenance: &Maintenance, topic: &HostedTopic, max_lag: Duration) {
    let Maintenance { env, catalog, .. } = maintenance;
    let TopicConfig { delete_retention, min_dirty_ratio, .. } = topic.config;
    let compaction = Compaction {
        delete_retention,
        min_lag: topic.config.min_compaction_lag,
        max_lag,
        min_dirty_ratio,
        segment_bytes: topic.roll().segment_bytes,
        memory_bytes: env.settings.cleaner_memory_bytes(&catalog.topics().image),
    };
    let stop = || env.tasks.stopping.is_cancelled();
    for (index, partition) in topic.replicas() {
        let outcome = partition.log.compact(env.clock.wall(), compaction, &stop);
        report("compaction", &topic.metadata.name, index, outcome);
    }
}

fn report(work: &str, topic: &str, index: i32, outcome: Result<(), StorageError>) {
    if let Err(cause) = outcome {
        tracing::warn!("{work} of {topic}-{index} failed, and will be tried again: {cause}");
    }
}
