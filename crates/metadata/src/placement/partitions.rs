//! Decides which automatic shard holds each partition.
//!
//! Partitions of one topic tend to be equally large and busy, and those of different topics do not. So
//! the first aim is that the nodes hold equally many replicas of each topic, and the second that they
//! lead equally many. The same two for all topics together come after those.

use std::collections::{BTreeMap, BTreeSet};

use super::{Draft, MIN_REPLICAS};
use crate::{Change, Image, SHARE_GROUP_STATE, Topic};

/// Gives a shard to each partition in `changes` that has none, and adds the shards that this needs.
pub(super) fn place_new_partitions(image: &Image, changes: &mut Vec<Change>) {
    let is_unplaced = |it: &Topic| it.placement.partitions.len() < it.partitions as usize;
    if !changes.iter().any(|it| matches!(it, Change::Topic(topic) if is_unplaced(topic))) {
        return;
    }
    let mut draft = Draft::new(image);
    for change in changes.iter().filter(|it| matches!(it, Change::Shard { .. })) {
        draft.image.apply(change.clone());
    }
    let was_balanced = image.balanced_at() == image.shard_versions();
    for change in changes.iter_mut() {
        if let Change::Topic(topic) = change
            && is_unplaced(topic)
        {
            draft.place(topic);
            draft.image.apply(Change::Topic(topic.clone()));
        }
    }
    // Shards that are made for a new topic are no reason to move the partitions of other topics.
    if was_balanced && draft.image.shard_versions() != image.shard_versions() {
        draft.apply(Change::BalancedAt(draft.image.shard_versions()));
    }
    changes.splice(0..0, draft.into_changes());
}

impl Draft {
    fn place(&mut self, topic: &mut Topic) {
        topic.placement.factor = topic.placement.factor.max(MIN_REPLICAS);
        let mut spread = self.spread(topic.placement.factor);
        spread.begin(topic);
        for _ in topic.placement.partitions.len()..topic.partitions as usize {
            let choice = spread.best();
            spread.count(choice, 1);
            let leader = spread.shards[choice].nodes[0];
            spread.led_last.retain(|&it| it != leader);
            spread.led_last.push(leader);
            topic.placement.push(spread.shards[choice].number);
        }
    }

    /// Moves each partition of `topic` to an automatic shard of its replication factor.
    pub(super) fn place_again(&mut self, mut topic: Topic) {
        let mut spread = self.spread(topic.placement.factor);
        spread.begin(&topic);
        for index in 0..topic.partitions {
            if let Some(partition) = topic.placement.of_mut(index)
                && spread.find(partition.destination()).is_none()
            {
                let choice = spread.find(partition.shard).unwrap_or_else(|| spread.best());
                spread.count(choice, 1);
                partition.move_to(spread.shards[choice].number, false);
            }
        }
        self.apply(Change::Topic(topic));
    }

    /// Starts the moves that spread the partitions of the automatic shards evenly.
    pub(super) fn balance_partitions(&mut self) {
        let automatic = self.image.shards().filter(|(_, it)| !it.is_manual);
        for factor in BTreeSet::from_iter(automatic.map(|(_, it)| it.factor)) {
            let (mut spread, before) = (self.spread(factor), self.image.clone());
            for topic in before.topics().filter(|it| *it.name != *SHARE_GROUP_STATE) {
                let mut balanced = Topic::clone(topic);
                spread.begin(topic);
                while spread.improve(&mut balanced) {}
                if balanced != **topic {
                    self.apply(Change::Topic(balanced));
                }
            }
        }
        self.apply(Change::BalancedAt(self.image.shard_versions()));
    }

    /// Creates the automatic shards of this factor if there are none yet.
    fn spread(&mut self, factor: usize) -> Spread {
        let mut numbers = self.automatic_shards(factor);
        if numbers.is_empty() {
            let mut nodes = self.usable_nodes();
            if nodes.len() < factor {
                nodes = self.image.nodes().map(|(id, _)| id).collect();
            }
            numbers = self.add_automatic_shards(factor, &nodes);
        }
        let mut places = BTreeMap::new();
        let mut candidate = |number| {
            let nodes = self.nodes_of(number);
            let live = nodes.iter().filter(|&&it| self.image.is_available(it)).count();
            let mut place = |node| {
                let next = places.len();
                *places.entry(node).or_insert(next)
            };
            let (lacks_majority, size) = (live * 2 <= nodes.len(), self.image.shard_size(number));
            Candidate {
                number,
                nodes: nodes.into_iter().map(&mut place).collect(),
                lacks_majority,
                size,
                of_topic: 0,
            }
        };
        let shards = Vec::from_iter(numbers.into_iter().map(&mut candidate));
        let mut total = Counts::new(places.len());
        shards.iter().for_each(|shard| total.add(shard, shard.size));
        let (topic, led_last) = (Counts::new(places.len()), Vec::new());
        Spread { topic, total, shards, counts_in_total: true, led_last }
    }
}

