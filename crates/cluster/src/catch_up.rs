//! Brings a replica up to a checkpoint, when the log no longer reaches back to it.
//!
//! The follower fetches from the leader's partitions, which are at least as far as its checkpoint.
//! A partition gets the batches that it lacks, so an attempt that fails loses nothing. If some of
//! those have been deleted or compacted, it is replaced whole.

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{Outline, Partition, Placed, ReadError, ReadLimit, SegmentOutline};
use clattering_records::{Offset, split};
use clattering_replication::LocalBroker;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::disk::Disk;
use crate::machine::Manifest;
use crate::node::Node;
use crate::reception::{Answer, Failure, answer, answer_with};
use crate::shard::Shard;
use crate::step::PartitionId;
use crate::types::{Ballot, Member, Position};
use crate::wire::{Listing, Request, SegmentId, ShardRequest};

const CHUNK_BYTES: usize = 4 << 20;
const PATIENCE_IN_LEASES: u32 = 20;

/// A fetching of all partitions, for the checkpoint at a position.
pub(crate) struct Pull(Option<Position>, AbortOnDropHandle<Result<(), Failure>>);

/// Gives this node's vote once it has taken the checkpoint in, and `None` while it still fetches.
pub(crate) async fn install(
    node: &Arc<Node>,
    shard: &Arc<Shard>,
    (vote, leader): (Ballot, Member),
    manifest: Manifest,
) -> Result<Option<Ballot>, Failure> {
    let mut slot = shard.pull.lock().await;
    let Pull(position, task) = slot.get_or_insert_with(|| {
        let (node, shard, stopped) = (node.clone(), shard.clone(), shard.disk.stopped.clone());
        let pull = async move {
            let source = Source { node: &node, shard: &shard, leader };
            stopped.run_until_cancelled(source.pull()).await.ok_or("the node is stopping")?
        };
        Pull(manifest.applied, AbortOnDropHandle::new(tokio::spawn(pull)))
    });
    let is_enough = *position >= manifest.applied;
    let Ok(outcome) = timeout(shard.lease, task).await else { return Ok(None) };
    *slot = None;
    drop(slot);
    outcome?.inspect_err(|cause| {
        node.links
            .warn_seldom(format_args!("shard {} has not caught up yet: {cause}", shard.number));
    })?;
    if !is_enough {
        return Ok(None);
    }
    let raft = shard.raft()?;
    Ok(Some(raft.install_full_snapshot(vote.into(), manifest.into_snapshot()).await?.vote.into()))
}

struct Source<'a> {
    node: &'a Node,
    shard: &'a Shard,
    leader: Member,
}

impl Source<'_> {
    async fn call<T: DeserializeOwned>(&self, request: ShardRequest) -> Result<(T, Bytes), String> {
        let request = Request::Shard { number: self.shard.number, to: None, request };
        self.node
            .links
            .call(&self.leader, &request, &[], self.shard.lease * PATIENCE_IN_LEASES)
            .await
    }

    async fn pull(&self) -> Result<(), Failure> {
        let (Listing { metadata_end, partitions }, _) = self.call(ShardRequest::List).await?;
        let host = self.shard.host_at(metadata_end).await?;
        for (id, start, end) in partitions {
            let Some(partition) = host.store.partition(id.topic(), id.1) else { continue };
            while partition.view().high_watermark.0 < end && !partition.is_deleted() {
                if !self.extend(&host, &partition).await? {
                    self.replace(&partition).await?;
                }
            }
            if partition.view().log_start.0 < start {
                self.shard.disk.run(move |_| partition.delete_records(Offset(start))).await?;
            }
        }
        Ok(())
    }

    /// False if the leader no longer has the next batches as they were written.
    async fn extend(
        &self,
        host: &LocalBroker,
        partition: &Arc<Partition>,
    ) -> Result<bool, Failure> {
        let (id, from) = (PartitionId::of(partition), partition.view().high_watermark.0);
        let (is_intact, bytes) = self.call(ShardRequest::Read { partition: id, from }).await?;
        let (now, roll) = host.rolling(id.topic()).ok_or("a topic was deleted")?;
        let partition = partition.clone();
        let commit = move |_: &Disk| {
            let batches = split(bytes).collect::<Result<_, _>>()?;
            Ok::<_, Failure>(partition.commit(Placed { batches, now, roll })?)
        };
        self.shard.disk.run(commit).await?;
        Ok(is_intact)
    }

    async fn replace(&self, partition: &Arc<Partition>) -> Result<(), Failure> {
        let (id, disk) = (PartitionId::of(partition), &self.shard.disk);
        let ((start, segments), checkpoint): ((_, Vec<SegmentId>), _) =
            self.call(ShardRequest::Outline { partition: id }).await?;
        let outlines = segments.iter().copied().map(outline_of).collect();
        let outline =
            Outline { checkpoint: checkpoint.into(), start: Offset(start), segments: outlines };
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

fn outline_of((base, generation, size): SegmentId) -> SegmentOutline {
    SegmentOutline { base: Offset(base), generation, size }
}

fn find(shard: &Shard, id: PartitionId) -> Result<Arc<Partition>, Failure> {
    Ok(shard.host()?.store.partition(id.topic(), id.1).ok_or("a topic was deleted")?)
}

pub(crate) fn list(shard: &Shard) -> Answer {
    let partitions = shard.partitions();
    if let Some(fault) = partitions.iter().find_map(|partition| partition.fault()) {
        return Err(fault.clone().into());
    }
    let views = partitions.iter().map(|it| (PartitionId::of(it), it.view()));
    let written = views.map(|(id, view)| (id, view.log_start.0, view.high_watermark.0));
    let partitions = written.filter(|(_, _, end)| *end > 0).collect();
    answer(Listing { partitions, metadata_end: shard.host()?.metadata_log.view().high_watermark.0 })
}

pub(crate) async fn read(shard: &Shard, id: PartitionId, from: i64) -> Answer {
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
    answer_with(batches.is_some(), batches.unwrap_or_default())
}

pub(crate) fn outline(shard: &Shard, id: PartitionId) -> Answer {
    let Outline { checkpoint, start, segments } = find(shard, id)?.outline();
    let segments: Vec<SegmentId> =
        segments.iter().map(|it| (it.base.0, it.generation, it.size)).collect();
    answer_with((start.0, segments), checkpoint.into())
}

pub(crate) async fn read_segment(
    shard: &Shard,
    id: PartitionId,
    segment: SegmentId,
    position: u64,
) -> Answer {
    let partition = find(shard, id)?;
    let read =
        move |_: &Disk| partition.read_segment(outline_of(segment), position, CHUNK_BYTES as u64);
    let bytes = shard.disk.run(read).await?.filter(|bytes| !bytes.is_empty());
    answer_with((), bytes.ok_or("a segment was removed or compacted meanwhile")?)
}
