//! The slow search for damage, which reads every partition in turn.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, ReadError};
use clattering_metadata::CLUSTER_METADATA;
use clattering_records::Offset;

use crate::node::{Node, blocking};

/// A step reads about 1 MiB.
const PAUSE_PER_STEP: Duration = Duration::from_millis(100);
/// So that a broker that is restarted every day is scanned too.
const LONGEST_FIRST_DELAY: Duration = Duration::from_secs(60 * 60);

pub(crate) async fn run(node: Arc<Node>) {
    let mut delay = node.settings.log_scan_interval.min(LONGEST_FIRST_DELAY);
    loop {
        pause(&node, delay).await;
        scan(&node, CLUSTER_METADATA, 0, &node.catalog.metadata_log).await;
        let topics = node.catalog.topics();
        for topic in topics.all() {
            for (index, partition) in topic.partitions() {
                scan(&node, &topic.metadata.name, index, &partition.log).await;
            }
        }
        delay = node.settings.log_scan_interval;
    }
}

async fn scan(node: &Node, topic: &str, index: i32, log: &Arc<Partition>) {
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
        pause(node, PAUSE_PER_STEP).await;
    }
    log.forget_damage();
}

async fn pause(node: &Node, length: Duration) {
    node.clock.sleep_until(Some(node.clock.steady() + length)).await;
}
