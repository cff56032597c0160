//! Gives out producer ids, from blocks that it claims in the metadata log.
//!
//! Imported batches keep the ids that another cluster gave out. So the ids are divided into ranges
//! of 2^32, and an import moves the counter to the start of a range above all of its ids. Every node
//! sees that in the metadata, and drops what is left of a block from an earlier range.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Change, Image};
use clattering_protocol::ErrorCode;
use clattering_records::ProducerId;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::metadata::MetadataWriter;
use crate::storage::Catalog;

const IDS_PER_BLOCK: i64 = 1000;
const IDS_PER_RANGE: i64 = 1 << 32;
/// A request waits this long for another's claim, so that requests do not pile up while a cluster has
/// no majority.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// Kafka gives this error while it has no block of ids. Clients try again.
const NO_BLOCK: ErrorCode = ErrorCode::CoordinatorLoadInProgress;

pub(crate) struct ProducerIds {
    metadata: Arc<MetadataWriter>,
    catalog: Arc<Catalog>,
    /// These ids have been claimed, and not yet given out.
    unused: Mutex<Range<i64>>,
}

impl ProducerIds {
    pub(super) fn new(metadata: &Arc<MetadataWriter>, catalog: &Arc<Catalog>) -> Self {
        Self { metadata: metadata.clone(), catalog: catalog.clone(), unused: Mutex::default() }
    }

    /// Returns an id that no producer has had, in this run or any other.
    pub(crate) async fn next(&self) -> Result<ProducerId, ErrorCode> {
        let mut unused = timeout(CLAIM_TIMEOUT, self.unused.lock()).await.map_err(|_| NO_BLOCK)?;
        if unused.is_empty() || unused.start < range_start(&self.catalog.topics().image) {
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

    /// Makes sure that no node gives out `imported` or a lower id from now on. The id must be below
    /// 2^62.
    pub(crate) async fn skip_past(&self, imported: ProducerId) -> Result<(), ErrorCode> {
        if may_be_imported(&self.catalog.topics().image, imported) {
            return Ok(());
        }
        let next = ProducerId((imported.0 / IDS_PER_RANGE + 1) * IDS_PER_RANGE);
        let decide = |image: &Image| {
            let is_needed = image.next_producer_id() < next;
            (Vec::from_iter(is_needed.then_some(Change::ProducerIds { next })), ())
        };
        self.metadata.change(decide).await.0.map_err(|refusal| refusal.code)
    }
}

/// Says whether an import may have brought this id. It is also true for the ids that this cluster
/// gave out before an import, and false for all that it gives out afterwards.
pub(crate) fn may_be_imported(image: &Image, id: ProducerId) -> bool {
    id.0 < range_start(image)
}

/// Returns the first id of the range from which blocks are claimed now.
fn range_start(image: &Image) -> i64 {
    image.next_producer_id().0 / IDS_PER_RANGE * IDS_PER_RANGE
}
