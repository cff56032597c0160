//! The server-side assignors of KIP-848.
//!
//! Both give each subscribed partition to exactly one subscriber, and depend on nothing but their
//! input. Members are numbered by their place in it.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use clattering_records::TopicId;

use crate::partition::Partitions;

/// A way to share partitions among the members of a consumer group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    /// Even shares, with as few moves as it can.
    Uniform,
    /// The same range of each topic to the same member, so that topics can be joined.
    Range,
}

/// Members that subscribe to the same topics.
pub(crate) struct Cohort {
    /// With the number of partitions of each.
    pub topics: BTreeMap<TopicId, i32>,
    pub members: Vec<usize>,
}

/// Topics that have the same subscribers. In most groups that is all of them.
struct Pool {
    topics: Vec<(TopicId, i32)>,
    /// In order, and never empty.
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

    /// Each member's new share, given its `previous` one.
    pub(crate) fn assign(self, cohorts: &[Cohort], previous: &[&Partitions]) -> Vec<Partitions> {
        let pools = pools(cohorts);
        let mut shares = vec![Partitions::new(); previous.len()];
        match self {
            Self::Uniform => uniform::assign(&pools, previous, &mut shares),
            Self::Range => range::assign(&pools, &mut shares),
        }
        shares
    }
}

/// The pools with the fewest subscribers come first, as they leave the least choice.
fn pools(cohorts: &[Cohort]) -> Vec<Pool> {
    let mut subscribers = BTreeMap::<(TopicId, i32), Vec<usize>>::new();
    for (number, cohort) in cohorts.iter().enumerate() {
        for (&topic, &partitions) in &cohort.topics {
            subscribers.entry((topic, partitions)).or_default().push(number);
        }
    }
    let mut topics = BTreeMap::<Vec<usize>, Vec<(TopicId, i32)>>::new();
    for (topic, cohorts) in subscribers {
        topics.entry(cohorts).or_default().push(topic);
    }
    let pools = topics.into_iter().map(|(numbers, topics)| {
        let mut members: Vec<_> =
            numbers.iter().flat_map(|&number| &cohorts[number].members).copied().collect();
        members.sort_unstable();
        Pool { topics, members }
    });
    let mut pools: Vec<_> = pools.collect();
    pools.sort_by_key(|pool| pool.members.len());
    pools
}
