//! Runs a shard's Raft, and keeps it in order: checkpoints, members, who is in sync, and who leads.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Replicator, StorageError};
use clattering_replication::METADATA_SHARD;
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, LogIdOptionExt, ServerState, SnapshotPolicy};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::disk::Disk;
use crate::leading::propose;
use crate::machine::Machine;
use crate::members::{self, is_heard};
use crate::network::Network;
use crate::node::Node;
use crate::shard::Shard;
use crate::step::Step;
use crate::types::{Metrics, Raft, RaftId};
use crate::wal::Wal;
use crate::wire::{Request, ShardRequest};

/// After a failure of the disk, which may have been for lack of room.
const REOPEN_PAUSE: Duration = Duration::from_secs(5);
/// Between two reviews while something is under way.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
const CHECKPOINT_ENTRIES: u64 = 10_000;
/// So that an idle log keeps no copy of deleted records.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// A follower that has not kept up for so long is out of sync.
const LAG_IN_LEASES: u32 = 3;

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) async fn run(node: Arc<Node>, shard: Arc<Shard>) {
    let stopped = &shard.disk.stopped;
    let mut last_cause = String::new();
    while let Err(cause) = run_raft(&node, &shard).await
        && !stopped.is_cancelled()
    {
        if std::mem::replace(&mut last_cause, cause.to_string()) != last_cause {
            tracing::error!(
                "shard {} has stopped on this node, and will be tried again: {cause}",
                shard.number
            );
        }
        stopped.run_until_cancelled(sleep(REOPEN_PAUSE)).await;
    }
}

async fn run_raft(node: &Arc<Node>, shard: &Arc<Shard>) -> Result<(), Failure> {
    let (opened, syncs) = (shard.clone(), node.syncs || shard.number == METADATA_SHARD);
    let stopped = shard.disk.stopped.child_token();
    let _running = stopped.clone().drop_guard();
    let open = move |disk: &Disk| {
        let wal = Wal::open(disk, syncs)?;
        Ok::<_, StorageError>((
            Machine::open(opened, Disk { stopped, ..disk.clone() }, wal.clone())?,
            wal,
        ))
    };
    let (machine, wal) = shard.disk.run(open).await?;
    let network = Network { links: node.links.clone(), shard: shard.clone() };
    let raft = Raft::new(node.raft_id, config(shard.lease)?, network, wal.clone(), machine).await?;
    *shard.raft.write() = Some(raft.clone());
    if raft.voter_ids().eq([node.raft_id]) {
        raft.trigger().elect(false).await?;
    }
    let (last_checkpoint, kept_up) = ((Instant::now(), 0), BTreeMap::new());
    let mut keeper =
        Keeper { node, shard, raft: &raft, wal: &wal, last_checkpoint, kept_up, committed: 0 };
    let outcome = tokio::select! {
        () = shard.disk.stopped.cancelled() => Ok(()),
        () = announce(node, shard, &raft) => Ok(()),
        () = pulse(node, shard, &raft) => Ok(()),
        failure = keeper.run() => Err(failure),
    };
    *shard.raft.write() = None;
    shard.set_tenure(None);
    let _ = raft.shutdown().await;
    let _ = wal.finish().await;
    outcome
}

/// A follower grants no vote for `lease` after it has heard from the leader, or after its own
/// restart. It stands for election a while after that.
fn config(lease: Duration) -> Result<Arc<Config>, Failure> {
    let lease = lease.as_millis() as u64;
    let config = Config {
        // `pulse` sends them. The interval is still their time limit.
        enable_heartbeat: false,
        heartbeat_interval: lease / 3,
        heartbeat_min_interval: Some(lease / 8),
        election_timeout_min: lease * 5 / 8 + 1,
        election_timeout_max: lease,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX / 2,
        backoff: Some(format!("{}ms ...{}ms", lease / 16, lease / 4)),
        ..Config::default()
    };
    Ok(Arc::new(config.validate()?))
}

/// Tells the other tasks of each new role and each change of members. Never ends.
async fn announce(node: &Node, shard: &Shard, raft: &Raft) {
    let mut role = raft.server_metrics();
    loop {
        shard.wake.notify_one();
        let concerned =
            node.shards.iter().filter(|it| [METADATA_SHARD, it.number].contains(&shard.number));
        concerned.for_each(|it| it.review.notify_one());
        if role.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        // The tasks read the full metrics, which follow a moment later.
        let agrees = |full: &Metrics| {
            let role = role.borrow_watched();
            (full.state, &full.membership_config) == (role.state, &role.membership_config)
        };
        let _ = raft.wait(Some(shard.lease)).metrics(agrees, "the same role").await;
    }
}

/// Keeps an idle node asleep. Raft's own clock would wake each shard five times for each heartbeat,
/// so it runs only when an election may be near, and all shards send their heartbeats at once. Never ends.
async fn pulse(node: &Node, shard: &Shard, raft: &Raft) {
    loop {
        let leads = raft.is_leader();
        let is_led = shard.heard.lock().is_some_and(|at| at.elapsed() < shard.lease);
        raft.runtime_config().tick(!leads && !is_led);
        if shard.number == METADATA_SHARD && node.is_cut_off() {
            node.reconnect_wait.restart();
        }
        if leads {
            // The keeper reports it if Raft has stopped.
            let _ = raft.trigger().heartbeat().await;
        }
        sleep_until(node.next_beat(shard.lease / 3)).await;
    }
}

