//! Leads a shard whenever Raft says so.
//!
//! One append is under way at a time, and takes all that has been queued meanwhile, so the writes
//! of many partitions share a sync. Each round was decided on top of the one before it. So if the
//! outcome of one is in doubt, the epoch ends, which makes it void unless it is committed already.

use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Replicator, StorageError};
use clattering_records::LeaderEpoch;
use clattering_replication::METADATA_SHARD;
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout, timeout_at};

use crate::members::{is_heard, matched};
use crate::node::Node;
use crate::shard::{Shard, Tenure};
use crate::step::{self, PartitionId, Step};
use crate::types::{Metrics, Proposal, Raft, RaftId};

/// An append takes no further partition once it has this much.
const APPEND_BYTES: usize = 4 << 20;
/// An append takes at most so many rounds that need syncs of their own, such as a partition's first
/// write. The shard's other writes wait for those syncs.
const MAX_SLOW_ROUNDS: usize = 4;
/// Half of what clients allow a request.
const PROPOSAL_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) async fn run(node: Arc<Node>, shard: Arc<Shard>) {
    loop {
        let waiting = std::mem::take(&mut *shard.scheduled.lock());
        resign(&shard, waiting.into(), None).await;
        // While a cluster forms, too few nodes would have the writes.
        let is_whole = |raft: &Raft| {
            shard.number == METADATA_SHARD || raft.voter_ids().count() >= node.charter.least_nodes
        };
        let Some(raft) = shard.raft().ok().filter(|raft| raft.is_leader() && is_whole(raft)) else {
            shard.successor.lock().take();
            let _ = timeout_at(node.next_beat(shard.lease), shard.wake.notified()).await;
            continue;
        };
        let outcome = hold_office(&node, &shard, &raft).await;
        shard.set_tenure(None);
        if let Err(cause) = outcome {
            tracing::debug!("no longer leading shard {}: {cause}", shard.number);
            sleep(shard.lease / 16).await;
        }
    }
}

async fn hold_office(node: &Node, shard: &Arc<Shard>, raft: &Raft) -> Result<(), String> {
    let is_decided = |it: &Metrics| shard.has_lease(it) || it.state != ServerState::Leader;
    let elected = raft.wait(Some(shard.lease)).metrics(is_decided, "a lease").await;
    let term = elected.map_err(|_| "no majority answers")?.current_term;
    let epoch = propose(shard, raft, Step::Lead { node: node.id }.proposal()).await?;
    shard.set_tenure(Some(Tenure { epoch, term, metrics: raft.metrics() }));
    tracing::info!("leading shard {} in epoch {epoch}", shard.number);
    while shard.led_epoch().is_some() {
        let successor = shard.successor.lock().take();
        if let Some(successor) = successor {
            return hand_over(shard, raft, epoch, successor).await;
        }
        if !append(shard, raft, epoch).await? {
            let _ = timeout_at(node.next_beat(shard.lease), shard.wake.notified()).await;
        }
    }
    tracing::warn!("no longer leading shard {}: no majority follows this node", shard.number);
    Ok(())
}

/// Finishes what has been decided first, so that no client is left in doubt.
async fn hand_over(shard: &Arc<Shard>, raft: &Raft, epoch: i32, to: RaftId) -> Result<(), String> {
    shard.set_tenure(None);
    while append(shard, raft, epoch).await? {}
    raft.trigger().transfer_leader(to).await.map_err(|cause| cause.to_string())?;
    let has_ended = |metrics: &Metrics| metrics.state != ServerState::Leader;
    let ended = raft.wait(Some(shard.lease)).metrics(has_ended, "a successor").await;
    ended.map(drop).map_err(|_| "its successor did not take over".into())
}

/// Proposes the rounds that wait, and says whether there were any.
async fn append(shard: &Arc<Shard>, raft: &Raft, epoch: i32) -> Result<bool, String> {
    let metadata_log = shard.host().map_err(|cause| cause.to_string())?.metadata_log;
    let (mut taken, mut rounds, mut stale, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut slow_rounds, mut deferred) = (Vec::new(), Vec::new());
    let next = || shard.scheduled.lock().pop_front();
    while bytes < APPEND_BYTES
        && let Some(partition) = next()
    {
        let (is_slow, topic) = (partition.next_round_needs_syncs(), partition.id().0);
        // One topic leaves room for the slow rounds of others.
        let of_topic = slow_rounds.iter().filter(|(id, _): &&(PartitionId, _)| id.topic() == topic);
        if is_slow
            && (slow_rounds.len() == MAX_SLOW_ROUNDS || of_topic.count() == MAX_SLOW_ROUNDS - 1)
        {
            deferred.push(partition);
            continue;
        }
        match partition.propose(LeaderEpoch(epoch)) {
            Some(placed) => {
                bytes += step::size(&placed);
                let rounds = if is_slow { &mut slow_rounds } else { &mut rounds };
                rounds.push((PartitionId::of(&partition), placed));
                taken.push(partition);
            }
            None => stale.push(partition),
        }
    }
    deferred.into_iter().rev().for_each(|partition| shard.scheduled.lock().push_front(partition));
    // Each round is acknowledged as soon as it is applied, so the slow ones go last.
    rounds.append(&mut slow_rounds);
    resign(shard, stale, Some(LeaderEpoch(epoch))).await;
    if rounds.is_empty() {
        return Ok(false);
    }
    let proposal = Step::append(epoch, metadata_log.view().high_watermark.0, &rounds);
    drop(rounds);
    let outcome = propose(shard, raft, proposal).await;
    taken.retain(|partition| partition.has_more_to_propose());
    shard.scheduled.lock().extend(taken);
    if outcome? == epoch { Ok(true) } else { Err("a later epoch has begun".into()) }
}

/// Gives the epoch in which the proposal was applied. A failure leaves open whether it will be.
pub(crate) async fn propose(shard: &Shard, raft: &Raft, proposal: Proposal) -> Result<i32, String> {
    let lapse = async {
        loop {
            sleep(shard.lease / 4).await;
            if !shard.has_lease(&raft.metrics().borrow_watched()) {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        applied = raft.client_write(proposal) => applied.map(|it| it.data).map_err(|it| it.to_string()),
        lapsed = timeout(PROPOSAL_DEADLINE, lapse) => {
            if lapsed.is_err() {
                give_way(shard, raft).await;
            }
            Err("a majority did not store it in time".into())
        }
    }
}

/// For a leader that a majority follows, but that gets nothing done, as with a disk that hangs.
async fn give_way(shard: &Shard, raft: &Raft) {
    let metrics = raft.metrics().borrow_watched().clone();
    let heard =
        raft.voter_ids().filter(|&id| id != metrics.id && is_heard(&metrics, id, shard.lease));
    if let Some(successor) = heard.max_by_key(|&id| matched(&metrics, id)) {
        tracing::warn!(
            "giving up shard {}, where a write has taken {PROPOSAL_DEADLINE:?}",
            shard.number
        );
        shard.set_tenure(None);
        // That fails only if Raft has stopped, which ends the leading too.
        let _ = raft.trigger().transfer_leader(successor).await;
    }
}

async fn resign(shard: &Shard, partitions: Vec<Arc<Partition>>, current: Option<LeaderEpoch>) {
    if !partitions.is_empty() {
        let resign = move |_: &_| {
            partitions.iter().for_each(|partition| partition.resign(current));
            Ok::<_, StorageError>(())
        };
        // That fails only once the node is stopping.
        let _ = shard.disk.run(resign).await;
    }
}
