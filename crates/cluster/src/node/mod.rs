//! The state that all tasks of one node share: its identity, its peers and its shards.

mod reconnect_wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clattering_log::Replicator;
use clattering_replication::{METADATA_SHARD, ShardLeaders};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::reconnect_wait::ReconnectWait;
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
    pub shards: Vec<Arc<Shard>>,
    /// This is true if entries are synced before they are acknowledged (`log.flush.on.ack`).
    pub syncs: bool,
    pub checkpoint_bytes: u64,
    /// This is true while the node serves clients and is not about to stop.
    pub may_lead: AtomicBool,
    pub reconnect_wait: ReconnectWait,
    started: Instant,
    pub disk: Disk,
    pub leaders: watch::Sender<Arc<ShardLeaders>>,
    changed: Arc<Notify>,
}

impl Node {
    pub fn new(
        raft_id: RaftId,
        cluster: ClusterInfo,
        peers: Arc<Peers>,
        disk: Disk,
        flush_on_ack: bool,
        checkpoint_bytes: u64,
    ) -> Arc<Self> {
        let changed = Arc::<Notify>::default();
        let shard = |number| {
            Arc::new(Shard::new(number, cluster.shards, &disk, peers.lease, changed.clone()))
        };
        let shards: Vec<_> = (0..cluster.shards).map(shard).collect();
        Arc::new(Self {
            id: peers.own_id,
            syncs: flush_on_ack && disk.fs.is_durable(),
            may_lead: AtomicBool::new(false),
            reconnect_wait: ReconnectWait::default(),
            leaders: watch::Sender::new(Arc::new(shard_leaders(&shards, peers.own_id))),
            started: Instant::now(),
            raft_id,
            cluster,
            peers,
            shards,
            checkpoint_bytes,
            disk,
            changed,
        })
    }

    /// Returns the end of the current `period`. Timers that are set to it share one wake-up.
    pub fn next_tick(&self, period: Duration) -> Instant {
        let (now, period_ns) = (Instant::now(), period.as_nanos().max(1));
        now + period - Duration::from_nanos(((now - self.started).as_nanos() % period_ns) as u64)
    }

    /// Returns whether this node's replica of the metadata shard has stopped.
    pub fn lacks_metadata(&self) -> bool {
        self.shards[METADATA_SHARD].raft.read().is_none()
    }

    /// Returns whether this node serves clients, but has lost touch with the other nodes.
    pub fn is_cut_off(&self) -> bool {
        let is_in_touch = |shard: &Arc<Shard>| {
            let silence = shard.last_leader_contact.lock().map(|at| at.elapsed());
            silence.is_some_and(|it| it < shard.lease * CUT_OFF_IN_LEASES)
                || shard.led_epoch().is_some()
        };
        self.may_lead.load(Ordering::Relaxed) && !self.shards.iter().any(is_in_touch)
    }

    /// Finds a node in `--peers`, or else among the voters.
    pub fn member(&self, node: i32) -> Result<Member, Error> {
        let stored = || {
            let voters = voters(&self.shards[METADATA_SHARD].metrics()?);
            voters.into_values().find(|member| member.node == node)
        };
        self.peers.member(node).or_else(stored).ok_or(Error::UnknownNode(node))
    }

    /// Tells the broker of each change of a shard's leader or replicas, until the node stops.
    pub async fn publish_leaders(&self) {
        while self.disk.stopped.run_until_cancelled(self.changed.notified()).await.is_some() {
            let latest = Arc::new(shard_leaders(&self.shards, self.id));
            self.leaders.send_if_modified(|published| {
                std::mem::replace(published, latest.clone()) != latest
            });
        }
    }
}

fn shard_leaders(shards: &[Arc<Shard>], own: i32) -> ShardLeaders {
    ShardLeaders(shards.iter().map(|shard| Arc::new(shard.leader_and_isr(own))).collect())
}
