//! The leader task: while Raft has this node lead a shard, it proposes the partitions' writes.
//!
//! One append is under way at a time, and it takes all that has been queued meanwhile, so the
//! writes of many partitions share a sync. Each write got its offsets on top of the write before
//! it. So if the outcome of one is in doubt, the epoch ends, and the write has no effect unless it
//! is committed already.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Replicator};
use clattering_records::LeaderEpoch;
use clattering_replication::METADATA_SHARD;
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout, timeout_at};

use crate::error::Error;
use crate::format::{Command, Metrics, PartitionId, Proposal, RaftId, batch_bytes};
use crate::node::Node;
use crate::shard::{OwnEpoch, Raft, Shard, has_responded, matched};

/// An append takes no further partition once it has this much.
const APPEND_BYTES: usize = 4 << 20;
/// An append takes at most this many writes that need syncs of their own, such as a partition's
/// first write. The shard's other writes wait for those syncs.
const MAX_SLOW_WRITES: usize = 4;
/// This is half of the time that clients allow for a request.
const PROPOSAL_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) async fn run(node: Arc<Node>, shard: Arc<Shard>) {
    loop {
        let waiting = std::mem::take(&mut *shard.scheduled.lock());
        resign(&shard, waiting.into(), None).await;
        // While a cluster forms, too few nodes would have the writes.
        let has_enough_voters = |raft: &Raft| {
            shard.number == METADATA_SHARD || raft.voter_ids().count() >= node.cluster.min_nodes
        };
        let Some(raft) =
            shard.raft().ok().filter(|raft| raft.is_leader() && has_enough_voters(raft))
        else {
            shard.successor.lock().take();
            let _ = timeout_at(node.next_tick(shard.lease), shard.wake_leader.notified()).await;
            continue;
        };
        let outcome = lead_one_epoch(&node, &shard, &raft).await;
        shard.set_own_epoch(None);
        if let Err(cause) = outcome {
            tracing::debug!("no longer leading shard {}: {cause}", shard.number);
            sleep(shard.lease / 16).await;
        }
    }
}

/// Begins an epoch, and proposes writes until the epoch ends.
async fn lead_one_epoch(node: &Node, shard: &Arc<Shard>, raft: &Raft) -> Result<(), Error> {
    let is_decided = |it: &Metrics| shard.has_lease(it) || it.state != ServerState::Leader;
    let elected = raft.wait(Some(shard.lease)).metrics(is_decided, "a lease").await;
    let term = elected.map_err(|_| Error::NoLease)?.current_term;
    let epoch = propose(shard, raft, Command::BeginEpoch { node: node.id }.proposal()).await?;
    shard.set_own_epoch(Some(OwnEpoch { epoch, term, metrics: raft.metrics() }));
    tracing::info!("leading shard {} in epoch {epoch}", shard.number);
    while shard.led_epoch().is_some() {
        let successor = shard.successor.lock().take();
        if let Some(successor) = successor {
            return hand_over(shard, raft, epoch, successor).await;
        }
        if !append(shard, raft, epoch).await? {
            let _ = timeout_at(node.next_tick(shard.lease), shard.wake_leader.notified()).await;
        }
    }
    tracing::warn!("no longer leading shard {}: no majority follows this node", shard.number);
    Ok(())
}

/// Finishes the queued writes before it hands over, so that no client is left in doubt.
async fn hand_over(shard: &Arc<Shard>, raft: &Raft, epoch: i32, to: RaftId) -> Result<(), Error> {
    shard.set_own_epoch(None);
    while append(shard, raft, epoch).await? {}
    raft.trigger().transfer_leader(to).await?;
    let has_ended = |metrics: &Metrics| metrics.state != ServerState::Leader;
    let ended = raft.wait(Some(shard.lease)).metrics(has_ended, "a successor").await;
    ended.map(drop).map_err(|_| Error::HandOverTimedOut)
}

