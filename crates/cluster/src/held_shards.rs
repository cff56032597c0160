//! Opens the shards that the metadata gives to this node, and deletes those that it takes away.
//!
//! The metadata takes a shard away only after its leader has committed members that do not include this
//! node. So nobody relies on the deleted Raft log and votes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use clattering_log::{During, StorageError};
use clattering_metadata::Image;
use clattering_records::Offset;
use clattering_replication::METADATA_SHARD;

use crate::format::member_id;
use crate::node::Node;
use crate::shard::Shard;
use crate::storage::Disk;
use crate::{leader, proposer, raft_driver};

impl Node {
    /// Returns whether it has opened or closed a shard.
    pub fn hold_shards(self: &Arc<Self>, image: &Image, end: Offset) -> bool {
        self.metadata.copier.throttle.set_rate(self.settings.move_rate(image));
        if image.has_placement() {
            self.peers.handshake.require_level(image.feature_level());
        }
        let wanted = self.wanted_shards(image);
        let (mut opened, mut has_closed) = (Vec::new(), false);
        {
            let shards = &mut *self.shards.write();
            let id_in = |number| wanted.get(&number).map(|&since| member_id(self.raft_id, since));
            let is_unwanted = |&number: &usize, shard: &mut Arc<Shard>| {
                image.has_placement() && id_in(number) != Some(shard.raft_id)
            };
            for (number, shard) in shards.extract_if(METADATA_SHARD + 1.., is_unwanted) {
                tracing::info!("giving up shard {number}, which other nodes hold");
                shard.disk.stopped.cancel();
                has_closed = true;
            }
            for (&number, &since) in &wanted {
                let shard = shards.entry(number).or_insert_with(|| {
                    let (id, disk) =
                        (member_id(self.raft_id, since), self.disk.of_shard(number, since));
                    let (copier, changed) = (self.metadata.copier.clone(), self.changed.clone());
                    let shard =
                        Arc::new(Shard::new(number, id, disk, self.peers.lease, copier, changed));
                    opened.push(shard.clone());
                    shard
                });
                shard.set_record(image.shard(number));
                let state = image.shard_state(number);
                let is_incoming = state.is_some_and(|it| !it.replicas.contains(&self.id));
                shard.is_incoming.store(is_incoming, Ordering::Relaxed);
            }
        }
        self.has_placement.store(image.has_placement(), Ordering::Relaxed);
        opened.iter().for_each(|shard| self.start_shard(shard, end));
        if has_closed || !opened.is_empty() {
            self.changed.notify_one();
        }
        has_closed || !opened.is_empty()
    }

    /// Returns the data shards that this node should hold, each with the version that added the node.
    fn wanted_shards(&self, image: &Image) -> BTreeMap<usize, u32> {
        if image.has_placement() {
            let held =
                image.shards().filter_map(|(number, it)| Some((number, it.held_by(self.id)?)));
            return held.map(|(number, replica)| (number, replica.since)).collect();
        }
        // The first placement lists every registered node, and might leave out any other.
        let shards = image.node(self.id).map_or(0, |_| self.cluster.shards);
        (METADATA_SHARD + 1..shards).map(|number| (number, 0)).collect()
    }

    /// Runs a shard once the broker has applied the metadata log up to `end`. Until there is a broker,
    /// this does nothing.
    pub fn start_shard(self: &Arc<Self>, shard: &Arc<Shard>, end: Offset) {
        let Ok(broker) = self.metadata.broker() else { return };
        *shard.broker.write() = Some(broker);
        let (node, shard) = (self.clone(), shard.clone());
        self.disk.work.spawn(async move {
            if shard.broker_at(end.0).await.is_ok() {
                let lead = leader::run(node.clone(), shard.clone());
                let lead = shard.disk.stopped.clone().run_until_cancelled_owned(lead);
                let lead = node.disk.work.spawn(lead);
                raft_driver::run(node.clone(), shard.clone()).await;
                let _ = lead.await;
            }
            if !node.disk.stopped.is_cancelled() {
                shard.broker.write().take();
                let waiting = std::mem::take(&mut *shard.scheduled.lock());
                proposer::resign(&shard, waiting.into(), None).await;
                node.remove_stale_shards();
            }
        });
    }

    /// Removes the directories of the shards that this node has given up.
    pub fn remove_stale_shards(self: &Arc<Self>) {
        let node = self.clone();
        let remove = move |disk: &Disk| {
            // A shard is held before its directory is made, so the directories must be listed first.
            let has_placement = node.has_placement.load(Ordering::Relaxed);
            let (dirs, held) = (disk.shard_dirs()?, node.shards());
            let is_stale =
                |dir: &PathBuf| has_placement && held.iter().all(|it| it.disk.dir != *dir);
            dirs.into_iter()
                .filter(is_stale)
                .try_for_each(|dir| disk.fs.remove_dir(&dir).during("remove", &dir))
        };
        drop(self.disk.run(move |disk| {
            remove(disk).inspect_err(|cause: &StorageError| {
                tracing::debug!("a shard's files stay until the next start: {cause}");
            })
        }));
    }
}
