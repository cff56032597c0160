//! The `uniform` assignor balances the members' partition counts.
//!
//! Members first keep what they had. Partitions without an owner go to the subscribers with the
//! fewest. Then the member with the most gives to the member with the fewest, until they differ by
//! at most one. If all members have the same subscription, no balanced assignment moves fewer
//! partitions.

use std::collections::{BTreeSet, HashMap};

use clattering_records::TopicId;

use super::TopicSet;
use crate::common::partition::{Partition, Partitions};

/// Balancing one topic set can unbalance another, so it is repeated. Each pass improves on the
/// last, and real groups need two or three.
const MAX_PASSES: usize = 32;

/// This lists each member's partitions of one topic set, by the member's position in that set. A
/// member gives partitions away from the end of its list.
type Owned = Vec<Vec<Partition>>;

pub(super) fn assign(sets: &[TopicSet], previous: &[&Partitions], assignments: &mut [Partitions]) {
    let mut loads = vec![0; assignments.len()];
    let (mut owned, unowned) = keep(sets, previous, &mut loads);
    for ((set, owned), unowned) in sets.iter().zip(&mut owned).zip(unowned) {
        assign_unowned(set, owned, unowned, &mut loads);
    }
    for _ in 0..MAX_PASSES {
        let passes = sets.iter().zip(&mut owned);
        if passes.map(|(set, owned)| balance(set, owned, &mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    for (set, owned) in sets.iter().zip(owned) {
        for (&member, partitions) in set.members.iter().zip(owned) {
            assignments[member].extend(partitions);
        }
    }
}

/// Returns, for each topic set, the partitions that its members may keep, and those that are left
/// over.
fn keep(
    sets: &[TopicSet],
    previous: &[&Partitions],
    loads: &mut [usize],
) -> (Vec<Owned>, Vec<Vec<Partition>>) {
    let mut topics = HashMap::<TopicId, (usize, Vec<bool>)>::new();
    for (number, set) in sets.iter().enumerate() {
        for &(topic, count) in &set.topics {
            topics.insert(topic, (number, (0..count).map(|_| false).collect()));
        }
    }
    let mut owned: Vec<Owned> =
        sets.iter().map(|set| vec![Vec::new(); set.members.len()]).collect();
    for (member, partitions) in previous.iter().enumerate() {
        for partition in *partitions {
            if let Some((number, kept)) = topics.get_mut(&partition.topic)
                && let Ok(position) = sets[*number].members.binary_search(&member)
                && let Some(kept @ false) = kept.get_mut(partition.index as usize)
            {
                *kept = true;
                owned[*number][position].push(*partition);
                loads[member] += 1;
            }
        }
    }
    // This order spreads the partitions that a member gives away over all its topics.
    owned
        .iter_mut()
        .flatten()
        .for_each(|partitions| partitions.sort_by_key(|partition| partition.index));
    let unowned = sets.iter().map(|set| {
        let unowned = set.topics.iter().flat_map(|&(topic, _)| {
            let indexes = (0..).zip(&topics[&topic].1).filter(|(_, kept)| !**kept);
            indexes.map(move |(index, _)| Partition { topic, index })
        });
        unowned.collect()
    });
    (owned, unowned.collect())
}

/// Returns the set's members as (load, position), the least loaded first.
fn by_load(set: &TopicSet, loads: &[usize]) -> BTreeSet<(usize, usize)> {
    set.members.iter().enumerate().map(|(position, &member)| (loads[member], position)).collect()
}

fn assign_unowned(set: &TopicSet, owned: &mut Owned, unowned: Vec<Partition>, loads: &mut [usize]) {
    let mut takers = by_load(set, loads);
    for partition in unowned {
        let (load, position) = takers.pop_first().expect("a pool has members");
        owned[position].push(partition);
        loads[set.members[position]] += 1;
        takers.insert((load + 1, position));
    }
}

/// Returns how many partitions it moved.
fn balance(set: &TopicSet, owned: &mut Owned, loads: &mut [usize]) -> usize {
    let mut members = by_load(set, loads);
    let mut moved = 0;
    while let Some((most, giver)) = members.pop_last()
        && let Some(&(least, taker)) = members.first()
        && most > least + 1
    {
        // A member whose partitions all belong to other topic sets has nothing to give, and too
        // many to take more.
        let Some(partition) = owned[giver].pop() else { continue };
        owned[taker].push(partition);
        loads[set.members[giver]] -= 1;
        loads[set.members[taker]] += 1;
        members.pop_first();
        members.extend([(most - 1, giver), (least + 1, taker)]);
        moved += 1;
    }
    moved
}
