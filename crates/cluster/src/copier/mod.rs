//! Copies partitions from another node.
//!
//! A replica holds only committed records, so any replica can be the source, and a copy may go on while
//! the shard appends to the same partition. A partition gets the batches that it lacks, so an attempt that
//! fails loses nothing. If some of those batches have been deleted or compacted, it is replaced whole.

mod throttle;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use clattering_log::{
    Partition, PartitionDescription, ReplicatedWrite, SegmentDescription, StorageError,
};
use clattering_records::{Offset, split};
use clattering_replication::LocalBroker;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use self::throttle::Throttle;
use crate::error::Error;
use crate::format::{Member, PartitionExtent, PartitionId, PeerRequest, SegmentId, ShardRequest};
use crate::network::Peers;
use crate::storage::Disk;

const TIMEOUT_IN_LEASES: u32 = 20;
/// One call copies so many partitions at a time, so that their round trips and syncs overlap.
const PARALLEL_COPIES: usize = 4;

/// All shards of a node share one copier.
pub(crate) struct Copier {
    peers: Arc<Peers>,
    disk: Disk,
    pub throttle: Throttle,
    pub copied_bytes: AtomicU64,
    /// These partitions are being replaced. Two copies of one would write to the same directory.
    replacing: Arc<Mutex<HashSet<PartitionId>>>,
}

/// This node is asked for partitions, through a shard that it holds.
pub(crate) struct Source {
    pub node: Member,
    pub shard: usize,
    pub is_throttled: bool,
}

impl Copier {
    pub fn new(peers: Arc<Peers>, disk: Disk) -> Self {
        let (copied_bytes, replacing) = Default::default();
        Self { peers, disk, throttle: Throttle::new(), copied_bytes, replacing }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        source: &Source,
        request: ShardRequest,
    ) -> Result<(T, Bytes), Error> {
        let request = PeerRequest::Shard { number: source.shard, to: None, request };
        self.peers.call(&source.node, &request, &[], self.peers.lease * TIMEOUT_IN_LEASES).await
    }

    /// Brings those of the partitions that this node holds to these offsets or further, and syncs them.
    pub async fn copy(
        &self,
        broker: &LocalBroker,
        source: &Source,
        extents: &[PartitionExtent],
    ) -> Result<(), Error> {
        let queue = Mutex::new(extents.iter().copied());
        let next = || queue.lock().next();
        let work = || async {
            while let Some(extent) = next() {
                self.copy_one(broker, source, extent).await?;
            }
            Ok::<_, Error>(())
        };
        try_join_all([(); PARALLEL_COPIES].map(|()| work())).await.map(drop)
    }

    async fn copy_one(
        &self,
        broker: &LocalBroker,
        source: &Source,
        (id, start, end): PartitionExtent,
    ) -> Result<(), Error> {
        let Some(partition) = broker.store.partition(id.topic(), id.1) else { return Ok(()) };
        let reached = || partition.view().high_watermark.0;
        let outcome = async {
            while reached() < end && !partition.is_deleted() {
                let before = reached();
                if !self.extend(broker, source, &partition).await? {
                    self.replace(source, &partition).await?;
                }
                if reached() == before {
                    return Err(Error::SourceIsBehind);
                }
            }
            let partition = partition.clone();
            let finish = move |_: &Disk| {
                if partition.view().log_start.0 < start {
                    partition.delete_records(Offset(start)).map_err(Error::other)?;
                }
                Ok::<_, Error>(partition.sync_to_disk()?)
            };
            Ok(self.disk.run(finish).await?)
        };
        outcome.await.or_else(|cause| if partition.is_deleted() { Ok(()) } else { Err(cause) })
    }

    /// Asks for a part of a partition, and waits for the throttle.
    async fn read<T: DeserializeOwned>(
        &self,
        source: &Source,
        partition: &Partition,
        request: ShardRequest,
    ) -> Result<(T, Bytes), Error> {
        let (head, bytes) = self.call(source, request).await?;
        if source.is_throttled {
            self.throttle.pass(bytes.len(), || !partition.is_deleted()).await;
        }
        self.copied_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        if partition.is_deleted() { Err(Error::PartitionGone) } else { Ok((head, bytes)) }
    }

    /// Fetches the next batches. Returns false if the source no longer has them as they were written.
    async fn extend(
        &self,
        broker: &LocalBroker,
        source: &Source,
        partition: &Arc<Partition>,
    ) -> Result<bool, Error> {
        let (id, from) = (PartitionId::of(partition), partition.view().high_watermark.0);
        let (is_intact, bytes) =
            self.read(source, partition, ShardRequest::Read { partition: id, from }).await?;
        let (now, roll) = broker.rolling(id.topic()).ok_or(Error::PartitionGone)?;
        let partition = partition.clone();
        let commit = move |_: &Disk| {
            let batches = split(bytes).collect::<Result<_, _>>().map_err(Error::other)?;
            Ok::<_, Error>(partition.commit(ReplicatedWrite { batches, now, roll })?)
        };
        self.disk.run(commit).await?;
        Ok(is_intact)
    }

    /// Replaces the partition with a copy of the source's segments.
    async fn replace(&self, source: &Source, partition: &Arc<Partition>) -> Result<(), Error> {
        let id = PartitionId::of(partition);
        if !self.replacing.lock().insert(id) {
            return Err(Error::CopyUnderWay);
        }
        // The disk threads hold this too, because their work goes on if this future is dropped.
        let claim = Arc::new(Claim(self.replacing.clone(), id));
        let ((start, segments), checkpoint): ((_, Vec<SegmentId>), _) =
            self.call(source, ShardRequest::PartitionDescription { partition: id }).await?;
        let outline = PartitionDescription {
            checkpoint: checkpoint.into(),
            start: Offset(start),
            segments: segments.iter().copied().map(outline_of).collect(),
        };
        let target = partition.clone();
        let staged = self.on_disk(&claim, move || target.stage(&outline)).await?;
        let staged = Arc::new(staged);
        let fill = async {
            for segment in segments {
                let mut position = 0;
                while position < segment.2 {
                    let request = ShardRequest::Segment { partition: id, segment, position };
                    let ((), bytes) = self.read(source, partition, request).await?;
                    let (at, staged) = (position, staged.clone());
                    position += bytes.len() as u64;
                    self.on_disk(&claim, move || staged.write(outline_of(segment), at, &bytes))
                        .await?;
                }
            }
            Ok(())
        };
        let filled: Result<(), Error> = fill.await;
        let is_whole = filled.is_ok();
        let finish = move || if is_whole { staged.install() } else { staged.discard() };
        filled.and(self.on_disk(&claim, finish).await)
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        claim: &Arc<Claim>,
        work: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, Error> {
        let claim = claim.clone();
        Ok(self.disk.run(move |_| (work(), claim).0).await?)
    }
}

/// This takes a partition out of [`Copier::replacing`] when it is dropped.
struct Claim(Arc<Mutex<HashSet<PartitionId>>>, PartitionId);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

pub(crate) fn outline_of((base, generation, size): SegmentId) -> SegmentDescription {
    SegmentDescription { base: Offset(base), generation, size }
}