struct Keeper<'a> {
    node: &'a Node,
    shard: &'a Shard,
    raft: &'a Raft,
    wal: &'a Wal,
    /// With the bytes that had been appended then.
    last_checkpoint: (Instant, u64),
    /// When each node last had all that was committed at the review before.
    kept_up: BTreeMap<i32, Instant>,
    committed: u64,
}

impl Keeper<'_> {
    async fn run(&mut self) -> Failure {
        loop {
            let metrics = self.raft.metrics().borrow_watched().clone();
            let next = match self.review(&metrics).await {
                Ok(true) => Instant::now() + BUSY_PAUSE,
                Ok(false) => self.node.next_beat(self.shard.lease),
                Err(failure) => return failure,
            };
            let _ = timeout_at(next, self.shard.review.notified()).await;
        }
    }

    /// Says whether something is under way.
    async fn review(&mut self, metrics: &Metrics) -> Result<bool, Failure> {
        metrics.running_state.clone()?;
        self.checkpoint(metrics).await?;
        if metrics.state != ServerState::Leader {
            self.kept_up.clear();
            return Ok(false);
        }
        let is_changing = members::reconcile(self.node, self.shard, self.raft, metrics).await;
        let Some(epoch) = self.shard.led_epoch() else { return Ok(is_changing) };
        let (nodes, is_gaining) = self.in_sync(metrics);
        if nodes != self.shard.office().in_sync {
            tracing::info!("shard {} has the nodes {nodes:?} in sync", self.shard.number);
            let report = Step::InSync { epoch: epoch.0, nodes }.proposal();
            // After a failure, the next review or the next leader reports.
            let _ = propose(self.shard, self.raft, report).await;
        }
        Ok(self.balance(metrics).await || is_changing || is_gaining)
    }

    /// The log is kept from the checkpoint before the last, for a follower that is a little behind.
    async fn checkpoint(&mut self, metrics: &Metrics) -> Result<(), Failure> {
        let (applied, (at, bytes)) = (metrics.last_applied.next_index(), self.last_checkpoint);
        self.wal.release(applied);
        let uncovered = applied.saturating_sub(metrics.snapshot.next_index());
        if self.wal.appended_bytes() - bytes >= self.node.checkpoint_bytes
            || uncovered >= CHECKPOINT_ENTRIES
            || at.elapsed() >= CHECKPOINT_INTERVAL
        {
            self.last_checkpoint = (Instant::now(), self.wal.appended_bytes());
            if let Some(last) = metrics.snapshot.filter(|_| metrics.purged < metrics.snapshot) {
                self.raft.trigger().purge_log(last.index).await?;
            }
            if uncovered > 0 {
                self.raft.trigger().snapshot().await?;
            }
        }
        Ok(())
    }

    /// Also says whether a node that is not among them is catching up.
    fn in_sync(&mut self, metrics: &Metrics) -> (BTreeSet<i32>, bool) {
        let (now, reported) = (Instant::now(), self.shard.office().in_sync);
        let (mut nodes, mut is_gaining) = (BTreeSet::new(), false);
        for (id, node) in members::voters(metrics).into_iter().map(|(id, it)| (id, it.node)) {
            let is_heard = is_heard(metrics, id, self.shard.lease);
            if id == metrics.id || (is_heard && members::matched(metrics, id) >= self.committed) {
                self.kept_up.insert(node, now);
                nodes.insert(node);
            } else if reported.contains(&node) {
                let lag = now - *self.kept_up.entry(node).or_insert(now);
                nodes.extend((lag < self.shard.lease * LAG_IN_LEASES).then_some(node));
            } else {
                is_gaining |= is_heard;
            }
        }
        self.committed = metrics.local_committed.next_index();
        (nodes, is_gaining)
    }

    /// Hands the shard to its preferred leader once that is ready, and clients can reach it. Says
    /// whether that is to be tried again soon. A node that cannot follow the metadata hands it to any.
    async fn balance(&self, metrics: &Metrics) -> bool {
        let preferred = self.shard.lead(self.node.id).replicas.first().copied();
        let (voters, is_blind) = (members::voters(metrics).into_iter(), self.node.is_blind());
        let mut candidates =
            voters.filter(|(id, it)| (is_blind || Some(it.node) == preferred) && *id != metrics.id);
        let Some((id, _)) = candidates.find(|(id, _)| is_heard(metrics, *id, self.shard.lease))
        else {
            return false;
        };
        let Some(wait) = wait_to_lead(self.node, self.shard, metrics, id).await else {
            return true;
        };
        if wait.is_zero() || is_blind {
            self.shard.hand_to(id);
        }
        false
    }
}

/// Says how long `successor` had better wait for its clients before it leads the shard. `None` if it
/// is not willing to lead, or has not caught up.
pub(crate) async fn wait_to_lead(
    node: &Node,
    shard: &Shard,
    metrics: &Metrics,
    successor: RaftId,
) -> Option<Duration> {
    let member = metrics.membership_config.get_node(&successor)?;
    let addressed = |request| Request::Shard { number: shard.number, to: Some(successor), request };
    let would_lead =
        addressed(ShardRequest::WouldLead { applied: metrics.last_applied.next_index() });
    if node.links.ask(member, &would_lead, shard.lease / 2).await != Ok(true) {
        return None;
    }
    // During a rolling upgrade, the successor may not know this request.
    let wait =
        node.links.ask(member, &addressed(ShardRequest::ReconnectWait), shard.lease / 2).await;
    Some(wait.unwrap_or_default())
}