/// This counts partitions on the automatic shards of one replication factor.
struct Spread {
    shards: Vec<Candidate>,
    topic: Counts,
    /// Internal topics are small, so they are not in the total.
    total: Counts,
    counts_in_total: bool,
    /// These are the leaders of the topic's newest partitions, the newest last. Among equal choices the
    /// nodes take turns, as in Kafka, so that neighbouring partitions have different leaders.
    led_last: Vec<usize>,
}

struct Candidate {
    number: usize,
    /// These are indexes into [`Counts`]. The leader comes first.
    nodes: Vec<usize>,
    lacks_majority: bool,
    size: i64,
    /// So many of the shard's partitions belong to the topic that is being placed.
    of_topic: i64,
}

struct Counts {
    replicas: Vec<i64>,
    leaders: Vec<i64>,
}

impl Counts {
    fn new(nodes: usize) -> Self {
        Self { replicas: vec![0; nodes], leaders: vec![0; nodes] }
    }

    fn add(&mut self, shard: &Candidate, partitions: i64) {
        shard.nodes.iter().for_each(|&node| self.replicas[node] += partitions);
        self.leaders[shard.nodes[0]] += partitions;
    }

    /// One more partition in `shard` raises the sums of the squared counts by twice this, plus a constant.
    fn cost(&self, shard: &Candidate) -> (i64, i64) {
        (shard.nodes.iter().map(|&node| self.replicas[node]).sum(), self.leaders[shard.nodes[0]])
    }
}

impl Spread {
    fn begin(&mut self, topic: &Topic) {
        self.topic = Counts::new(self.topic.replicas.len());
        self.counts_in_total = !topic.is_internal();
        self.shards.iter_mut().for_each(|shard| shard.of_topic = 0);
        for (_, partition) in topic.placement.iter() {
            if let Some(choice) = self.find(partition.destination()) {
                self.topic.add(&self.shards[choice], 1);
                self.shards[choice].of_topic += 1;
            }
        }
    }

    fn find(&self, number: usize) -> Option<usize> {
        self.shards.binary_search_by_key(&number, |it| it.number).ok()
    }

    fn count(&mut self, choice: usize, partitions: i64) {
        let shard = &mut self.shards[choice];
        shard.size += partitions;
        shard.of_topic += partitions;
        self.topic.add(shard, partitions);
        if self.counts_in_total {
            self.total.add(shard, partitions);
        }
    }

    fn cost(&self, choice: usize) -> (bool, (i64, i64), (i64, i64)) {
        let shard = &self.shards[choice];
        let total = if self.counts_in_total { self.total.cost(shard) } else { (0, 0) };
        (shard.lacks_majority, self.topic.cost(shard), total)
    }

    fn best(&self) -> usize {
        let turn = |shard: &Candidate| self.led_last.iter().position(|&it| it == shard.nodes[0]);
        let rank = |&choice: &usize| {
            let shard = &self.shards[choice];
            (self.cost(choice), shard.of_topic, turn(shard), shard.size)
        };
        (0..self.shards.len()).min_by_key(rank).unwrap_or(0)
    }

    /// Moves each partition whose move lowers the cost, and returns whether there was one.
    fn improve(&mut self, topic: &mut Topic) -> bool {
        let mut has_improved = false;
        for index in 0..topic.partitions {
            let Some(&placed) = topic.placement.of(index) else { continue };
            let Some(now) = self.find(placed.destination()) else { continue };
            self.count(now, -1);
            let best = self.best();
            let choice = if self.cost(best) < self.cost(now) { best } else { now };
            self.count(choice, 1);
            if choice != now
                && let Some(partition) = topic.placement.of_mut(index)
            {
                partition.move_to(self.shards[choice].number, false);
                has_improved = true;
            }
        }
        has_improved
    }
}
