//! The state that all tasks of one node share: its identity, its peers and its shards.

mod reconnect_wait;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clattering_log::Replicator;
use clattering_metadata::Settings;
use clattering_replication::{HeldShard, HeldShards, METADATA_SHARD};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::reconnect_wait::ReconnectWait;
use crate::copier::Copier;
use crate::error::Error;
use crate::format::{ClusterInfo, Member, RaftId};
use crate::network::Peers;
use crate::shard::{Shard, voters};
use crate::storage::Disk;

/// This is longer than an election takes.
const CUT_OFF_IN_LEASES: u32 = 3;

pub(crate) struct Node {
    pub id: i32,
    pub raft_id: RaftId,
    pub cluster: ClusterInfo,
    pub peers: Arc<Peers>,
    pub settings: Settings,
    pub metadata: Arc<Shard>,
    /// These are the shards that this node holds, the metadata shard included.
    pub shards: RwLock<BTreeMap<usize, Arc<Shard>>>,
    /// This is true once the metadata says which shards each node holds.
    pub has_placement: AtomicBool,
    /// This is true if entries are synced before they are acknowledged (`log.flush.on.ack`).
    pub syncs: bool,
    pub checkpoint_bytes: u64,
    /// This is true while the node serves clients and is not about to stop.
    pub may_lead: AtomicBool,
    pub reconnect_wait: ReconnectWait,
    started: Instant,
    pub disk: Disk,
    pub held: watch::Sender<Arc<HeldShards>>,
    pub changed: Arc<Notify>,
}

impl Node {
    pub fn new(
        raft_id: RaftId,
        cluster: ClusterInfo,
        peers: Arc<Peers>,
        disk: Disk,
        settings: Settings,
        checkpoint_bytes: u64,
    ) -> Arc<Self> {
        let changed = Arc::<Notify>::default();
        let copier = Arc::new(Copier::new(peers.clone(), disk.clone()));
        let of_metadata = disk.of_shard(METADATA_SHARD, 0);
        let metadata = Arc::new(Shard::new(
            METADATA_SHARD,
            raft_id,
            of_metadata,
            peers.lease,
            copier,
            changed.clone(),
        ));
        Arc::new(Self {
            id: peers.own_id,
            syncs: settings.log_flush_on_ack && disk.fs.is_durable(),
            has_placement: AtomicBool::new(false),
            may_lead: AtomicBool::new(false),
            reconnect_wait: ReconnectWait::default(),
            held: watch::Sender::new(Arc::new(describe(
                std::slice::from_ref(&metadata),
                peers.own_id,
            ))),
            started: Instant::now(),
            raft_id,
            cluster,
            peers,
            settings,
            shards: RwLock::new([(METADATA_SHARD, metadata.clone())].into()),
            metadata,
            checkpoint_bytes,
            disk,
            changed,
        })
    }

    pub fn shard(&self, number: usize) -> Result<Arc<Shard>, Error> {
        self.shards.read().get(&number).cloned().ok_or(Error::UnknownShard)
    }

    pub fn shards(&self) -> Vec<Arc<Shard>> {
        self.shards.read().values().cloned().collect()
    }

    /// Returns the end of the current `period`. Timers that are set to it share one wake-up.
    pub fn next_tick(&self, period: Duration) -> Instant {
        let (now, period_ns) = (Instant::now(), period.as_nanos().max(1));
        now + period - Duration::from_nanos(((now - self.started).as_nanos() % period_ns) as u64)
    }

    /// Returns whether this node's replica of the metadata shard has stopped.
    pub fn lacks_metadata(&self) -> bool {
        self.metadata.raft.read().is_none()
    }

    /// Returns whether this node serves clients, but has lost touch with the other nodes.
    pub fn is_cut_off(&self) -> bool {
        let is_in_touch = |shard: &Arc<Shard>| {
            let silence = shard.last_leader_contact.lock().map(|at| at.elapsed());
            silence.is_some_and(|it| it < shard.lease * CUT_OFF_IN_LEASES)
                || shard.led_epoch().is_some()
        };
        self.may_lead.load(Ordering::Relaxed) && !self.shards().iter().any(is_in_touch)
    }

    /// Finds a node in `--peers`, or else among the voters.
    pub fn member(&self, node: i32) -> Result<Member, Error> {
        let stored = || {
            let voters = voters(&self.metadata.metrics()?);
            voters.into_values().find(|member| member.node == node)
        };
        self.peers.member(node).or_else(stored).ok_or(Error::UnknownNode(node))
    }

    /// Tells the broker of each change of a shard's leader or replicas, until the node stops.
    pub async fn publish_leaders(&self) {
        while self.disk.stopped.run_until_cancelled(self.changed.notified()).await.is_some() {
            let latest = Arc::new(describe(&self.shards(), self.id));
            self.held.send_if_modified(|published| {
                std::mem::replace(published, latest.clone()) != latest
            });
        }
    }
}

fn describe(shards: &[Arc<Shard>], own: i32) -> HeldShards {
    let describe = |shard: &Arc<Shard>| {
        let leadership = Arc::new(shard.leader_and_isr(own));
        (shard.number, HeldShard { leadership, reached_version: shard.reached_version() })
    };
    shards.iter().map(describe).collect()
}
