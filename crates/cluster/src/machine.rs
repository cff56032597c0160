//! A shard's state machine: its partitions, and the office of its leader.
//!
//! A checkpoint syncs the partitions and then saves the manifest, which is Raft's snapshot. The
//! partitions may be ahead of it. That does no harm, as each step leaves alone what is there already.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{ReadError, StorageError};
use clattering_records::Offset;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta, StoredMembership};
use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::shard::Shard;
use crate::step::{PartitionId, Step};
use crate::types::{LogId, Members, Position, Types, decode};
use crate::wal::Wal;

const MANIFEST_FILE: &str = "manifest";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Office {
    /// The node that began the epoch.
    pub leader: Option<i32>,
    pub epoch: i32,
    pub in_sync: BTreeSet<i32>,
    /// In place of the node whose turn it is.
    pub preferred: Option<i32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub applied: Option<Position>,
    pub members_since: Option<Position>,
    pub members: Members,
    pub office: Office,
}

impl Manifest {
    pub fn new(meta: &SnapshotMetaOf<Types>, office: Office) -> Self {
        let members_since = meta.last_membership.log_id().map(Into::into);
        let members = meta.last_membership.membership().into();
        Self { applied: meta.last_log_id.map(Into::into), members_since, members, office }
    }

    /// `ends` are offsets up to which partitions are synced. Blocks.
    pub fn save(&self, disk: &Disk, ends: &[(PartitionId, i64)]) -> Result<(), StorageError> {
        disk.save(MANIFEST_FILE, &(self, ends))
    }

    pub fn into_snapshot(self) -> SnapshotOf<Types, Office> {
        let last_membership =
            StoredMembership::new(self.members_since.map(Into::into), self.members.into());
        let meta = SnapshotMeta { last_log_id: self.applied.map(Into::into), last_membership };
        Snapshot { meta, snapshot: self.office }
    }
}

#[derive(Clone)]
pub(crate) struct Machine {
    shard: Arc<Shard>,
    wal: Wal,
    state: Manifest,
    /// openraft's tasks can outlive it. They find this one stopped.
    disk: Disk,
}

impl Machine {
    /// Refuses a replica that lacks what it once had, as it would give out those offsets again. Blocks.
    pub fn open(shard: Arc<Shard>, disk: Disk, wal: Wal) -> Result<Self, StorageError> {
        let stored: Option<(Manifest, Vec<(PartitionId, i64)>)> = disk.load(MANIFEST_FILE)?;
        let (saved, ends) = stored.unzip();
        let ends = HashMap::<_, _>::from_iter(ends.unwrap_or_default());
        for partition in shard.partitions() {
            partition.trouble().map_or(Ok(()), Err)?;
            partition.check_reaches(Offset(
                ends.get(&PartitionId::of(&partition)).copied().unwrap_or(0),
            ))?;
        }
        let state = saved.clone().unwrap_or_default();
        *shard.saved.lock() = saved;
        shard.show(&state);
        Ok(Self { shard, wal, state, disk })
    }

    async fn take(&mut self, mut bytes: Bytes) -> io::Result<()> {
        let office = &mut self.state.office;
        match decode(&mut bytes)? {
            Step::Lead { node } => {
                (office.leader, office.epoch) = (Some(node), office.epoch + 1);
                office.in_sync.insert(node);
            }
            Step::InSync { epoch, nodes } if epoch == office.epoch => office.in_sync = nodes,
            Step::Prefer { node } => office.preferred = Some(node),
            Step::Append { epoch, metadata_end, runs } if epoch == office.epoch => {
                let store = self.shard.host_at(metadata_end).await?.store.clone();
                let commit = move |_: &Disk| {
                    let rounds = runs.iter().map(|run| {
                        Ok((run.partition.topic(), run.partition.1, run.take(&mut bytes)?))
                    });
                    store.commit(rounds.collect::<io::Result<_>>()?).map_err(io::Error::other)
                };
                return self.disk.run(commit).await;
            }
            Step::Trim { metadata_end, partition: id, before } => {
                let partition =
                    self.shard.host_at(metadata_end).await?.store.partition(id.topic(), id.1);
                let trim =
                    move |_: &Disk| match partition.map(|it| it.delete_records(Offset(before))) {
                        None | Some(Ok(_) | Err(ReadError::Deleted)) => Ok(()),
                        Some(Err(failure)) => Err(failure),
                    };
                return self.disk.run(trim).await;
            }
            Step::InSync { .. } | Step::Append { .. } => return Ok(()),
        }
        self.shard.show(&self.state);
        Ok(())
    }

    /// Makes the state durable, unless a later one is already.
    async fn checkpoint(&self) -> io::Result<()> {
        let (shard, state) = (self.shard.clone(), self.state.clone());
        let save = move |disk: &Disk| {
            let mut ends = Vec::new();
            for partition in shard.partitions() {
                let end = partition.view().high_watermark.0;
                partition.sync_journaled()?;
                ends.extend((end > 0).then(|| (PartitionId::of(&partition), end)));
            }
            let saved = &mut *shard.saved.lock();
            if saved.as_ref().is_none_or(|saved| saved.applied < state.applied) {
                state.save(disk, &ends)?;
                *saved = Some(state);
            }
            Ok::<_, StorageError>(())
        };
        self.disk.run(save).await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Office;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let meta = self.state.clone().into_snapshot().meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            if self.disk.stopped.is_cancelled() {
                return Err(io::Error::other("the shard has stopped"));
            }
            let position = Some(entry.log_id.into());
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(proposal) => self.take(proposal.0).await?,
                EntryPayload::Membership(membership) => {
                    (self.state.members_since, self.state.members) =
                        (position, (&membership).into());
                    self.shard.show(&self.state);
                }
            }
            self.state.applied = position;
            // The slower of the followers has yet to be sent the newest.
            self.wal.release(entry.log_id.index.saturating_sub(1));
            responder.into_iter().for_each(|it| it.send(self.state.office.epoch));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    /// The partitions have caught up before.
    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        office: Office,
    ) -> io::Result<()> {
        self.state = Manifest::new(meta, office);
        self.checkpoint().await?;
        self.shard.show(&self.state);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Office>>> {
        let shard = self.shard.clone();
        // Its lock is held across a sync.
        let read = move |_: &Disk| Ok::<_, StorageError>(shard.saved.lock().clone());
        Ok(self.disk.run(read).await?.map(Manifest::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Office;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Office>> {
        self.checkpoint().await.map(|()| self.state.clone().into_snapshot())
    }
}
