//! A shard: one Raft group, which replicates a set of partitions.
//!
//! [`Shard`] is the state that the shard's tasks share, and its partitions see it as their
//! [`Replicator`]. The submodules hold the parts that openraft calls.

mod append_stream;
mod follower_lag;
mod founding;
mod log_reversion;
mod raft_metrics;
mod raft_network;
mod round_trips;
mod state_machine;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clattering_log::{Partition, Replicator};
use clattering_metadata::Shard as ShardRecord;
use clattering_records::LeaderEpoch;
use clattering_replication::{LeaderAndIsr, LocalBroker, METADATA_SHARD};
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Instant, ServerState};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::follower_lag::FollowerLag;
pub(crate) use self::founding::found_shard;
pub(crate) use self::raft_metrics::{has_responded, lags, matched, voters};
pub(crate) use self::raft_network::RaftNetwork;
use self::round_trips::RoundTrips;
pub(crate) use self::state_machine::StateMachine;
use crate::copier::Copier;
use crate::error::Error;
use crate::format::{Leadership, LogPosition, Manifest, Metrics, RaftId, RaftTypes};
use crate::storage::{Disk, Wal};

pub(crate) type Raft = openraft::Raft<RaftTypes, StateMachine>;

pub(crate) struct Shard {
    pub number: usize,
    /// This is the node's id as a member of this Raft group.
    pub raft_id: RaftId,
    /// This disk is stopped when the node stops, or gives the shard up.
    pub disk: Disk,
    pub copier: Arc<Copier>,
    /// The metadata says which nodes should hold the shard. Until it does, all of them should.
    record: Mutex<Option<ShardRecord>>,
    /// The shard is moving to this node. Only such a copy is throttled. A node that is a replica already,
    /// even one that has lost its disk, leaves the shard one good copy short until it has caught up.
    pub is_incoming: AtomicBool,
    reached_version: Mutex<Option<u32>>,
    pub lease: Duration,
    /// `broker`, `raft` and `wal` are `None` while the shard does not run.
    pub broker: RwLock<Option<LocalBroker>>,
    pub raft: RwLock<Option<Raft>>,
    pub wal: RwLock<Option<Wal>>,
    pub round_trips: RoundTrips,
    /// These are the leadership and the sorted node ids of the voters, as far as the log is
    /// applied.
    applied: Mutex<(Leadership, Vec<i32>)>,
    /// This is the manifest of the last checkpoint.
    pub checkpoint: Mutex<Option<Manifest>>,
    own_epoch: RwLock<Option<OwnEpoch>>,
    /// These partitions have writes to propose.
    pub scheduled: Mutex<VecDeque<Arc<Partition>>>,
    /// The leader task hands the shard over to this member.
    pub successor: Mutex<Option<RaftId>>,
    /// This is when this node last accepted a leader's message.
    pub last_leader_contact: Mutex<Option<tokio::time::Instant>>,
    follower_lag: Mutex<FollowerLag>,
    /// This is the last entry that this node is known to have acknowledged and then lost.
    pub lost_up_to: Mutex<Option<LogPosition>>,
    /// This wakes the leader task.
    pub wake_leader: Notify,
    /// This wakes the Raft driver.
    pub wake_driver: Notify,
    /// This tells the node that the leaders that it has published may be out of date.
    changed: Arc<Notify>,
    pub catch_up: tokio::sync::Mutex<Option<CatchUp>>,
}

/// An epoch that this node has begun, and the Raft term in which it began.
pub(crate) struct OwnEpoch {
    pub epoch: i32,
    pub term: u64,
    pub metrics: WatchReceiverOf<RaftTypes, Metrics>,
}

/// A task that fetches all of a shard's partitions from the leader.
pub(crate) struct CatchUp {
    /// The partitions will have reached this checkpoint when the task ends.
    pub checkpoint: Option<LogPosition>,
    pub task: AbortOnDropHandle<Result<(), Error>>,
}

impl Shard {
    pub fn new(
        number: usize,
        raft_id: RaftId,
        disk: Disk,
        lease: Duration,
        copier: Arc<Copier>,
        changed: Arc<Notify>,
    ) -> Self {
        Self {
            number,
            raft_id,
            disk,
            copier,
            record: Mutex::default(),
            is_incoming: AtomicBool::default(),
            reached_version: Mutex::default(),
            lease,
            changed,
            broker: RwLock::default(),
            raft: RwLock::default(),
            wal: RwLock::default(),
            round_trips: RoundTrips::default(),
            applied: Mutex::default(),
            checkpoint: Mutex::default(),
            own_epoch: RwLock::default(),
            scheduled: Mutex::default(),
            successor: Mutex::default(),
            last_leader_contact: Mutex::default(),
            follower_lag: Mutex::default(),
            lost_up_to: Mutex::default(),
            wake_leader: Notify::default(),
            wake_driver: Notify::default(),
            catch_up: Default::default(),
        }
    }

    pub fn raft(&self) -> Result<Raft, Error> {
        self.raft.read().clone().ok_or(Error::ShardNotRunning(self.number))
    }

    pub fn metrics(&self) -> Option<Metrics> {
        Some(self.raft.read().as_ref()?.metrics().borrow_watched().clone())
    }

    pub fn record(&self) -> Option<ShardRecord> {
        self.record.lock().clone()
    }

