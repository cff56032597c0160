//! A run has a few topics. This module defines them, their partitions, and subscriptions to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use clattering_metadata::{Change, Image, Topic};
use clattering_protocol::messages::TopicName;
use clattering_records::TopicId;
use fastrand::Rng;
use uuid::Uuid;

pub const NAMES: [&str; 4] = ["a1", "a2", "b1", "b2"];

/// Each pattern comes with the names that it matches.
const PATTERNS: [(&str, &[&str]); 2] = [("a[12]", &["a1", "a2"]), ("[ab]1", &["a1", "b1"])];

/// This is a partition of one topic id. A topic that is created again has other partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: &'static str,
    pub incarnation: u64,
    pub index: i32,
}

pub type Partitions = BTreeSet<Partition>;

impl Partition {
    pub fn with_id(topic_id: Uuid, index: i32) -> Self {
        let (name, incarnation) = topic_id.as_u64_pair();
        Self { topic: NAMES[name as usize], incarnation, index }
    }

    /// Looks a name up in `image`. No topic has the incarnation 0.
    pub fn with_name(name: &str, index: i32, image: &Image) -> Self {
        let id = image.topic(name).map_or_else(|| topic_id(name, 0), |topic| topic.id.0);
        Self::with_id(id, index)
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        (self.topic, self.index) == (other.topic, other.index)
    }

    pub fn exists_in(&self, image: &Image) -> bool {
        let topic = image.topic_by_id(TopicId(self.topic_id()));
        topic.is_some_and(|topic| topic.has_partition(self.index))
    }

    pub fn topic_id(&self) -> Uuid {
        topic_id(self.topic, self.incarnation)
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}-{}", self.topic, self.incarnation, self.index)
    }
}

fn topic_id(name: &str, incarnation: u64) -> Uuid {
    let number = NAMES.iter().position(|known| *known == name).expect("a topic of this run");
    Uuid::from_u64_pair(number as u64, incarnation)
}

pub fn wire_name(name: &'static str) -> TopicName {
    TopicName(name.into())
}

pub fn creation(name: &str, incarnation: u64, partitions: i32) -> Change {
    let id = TopicId(topic_id(name, incarnation));
    Change::Topic(Topic {
        id,
        name: name.into(),
        partitions,
        overrides: Default::default(),
        placement: Default::default(),
    })
}

pub fn partitions_of(name: &str, image: &Image) -> impl Iterator<Item = Partition> {
    let topic = image.topic(name).into_iter();
    topic.flat_map(|it| (0..it.partitions).map(|index| Partition::with_id(it.id.0, index)))
}

/// Gathers indexes under their topics, as messages list them.
pub fn by_topic<'a, K: Ord>(
    partitions: impl IntoIterator<Item = &'a Partition>,
    key: impl Fn(&Partition) -> K,
) -> BTreeMap<K, Vec<i32>> {
    let mut topics = BTreeMap::<K, Vec<i32>>::new();
    for partition in partitions {
        topics.entry(key(partition)).or_default().push(partition.index);
    }
    topics
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscription {
    Names(Vec<&'static str>),
    Pattern(&'static str, &'static [&'static str]),
}

impl Subscription {
    pub fn random(random: &mut Rng) -> Self {
        if random.u8(..5) == 0 {
            let (pattern, matches) = random.choice(PATTERNS).unwrap();
            return Self::Pattern(pattern, matches);
        }
        // Most members want the first topic, so that they compete.
        let chances = NAMES.into_iter().zip([0.9, 0.5, 0.3, 0.1]);
        let names = chances.filter(|(_, chance)| random.f64() < *chance);
        Self::Names(names.map(|(name, _)| name).collect())
    }

    /// Returns the topics as a classic member lists them: a pattern yields only topics that exist.
    pub fn topics(&self, image: &Image) -> Vec<&'static str> {
        match self {
            Self::Names(names) => names.clone(),
            Self::Pattern(_, matches) => {
                matches.iter().copied().filter(|name| image.topic(name).is_some()).collect()
            }
        }
    }
}
