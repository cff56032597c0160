//! Admits nodes to the cluster, and removes them.
//!
//! The metadata shard's voters are the cluster's members. A node enters that shard as a learner.
//! Once it has caught up it becomes a voter, in place of any earlier member with its node id.
//!
//! A data shard's leader makes the replicas that the metadata names the shard's members, in the same way.
//! It drops a voter only when all new members have caught up, so the number of good copies never falls.

use std::collections::{BTreeMap, BTreeSet};

use clattering_metadata::Shard as ShardRecord;
use clattering_replication::METADATA_SHARD;
use openraft::{ChangeMembers, LogIdOptionExt};
use tokio::time::timeout;

use crate::error::Error;
use crate::format::{Command, Member, Metrics, RaftId, member_id};
use crate::node::Node;
use crate::options::MAX_NODES;
use crate::proposer::propose;
use crate::shard::{Raft, Shard, has_responded, matched, voters};

/// A learner that lacks no more entries than this has caught up.
const NEAR_ENTRIES: u64 = 64;
const TIMEOUT_IN_LEASES: u32 = 4;

type Change = ChangeMembers<RaftId, Member>;

/// On a shard's leader, makes one change towards the members that the shard should have. Returns
/// whether another change may follow soon.
///
/// `barrier` is the version of the shard's record for which this node has last committed a barrier. Later
/// leaders then know that version too, so none returns to members that have deleted their replicas.
pub(crate) async fn reconcile(
    node: &Node,
    shard: &Shard,
    raft: &Raft,
    metrics: &Metrics,
    barrier: &mut Option<u32>,
) -> bool {
    let has_replayed =
        metrics.last_applied.is_some_and(|it| it.leader_id.term == metrics.current_term);
    if shard.number != METADATA_SHARD && !has_replayed {
        return true;
    }
    let record = shard.record();
    let version =
        record.as_ref().filter(|it| it.version > 0 || !it.leaving.is_empty()).map(|it| it.version);
    if version.is_some() && version != *barrier {
        let Ok(metadata_end) = shard.metadata_end() else { return false };
        if propose(shard, raft, Command::Barrier { metadata_end }.proposal()).await.is_ok() {
            *barrier = version;
        }
        return true;
    }
    let replicas = record.as_ref().map_or(0, |it| it.replicas.len());
    let Some(wanted) = wanted(node, shard, record, metrics) else { return false };
    let (members, current) = (metrics.membership_config.membership(), voters(metrics));
    let has_caught_up = |id: RaftId| {
        let (matched, end) = (matched(metrics, id), metrics.last_applied.next_index());
        has_responded(metrics, id, shard.lease) && matched > 0 && matched + NEAR_ENTRIES >= end
    };
    let mut next = wanted.clone();
    next.retain(|id, _| current.contains_key(id) || has_caught_up(*id));
    // A leader that is to leave hands the shard over first, and its successor removes it. A node that has
    // been removed from the cluster stays a voter until the metadata names its replacement.
    let is_complete =
        next.len() >= wanted.len().max(replicas) && wanted.contains_key(&shard.raft_id);
    if !is_complete {
        let replaced = BTreeSet::from_iter(next.values().map(|it| it.node));
        next.extend(current.clone().into_iter().filter(|(_, it)| !replaced.contains(&it.node)));
    }

    let mut missing = wanted.clone();
    missing.retain(|id, _| members.get_node(id).is_none());
    let unwanted_learners: BTreeSet<_> =
        members.non_write_voter_ids().filter(|id| !wanted.contains_key(id)).collect();
    let change = if !missing.is_empty() {
        Change::AddNodes(missing)
    } else if !next.keys().eq(current.keys()) || members.get_joint_config().len() > 1 {
        Change::ReplaceAllVoters(next.into_keys().collect())
    } else if !unwanted_learners.is_empty() {
        Change::RemoveNodes(unwanted_learners)
    } else if is_complete {
        let is_applied = metrics.last_applied >= *metrics.membership_config.log_id();
        version.filter(|_| is_applied).into_iter().for_each(|it| shard.set_reached_version(it));
        return !is_applied;
    } else {
        return members.non_write_voter_ids().any(|id| has_responded(metrics, id, shard.lease));
    };
    if let Err(cause) = apply(shard, raft, change).await {
        tracing::debug!("the members of shard {} did not change: {cause}", shard.number);
    }
    true
}

/// Returns the voters with which a new shard starts, or none for a shard that is not new.
pub(crate) fn founders(node: &Node, shard: &Shard) -> BTreeMap<RaftId, Member> {
    let founders = shard.record().map(|it| it.founders).unwrap_or_default();
    let member = |id| node.member(id).unwrap_or(Member { node: id, address: String::new() });
    founders.into_iter().map(|(node, id)| (id, member(node))).collect()
}

fn wanted(
    node: &Node,
    shard: &Shard,
    record: Option<ShardRecord>,
    metrics: &Metrics,
) -> Option<BTreeMap<RaftId, Member>> {
    if shard.number != METADATA_SHARD {
        let members =
            Some(voters(&node.metadata.metrics()?)).filter(|it| it.contains_key(&node.raft_id))?;
        let Some(record) = record else { return Some(members) };
        let replica = |(id, member): (RaftId, Member)| {
            let since = record.replicas.iter().find(|it| it.node == member.node)?.since;
            Some((member_id(id, since), member))
        };
        return Some(members.into_iter().filter_map(replica).collect());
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
    let shard = &*own.metadata;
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
