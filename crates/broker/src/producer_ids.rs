//! Gives out producer ids, from blocks that it claims in the metadata log.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Change;
use clattering_protocol::ErrorCode;
use clattering_records::ProducerId;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::node::Node;

const IDS_PER_BLOCK: i64 = 1000;
/// For another request's claim, so that requests do not pile up while a cluster has no majority.
const PATIENCE: Duration = Duration::from_secs(5);
/// Kafka's own answer while it has no block of ids. Clients try again.
const NO_BLOCK: ErrorCode = ErrorCode::CoordinatorLoadInProgress;

/// Claimed, and not yet given out.
#[derive(Default)]
pub(crate) struct ProducerIds(Mutex<Range<i64>>);

impl Node {
    /// An id that no producer has had, in this run or any other.
    pub(crate) async fn new_producer_id(self: &Arc<Self>) -> Result<ProducerId, ErrorCode> {
        let mut unused =
            timeout(PATIENCE, self.producer_ids.0.lock()).await.map_err(|_| NO_BLOCK)?;
        if unused.is_empty() {
            let (stored, block) = self
                .change_metadata(|image| {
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
