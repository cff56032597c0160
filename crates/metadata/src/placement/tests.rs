use std::collections::{BTreeMap, BTreeSet};

use clattering_records::TopicId;
use uuid::Uuid;

use super::*;
use crate::{
    FEATURE_LEVEL, METADATA_SHARD, PartitionPlacement, Placement, Registration, Shard, ShardState,
    Topic,
};

/// This is a cluster in which every move succeeds at once.
#[derive(Default)]
struct Cluster {
    image: Image,
    down: BTreeSet<i32>,
    lost: BTreeSet<i32>,
}

impl Cluster {
    fn of(nodes: i32, racks: i32) -> Self {
        let mut cluster = Self::default();
        cluster.add(1..=nodes, racks);
        cluster
    }

    fn apply(&mut self, changes: Vec<Change>) {
        for change in changes {
            let (key, value) = change.encode();
            assert_eq!(Change::decode(&key, value.as_deref()).unwrap(), change);
            self.image.apply(change);
        }
    }

    fn state(&self, replicas: Vec<i32>) -> ShardState {
        let in_sync = replicas.iter().copied().filter(|it| !self.down.contains(it)).collect();
        ShardState { leader: replicas[0], epoch: 1, replicas, in_sync }
    }

    fn members(&self) -> ShardState {
        self.state(self.image.nodes().map(|it| it.0).collect())
    }

    fn add(&mut self, nodes: impl IntoIterator<Item = i32>, racks: i32) {
        for id in nodes {
            let registration = Registration {
                listeners: BTreeMap::new(),
                rack: id.checked_rem(racks).map(|it| it.to_string()),
                feature_level: FEATURE_LEVEL,
                directory_id: id as u64,
            };
            self.apply(vec![Change::Node { id, registration: Some(registration) }]);
        }
        self.apply(write_down(&self.image, 6, self.members()));
        self.settle();
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            let before = self.image.clone();
            self.apply(vec![Change::ShardState { number: METADATA_SHARD, state: self.members() }]);
            for (number, shard) in before.shards() {
                let state = self.state(shard.nodes().collect());
                let shard = Shard { leaving: Vec::new(), ..shard.clone() };
                self.apply(vec![
                    Change::Shard { number, shard },
                    Change::ShardState { number, state },
                ]);
            }
            for mut topic in before.topics().map(|it| Topic::clone(it)) {
                for index in 0..topic.partitions {
                    let partition = topic.placement.of_mut(index).unwrap();
                    *partition = PartitionPlacement::new(partition.destination());
                }
                self.apply(vec![Change::Topic(topic)]);
            }
            self.apply(balance(&self.image, &self.lost));
            if self.image == before {
                return;
            }
        }
        panic!("the cluster does not come to rest");
    }

    fn create(&mut self, name: &str, partitions: i32, factor: usize) {
        let id = TopicId(Uuid::from_u128(100 + self.image.topics().len() as u128));
        let placement = Placement { factor, ..Placement::default() };
        let topic =
            Topic { id, name: name.into(), partitions, overrides: Default::default(), placement };
        let mut changes = vec![Change::Topic(topic)];
        complete(&self.image, &mut changes);
        self.apply(changes);
    }

    fn replicas(&self, name: &str) -> Vec<Vec<i32>> {
        let partitions = self.image.topic(name).unwrap().placement.iter();
        partitions.map(|(_, it)| self.image.shard(it.shard).unwrap().nodes().collect()).collect()
    }

    /// Returns the least and the most that a node holds or leads of a topic.
    fn range(&self, name: &str, of_each: usize) -> (usize, usize) {
        let all = Vec::from_iter(
            self.replicas(name).into_iter().flat_map(|it| it.into_iter().take(of_each)),
        );
        let nodes = self.image.nodes().map(|it| it.0).filter(|&it| !self.image.is_draining(it));
        let counts = Vec::from_iter(nodes.map(|id| all.iter().filter(|&&it| it == id).count()));
        (*counts.iter().min().unwrap(), *counts.iter().max().unwrap())
    }
}

#[test]
fn a_new_topic_is_spread_evenly_and_moves_nothing() {
    for nodes in [3, 4, 6, 30] {
        let mut cluster = Cluster::of(nodes, 0);
        cluster.create("small", nodes, 1);
        cluster.create("wide", nodes * 20, 3);
        assert!(is_balanced(&cluster.image));
        assert!(cluster.replicas("small").iter().all(|it| it.len() == 3));
        assert_eq!((cluster.range("wide", 3), cluster.range("wide", 1)), ((60, 60), (20, 20)));
        let (least, most) = cluster.range("small", 3);
        assert!(least >= 2 && most <= 4, "{nodes} nodes hold {least} to {most}");
        let held = |node| cluster.image.shards().filter(|it| it.1.has_replica_on(node)).count();
        assert!((1..=nodes).all(|node| held(node) == 6));
    }
}

