//! The stages of a node's life: it starts its tasks, joins the cluster, catches up, and hands its
//! shards over before it stops.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clattering_metadata::Shard as ShardRecord;
use clattering_records::Offset;
use clattering_replication::LocalBroker;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::format::{Member, PeerRequest};
use crate::node::Node;
use crate::raft_driver;
use crate::shard::{Shard, voters};

/// A node that waits longer than this to be admitted logs why.
const QUIET_WAIT_IN_LEASES: u32 = 5;
/// These are the shortest and the longest pause between two looks at the shards. The pause grows as
/// a start or a stop drags on.
const POLL: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(200)];

impl Node {
    pub fn spawn_tasks(self: &Arc<Self>, broker: &LocalBroker) {
        *self.metadata.broker.write() = Some(broker.clone());
        self.shards().iter().for_each(|shard| self.start_shard(shard, Offset(0)));
        self.remove_stale_shards();
        let node = self.clone();
        tokio::spawn(async move {
            node.publish_leaders().await;
            node.disk.work.close();
            node.disk.work.wait().await;
            // The partitions refer to their shards, so these references would keep both alive.
            for shard in node.shards() {
                shard.broker.write().take();
                shard.scheduled.lock().clear();
            }
        });
    }

    /// Asks to be admitted until this node votes, and waits until the cluster has formed.
    pub async fn join(&self) {
        let (started, own) = (Instant::now(), self.peers.member(self.id).unwrap_or_default());
        let request = PeerRequest::Admit { id: self.raft_id, member: own };
        loop {
            if let Some(metrics) = self.metadata.metrics() {
                let voters = voters(&metrics);
                if voters.contains_key(&self.raft_id) && voters.len() >= self.cluster.min_nodes {
                    return;
                }
                // A node that knows the voters but is not among them has been removed, and must not
                // come back by itself.
                if voters.is_empty() {
                    self.ask_to_be_admitted(&request, started).await;
                }
            }
            pause(started).await;
        }
    }

    async fn ask_to_be_admitted(&self, request: &PeerRequest, started: Instant) {
        let quiet_wait = self.peers.lease * QUIET_WAIT_IN_LEASES;
        let ask = async |peer: Member| {
            let response = self.peers.ask::<()>(&peer, request, self.peers.lease).await;
            response.map_err(|cause| format!("node {}: {cause}", peer.node))
        };
        let responses = join_all(self.peers.others().map(ask)).await;
        if responses.iter().all(Result::is_err) && started.elapsed() > quiet_wait {
            let causes = Vec::from_iter(responses.into_iter().filter_map(Result::err)).join("; ");
            self.peers
                .warn_rate_limited(format_args!("this node has not been admitted yet ({causes})"));
        }
    }

    /// Returns whether the shard has a leader, and this node has caught up with it. A shard that is moving
    /// to or from this node does not count, because that may take hours.
    fn has_caught_up(&self, shard: &Shard) -> bool {
        let is_moving = |it: ShardRecord| {
            let is_new = it.held_by(self.id).is_some_and(|own| own.since > 0);
            !it.has_replica_on(self.id) || (!it.leaving.is_empty() && is_new)
        };
        if shard.record().is_some_and(is_moving) {
            return true;
        }
        let leader_and_isr = shard.leader_and_isr(self.id);
        shard.metrics().is_some_and(|metrics| {
            let has_replayed =
                metrics.last_applied.is_some_and(|it| it.leader_id.term == metrics.current_term);
            let leader =
                metrics.current_leader.and_then(|id| metrics.membership_config.get_node(&id));
            has_replayed
                && metrics.cluster_committed.is_some()
                && voters(&metrics).contains_key(&shard.raft_id)
                && leader.is_some_and(|leader| Some(leader.node) == leader_and_isr.leader)
                && leader_and_isr.in_sync.contains(&self.id)
        })
    }

    /// Offers to lead, and waits until every shard has caught up.
    pub async fn catch_up(&self, is_returning: bool) {
        if is_returning {
            self.reconnect_wait.restart();
        }
        self.may_lead.store(true, Ordering::Relaxed);
        until(|| self.shards().iter().all(|shard| self.has_caught_up(shard))).await;
    }

    /// Hands a shard over. Of the nodes that could lead it, this chooses the one that clients reach
    /// soonest.
    pub async fn hand_over(&self, shard: &Shard) {
        let Some((raft, metrics)) = shard.raft().ok().zip(shard.metrics()) else { return };
        raft.runtime_config().elect(false);
        let mut others =
            Vec::from_iter(voters(&metrics).into_keys().filter(|id| *id != metrics.id));
        let turn = (shard.number / (others.len() + 1)).checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(turn);
        let mut best = None;
        for other in others {
            if raft.is_leader()
                && best.is_none_or(|(least, _)| least > Duration::ZERO)
                && let Some(wait) = raft_driver::wait_to_lead(self, shard, &metrics, other).await
                && best.is_none_or(|(least, _)| wait < least)
            {
                best = Some((wait, other));
            }
        }
        if let Some((_, successor)) = best {
            shard.hand_to(successor);
            until(|| shard.leadership().leader != Some(self.id) && !raft.is_leader()).await;
        }
    }
}

async fn until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        pause(started).await;
    }
}

async fn pause(started: Instant) {
    sleep((started.elapsed() / 20).clamp(POLL[0], POLL[1])).await;
}
