//! Admits nodes to the cluster, and removes them.
//!
//! The metadata shard's voters are the cluster's members. A node enters that shard as a learner.
//! Once it has caught up it becomes a voter, in place of any earlier member with its node id. The
//! other shards then copy the metadata shard's voters.

use std::collections::{BTreeMap, BTreeSet};

use clattering_replication::METADATA_SHARD;
use openraft::{ChangeMembers, LogIdOptionExt};
use tokio::time::timeout;

use crate::error::Error;
use crate::format::{Member, Metrics, RaftId};
use crate::node::Node;
use crate::options::MAX_NODES;
use crate::shard::{Raft, Shard, has_responded, matched, voters};

/// A learner that lacks no more entries than this has caught up.
const NEAR_ENTRIES: u64 = 64;
const TIMEOUT_IN_LEASES: u32 = 4;

type Change = ChangeMembers<RaftId, Member>;

/// On a shard's leader, makes one change towards the members that the shard should have. Returns
/// whether another change may follow soon.
pub(crate) async fn reconcile(node: &Node, shard: &Shard, raft: &Raft, metrics: &Metrics) -> bool {
    let Some(wanted) = wanted(node, shard, metrics) else { return false };
    let (members, current) = (metrics.membership_config.membership(), voters(metrics));
    let has_caught_up = |id: RaftId| {
        let (matched, end) = (matched(metrics, id), metrics.last_applied.next_index());
        has_responded(metrics, id, shard.lease) && matched > 0 && matched + NEAR_ENTRIES >= end
    };
    let mut next = wanted.clone();
    next.retain(|id, _| current.contains_key(id) || has_caught_up(*id));
    let ids =
        |members: &BTreeMap<_, Member>| BTreeSet::from_iter(members.values().map(|it| it.node));
    let awaited = &ids(&wanted) - &ids(&next);
    next.extend(current.clone().into_iter().filter(|(_, it)| awaited.contains(&it.node)));

    let mut missing = wanted.clone();
    missing.retain(|id, _| members.get_node(id).is_none());
    let unwanted_learners: BTreeSet<_> =
        members.non_write_voter_ids().filter(|id| !wanted.contains_key(id)).collect();
    let change = if !missing.is_empty() {
        Change::AddNodes(missing)
    } else if next != current || members.get_joint_config().len() > 1 {
        Change::ReplaceAllVoters(next.into_keys().collect())
    } else if !unwanted_learners.is_empty() {
        Change::RemoveNodes(unwanted_learners)
    } else {
        return members.non_write_voter_ids().any(|id| has_responded(metrics, id, shard.lease));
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

async fn apply(shard: &Shard, raft: &Raft, change: Change) -> Result<(), Error> {
    let changed = timeout(shard.lease * TIMEOUT_IN_LEASES, raft.change_membership(change, false));
    let outcome = changed.await.map_err(|_| Error::MembershipTimedOut)?;
    outcome.map(drop).map_err(Error::other)
}

/// Returns the metadata shard, its metrics, and the members that have the id `node`. Fails unless
/// this node leads that shard.
fn members_with_id(own: &Node, node: i32) -> Result<(&Shard, Metrics, BTreeSet<RaftId>), Error> {
    let shard = &*own.shards[METADATA_SHARD];
    let metrics =
        shard.metrics().filter(|it| shard.has_lease(it)).ok_or(Error::NotMetadataLeader)?;
    let found = metrics.membership_config.nodes().filter(|(_, member)| member.node == node);
    let found = found.map(|(id, _)| *id).collect();
    Ok((shard, metrics, found))
}

fn is_running(shard: &Shard, metrics: &Metrics, node: i32, ids: &BTreeSet<RaftId>) -> bool {
    // A new leader has had no response yet, but the leader before it has recorded who is in sync.
    ids.iter().any(|&id| has_responded(metrics, id, shard.lease))
        || shard.leadership().in_sync.contains(&node)
}

/// Admits a node that has no data yet.
pub(crate) async fn admit(own: &Node, id: RaftId, member: Member) -> Result<(), Error> {
    let (shard, metrics, mut earlier) = members_with_id(own, member.node)?;
    if earlier.contains(&id) {
        return Ok(());
    }
    if is_running(shard, &metrics, member.node, &earlier) {
        return Err(Error::AdmitRunningNode(member.node));
    }
    if earlier.is_empty() && metrics.membership_config.nodes().count() >= MAX_NODES {
        return Err(Error::TooManyNodes(MAX_NODES));
    }
    tracing::info!("admitting node {} at {:?}", member.node, member.address);
    earlier.retain(|id| !voters(&metrics).contains_key(id));
    let change =
        Change::Batch(vec![Change::RemoveNodes(earlier), Change::AddNodes([(id, member)].into())]);
    apply(shard, &shard.raft()?, change).await
}

pub(crate) async fn remove(own: &Node, node: i32) -> Result<(), Error> {
    let (shard, metrics, ids) = members_with_id(own, node)?;
    if ids.is_empty() {
        return Err(Error::UnknownNode(node));
    }
    if is_running(shard, &metrics, node, &ids) {
        return Err(Error::RemoveRunningNode(node));
    }
    let (leaving, staying): (BTreeSet<_>, _) =
        voters(&metrics).into_keys().partition(|id| ids.contains(id));
    let least = own.cluster.min_nodes;
    if !leaving.is_empty() && staying.len() < least {
        return Err(Error::TooFewNodes(least));
    }
    tracing::info!("removing node {node}");
    let change =
        Change::Batch(vec![Change::RemoveNodes(&ids - &leaving), Change::RemoveVoters(leaving)]);
    apply(shard, &shard.raft()?, change).await
}
