//! These are the server-side assignors of KIP-848, and `simple`, the assignor of share groups.
//!
//! The former give each subscribed partition to exactly one subscriber. All depend only on their
//! input. A member is identified by its index in that input.

mod range;
pub(crate) mod simple;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use clattering_records::TopicId;

use crate::common::partition::Partitions;

/// An assignor divides partitions among the members of a consumer group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    /// This assignor balances the members' partition counts, and moves as few partitions as it can.
    Uniform,
    /// This assignor gives a member the same range of each topic, so that topics can be joined.
    Range,
}

/// These members all subscribe to the same topics.
pub(crate) struct MemberSet {
    /// Each topic maps to its number of partitions.
    pub topics: BTreeMap<TopicId, i32>,
    pub members: Vec<usize>,
}

/// These topics all have the same subscribers. Most groups have only one such set.
struct TopicSet {
    topics: Vec<(TopicId, i32)>,
    /// The members are sorted, and there is at least one.
    members: Vec<usize>,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Returns each member's new assignment, given its `previous` one.
    pub(crate) fn assign(
        self,
        member_sets: &[MemberSet],
        previous: &[&Partitions],
    ) -> Vec<Partitions> {
        let topic_sets = topic_sets(member_sets);
        let mut assignments = vec![Partitions::new(); previous.len()];
        match self {
            Self::Uniform => uniform::assign(&topic_sets, previous, &mut assignments),
            Self::Range => range::assign(&topic_sets, &mut assignments),
        }
        assignments
    }
}

/// The sets with the fewest subscribers come first, because they leave the least choice.
fn topic_sets(member_sets: &[MemberSet]) -> Vec<TopicSet> {
    let mut subscribers = BTreeMap::<(TopicId, i32), Vec<usize>>::new();
    for (number, member_set) in member_sets.iter().enumerate() {
        for (&topic, &partitions) in &member_set.topics {
            subscribers.entry((topic, partitions)).or_default().push(number);
        }
    }
    let mut topics = BTreeMap::<Vec<usize>, Vec<(TopicId, i32)>>::new();
    for (topic, member_sets) in subscribers {
        topics.entry(member_sets).or_default().push(topic);
    }
    let topic_sets = topics.into_iter().map(|(numbers, topics)| {
        let mut members: Vec<_> =
            numbers.iter().flat_map(|&number| &member_sets[number].members).copied().collect();
        members.sort_unstable();
        TopicSet { topics, members }
    });
    let mut topic_sets: Vec<_> = topic_sets.collect();
    topic_sets.sort_by_key(|topic_set| topic_set.members.len());
    topic_sets
}
