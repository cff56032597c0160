//! A shard's Raft state machine: its partitions, and the current leader and epoch.
//!
//! A checkpoint syncs the partitions and then saves the manifest, which is Raft's snapshot. The
//! partitions may be ahead of the manifest. That does no harm, because a command that is applied a
//! second time skips the batches that a partition has already.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{ReadError, StorageError};
use clattering_records::Offset;
use clattering_replication::LocalBroker;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::time::sleep;

use super::{Shard, voters};
use crate::copier::Source;
use crate::error::Error;
use crate::format::{
    Command, Leadership, LogId, Manifest, PartitionExtent, PartitionId, RaftTypes, decode,
};
use crate::storage::{Disk, Wal};

const MANIFEST_FILE: &str = "manifest";

/// `ends` are the offsets up to which the partitions are synced. This call blocks.
pub(super) fn save_manifest(
    disk: &Disk,
    manifest: &Manifest,
    ends: &[(PartitionId, i64)],
) -> Result<(), StorageError> {
    disk.save(MANIFEST_FILE, &(manifest, ends))
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    shard: Arc<Shard>,
    wal: Wal,
    state: Manifest,
    /// openraft's tasks can outlive their Raft instance. This disk is stopped by then, so they
    /// touch no file.
    disk: Disk,
}

impl StateMachine {
    /// Refuses a replica that lacks records that it once had, because it would give out their
    /// offsets again. This call blocks.
    pub fn open(shard: Arc<Shard>, disk: Disk, wal: Wal) -> Result<Self, StorageError> {
        let stored: Option<(Manifest, Vec<(PartitionId, i64)>)> = disk.load(MANIFEST_FILE)?;
        let (checkpoint, ends) = stored.unzip();
        let ends = HashMap::<_, _>::from_iter(ends.unwrap_or_default());
        for partition in shard.partitions().into_iter().filter(|it| it.is_in(shard.number)) {
            partition.storage_error().map_or(Ok(()), Err)?;
            partition.check_reaches(Offset(
                ends.get(&PartitionId::of(&partition)).copied().unwrap_or(0),
            ))?;
        }
        let state = checkpoint.clone().unwrap_or_default();
        *shard.checkpoint.lock() = checkpoint;
        shard.publish(&state);
        Ok(Self { shard, wal, state, disk })
    }

    async fn apply_command(&mut self, mut bytes: Bytes) -> io::Result<()> {
        let leadership = &mut self.state.leadership;
        match decode(&mut bytes)? {
            Command::BeginEpoch { node } => {
                (leadership.leader, leadership.epoch) = (Some(node), leadership.epoch + 1);
                leadership.in_sync.insert(node);
            }
            Command::SetInSync { epoch, nodes } if epoch == leadership.epoch => {
                leadership.in_sync = nodes
            }
            Command::SetPreferredLeader { node } => leadership.preferred = Some(node),
            Command::Append { epoch, metadata_end, partitions } if epoch == leadership.epoch => {
                let store = self.shard.broker_at(metadata_end).await?.store.clone();
                let shard = self.shard.number;
                let commit = move |_: &Disk| {
                    let writes = partitions.iter().map(|part| {
                        Ok((
                            part.partition.topic(),
                            part.partition.1,
                            part.take_batches(&mut bytes)?,
                        ))
                    });
                    store
                        .commit(shard, writes.collect::<io::Result<_>>()?)
                        .map_err(io::Error::other)
                };
                return self.disk.run(commit).await;
            }
            Command::Trim { metadata_end, partition: id, before } => {
                let partition =
                    self.shard.broker_at(metadata_end).await?.store.partition(id.topic(), id.1);
                let partition = partition.filter(|it| it.is_in(self.shard.number));
                let trim =
                    move |_: &Disk| match partition.map(|it| it.delete_records(Offset(before))) {
                        None | Some(Ok(_) | Err(ReadError::Deleted)) => Ok(()),
                        Some(Err(failure)) => Err(failure),
                    };
                return self.disk.run(trim).await;
            }
            Command::Barrier { metadata_end } => {
                return self.shard.broker_at(metadata_end).await.map(drop);
            }
            Command::Adopt { metadata_end, partitions } => {
                let broker = self.shard.broker_at(metadata_end).await?;
                let adopted =
                    self.disk.stopped.run_until_cancelled(self.adopt(&broker, partitions));
                return adopted.await.ok_or_else(|| io::Error::other(Error::ShardStopped));
            }
            Command::SetInSync { .. } | Command::Append { .. } => return Ok(()),
        }
        self.shard.publish(&self.state);
        Ok(())
    }

