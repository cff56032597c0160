//! A draft collects changes to the placement, so that each decision sees those before it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use clattering_protocol::ErrorCode;
use clattering_records::TopicId;

use super::MIN_REPLICAS;
use crate::{Change, Image, Refusal, Replica, SHARE_GROUP_STATE, Shard, Topic};

/// Each shard costs its nodes a Raft log and heartbeats. Seven nodes can have every ordered list of
/// three within this limit.
const MAX_MANUAL_SHARDS_PER_NODE: usize = 100;

#[derive(Clone)]
pub(crate) struct Draft {
    /// The changes so far have been applied to this image.
    pub image: Image,
    shards: BTreeSet<usize>,
    topics: BTreeSet<TopicId>,
    others: Vec<Change>,
    /// Partitions have been assigned to these manual shards, although the image may not show it yet.
    claimed: BTreeSet<usize>,
}

impl Draft {
    pub fn new(image: &Image) -> Self {
        let (shards, topics, others, claimed) = Default::default();
        Self { image: image.clone(), shards, topics, others, claimed }
    }

    pub fn apply(&mut self, change: Change) {
        match &change {
            Change::Shard { number, .. } => _ = self.shards.insert(*number),
            Change::Topic(topic) => _ = self.topics.insert(topic.id),
            other => self.others.push(other.clone()),
        }
        self.image.apply(change);
    }

    /// Returns one change for each thing that has changed.
    pub fn into_changes(self) -> Vec<Change> {
        let shards = self.shards.iter().filter_map(|&number| {
            Some(Change::Shard { number, shard: self.image.shard(number)?.clone() })
        });
        let topics = self.topics.iter().filter_map(|&id| self.image.topic_by_id(id));
        shards.chain(topics.map(|it| Change::Topic(Topic::clone(it)))).chain(self.others).collect()
    }

    /// Returns the nodes that may be given replicas, unless they are down.
    pub(super) fn usable_nodes(&self) -> Vec<i32> {
        self.image.nodes().map(|(id, _)| id).filter(|&id| !self.image.is_draining(id)).collect()
    }

    /// Returns the numbers of the automatic shards that have this replication factor.
    pub(super) fn automatic_shards(&self, factor: usize) -> Vec<usize> {
        let shards = self.image.shards().filter(|(_, it)| !it.is_manual && it.factor == factor);
        shards.map(|(number, _)| number).collect()
    }

    pub(super) fn nodes_of(&self, number: usize) -> Vec<i32> {
        self.image.shard(number).map(|it| it.nodes().collect()).unwrap_or_default()
    }

    /// Counts the replicas that each node has of these shards.
    pub(super) fn loads(&self, shards: &[usize]) -> BTreeMap<i32, usize> {
        let mut loads = BTreeMap::new();
        for node in shards.iter().flat_map(|&it| self.nodes_of(it)) {
            *loads.entry(node).or_default() += 1;
        }
        loads
    }

    /// Counts the other `nodes` that are in the rack of `node`.
    pub(super) fn rack_mates(&self, node: i32, nodes: &[i32]) -> usize {
        let rack = |id| self.image.node(id)?.rack.as_ref();
        nodes
            .iter()
            .filter(|&&it| it != node && rack(it).is_some() && rack(it) == rack(node))
            .count()
    }

    /// Adds `candidates` to `nodes` until there are `count`. It prefers a live node, then a rack that has
    /// few of the nodes, and then a node that holds few of the shards in `peers`.
    pub(super) fn top_up(
        &self,
        nodes: &mut Vec<i32>,
        count: usize,
        candidates: &[i32],
        peers: &[usize],
    ) {
        if nodes.len() >= count {
            return;
        }
        let loads = self.loads(peers);
        let rank = |node, nodes: &[i32]| {
            let is_live = self.image.is_available(node);
            (Reverse(is_live), self.rack_mates(node, nodes), loads.get(&node).copied())
        };
        while nodes.len() < count
            && let Some(best) = (candidates.iter().copied())
                .filter(|it| !nodes.contains(it))
                .min_by_key(|&it| rank(it, nodes))
        {
            nodes.push(best);
        }
    }

