//! One member's next step towards its target.
//!
//! It first gives up what the target lacks, staying at its epoch and gaining nothing until it has
//! confirmed that. Then it moves to the target's epoch, and gains each partition once it is free.

use std::collections::HashSet;

use clattering_protocol::StrBytes;
use clattering_records::TopicId;

use super::ConsumerState;
use crate::partition::{Partition, Partitions};
use crate::record::{HeldSince, Holding, Phase};

/// What a member has just said.
pub(super) struct Report<'a> {
    /// The partitions that it owns, if it has listed them.
    pub owned: Option<&'a Partitions>,
    /// Its topics, if its subscription has changed.
    pub new_topics: Option<HashSet<TopicId>>,
}

impl Report<'_> {
    fn may_own_any(&self, partitions: &HeldSince) -> bool {
        partitions.keys().any(|partition| self.owned.is_none_or(|owned| owned.contains(partition)))
    }
}

/// The member's new holding, if it changes.
pub(super) fn step(state: &ConsumerState, id: &StrBytes, report: &Report<'_>) -> Option<Holding> {
    let holding = state.holding(id);
    let next = match holding.phase {
        Phase::Stable if holding.epoch == state.target_epoch() => return None,
        Phase::Revoking if report.may_own_any(&holding.revoking) => {
            drop_unsubscribed(holding, report.new_topics.as_ref()?)
        }
        Phase::Stable | Phase::Revoking | Phase::Waiting => approach(state, id, report),
    };
    (next != *holding).then_some(Holding { previous_epoch: holding.epoch, ..next })
}

/// A member that is revoking hears of no new target, but it must not keep a topic that it has left.
fn drop_unsubscribed(holding: &Holding, topics: &HashSet<TopicId>) -> Holding {
    let (assigned, mut revoking) =
        split(&holding.assigned, |partition| topics.contains(&partition.topic));
    revoking.extend(&holding.revoking);
    Holding { assigned, revoking, ..*holding }
}

fn approach(state: &ConsumerState, id: &StrBytes, report: &Report<'_>) -> Holding {
    let (holding, target) = (state.holding(id), state.target(id));
    let (mut assigned, revoking) = split(&holding.assigned, |partition| target.contains(partition));
    if report.may_own_any(&revoking) {
        return Holding { phase: Phase::Revoking, assigned, revoking, ..*holding };
    }
    let epoch = state.target_epoch();
    for partition in target {
        // What the member has just given up is free, if the target has moved back meanwhile.
        if !state.is_held(partition) || holding.revoking.contains_key(partition) {
            assigned.insert(*partition, epoch);
        }
    }
    let phase = if assigned.len() == target.len() { Phase::Stable } else { Phase::Waiting };
    Holding { epoch, phase, assigned, revoking: HeldSince::new(), ..*holding }
}

fn split(held: &HeldSince, keeps: impl Fn(&Partition) -> bool) -> (HeldSince, HeldSince) {
    held.iter().map(|(partition, since)| (*partition, *since)).partition(|(it, _)| keeps(it))
}
