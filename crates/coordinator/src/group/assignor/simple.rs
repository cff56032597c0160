//! The `simple` assignor of share groups gives every member a partition, even if there are more
//! members than partitions.
//!
//! While there are enough partitions, it is the `uniform` assignor. Otherwise each partition gets
//! the same number of members, which is the smallest that leaves no member out. Each member then
//! has one partition or two, and keeps those that it had wherever that is possible.

use std::collections::BTreeMap;

use super::{MemberSet, TopicSet, topic_sets, uniform};
use crate::common::partition::{Partition, Partitions};

pub(crate) const NAME: &str = "simple";

/// Returns each member's new assignment, given its `previous` one.
pub(crate) fn assign(member_sets: &[MemberSet], previous: &[&Partitions]) -> Vec<Partitions> {
    let mut assignments = vec![Partitions::new(); previous.len()];
    let (exclusive, shared): (Vec<_>, Vec<_>) = topic_sets(member_sets)
        .into_iter()
        .partition(|set| partitions(set).nth(set.members.len() - 1).is_some());
    uniform::assign(&exclusive, previous, &mut assignments);
    for set in &shared {
        for (&member, owned) in set.members.iter().zip(share(set, previous)) {
            assignments[member].extend(owned);
        }
    }
    assignments
}

fn partitions(set: &TopicSet) -> impl Iterator<Item = Partition> {
    let topics = set.topics.iter();
    topics.flat_map(|&(topic, count)| (0..count).map(move |index| Partition { topic, index }))
}

/// Returns the partitions of each member of a set that has more members than partitions.
fn share(set: &TopicSet, previous: &[&Partitions]) -> Vec<Vec<Partition>> {
    let members_each = set.members.len().div_ceil(partitions(set).count().max(1));
    // This counts the members that each partition still lacks.
    let mut vacancies: BTreeMap<_, _> = partitions(set).map(|it| (it, members_each)).collect();
    let mut owned = vec![Vec::new(); set.members.len()];
    // Every member gets its first partition before any member gets a second one.
    for load in [0, 1] {
        for is_keeping in [true, false] {
            let members = set.members.iter().zip(&mut owned).filter(|(_, it)| it.len() == load);
            for (&member, owned) in members {
                let candidates = vacancies.iter_mut().filter(|(partition, vacant)| {
                    **vacant > 0
                        && !owned.contains(*partition)
                        && (!is_keeping || previous[member].contains(partition))
                });
                if let Some((partition, vacant)) = candidates.max_by_key(|(_, vacant)| **vacant) {
                    *vacant -= 1;
                    owned.push(*partition);
                }
            }
        }
    }
    owned
}

#[cfg(test)]
mod tests {
    use clattering_records::TopicId;

    use super::*;

    fn assigned(partitions: i32, previous: &[Partitions]) -> Vec<Partitions> {
        let topics = [(TopicId::NONE, partitions)].into();
        let set = MemberSet { topics, members: (0..previous.len()).collect() };
        assign(&[set], &Vec::from_iter(previous))
    }

    fn check(partitions: i32, before: &[Partitions]) -> Vec<Partitions> {
        let after = assigned(partitions, before);
        let loads = || after.iter().map(Partitions::len);
        let (least, most) = (loads().min().unwrap(), loads().max().unwrap());
        assert!(least >= 1 && most <= least + 1, "{after:?}");
        for index in 0..partitions {
            let members = after.iter().flatten().filter(|it| it.index == index).count();
            assert_eq!(members, after.len().div_ceil(partitions as usize), "{after:?}");
        }
        assert_eq!(assigned(partitions, &after), after, "a second run moves nothing");
        after
    }

    #[test]
    fn a_group_that_grows_and_shrinks_stays_balanced() {
        for partitions in 1..=9 {
            let mut members = Vec::new();
            for _ in 0..30 {
                members.push(Partitions::new());
                let after = check(partitions, &members);
                let kept = members.iter().zip(&after).filter(|(old, new)| !old.is_disjoint(new));
                assert_eq!(kept.count(), members.len() - 1, "a join leaves each a partition");
                members = after;
            }
            while members.len() > 1 {
                members.remove(members.len() / 3);
                members = check(partitions, &members);
            }
        }
    }
}
