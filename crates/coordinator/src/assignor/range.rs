//! The `range` assignor: each topic is cut into consecutive ranges, the longer ones first.

use super::Pool;
use crate::partition::{Partition, Partitions};

pub(super) fn assign(pools: &[Pool], shares: &mut [Partitions]) {
    for Pool { topics, members } in pools {
        for &(topic, count) in topics {
            let mut unassigned = (0..count).map(|index| Partition { topic, index });
            for (served, &member) in members.iter().enumerate().take(unassigned.len()) {
                let length = unassigned.len().div_ceil(members.len() - served);
                shares[member].extend(unassigned.by_ref().take(length));
            }
        }
    }
}