    /// Copies what this replica lacks of the partitions, and syncs them. It lacks something only if it has
    /// joined the shard while they were moving, or has fallen behind.
    async fn adopt(&self, broker: &LocalBroker, mut partitions: Vec<PartitionExtent>) {
        let shard = &self.shard;
        for turn in 0.. {
            partitions.retain(|(id, ..)| {
                let partition = broker.store.partition(id.topic(), id.1);
                partition.is_some_and(|it| it.is_in_or_moving_to(shard.number))
            });
            let mut members = shard.metrics().map(|it| voters(&it)).unwrap_or_default();
            members.extend(self.state.members.all.clone());
            let node = members.values().cycle().nth(turn % members.len().max(1)).cloned();
            let source =
                Source { node: node.unwrap_or_default(), shard: shard.number, is_throttled: false };
            match shard.copier.copy(broker, &source, &partitions).await {
                Ok(()) => return,
                Err(cause) => {
                    tracing::debug!("shard {} still lacks a partition: {cause}", shard.number)
                }
            }
            sleep(shard.lease / 16).await;
        }
    }

    /// Makes the state durable, unless a later state is durable already.
    async fn checkpoint(&self) -> io::Result<()> {
        let (shard, state) = (self.shard.clone(), self.state.clone());
        let save = move |disk: &Disk| {
            let mut ends = Vec::new();
            for partition in shard.partitions() {
                let end = partition.view().high_watermark.0;
                partition.sync_to_disk()?;
                let is_listed = end > 0 && partition.is_in(shard.number);
                ends.extend(is_listed.then(|| (PartitionId::of(&partition), end)));
            }
            let checkpoint = &mut *shard.checkpoint.lock();
            if checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.applied < state.applied) {
                save_manifest(disk, &state, &ends)?;
                *checkpoint = Some(state);
            }
            Ok::<_, StorageError>(())
        };
        self.disk.run(save).await
    }
}

impl RaftStateMachine<RaftTypes> for StateMachine {
    type SnapshotData = Leadership;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogId>, StoredMembershipOf<RaftTypes>)> {
        let meta = self.state.clone().into_snapshot().meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            if self.disk.stopped.is_cancelled() {
                return Err(io::Error::other(Error::ShardStopped));
            }
            let position = Some(entry.log_id.into());
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(proposal) => self.apply_command(proposal.0).await?,
                EntryPayload::Membership(membership) => {
                    (self.state.members_since, self.state.members) =
                        (position, (&membership).into());
                    self.shard.publish(&self.state);
                }
            }
            self.state.applied = position;
            // The newest entry stays in memory, because the slower follower has yet to be sent it.
            self.wal.release(entry.log_id.index.saturating_sub(1));
            responder.into_iter().for_each(|it| it.send(self.state.leadership.epoch));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    /// The `catch_up` module has brought the partitions up to date before Raft calls this.
    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<RaftTypes>,
        leadership: Leadership,
    ) -> io::Result<()> {
        self.state = Manifest::new(meta, leadership);
        self.checkpoint().await?;
        self.shard.publish(&self.state);
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<RaftTypes, Leadership>>> {
        let shard = self.shard.clone();
        // A checkpoint holds this lock across a sync, so only a disk thread may wait for it.
        let read = move |_: &Disk| Ok::<_, StorageError>(shard.checkpoint.lock().clone());
        Ok(self.disk.run(read).await?.map(Manifest::into_snapshot))
    }
}

impl RaftSnapshotBuilder<RaftTypes> for StateMachine {
    type SnapshotData = Leadership;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<RaftTypes, Leadership>> {
        self.checkpoint().await.map(|()| self.state.clone().into_snapshot())
    }
}