    pub(super) fn create_shard(&mut self, nodes: &[i32], factor: usize, is_manual: bool) -> usize {
        let number = self.image.shards().len() + 1;
        let founder = |&node| Some((node, self.image.node(node)?.directory_id));
        let shard = Shard {
            replicas: nodes.iter().map(|&node| Replica { node, since: 0 }).collect(),
            leaving: Vec::new(),
            factor,
            is_manual,
            version: 0,
            founders: nodes.iter().filter_map(founder).collect(),
        };
        self.apply(Change::Shard { number, shard });
        number
    }

    pub(super) fn move_shard(&mut self, number: usize, nodes: &[i32]) {
        if let Some(shard) = self.image.shard(number).filter(|it| !it.nodes().eq(nodes.to_vec())) {
            self.apply(Change::Shard { number, shard: shard.moved_to(nodes) });
        }
    }

    /// Returns the shard for a manual assignment to `wanted`, which must be registered nodes.
    pub fn manual_shard(&mut self, wanted: &[i32]) -> Result<usize, Refusal> {
        if let Some(node) = wanted.iter().find(|&&it| self.image.is_draining(it)) {
            let message = format!("Broker {node} is being drained, so it takes no replicas.");
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        let factor = wanted.len().max(MIN_REPLICAS);
        let manual = || self.image.shards().filter(|(_, it)| it.is_manual);
        let matches = |it: &Shard| {
            it.factor == factor && it.nodes().take(wanted.len()).eq(wanted.iter().copied())
        };
        if let Some((number, _)) = manual().find(|(_, it)| matches(it)) {
            self.claimed.insert(number);
            return Ok(number);
        }
        let (mut nodes, all) = (wanted.to_vec(), Vec::from_iter(manual().map(|it| it.0)));
        self.top_up(&mut nodes, factor, &self.usable_nodes(), &all);
        // A shard that has never had a leader cannot be given other nodes.
        if nodes.iter().filter(|&&it| self.image.is_available(it)).count() * 2 <= nodes.len() {
            let message =
                format!("Most of the brokers {nodes:?} must be live to take a partition.");
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        let loads = self.loads(&all);
        let is_full = |node: &&i32| loads.get(node) >= Some(&MAX_MANUAL_SHARDS_PER_NODE);
        let number = match nodes.iter().find(is_full) {
            None => self.create_shard(&nodes, factor, true),
            Some(&full) => {
                let number =
                    self.unused_manual_shard(factor, full).ok_or_else(|| too_many(full))?;
                self.move_shard(number, &nodes);
                number
            }
        };
        self.claimed.insert(number);
        Ok(number)
    }

    fn unused_manual_shard(&self, factor: usize, node: i32) -> Option<usize> {
        let used = &self.used_shards() | &self.claimed;
        let fits = |it: &Shard| it.is_manual && it.factor == factor && it.has_replica_on(node);
        let mut unused =
            self.image.shards().filter(|(number, it)| fits(it) && !used.contains(number));
        unused.find(|(number, _)| self.image.has_settled(*number)).map(|(number, _)| number)
    }

    /// Returns the shards that have a partition or are being sent one. Every shard may have a partition
    /// of `__share_group_state`, so those do not count.
    pub(super) fn used_shards(&self) -> BTreeSet<usize> {
        let topics = self.image.topics().filter(|it| *it.name != *SHARE_GROUP_STATE);
        let partitions = topics.flat_map(|it| it.placement.iter());
        partitions.flat_map(|(_, it)| [it.shard, it.destination()]).collect()
    }
}

fn too_many(node: i32) -> Refusal {
    let message = format!(
        "Broker {node} is in {MAX_MANUAL_SHARDS_PER_NODE} different lists of replicas that were \
         assigned manually, which is the limit. Use a list that another partition has, or let the \
         cluster place the topic."
    );
    Refusal::new(ErrorCode::PolicyViolation, message)
}
