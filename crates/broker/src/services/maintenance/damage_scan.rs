//! The slow search for damage, which reads every partition in turn.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, ReadError};
use clattering_metadata::CLUSTER_METADATA;
use clattering_records::Offset;

use super::Maintenance;
use crate::runtime::blocking;

/// A step reads about 1 MiB.
const PAUSE_PER_STEP: Duration = Duration::from_millis(100);
/// The first scan starts within this time, so that a broker that is restarted every day is scanned too.
const LONGEST_FIRST_DELAY: Duration = Duration::from_secs(60 * 60);

pub(super) async fn run(maintenance: Arc<Maintenance>) {
    let mut delay = maintenance.env.settings.log_scan_interval.min(LONGEST_FIRST_DELAY);
    loop {
        maintenance.env.clock.sleep(delay).await;
        scan(&maintenance, CLUSTER_METADATA, 0, &maintenance.catalog.metadata_log).await;
        let topics = maintenance.catalog.topics();
        for topic in topics.all() {
            for (index, partition) in topic.replicas() {
                scan(&maintenance, &topic.metadata.name, index, &partition.log).await;
            }
        }
        delay = maintenance.env.settings.log_scan_interval;
    }
}

async fn scan(maintenance: &Maintenance, topic: &str, index: i32, log: &Arc<Partition>) {
    // A partition may be written faster than it is scanned.
    let (end, mut from) = (log.view().high_watermark, Offset(0));
    while from < end {
        let partition = log.clone();
        match blocking(move || partition.scan_from(from)).await {
            Ok(next) => from = next.unwrap_or(end),
            Err(ReadError::Storage(cause)) => {
                return tracing::error!("the scan of {topic}-{index} failed: {cause}");
            }
            Err(_) => return,
        }
        maintenance.env.clock.sleep(PAUSE_PER_STEP).await;
    }
    log.forget_damage();
}
