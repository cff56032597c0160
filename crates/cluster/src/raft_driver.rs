//! The Raft driver: the task that opens a shard's Raft instance and keeps it running.
//!
//! It sends the heartbeats, and makes a pass of maintenance at least once in each lease. A pass
//! takes a checkpoint if one is due. On the leader it also adjusts the members, records who is in
//! sync, and hands the shard to its preferred leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Replicator, StorageError};
use clattering_replication::METADATA_SHARD;
use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, LogIdOptionExt, ServerState, SnapshotPolicy};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::error::Error;
use crate::format::{Command, Metrics, PeerRequest, RaftId, ShardRequest};
use crate::membership;
use crate::node::Node;
use crate::proposer::propose;
use crate::shard::{
    Raft, RaftNetwork, Shard, StateMachine, found_shard, has_responded, matched, voters,
};
use crate::storage::{Disk, Wal};

/// A shard is opened again this long after a failure, because a full disk may have room by then.
const REOPEN_PAUSE: Duration = Duration::from_secs(5);
/// This is the pause between two passes while a change is under way.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
const CHECKPOINT_ENTRIES: u64 = 10_000;
/// Checkpoints come at least this often, so that an idle log keeps no copy of deleted records.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// A follower that has not kept up for so long is out of sync.
const LAG_IN_LEASES: u32 = 3;
/// The metadata shard's ISR says which nodes are alive. So a node that answers stays in it while it
/// lags, unless it has stored nothing for this long.
const MAX_STALL: Duration = Duration::from_secs(30);

/// Runs the shard until the node stops, and opens it again after each failure.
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

async fn run_raft(node: &Arc<Node>, shard: &Arc<Shard>) -> Result<(), Error> {
    let (opened, syncs) = (shard.clone(), node.syncs || shard.number == METADATA_SHARD);
    let stopped = shard.disk.stopped.child_token();
    let _running = stopped.clone().drop_guard();
    let founders = membership::founders(node, shard);
    let store = shard.broker()?.store;
    let open = move |disk: &Disk| {
        if founders.contains_key(&opened.raft_id) && !Wal::exists(disk)? {
            found_shard(disk, founders)?;
        }
        let wal = Wal::open(disk, syncs, Box::new(move |took| store.note_sync(took)))?;
        Ok::<_, StorageError>((
            StateMachine::open(opened, Disk { stopped, ..disk.clone() }, wal.clone())?,
            wal,
        ))
    };
    let (state_machine, wal) = shard.disk.run(open).await?;
    let network = RaftNetwork { peers: node.peers.clone(), shard: shard.clone() };
    let raft =
        Raft::new(shard.raft_id, config(shard.lease)?, network, wal.clone(), state_machine).await?;
    *shard.wal.write() = Some(wal.clone());
    *shard.raft.write() = Some(raft.clone());
    if raft.voter_ids().eq([shard.raft_id]) {
        raft.trigger().elect(false).await?;
    }
    let (last_checkpoint, kept_up) = ((Instant::now(), 0), BTreeMap::new());
    let mut driver = Driver {
        node,
        shard,
        raft: &raft,
        wal: &wal,
        last_checkpoint,
        kept_up,
        lagging: BTreeMap::new(),
        committed: 0,
        barrier: None,
    };
    let outcome = tokio::select! {
        () = shard.disk.stopped.cancelled() => Ok(()),
        () = watch_role(node, shard, &raft) => Ok(()),
        () = send_heartbeats(node, shard, &raft) => Ok(()),
        failure = driver.run() => Err(failure),
    };
    *shard.raft.write() = None;
    *shard.wal.write() = None;
    shard.set_own_epoch(None);
    let _ = raft.shutdown().await;
    let _ = wal.flush().await;
    outcome
}

/// A follower grants no vote for `lease` after it has heard from the leader, or after its own
/// restart. It stands for election a while after that.
fn config(lease: Duration) -> Result<Arc<Config>, Error> {
    let lease = lease.as_millis() as u64;
    let config = Config {
        // `send_heartbeats` sends the heartbeats. They go out under load too, as they measure the
        // round trip. openraft logs a heartbeat that takes longer than the interval.
        enable_heartbeat: false,
        heartbeat_interval: lease / 3,
        election_timeout_min: lease * 5 / 8 + 1,
        election_timeout_max: lease,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX / 2,
        backoff: Some(format!("{}ms ...{}ms", lease / 16, lease / 4)),
        ..Config::default()
    };
    Ok(Arc::new(config.validate().map_err(Error::other)?))
}