#[test]
fn new_nodes_take_their_share_whether_they_come_together_or_one_by_one() {
    for steps in [vec![4..=6], vec![4..=4, 5..=5, 6..=6]] {
        let mut cluster = Cluster::of(3, 0);
        cluster.create("orders", 12, 3);
        (0..12).for_each(|it| cluster.create(&format!("single-{it}"), 1, 3));
        steps.into_iter().for_each(|nodes| cluster.add(nodes, 0));
        let (replicas, leaders) = (cluster.range("orders", 3), cluster.range("orders", 1));
        assert!(replicas.0 >= 5 && replicas.1 <= 7 && leaders.0 >= 1, "{replicas:?} {leaders:?}");
        let shares = node_shares(&cluster.image);
        assert!(shares.values().all(|it| (11..=13).contains(&it.held)), "{shares:?}");
    }
}

#[test]
fn replicas_are_in_different_racks() {
    let mut cluster = Cluster::of(3, 3);
    cluster.create("orders", 30, 3);
    for added in [4..=4, 5..=9] {
        cluster.add(added, 3);
        let racks = |nodes: &Vec<i32>| BTreeSet::from_iter(nodes.iter().map(|it| it % 3)).len();
        assert!(cluster.replicas("orders").iter().all(|it| racks(it) == 3));
    }
    assert!(cluster.range("orders", 3).0 >= 9);
}

#[test]
fn a_manual_assignment_is_topped_up_and_moves_only_off_a_draining_node() {
    let mut cluster = Cluster::of(4, 0);
    cluster.create("orders", 2, 3);
    let topic = cluster.image.topic("orders").unwrap().clone();
    let mut request = Reassignments::new(&cluster.image);
    request.reassign(&topic, 0, &[4, 2, 1]).unwrap();
    request.reassign(&topic, 1, &[3]).unwrap();
    cluster.apply(request.into_changes());
    cluster.settle();
    let assigned = cluster.replicas("orders");
    assert_eq!((&assigned[0][..], assigned[1][0], assigned[1].len()), (&[4, 2, 1][..], 3, 3));
    cluster.add(5..=8, 0);
    assert_eq!(cluster.replicas("orders"), assigned);
    cluster.apply(drain(&cluster.image, 2, true).unwrap());
    cluster.settle();
    assert_eq!(cluster.replicas("orders")[0][..2], [4, 1]);
    assert!(
        cluster.image.shards().all(|(_, it)| it.held_by(2).is_none() && it.replicas.len() == 3)
    );
}

#[test]
fn a_drain_must_leave_enough_nodes_for_every_partition() {
    let mut cluster = Cluster::of(4, 0);
    cluster.create("orders", 4, 4);
    cluster.settle();
    assert!(drain(&cluster.image, 4, true).unwrap_err().message.contains("need 4 replicas"));
    let topic = cluster.image.topic("orders").unwrap();
    cluster.apply(set_replication_factor(&cluster.image, topic, 3).unwrap());
    cluster.settle();
    cluster.apply(drain(&cluster.image, 4, true).unwrap());
    cluster.settle();
    assert_eq!(cluster.range("orders", 3), (4, 4));
    assert!(cluster.image.shards().all(|(_, it)| it.held_by(4).is_none()));
    assert!(drain(&cluster.image, 3, true).is_err());
}

#[test]
fn a_node_that_is_down_keeps_its_replicas_until_it_is_lost_and_another_can_take_them() {
    let mut cluster = Cluster::of(3, 0);
    cluster.create("orders", 12, 3);
    (cluster.down, cluster.lost) = ([3].into(), [3].into());
    cluster.settle();
    assert_eq!(cluster.range("orders", 3), (12, 12));
    cluster.lost.clear();
    cluster.add([4], 0);
    assert_eq!(node_shares(&cluster.image)[&3].held, 12);
    cluster.lost.insert(3);
    cluster.settle();
    assert_eq!(Vec::from_iter(node_shares(&cluster.image).into_keys()), [1, 2, 4]);
    (cluster.down, cluster.lost) = Default::default();
    cluster.settle();
    assert!(cluster.range("orders", 3).0 >= 8);
}

#[test]
fn a_draining_node_keeps_its_replicas_if_the_node_that_was_to_take_them_is_removed() {
    let mut cluster = Cluster::of(4, 0);
    cluster.create("orders", 8, 3);
    cluster.apply(drain(&cluster.image, 4, true).unwrap());
    cluster.apply(balance(&cluster.image, &cluster.lost));
    cluster.apply(vec![Change::Node { id: 3, registration: None }]);
    cluster.apply(vec![Change::ShardState { number: METADATA_SHARD, state: cluster.members() }]);
    cluster.apply(balance(&cluster.image, &cluster.lost));
    let had_a_copy = |shard: &&Shard| shard.held_by(4).is_some();
    let shards = Vec::from_iter(cluster.image.shards().map(|it| it.1).filter(had_a_copy));
    assert!(!shards.is_empty() && shards.iter().all(|it| it.has_replica_on(4)));
}

#[test]
fn a_manual_assignment_needs_a_live_majority() {
    let mut cluster = Cluster::of(5, 0);
    cluster.create("orders", 1, 3);
    cluster.down = [4, 5].into();
    cluster.settle();
    let (topic, mut request) =
        (cluster.image.topic("orders").unwrap(), Reassignments::new(&cluster.image));
    assert!(request.reassign(topic, 0, &[1, 4, 5]).is_err());
    assert!(request.reassign(topic, 0, &[1, 2, 5]).is_ok());
}
