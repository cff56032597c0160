//! Gives out producer ids, from blocks that it claims in the metadata log.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Change;
use clattering_protocol::ErrorCode;
use clattering_records::ProducerId;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::metadata::MetadataWriter;

const IDS_PER_BLOCK: i64 = 1000;
/// A request waits this long for another's claim, so that requests do not pile up while a cluster has
/// no majority.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// Kafka gives this error while it has no block of ids. Clients try again.
const NO_BLOCK: ErrorCode = ErrorCode::CoordinatorLoadInProgress;

pub(crate) struct ProducerIds {
    metadata: Arc<MetadataWriter>,
    /// These ids have been claimed, and not yet given out.
    unused: Mutex<Range<i64>>,
}

impl ProducerIds {
    pub(super) fn new(metadata: &Arc<MetadataWriter>) -> Self {
        Self { metadata: metadata.clone(), unused: Mutex::default() }
    }

    /// Returns an id that no producer has had, in this run or any other.
    pub(crate) async fn next(&self) -> Result<ProducerId, ErrorCode> {
        let mut unused = timeout(CLAIM_TIMEOUT, self.unused.lock()).await.map_err(|_| NO_BLOCK)?;
        if unused.is_empty() {
            let (stored, block) = self
                .metadata
                .change(|image| {
                    let first = image.next_producer_id().0;
                    let next = first + IDS_PER_BLOCK;
                    (vec![Change::ProducerIds { next: ProducerId(next) }], first..next)
                })
                .await;
            stored.map_err(|_| NO_BLOCK)?;
            *unused = block;
        }
        unused.start += 1;
        Ok(ProducerId(unused.start - 1))
    }
}
