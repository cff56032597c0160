//! The `uniform` assignor.
//!
//! Members keep what they had. Partitions without an owner go to the subscribers with the least,
//! and then the one with the most gives to the one with the least until they differ by at most
//! one. When all subscribe alike, no even assignment moves fewer partitions.

use std::collections::{BTreeSet, HashMap};

use clattering_records::TopicId;

use super::Pool;
use crate::partition::{Partition, Partitions};

/// Evening out one pool can unbalance another. Each pass improves on the last, and real groups
/// need two or three.
const MAX_PASSES: usize = 32;

/// What each member of one pool has of it, by the member's place in the pool. Partitions are given
/// away from the end.
type Hands = Vec<Vec<Partition>>;

pub(super) fn assign(pools: &[Pool], previous: &[&Partitions], shares: &mut [Partitions]) {
    let mut loads = vec![0; shares.len()];
    let (mut hands, unowned) = keep(pools, previous, &mut loads);
    for ((pool, hands), unowned) in pools.iter().zip(&mut hands).zip(unowned) {
        deal(pool, hands, unowned, &mut loads);
    }
    for _ in 0..MAX_PASSES {
        let passes = pools.iter().zip(&mut hands);
        if passes.map(|(pool, hands)| even_out(pool, hands, &mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    for (pool, hands) in pools.iter().zip(hands) {
        for (&member, hand) in pool.members.iter().zip(hands) {
            shares[member].extend(hand);
        }
    }
}

/// For each pool, what its members may keep, and the partitions that are left.
fn keep(
    pools: &[Pool],
    previous: &[&Partitions],
    loads: &mut [usize],
) -> (Vec<Hands>, Vec<Vec<Partition>>) {
    let mut topics = HashMap::<TopicId, (usize, Vec<bool>)>::new();
    for (number, pool) in pools.iter().enumerate() {
        for &(topic, count) in &pool.topics {
            topics.insert(topic, (number, (0..count).map(|_| false).collect()));
        }
    }
    let mut hands: Vec<Hands> =
        pools.iter().map(|pool| vec![Vec::new(); pool.members.len()]).collect();
    for (member, partitions) in previous.iter().enumerate() {
        for partition in *partitions {
            if let Some((number, kept)) = topics.get_mut(&partition.topic)
                && let Ok(place) = pools[*number].members.binary_search(&member)
                && let Some(kept @ false) = kept.get_mut(partition.index as usize)
            {
                *kept = true;
                hands[*number][place].push(*partition);
                loads[member] += 1;
            }
        }
    }
    // So that what a member gives away is spread over its topics.
    hands.iter_mut().flatten().for_each(|hand| hand.sort_by_key(|partition| partition.index));
    let unowned = pools.iter().map(|pool| {
        let unowned = pool.topics.iter().flat_map(|&(topic, _)| {
            let indexes = (0..).zip(&topics[&topic].1).filter(|(_, kept)| !**kept);
            indexes.map(move |(index, _)| Partition { topic, index })
        });
        unowned.collect()
    });
    (hands, unowned.collect())
}

/// The pool's members as (load, place), the least loaded first.
fn by_load(pool: &Pool, loads: &[usize]) -> BTreeSet<(usize, usize)> {
    pool.members.iter().enumerate().map(|(place, &member)| (loads[member], place)).collect()
}

fn deal(pool: &Pool, hands: &mut Hands, unowned: Vec<Partition>, loads: &mut [usize]) {
    let mut takers = by_load(pool, loads);
    for partition in unowned {
        let (load, place) = takers.pop_first().expect("a pool has members");
        hands[place].push(partition);
        loads[pool.members[place]] += 1;
        takers.insert((load + 1, place));
    }
}

/// Returns how many partitions it moved.
fn even_out(pool: &Pool, hands: &mut Hands, loads: &mut [usize]) -> usize {
    let mut members = by_load(pool, loads);
    let mut moved = 0;
    while let Some((most, giver)) = members.pop_last()
        && let Some(&(least, taker)) = members.first()
        && most > least + 1
    {
        // A member whose load lies in other pools has nothing to give, and too much to take.
        let Some(partition) = hands[giver].pop() else { continue };
        hands[taker].push(partition);
        loads[pool.members[giver]] -= 1;
        loads[pool.members[taker]] += 1;
        members.pop_first();
        members.extend([(most - 1, giver), (least + 1, taker)]);
        moved += 1;
    }
    moved
}
