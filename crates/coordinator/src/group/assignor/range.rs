//! The `range` assignor cuts each topic into consecutive ranges, the longer ones first.

use super::TopicSet;
use crate::common::partition::{Partition, Partitions};

pub(super) fn assign(sets: &[TopicSet], assignments: &mut [Partitions]) {
    for TopicSet { topics, members } in sets {
        for &(topic, count) in topics {
            let mut unassigned = (0..count).map(|index| Partition { topic, index });
            for (served, &member) in members.iter().enumerate().take(unassigned.len()) {
                let length = unassigned.len().div_ceil(members.len() - served);
                assignments[member].extend(unassigned.by_ref().take(length));
            }
        }
    }
}
