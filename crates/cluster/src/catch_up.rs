//! Brings a follower up to the leader's checkpoint, when the Raft log no longer reaches back far
//! enough. This takes the place of sending a snapshot.
//!
//! The follower fetches from the leader's partitions, which are at least as far as the checkpoint.
//! A partition gets the batches that it lacks, so an attempt that fails loses nothing. If some of
//! those batches have been deleted or compacted, the partition is replaced whole.

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{
    Partition, PartitionDescription, ReadError, ReadLimit, ReplicatedWrite, SegmentDescription,
};
use clattering_records::{Offset, split};
use clattering_replication::LocalBroker;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::error::Error;
use crate::format::{
    Manifest, Member, PartitionId, PartitionList, PeerRequest, SegmentId, ShardRequest, StoredVote,
};
use crate::network::{Response, response, response_with};
use crate::node::Node;
use crate::shard::{CatchUp, Shard};
use crate::storage::Disk;

const CHUNK_BYTES: usize = 4 << 20;
const TIMEOUT_IN_LEASES: u32 = 20;

/// Returns this node's vote once it has installed the checkpoint, and `None` while it still
/// fetches.
pub(crate) async fn install(
    node: &Arc<Node>,
    shard: &Arc<Shard>,
    (vote, leader): (StoredVote, Member),
    manifest: Manifest,
) -> Result<Option<StoredVote>, Error> {
    let mut slot = shard.catch_up.lock().await;
    let CatchUp { checkpoint, task } = slot.get_or_insert_with(|| {
        let (node, shard, stopped) = (node.clone(), shard.clone(), shard.disk.stopped.clone());
        let fetch = async move {
            let fetcher = Fetcher { node: &node, shard: &shard, leader };
            stopped.run_until_cancelled(fetcher.fetch()).await.ok_or(Error::Stopping)?
        };
        CatchUp { checkpoint: manifest.applied, task: AbortOnDropHandle::new(tokio::spawn(fetch)) }
    });
    let is_enough = *checkpoint >= manifest.applied;
    let Ok(outcome) = timeout(shard.lease, task).await else { return Ok(None) };
    *slot = None;
    drop(slot);
    outcome.map_err(Error::other)?.inspect_err(|cause| {
        node.peers.warn_rate_limited(format_args!(
            "shard {} has not caught up yet: {cause}",
            shard.number
        ));
    })?;
    if !is_enough {
        return Ok(None);
    }
    let raft = shard.raft()?;
    Ok(Some(raft.install_full_snapshot(vote.into(), manifest.into_snapshot()).await?.vote.into()))
}

struct Fetcher<'a> {
    node: &'a Node,
    shard: &'a Shard,
    leader: Member,
}

