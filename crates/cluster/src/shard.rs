//! What the tasks of one shard share, and what its partitions see of it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Replicator};
use clattering_records::LeaderEpoch;
use clattering_replication::{LeaderAndIsr, LocalBroker, METADATA_SHARD, shard_of};
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Instant, ServerState};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::catch_up::Pull;
use crate::disk::Disk;
use crate::machine::{Manifest, Office};
use crate::types::{Metrics, Position, Raft, RaftId, Types};

pub(crate) struct Shard {
    pub number: usize,
    /// Of all shards.
    count: usize,
    pub disk: Disk,
    pub lease: Duration,
    /// These two are `None` while the shard does not run.
    pub host: RwLock<Option<LocalBroker>>,
    pub raft: RwLock<Option<Raft>>,
    /// As applied: the office, and the ids of the voters in order.
    shown: Mutex<(Office, Vec<i32>)>,
    /// The last checkpoint.
    pub saved: Mutex<Option<Manifest>>,
    tenure: RwLock<Option<Tenure>>,
    /// The partitions that have rounds to propose.
    pub scheduled: Mutex<VecDeque<Arc<Partition>>>,
    /// Who is to lead next.
    pub successor: Mutex<Option<RaftId>>,
    /// When this node last followed a leader's message.
    pub heard: Mutex<Option<tokio::time::Instant>>,
    /// The last entry that this node is known to have acknowledged and then lost.
    pub lost_up_to: Mutex<Option<Position>>,
    /// Wakes the task that leads.
    pub wake: Notify,
    /// Wakes the keeper.
    pub review: Notify,
    /// Says that the roster may be out of date.
    changed: Arc<Notify>,
    pub pull: tokio::sync::Mutex<Option<Pull>>,
}

/// An epoch of this node's.
pub(crate) struct Tenure {
    pub epoch: i32,
    pub term: u64,
    pub metrics: WatchReceiverOf<Types, Metrics>,
}

impl Shard {
    pub fn new(
        number: usize,
        count: usize,
        root: &Disk,
        lease: Duration,
        changed: Arc<Notify>,
    ) -> Self {
        let (host, raft, shown, saved, tenure, scheduled, successor, heard, wake, review, pull) =
            Default::default();
        let disk = root.of_shard(number);
        Self {
            number,
            count,
            disk,
            lease,
            host,
            raft,
            shown,
            saved,
            tenure,
            scheduled,
            successor,
            heard,
            lost_up_to: Mutex::default(),
            wake,
            review,
            changed,
            pull,
        }
    }

    pub fn raft(&self) -> Result<Raft, String> {
        self.raft.read().clone().ok_or_else(|| format!("shard {} is not running", self.number))
    }

    pub fn metrics(&self) -> Option<Metrics> {
        Some(self.raft.read().as_ref()?.metrics().borrow_watched().clone())
    }

    pub fn office(&self) -> Office {
        self.shown.lock().0.clone()
    }

    /// Takes in what has been applied.
    pub fn show(&self, Manifest { members, office, .. }: &Manifest) {
        let voters = members.voters.iter().flatten().filter_map(|id| members.all.get(id));
        let mut voters: Vec<_> = voters.map(|member| member.node).collect();
        voters.sort_unstable();
        voters.dedup();
        self.tenure.write().take_if(|tenure| tenure.epoch != office.epoch);
        *self.shown.lock() = (office.clone(), voters);
        self.changed.notify_one();
        self.review.notify_one();
    }

    /// A tenure that a later epoch has overtaken does not begin.
    pub fn set_tenure(&self, tenure: Option<Tenure>) {
        let mut current = self.tenure.write();
        *current = tenure.filter(|it| it.epoch == self.shown.lock().0.epoch);
        self.changed.notify_one();
        self.review.notify_one();
    }

    /// As the node `own` tells it. The nodes take turns at being preferred.
    pub fn lead(&self, own: i32) -> LeaderAndIsr {
        let (office, mut replicas) = self.shown.lock().clone();
        let chosen = replicas.iter().position(|&node| Some(node) == office.preferred);
        let first = chosen.or(self.number.checked_rem(replicas.len())).unwrap_or(0);
        replicas.rotate_left(first);
        let is_in_office = self.tenure.read().as_ref().is_some_and(|it| it.epoch == office.epoch);
        LeaderAndIsr {
            leader: office.leader.filter(|&leader| leader != own || is_in_office),
            epoch: LeaderEpoch(office.epoch),
            in_sync: replicas.iter().copied().filter(|it| office.in_sync.contains(it)).collect(),
            replicas,
        }
    }

    /// Has the task that leads pass the shard on.
    pub fn hand_to(&self, successor: RaftId) {
        *self.successor.lock() = Some(successor);
        self.wake.notify_one();
    }

    pub fn host(&self) -> io::Result<LocalBroker> {
        self.host.read().clone().ok_or_else(|| io::Error::other("the broker is not running"))
    }

    /// The broker, once so much of the metadata log is in effect there.
    pub async fn host_at(&self, metadata_end: i64) -> io::Result<LocalBroker> {
        let mut host = self.host()?;
        if self.number != METADATA_SHARD {
            let reached = host.metadata_end.wait_for(|end| end.0 >= metadata_end);
            let reached = self.disk.stopped.run_until_cancelled(reached).await;
            reached.and_then(Result::ok).ok_or_else(|| io::Error::other("the node is stopping"))?;
        }
        Ok(host)
    }

    pub fn partitions(&self) -> Vec<Arc<Partition>> {
        let mut all = self.host().map(|host| host.store.partitions()).unwrap_or_default();
        all.retain(|it| shard_of(it.id().0, it.id().1, self.count) == self.number);
        all
    }

    /// Whether a majority has promised so lately to vote for no one else that this node still leads.
    pub fn has_lease(&self, metrics: &Metrics) -> bool {
        let is_alone = || metrics.membership_config.voter_ids().eq([metrics.id]);
        metrics.state == ServerState::Leader
            && (metrics.last_quorum_acked.as_ref().is_some_and(|at| at.elapsed() < self.lease)
                || is_alone())
    }
}

impl Replicator for Shard {
    fn led_epoch(&self) -> Option<LeaderEpoch> {
        let tenure = self.tenure.read();
        let Tenure { epoch, term, metrics } = tenure.as_ref()?;
        let metrics = metrics.borrow_watched();
        (metrics.current_term == *term && self.has_lease(&metrics)).then_some(LeaderEpoch(*epoch))
    }

    fn schedule(&self, partition: Arc<Partition>) {
        self.scheduled.lock().push_back(partition);
        self.wake.notify_one();
    }
}
