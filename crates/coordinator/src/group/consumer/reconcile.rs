//! Reconciliation moves one member a step towards its target assignment.
//!
//! The member first gives up the partitions that are not in its target. Until it has confirmed
//! that, it stays at its epoch and gains nothing. Then it moves to the target's epoch, and gains
//! each partition once the previous owner has released it.

use std::collections::HashSet;

use clattering_protocol::StrBytes;
use clattering_records::TopicId;

use super::ConsumerGroupState;
use crate::common::partition::{Partition, Partitions};
use crate::common::planted_bugs::plant_bug;
use crate::record::{AssignmentEpochs, MemberAssignment, MemberState};

/// This is what a member has said in its latest request.
pub(super) struct MemberReport<'a> {
    /// The member owns these partitions, if it has listed any.
    pub owned: Option<&'a Partitions>,
    /// These are the member's topics, if its subscription has changed.
    pub new_topics: Option<HashSet<TopicId>>,
}

impl MemberReport<'_> {
    fn may_own_any(&self, partitions: &AssignmentEpochs) -> bool {
        plant_bug!("silence-confirms-revocation", if self.owned.is_none(), return false);
        partitions.keys().any(|partition| self.owned.is_none_or(|owned| owned.contains(partition)))
    }
}

/// Returns the member's new assignment, if it changes.
pub(super) fn step(
    state: &ConsumerGroupState,
    id: &StrBytes,
    report: &MemberReport<'_>,
) -> Option<MemberAssignment> {
    let assignment = state.assignment(id);
    let next = match assignment.member_state {
        MemberState::Stable if assignment.epoch == state.target_epoch() => return None,
        MemberState::UnrevokedPartitions if report.may_own_any(&assignment.revoking) => {
            drop_unsubscribed(assignment, report.new_topics.as_ref()?)
        }
        MemberState::Stable
        | MemberState::UnrevokedPartitions
        | MemberState::UnreleasedPartitions => move_towards_target(state, id, report),
    };
    (next != *assignment).then_some(MemberAssignment { previous_epoch: assignment.epoch, ..next })
}

/// A member of a share group waits for nobody, so it reaches its target in one step.
pub(super) fn take_target(state: &ConsumerGroupState, id: &StrBytes) -> Option<MemberAssignment> {
    let (previous_epoch, epoch) = (state.assignment(id).epoch, state.target_epoch());
    (previous_epoch != epoch).then(|| {
        let assigned = state.target_assignment(id).iter().map(|it| (*it, epoch)).collect();
        MemberAssignment { epoch, previous_epoch, assigned, ..MemberAssignment::default() }
    })
}

/// A member that is revoking partitions gets no new target, but it must not keep a topic that it
/// has unsubscribed from.
fn drop_unsubscribed(assignment: &MemberAssignment, topics: &HashSet<TopicId>) -> MemberAssignment {
    let (assigned, mut revoking) =
        split(&assignment.assigned, |partition| topics.contains(&partition.topic));
    revoking.extend(&assignment.revoking);
    MemberAssignment { assigned, revoking, ..*assignment }
}

fn move_towards_target(
    state: &ConsumerGroupState,
    id: &StrBytes,
    report: &MemberReport<'_>,
) -> MemberAssignment {
    let (assignment, target) = (state.assignment(id), state.target_assignment(id));
    let (mut assigned, revoking) =
        split(&assignment.assigned, |partition| target.contains(partition));
    if report.may_own_any(&revoking) {
        return MemberAssignment {
            member_state: MemberState::UnrevokedPartitions,
            assigned,
            revoking,
            ..*assignment
        };
    }
    let epoch = state.target_epoch();
    for partition in target {
        // What the member has just given up is free, if the target has moved back meanwhile.
        let is_free = !state.is_held(partition) || assignment.revoking.contains_key(partition);
        plant_bug!("assign-before-release", is_free = is_free || !assigned.contains_key(partition));
        if is_free {
            assigned.insert(*partition, epoch);
        }
    }
    let member_state = if assigned.len() == target.len() {
        MemberState::Stable
    } else {
        MemberState::UnreleasedPartitions
    };
    MemberAssignment {
        epoch,
        member_state,
        assigned,
        revoking: AssignmentEpochs::new(),
        ..*assignment
    }
}

fn split(
    held: &AssignmentEpochs,
    keeps: impl Fn(&Partition) -> bool,
) -> (AssignmentEpochs, AssignmentEpochs) {
    held.iter().map(|(partition, since)| (*partition, *since)).partition(|(it, _)| keeps(it))
}
