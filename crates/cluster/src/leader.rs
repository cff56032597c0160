//! The leader task: while Raft has this node lead a shard, it begins an epoch and has the partitions'
//! writes proposed.
//!
//! Each write got its offsets on top of the write before it. So if the outcome of one is in doubt,
//! the epoch ends, and the write has no effect unless it commits before the next epoch begins.

use std::sync::Arc;

use clattering_log::Replicator;
use clattering_replication::METADATA_SHARD;
use openraft::ServerState;
use tokio::time::{sleep, timeout_at};

use crate::error::Error;
use crate::format::{Command, Metrics, RaftId};
use crate::node::Node;
use crate::proposer::{Proposer, propose, resign};
use crate::shard::{OwnEpoch, Raft, Shard};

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
    let mut proposer = Proposer::new(shard, raft, epoch, term);
    while shard.led_epoch().is_some() {
        let successor = shard.successor.lock().take();
        if let Some(successor) = successor {
            // The queued writes are finished first, so that no client is left in doubt.
            shard.set_own_epoch(None);
            while proposer.step().await? {}
            return hand_over(shard, raft, successor).await;
        }
        if !proposer.step().await? {
            let _ = timeout_at(node.next_tick(shard.lease), shard.wake_leader.notified()).await;
        }
    }
    tracing::warn!("no longer leading shard {}: no majority follows this node", shard.number);
    Ok(())
}

/// Asks Raft to pass the shard on, and waits until it has.
async fn hand_over(shard: &Shard, raft: &Raft, to: RaftId) -> Result<(), Error> {
    raft.trigger().transfer_leader(to).await?;
    let has_ended = |metrics: &Metrics| metrics.state != ServerState::Leader;
    let ended = raft.wait(Some(shard.lease)).metrics(has_ended, "a successor").await;
    ended.map(drop).map_err(|_| Error::HandOverTimedOut)
}