/// Wakes the other tasks at each new role and each change of members. It never returns.
async fn watch_role(node: &Node, shard: &Shard, raft: &Raft) {
    let mut role = raft.server_metrics();
    loop {
        shard.wake_leader.notify_one();
        let concerned = node
            .shards()
            .into_iter()
            .filter(|it| [METADATA_SHARD, it.number].contains(&shard.number));
        concerned.for_each(|it| it.wake_driver.notify_one());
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

/// Sends the heartbeats of all shards at the same moments, so that an idle node seldom wakes.
/// openraft's own timer would wake each shard five times for each heartbeat, so it runs only when
/// an election may be near. This function never returns.
async fn send_heartbeats(node: &Node, shard: &Shard, raft: &Raft) {
    let mut was_cut_off = false;
    loop {
        let leads = raft.is_leader();
        let is_led = shard.last_leader_contact.lock().is_some_and(|at| at.elapsed() < shard.lease);
        raft.runtime_config().tick(!leads && !is_led);
        // A cut ends between two ticks, so the wait counts from the first tick after it.
        let is_cut_off = shard.number == METADATA_SHARD && node.is_cut_off();
        if is_cut_off || was_cut_off {
            node.reconnect_wait.restart();
        }
        was_cut_off = is_cut_off;
        if leads {
            // The next pass of maintenance reports it if Raft has stopped.
            let _ = raft.trigger().heartbeat().await;
        }
        sleep_until(node.next_tick(shard.lease / 3)).await;
    }
}

struct Driver<'a> {
    node: &'a Node,
    shard: &'a Shard,
    raft: &'a Raft,
    wal: &'a Wal,
    /// This is the time of the last checkpoint, and the bytes that had been appended by then.
    last_checkpoint: (Instant, u64),
    /// This is when each node last had all that was committed at the pass before.
    kept_up: BTreeMap<i32, Instant>,
    /// These nodes lag. Each has its number of entries, and the time when that last changed.
    lagging: BTreeMap<i32, (u64, Instant)>,
    committed: u64,
    /// This node has committed a barrier for this version of the shard's record.
    barrier: Option<u32>,
}

impl Driver<'_> {
    async fn run(&mut self) -> Error {
        loop {
            let metrics = self.raft.metrics().borrow_watched().clone();
            let next = match self.maintain(&metrics).await {
                Ok(true) => Instant::now() + BUSY_PAUSE,
                Ok(false) => self.node.next_tick(self.shard.lease),
                Err(failure) => return failure,
            };
            let _ = timeout_at(next, self.shard.wake_driver.notified()).await;
        }
    }

    /// Makes one pass, and returns whether a change is under way.
    async fn maintain(&mut self, metrics: &Metrics) -> Result<bool, Error> {
        metrics.running_state.clone()?;
        self.checkpoint(metrics).await?;
        if metrics.state != ServerState::Leader {
            self.kept_up.clear();
            self.lagging.clear();
            return Ok(self.hold_first_election(metrics).await);
        }
        let is_changing =
            membership::reconcile(self.node, self.shard, self.raft, metrics, &mut self.barrier)
                .await;
        let Some(epoch) = self.shard.led_epoch() else { return Ok(is_changing) };
        let (nodes, is_catching_up) = self.in_sync(metrics);
        if nodes != self.shard.leadership().in_sync {
            tracing::info!("shard {} has the nodes {nodes:?} in sync", self.shard.number);
            let report = Command::SetInSync { epoch: epoch.0, nodes }.proposal();
            // If this fails, the next pass or the next leader proposes it again.
            let _ = propose(self.shard, self.raft, report).await;
        }
        Ok(self.move_to_preferred_leader(metrics).await || is_changing || is_catching_up)
    }

    /// Has a new shard's preferred leader stand for election as soon as a majority runs, so that nobody
    /// waits for a timeout. Returns whether it has to wait for that.
    async fn hold_first_election(&self, metrics: &Metrics) -> bool {
        let (shard, voters) = (self.shard, voters(metrics));
        let is_first = shard
            .record()
            .is_some_and(|it| it.founders.first().is_some_and(|it| it.1 == shard.raft_id));
        if !is_first || metrics.current_term > 1 {
            return false;
        }
        let mut asked = Vec::new();
        for (&id, member) in &voters {
            let request = PeerRequest::Shard {
                number: shard.number,
                to: Some(id),
                request: ShardRequest::ReconnectWait,
            };
            asked.push(async move {
                id == shard.raft_id
                    || self
                        .node
                        .peers
                        .ask::<Duration>(member, &request, shard.lease / 4)
                        .await
                        .is_ok()
            });
        }
        let has_majority =
            join_all(asked).await.into_iter().filter(|it| *it).count() * 2 > voters.len();
        !has_majority || self.raft.trigger().elect(false).await.is_err()
    }

    /// Takes a checkpoint if one is due. The log is kept from the checkpoint before the last, for a
    /// follower that is a little behind.
    async fn checkpoint(&mut self, metrics: &Metrics) -> Result<(), Error> {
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

    /// Returns the nodes that are in sync, and whether another node is catching up.
    fn in_sync(&mut self, metrics: &Metrics) -> (BTreeSet<i32>, bool) {
        let (now, reported) = (Instant::now(), self.shard.leadership().in_sync);
        let (mut nodes, mut is_catching_up) = (BTreeSet::new(), false);
        for (id, node) in voters(metrics).into_iter().map(|(id, it)| (id, it.node)) {
            let has_responded = has_responded(metrics, id, self.shard.lease);
            if id == metrics.id || (has_responded && matched(metrics, id) >= self.committed) {
                self.kept_up.insert(node, now);
                self.lagging.remove(&node);
                nodes.insert(node);
            } else if reported.contains(&node) {
                let lag = now - *self.kept_up.entry(node).or_insert(now);
                let is_alive =
                    self.shard.number == METADATA_SHARD && self.is_alive(metrics, id, node);
                nodes.extend((is_alive || lag < self.shard.lease * LAG_IN_LEASES).then_some(node));
            } else {
                is_catching_up |= has_responded;
            }
        }
        self.committed = metrics.local_committed.next_index();
        (nodes, is_catching_up)
    }

    /// Returns whether a node that lags still answers, and still stores entries.
    fn is_alive(&mut self, metrics: &Metrics, id: RaftId, node: i32) -> bool {
        let current = (matched(metrics, id), Instant::now());
        let last_change = self.lagging.entry(node).or_insert(current);
        if last_change.0 != current.0 {
            *last_change = current;
        }
        has_responded(metrics, id, self.shard.lease * LAG_IN_LEASES)
            && last_change.1.elapsed() < MAX_STALL
    }

    /// Hands the shard to its preferred leader once that node is ready and clients can reach it. A node
    /// whose metadata shard has stopped hands it to any node. So does one that is leaving the shard, once
    /// the new replicas vote. Returns whether to try again soon.
    async fn move_to_preferred_leader(&self, metrics: &Metrics) -> bool {
        let (own, record) = (self.node.id, self.shard.record());
        let mut order = self.shard.leader_and_isr(own).replicas;
        let lacks_metadata = self.node.lacks_metadata();
        if let Some(record) = record.filter(|it| !it.leaving.is_empty() && !lacks_metadata) {
            // The preferred leader may be among the new replicas.
            if !record.nodes().all(|it| order.contains(&it)) {
                return false;
            }
            order.retain(|&it| record.has_replica_on(it));
        }
        if order.contains(&own) && !lacks_metadata {
            order.truncate(1);
        }
        let mut candidates = voters(metrics);
        candidates
            .retain(|&id, _| id != metrics.id && has_responded(metrics, id, self.shard.lease));
        let id_of = |node: &i32| Some(*candidates.iter().find(|(_, it)| it.node == *node)?.0);
        let Some(id) = order.iter().find_map(id_of) else { return false };
        let Some(wait) = wait_to_lead(self.node, self.shard, metrics, id).await else {
            return true;
        };
        if wait.is_zero() || lacks_metadata {
            self.shard.hand_to(id);
        }
        false
    }
}

/// Returns how long `successor` should wait for its clients before it leads the shard. Returns
/// `None` if it is not ready to lead, or has not caught up.
pub(crate) async fn wait_to_lead(
    node: &Node,
    shard: &Shard,
    metrics: &Metrics,
    successor: RaftId,
) -> Option<Duration> {
    let member = metrics.membership_config.get_node(&successor)?;
    let addressed =
        |request| PeerRequest::Shard { number: shard.number, to: Some(successor), request };
    let would_lead =
        addressed(ShardRequest::WouldLead { applied: metrics.last_applied.next_index() });
    if !node.peers.ask::<bool>(member, &would_lead, shard.lease / 2).await.ok()? {
        return None;
    }
    // During a rolling upgrade, the successor may not know this request.
    let wait =
        node.peers.ask(member, &addressed(ShardRequest::ReconnectWait), shard.lease / 2).await;
    Some(wait.unwrap_or_default())
}
