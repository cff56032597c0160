//! The cluster's steps in moving partitions from one shard to another.
//!
//! The broker's controller takes them in this order: the new replicas copy, the metadata freezes the
//! partitions, the old shard seals them, the new replicas copy the rest, and the new shard adopts them.
//! Every step may be repeated, and none takes effect until the metadata names the new shard.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Replicator};
use clattering_records::{LeaderEpoch, Offset};
use tokio::time::{sleep, timeout};

use crate::copier::Source;
use crate::error::Error;
use crate::format::{Command, PartitionId, PartitionList, ShardRequest};
use crate::node::Node;
use crate::proposer::propose;
use crate::shard::Shard;

const POLL: Duration = Duration::from_millis(2);

pub(crate) async fn copy(
    node: &Node,
    source: Source,
    partitions: &[Arc<Partition>],
) -> Result<(), Error> {
    let ids = partitions.iter().map(|it| PartitionId::of(it));
    let extents = if source.node.node == node.id {
        ids.map(|id| (id, 0, 0)).collect()
    } else {
        let request = ShardRequest::ListSome(ids.collect());
        node.metadata.copier.call::<PartitionList>(&source, request).await?.0.partitions
    };
    node.metadata.copier.copy(&node.metadata.broker()?, &source, &extents).await
}

/// A later leader applies the barrier before it takes writes, and so knows of the freeze.
pub(crate) async fn seal(
    shard: &Shard,
    partitions: &[Arc<Partition>],
) -> Result<LeaderEpoch, Error> {
    let epoch = shard.led_epoch().ok_or(Error::NoLeader)?;
    let finished = async {
        while !partitions.iter().all(|it| it.is_frozen_and_idle()) {
            sleep(POLL).await;
        }
    };
    timeout(shard.lease, finished).await?;
    commit_in(shard, epoch, Command::Barrier { metadata_end: shard.metadata_end()? }).await
}

pub(crate) async fn adopt(
    shard: &Shard,
    partitions: Vec<(Arc<Partition>, Range<Offset>)>,
) -> Result<LeaderEpoch, Error> {
    let epoch = shard.led_epoch().ok_or(Error::NoLeader)?;
    // The other replicas rely on the leader for what they lack.
    if partitions.iter().any(|(it, offsets)| it.view().high_watermark < offsets.end) {
        return Err(Error::SourceIsBehind);
    }
    let extents = partitions.iter().map(|(it, at)| (PartitionId::of(it), at.start.0, at.end.0));
    let adopt =
        Command::Adopt { metadata_end: shard.metadata_end()?, partitions: extents.collect() };
    commit_in(shard, epoch, adopt).await
}

async fn commit_in(
    shard: &Shard,
    epoch: LeaderEpoch,
    command: Command,
) -> Result<LeaderEpoch, Error> {
    let applied_in = propose(shard, &shard.raft()?, command.proposal()).await?;
    if applied_in == epoch.0 { Ok(epoch) } else { Err(Error::LaterEpoch) }
}