    pub fn set_record(&self, record: Option<&ShardRecord>) {
        let current = &mut *self.record.lock();
        if current.as_ref() != record {
            *current = record.cloned();
            self.changed.notify_one();
            self.wake_driver.notify_one();
        }
    }

    /// Returns the version of the record whose replicas this node has made the shard's only members.
    pub fn reached_version(&self) -> Option<u32> {
        *self.reached_version.lock()
    }

    pub fn set_reached_version(&self, version: u32) {
        if self.reached_version.lock().replace(version) != Some(version) {
            self.changed.notify_one();
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.applied.lock().0.clone()
    }

    /// Shows the other tasks what the state machine has applied.
    pub fn publish(&self, Manifest { members, leadership, .. }: &Manifest) {
        let voters = members.voters.iter().flatten().filter_map(|id| members.all.get(id));
        let mut voters: Vec<_> = voters.map(|member| member.node).collect();
        voters.sort_unstable();
        voters.dedup();
        self.own_epoch.write().take_if(|own_epoch| own_epoch.epoch != leadership.epoch);
        *self.applied.lock() = (leadership.clone(), voters);
        self.changed.notify_one();
        self.wake_driver.notify_one();
    }

    /// Records that this node leads, unless a later epoch has begun already.
    pub fn set_own_epoch(&self, own_epoch: Option<OwnEpoch>) {
        let mut current = self.own_epoch.write();
        *current = own_epoch.filter(|it| it.epoch == self.applied.lock().0.epoch);
        self.changed.notify_one();
        self.wake_driver.notify_one();
    }

    /// Returns the leader and the replicas as the node `own` reports them. If the metadata does not
    /// order the replicas, the nodes take turns at being the preferred leader.
    pub fn leader_and_isr(&self, own: i32) -> LeaderAndIsr {
        let (leadership, mut replicas) = self.applied.lock().clone();
        let turn = match &*self.record.lock() {
            Some(record) => {
                replicas.sort_by_key(|&node| {
                    record.nodes().position(|it| it == node).unwrap_or(usize::MAX)
                });
                None
            }
            None => self.number.checked_rem(replicas.len()),
        };
        let chosen = replicas.iter().position(|&node| Some(node) == leadership.preferred);
        replicas.rotate_left(chosen.or(turn).unwrap_or(0));
        let has_begun_epoch =
            self.own_epoch.read().as_ref().is_some_and(|it| it.epoch == leadership.epoch);
        LeaderAndIsr {
            leader: leadership.leader.filter(|&leader| leader != own || has_begun_epoch),
            epoch: LeaderEpoch(leadership.epoch),
            in_sync: replicas
                .iter()
                .copied()
                .filter(|it| leadership.in_sync.contains(it))
                .collect(),
            replicas,
        }
    }

    /// Returns whether this node's disk is too slow for it to win an election. A vote takes two syncs.
    pub fn has_slow_disk(&self) -> bool {
        self.wal.read().as_ref().is_some_and(|wal| wal.is_slow(self.lease / 2))
    }

    /// Asks the leader task to hand the shard over.
    pub fn hand_to(&self, successor: RaftId) {
        *self.successor.lock() = Some(successor);
        self.wake_leader.notify_one();
    }

    pub fn broker(&self) -> io::Result<LocalBroker> {
        self.broker.read().clone().ok_or_else(|| io::Error::other(Error::NoBroker))
    }

    /// Returns how much of the metadata log this node has.
    pub fn metadata_end(&self) -> io::Result<i64> {
        Ok(self.broker()?.metadata_log.view().high_watermark.0)
    }

    /// Returns the broker, once it has applied the metadata log up to `metadata_end`.
    pub async fn broker_at(&self, metadata_end: i64) -> io::Result<LocalBroker> {
        let mut broker = self.broker()?;
        if self.number != METADATA_SHARD {
            let reached = broker.metadata_end.wait_for(|end| end.0 >= metadata_end);
            let reached = self.disk.stopped.run_until_cancelled(reached).await;
            reached.and_then(Result::ok).ok_or_else(|| io::Error::other(Error::Stopping))?;
        }
        Ok(broker)
    }

    /// Returns the partitions that are in the shard, or are moving to it.
    pub fn partitions(&self) -> Vec<Arc<Partition>> {
        let mut all = self.broker().map(|broker| broker.store.partitions()).unwrap_or_default();
        all.retain(|it| it.is_in_or_moving_to(self.number));
        all
    }

    /// Returns whether this node holds the leader's lease: a majority has recently promised to vote
    /// for nobody else.
    pub fn has_lease(&self, metrics: &Metrics) -> bool {
        let is_alone = || metrics.membership_config.voter_ids().eq([metrics.id]);
        metrics.state == ServerState::Leader
            && (metrics.last_quorum_acked.as_ref().is_some_and(|at| at.elapsed() < self.lease)
                || is_alone())
    }
}

impl Replicator for Shard {
    fn led_epoch(&self) -> Option<LeaderEpoch> {
        let own_epoch = self.own_epoch.read();
        let OwnEpoch { epoch, term, metrics } = own_epoch.as_ref()?;
        let metrics = metrics.borrow_watched();
        (metrics.current_term == *term && self.has_lease(&metrics)).then_some(LeaderEpoch(*epoch))
    }

    fn schedule(&self, partition: Arc<Partition>) {
        self.scheduled.lock().push_back(partition);
        self.wake_leader.notify_one();
    }
}
