//! Who is in the cluster.
//!
//! The metadata shard's voters are the members. A node enters as its learner, and becomes a voter
//! once it has caught up, in place of any earlier one with its id. The other shards follow suit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clattering_replication::METADATA_SHARD;
use openraft::{ChangeMembers, Instant, LogIdOptionExt};
use tokio::time::timeout;

use crate::MAX_NODES;
use crate::node::Node;
use crate::shard::Shard;
use crate::types::{Member, Metrics, Raft, RaftId};

/// A learner that lacks no more entries than this has caught up.
const NEAR_ENTRIES: u64 = 64;
const PATIENCE_IN_LEASES: u32 = 4;

type Change = ChangeMembers<RaftId, Member>;

/// While they change, the new ones.
pub(crate) fn voters(metrics: &Metrics) -> BTreeMap<RaftId, Member> {
    let members = &metrics.membership_config;
    let ids = members.get_joint_config().last().into_iter().flatten();
    ids.filter_map(|id| Some((*id, members.get_node(id)?.clone()))).collect()
}

/// Whether a leader has had an answer from `id` within `span`.
pub(crate) fn is_heard(metrics: &Metrics, id: RaftId, span: Duration) -> bool {
    let heard = metrics.heartbeat.as_ref().and_then(|all| all.get(&id)?.as_ref());
    id == metrics.id || heard.is_some_and(|at| at.elapsed() < span)
}

/// How many entries a leader knows `id` to have.
pub(crate) fn matched(metrics: &Metrics, id: RaftId) -> u64 {
    metrics.replication.as_ref().and_then(|all| *all.get(&id)?).next_index()
}

/// At a shard's leader, takes one step towards the members that it should have. Says whether
/// another step may follow soon.
pub(crate) async fn reconcile(node: &Node, shard: &Shard, raft: &Raft, metrics: &Metrics) -> bool {
    let Some(wanted) = wanted(node, shard, metrics) else { return false };
    let (members, current) = (metrics.membership_config.membership(), voters(metrics));
    let has_caught_up = |id: RaftId| {
        let (matched, end) = (matched(metrics, id), metrics.last_applied.next_index());
        is_heard(metrics, id, shard.lease) && matched > 0 && matched + NEAR_ENTRIES >= end
    };
    let mut next = wanted.clone();
    next.retain(|id, _| current.contains_key(id) || has_caught_up(*id));
    let ids =
        |members: &BTreeMap<_, Member>| BTreeSet::from_iter(members.values().map(|it| it.node));
    let awaited = &ids(&wanted) - &ids(&next);
    next.extend(current.clone().into_iter().filter(|(_, it)| awaited.contains(&it.node)));

    let mut missing = wanted.clone();
    missing.retain(|id, _| members.get_node(id).is_none());
    let strays: BTreeSet<_> =
        members.non_write_voter_ids().filter(|id| !wanted.contains_key(id)).collect();
    let change = if !missing.is_empty() {
        Change::AddNodes(missing)
    } else if next != current || members.get_joint_config().len() > 1 {
        Change::ReplaceAllVoters(next.into_keys().collect())
    } else if !strays.is_empty() {
        Change::RemoveNodes(strays)
    } else {
        return members.non_write_voter_ids().any(|id| is_heard(metrics, id, shard.lease));
    };
    if let Err(cause) = apply(shard, raft, change).await {
        tracing::debug!("the members of shard {} did not change: {cause}", shard.number);
    }
    true
}

fn wanted(node: &Node, shard: &Shard, metrics: &Metrics) -> Option<BTreeMap<RaftId, Member>> {
    if shard.number != METADATA_SHARD {
        let members = voters(&node.shards[METADATA_SHARD].metrics()?);
        return members.contains_key(&node.raft_id).then_some(members);
    }
    let (members, mut wanted) = (metrics.membership_config.membership(), voters(metrics));
    for id in members.non_write_voter_ids() {
        let learner = members.get_node(&id)?;
        wanted.retain(|_, voter| voter.node != learner.node);
        wanted.insert(id, learner.clone());
    }
    Some(wanted)
}

async fn apply(shard: &Shard, raft: &Raft, change: Change) -> Result<(), String> {
    let changed = timeout(shard.lease * PATIENCE_IN_LEASES, raft.change_membership(change, false));
    let outcome = changed.await.map_err(|_| "a majority did not answer in time")?;
    outcome.map(drop).map_err(|cause| cause.to_string())
}

/// The metadata shard, if this node leads it, and the members that have the id `node`.
fn namesakes(own: &Node, node: i32) -> Result<(&Shard, Metrics, BTreeSet<RaftId>), String> {
    let shard = &*own.shards[METADATA_SHARD];
    let metrics =
        shard.metrics().filter(|it| shard.has_lease(it)).ok_or("it does not lead the metadata")?;
    let found = metrics.membership_config.nodes().filter(|(_, member)| member.node == node);
    let found = found.map(|(id, _)| *id).collect();
    Ok((shard, metrics, found))
}

fn check_stopped(
    shard: &Shard,
    metrics: &Metrics,
    node: i32,
    ids: &BTreeSet<RaftId>,
) -> Result<(), String> {
    // A new leader has heard nobody yet, but the one before it has reported.
    let is_running = ids.iter().any(|&id| is_heard(metrics, id, shard.lease))
        || shard.office().in_sync.contains(&node);
    if is_running { Err(format!("node {node} is running, or was a moment ago")) } else { Ok(()) }
}

/// Takes in a node that has no data yet.
pub(crate) async fn admit(own: &Node, id: RaftId, member: Member) -> Result<(), String> {
    let (shard, metrics, mut earlier) = namesakes(own, member.node)?;
    if earlier.contains(&id) {
        return Ok(());
    }
    check_stopped(shard, &metrics, member.node, &earlier)?;
    if earlier.is_empty() && metrics.membership_config.nodes().count() >= MAX_NODES {
        return Err(format!("a cluster has at most {MAX_NODES} nodes"));
    }
    tracing::info!("admitting node {} at {:?}", member.node, member.address);
    earlier.retain(|id| !voters(&metrics).contains_key(id));
    let change =
        Change::Batch(vec![Change::RemoveNodes(earlier), Change::AddNodes([(id, member)].into())]);
    apply(shard, &shard.raft()?, change).await
}

pub(crate) async fn remove(own: &Node, node: i32) -> Result<(), String> {
    let (shard, metrics, ids) = namesakes(own, node)?;
    if ids.is_empty() {
        return Err(format!("there is no node {node}"));
    }
    check_stopped(shard, &metrics, node, &ids).map_err(|cause| cause + "; stop it first")?;
    let (leaving, staying): (BTreeSet<_>, _) =
        voters(&metrics).into_keys().partition(|id| ids.contains(id));
    let least = own.charter.least_nodes;
    if !leaving.is_empty() && staying.len() < least {
        return Err(format!("this cluster keeps at least {least} nodes; add another first"));
    }
    tracing::info!("removing node {node}");
    let change =
        Change::Batch(vec![Change::RemoveNodes(&ids - &leaving), Change::RemoveVoters(leaving)]);
    apply(shard, &shard.raft()?, change).await
}