impl Fetcher<'_> {
    async fn call<T: DeserializeOwned>(&self, request: ShardRequest) -> Result<(T, Bytes), Error> {
        let request = PeerRequest::Shard { number: self.shard.number, to: None, request };
        self.node
            .peers
            .call(&self.leader, &request, &[], self.shard.lease * TIMEOUT_IN_LEASES)
            .await
    }

    async fn fetch(&self) -> Result<(), Error> {
        let (PartitionList { metadata_end, partitions }, _) = self.call(ShardRequest::List).await?;
        let broker = self.shard.broker_at(metadata_end).await?;
        for (id, start, end) in partitions {
            let Some(partition) = broker.store.partition(id.topic(), id.1) else { continue };
            while partition.view().high_watermark.0 < end && !partition.is_deleted() {
                if !self.extend(&broker, &partition).await? {
                    self.replace(&partition).await?;
                }
            }
            if partition.view().log_start.0 < start {
                self.shard.disk.run(move |_| partition.delete_records(Offset(start))).await?;
            }
        }
        Ok(())
    }

    /// Fetches the next batches. Returns false if the leader no longer has them as they were
    /// written.
    async fn extend(
        &self,
        broker: &LocalBroker,
        partition: &Arc<Partition>,
    ) -> Result<bool, Error> {
        let (id, from) = (PartitionId::of(partition), partition.view().high_watermark.0);
        let (is_intact, bytes) = self.call(ShardRequest::Read { partition: id, from }).await?;
        let (now, roll) = broker.rolling(id.topic()).ok_or(Error::TopicDeleted)?;
        let partition = partition.clone();
        let commit = move |_: &Disk| {
            let batches = split(bytes).collect::<Result<_, _>>().map_err(Error::other)?;
            Ok::<_, Error>(partition.commit(ReplicatedWrite { batches, now, roll })?)
        };
        self.shard.disk.run(commit).await?;
        Ok(is_intact)
    }

    /// Replaces the partition with a copy of the leader's segments.
    async fn replace(&self, partition: &Arc<Partition>) -> Result<(), Error> {
        let (id, disk) = (PartitionId::of(partition), &self.shard.disk);
        let ((start, segments), checkpoint): ((_, Vec<SegmentId>), _) =
            self.call(ShardRequest::PartitionDescription { partition: id }).await?;
        let outlines = segments.iter().copied().map(outline_of).collect();
        let outline = PartitionDescription {
            checkpoint: checkpoint.into(),
            start: Offset(start),
            segments: outlines,
        };
        let partition = partition.clone();
        let mut staged = disk.run(move |_| partition.stage(&outline)).await?;
        for segment in segments {
            let mut position = 0;
            while position < segment.2 {
                let ((), bytes) =
                    self.call(ShardRequest::Segment { partition: id, segment, position }).await?;
                let (at, outline) = (position, outline_of(segment));
                position += bytes.len() as u64;
                staged =
                    disk.run(move |_| staged.write(outline, at, &bytes).map(|()| staged)).await?;
            }
        }
        Ok(disk.run(|_| staged.install()).await?)
    }
}

fn outline_of((base, generation, size): SegmentId) -> SegmentDescription {
    SegmentDescription { base: Offset(base), generation, size }
}

fn find(shard: &Shard, id: PartitionId) -> Result<Arc<Partition>, Error> {
    shard.broker()?.store.partition(id.topic(), id.1).ok_or(Error::TopicDeleted)
}

pub(crate) fn list(shard: &Shard) -> Response {
    let partitions = shard.partitions();
    if let Some(fault) = partitions.iter().find_map(|partition| partition.offline_reason()) {
        return Err(fault.clone().into());
    }
    let views = partitions.iter().map(|it| (PartitionId::of(it), it.view()));
    let written = views.map(|(id, view)| (id, view.log_start.0, view.high_watermark.0));
    let partitions = written.filter(|(_, _, end)| *end > 0).collect();
    response(PartitionList {
        partitions,
        metadata_end: shard.broker()?.metadata_log.view().high_watermark.0,
    })
}

pub(crate) async fn read(shard: &Shard, id: PartitionId, from: i64) -> Response {
    let (partition, from) = (find(shard, id)?, Offset(from));
    let read = move |_: &Disk| {
        let located =
            partition.locate(from, ReadLimit { max_bytes: CHUNK_BYTES, at_least_one: true });
        if partition.intact_from() > from {
            return Ok(None);
        }
        Ok::<_, ReadError>(Some(located?.read()?))
    };
    let batches = shard.disk.run(read).await?;
    response_with(batches.is_some(), batches.unwrap_or_default())
}

pub(crate) fn outline(shard: &Shard, id: PartitionId) -> Response {
    let PartitionDescription { checkpoint, start, segments } = find(shard, id)?.describe_for_copy();
    let segments: Vec<SegmentId> =
        segments.iter().map(|it| (it.base.0, it.generation, it.size)).collect();
    response_with((start.0, segments), checkpoint.into())
}

pub(crate) async fn read_segment(
    shard: &Shard,
    id: PartitionId,
    segment: SegmentId,
    position: u64,
) -> Response {
    let partition = find(shard, id)?;
    let read =
        move |_: &Disk| partition.read_segment(outline_of(segment), position, CHUNK_BYTES as u64);
    let bytes = shard.disk.run(read).await?.filter(|bytes| !bytes.is_empty());
    response_with((), bytes.ok_or(Error::SegmentGone)?)
}