/// Proposes the writes that are queued, and returns whether there were any.
async fn append(shard: &Arc<Shard>, raft: &Raft, epoch: i32) -> Result<bool, Error> {
    let metadata_log = shard.broker()?.metadata_log;
    let (mut taken, mut writes, mut stale, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut slow_writes, mut deferred) = (Vec::new(), Vec::new());
    let next = || shard.scheduled.lock().pop_front();
    while bytes < APPEND_BYTES
        && let Some(partition) = next()
    {
        let (is_slow, topic) = (partition.next_write_needs_syncs(), partition.id().0);
        // One topic must leave room for the slow writes of other topics.
        let of_topic = slow_writes.iter().filter(|(id, _): &&(PartitionId, _)| id.topic() == topic);
        if is_slow
            && (slow_writes.len() == MAX_SLOW_WRITES || of_topic.count() == MAX_SLOW_WRITES - 1)
        {
            deferred.push(partition);
            continue;
        }
        match partition.propose(shard.number, LeaderEpoch(epoch)) {
            Some(placed) => {
                bytes += batch_bytes(&placed);
                let writes = if is_slow { &mut slow_writes } else { &mut writes };
                writes.push((PartitionId::of(&partition), placed));
                taken.push(partition);
            }
            None => stale.push(partition),
        }
    }
    deferred.into_iter().rev().for_each(|partition| shard.scheduled.lock().push_front(partition));
    // Each write is acknowledged as soon as it is applied, so the slow ones go last.
    writes.append(&mut slow_writes);
    resign(shard, stale, Some(LeaderEpoch(epoch))).await;
    if writes.is_empty() {
        return Ok(false);
    }
    let proposal = Command::append(epoch, metadata_log.view().high_watermark.0, &writes);
    drop(writes);
    let outcome = propose(shard, raft, proposal).await;
    taken.retain(|partition| partition.has_more_to_propose());
    shard.scheduled.lock().extend(taken);
    if outcome? == epoch { Ok(true) } else { Err(Error::LaterEpoch) }
}

/// Returns the epoch in which the proposal was applied. After a failure, it may yet be applied.
pub(crate) async fn propose(shard: &Shard, raft: &Raft, proposal: Proposal) -> Result<i32, Error> {
    let lease_expiry = async {
        loop {
            sleep(shard.lease / 4).await;
            if !shard.has_lease(&raft.metrics().borrow_watched()) {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        applied = raft.client_write(proposal) => applied.map(|it| it.data).map_err(Error::from),
        expired = timeout(PROPOSAL_DEADLINE, lease_expiry) => {
            if expired.is_err() {
                step_down(shard, raft).await;
            }
            Err(Error::ProposalTimedOut)
        }
    }
}

/// Hands the shard to the follower with the longest log. This is for a leader that a majority
/// follows but that gets nothing done, as when its disk hangs.
async fn step_down(shard: &Shard, raft: &Raft) {
    let metrics = raft.metrics().borrow_watched().clone();
    let responsive =
        raft.voter_ids().filter(|&id| id != metrics.id && has_responded(&metrics, id, shard.lease));
    if let Some(successor) = responsive.max_by_key(|&id| matched(&metrics, id)) {
        tracing::warn!(
            "giving up shard {}, where a write has taken {PROPOSAL_DEADLINE:?}",
            shard.number
        );
        shard.set_own_epoch(None);
        // This fails only if Raft has stopped, and then this node no longer leads anyway.
        let _ = raft.trigger().transfer_leader(successor).await;
    }
}

/// Fails the queued writes of `partitions`, except those that were accepted in the `current` epoch.
pub(crate) async fn resign(
    shard: &Shard,
    partitions: Vec<Arc<Partition>>,
    current: Option<LeaderEpoch>,
) {
    if !partitions.is_empty() {
        let number = shard.number;
        let resign = move || {
            partitions.iter().for_each(|partition| partition.resign(number, current));
        };
        // The partitions may have moved to a shard that still runs, so this is done even after a stop.
        let _ = shard.disk.work.spawn_blocking(resign).await;
    }
}
