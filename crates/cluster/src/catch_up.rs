//! Brings a follower up to the leader's checkpoint, when the Raft log no longer reaches back far
//! enough. This takes the place of sending a snapshot.
//!
//! The follower copies the leader's partitions, which are at least as far as the checkpoint. This module
//! also answers the requests with which any node copies partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use clattering_log::{Partition, PartitionDescription, ReadError, ReadLimit};
use clattering_records::Offset;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::copier::{Source, outline_of};
use crate::error::Error;
use crate::format::{
    Manifest, Member, PartitionId, PartitionList, SegmentId, ShardRequest, StoredVote,
};
use crate::network::{Response, response, response_with};
use crate::node::Node;
use crate::shard::{CatchUp, Shard};
use crate::storage::Disk;

const CHUNK_BYTES: usize = 4 << 20;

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
        let (shard, stopped) = (shard.clone(), shard.disk.stopped.clone());
        let is_throttled = shard.is_incoming.load(Ordering::Relaxed);
        let fetch = async move {
            stopped
                .run_until_cancelled(fetch(&shard, leader, is_throttled))
                .await
                .ok_or(Error::Stopping)?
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

/// Copies all of the shard's partitions from its leader.
async fn fetch(shard: &Shard, leader: Member, is_throttled: bool) -> Result<(), Error> {
    let source = Source { node: leader, shard: shard.number, is_throttled };
    let (PartitionList { metadata_end, partitions }, _) =
        shard.copier.call(&source, ShardRequest::List).await?;
    let broker = shard.broker_at(metadata_end).await?;
    shard.copier.copy(&broker, &source, &partitions).await
}

fn find(shard: &Shard, id: PartitionId) -> Result<Arc<Partition>, Error> {
    shard.broker()?.store.partition(id.topic(), id.1).ok_or(Error::PartitionGone)
}

/// Lists the `wanted` partitions, or else all that are in the shard or are moving to it.
pub(crate) fn list(shard: &Shard, wanted: Option<Vec<PartitionId>>) -> Response {
    let partitions = match wanted {
        Some(ids) => ids.into_iter().filter_map(|id| find(shard, id).ok()).collect(),
        None => shard.partitions(),
    };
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
