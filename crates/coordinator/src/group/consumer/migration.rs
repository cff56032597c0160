//! A running classic group can be upgraded to a consumer group, and downgraded again.
//!
//! The generation becomes the epoch and the other way round, and members keep their partitions.
//! One batch replaces the old kind's records with the new kind's, so a crash leaves one of the two.

use std::collections::HashSet;
use std::sync::Arc;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::membership::check_max_size;
use super::{ConsumerGroup, ConsumerGroupState, embedded_protocol};
use crate::common::clock::from_millis;
use crate::common::partition::{Partitions, wire_name};
use crate::common::planted_bugs::plant_bug;
use crate::group::classic::{ClassicGroup, Member};
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::member::JoinParams;
use crate::record::{ConsumerGroupRecord, ConsumerMember, GroupEpoch, MemberAssignment, Record};
use crate::{Cause, GroupConfig, GroupKind};

/// This is a classic member in the form that a consumer group needs.
struct ConvertedMember {
    member: ConsumerMember,
    assigned: Partitions,
    /// The member said that it owned these partitions when it last joined.
    claimed: Partitions,
}

/// This error says why a classic group cannot be upgraded. Its message ends Kafka's sentence.
#[derive(Debug, thiserror::Error)]
enum UpgradeError {
    #[error("online upgrade is disabled")]
    Disabled,
    #[error("the group does not use the consumer embedded protocol")]
    NotConsumers,
    #[error("the group size exceeds the consumer group maximum size")]
    TooLarge,
    #[error("the embedded consumer protocol is malformed")]
    Malformed,
    #[error(
        "an unsupported custom assignor is in use. Please refer to the documentation or switch to \
         a default assignor before re-attempting the upgrade"
    )]
    CustomAssignor,
}

impl ConvertedMember {
    /// A static member inherits its assignment, whatever it subscribes to.
    fn has_only_what_it_subscribes_to(&self, image: &Image) -> bool {
        self.assigned.iter().all(|partition| {
            image.topic_by_id(partition.topic).is_some_and(|topic| {
                topic.has_partition(partition.index)
                    && self.member.subscription.names.contains(&wire_name(topic))
            })
        })
    }
}

/// Converts a classic group for a member that joins it with this instance id.
pub(super) fn upgrade(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    instance_id: Option<&StrBytes>,
) -> Result<(), Refusal> {
    let Some(classic) = groups.classic(id) else { return Ok(()) };
    let mut converted = convert_all(classic, &context.config, image).map_err(|reason| {
        let message =
            format!("Cannot upgrade classic group {} to consumer group because {reason}.", **id);
        Refusal::new(ErrorCode::GroupIdNotFound, message)
    })?;
    let is_replaced = |it: &ConvertedMember| {
        instance_id.is_some() && it.member.identity.instance_id.as_ref() == instance_id
    };
    if !converted.iter().any(is_replaced) {
        check_max_size(context, converted.len())?;
    }
    // A cooperative member may still be giving up what the leader has given to nobody.
    let mut taken: HashSet<_> = converted.iter().flat_map(|it| &it.assigned).copied().collect();
    let given = taken.len();
    for ConvertedMember { assigned, claimed, .. } in &mut converted {
        plant_bug!("upgrade-forgets-revocation", continue);
        assigned.extend(claimed.iter().filter(|partition| taken.insert(**partition)));
    }

    let epoch = classic.generation();
    let is_sound = classic.is_stable()
        && converted.iter().all(|convert| convert.has_only_what_it_subscribes_to(image));
    groups.delete_membership(context, id);
    ConsumerGroup::new(id.clone(), GroupKind::Consumer).write_first_epoch(context, epoch.max(1));
    for ConvertedMember { member, assigned: target, .. } in converted {
        let member_id = member.identity.member_id.clone();
        let assigned = target.iter().map(|partition| (*partition, epoch)).collect();
        let assignment = MemberAssignment {
            epoch,
            previous_epoch: epoch,
            assigned,
            ..MemberAssignment::default()
        };
        for record in [
            ConsumerGroupRecord::Member(member_id.clone(), Some(Arc::new(member))),
            ConsumerGroupRecord::TargetAssignment(member_id.clone(), Some(target)),
            ConsumerGroupRecord::MemberAssignment(member_id, Some(assignment)),
        ] {
            context.write(Record::Consumer(id.clone(), record));
        }
    }
    let mut group = ConsumerGroup::restore(context, image, id.clone(), GroupKind::Consumer);
    group.refresh_topics(context, image);
    // If the assignment is incomplete, the group gets a wrong hash, so that the next request runs
    // the assignor. The stored 0 is wrong already, unless the group has no topics.
    let is_complete = is_sound && given == group.topics.partition_count();
    let hash = group.topics.hash();
    if is_complete || hash == 0 {
        let epoch =
            GroupEpoch { epoch: epoch.max(1), topics_hash: if is_complete { hash } else { 1 } };
        group.write(context, ConsumerGroupRecord::GroupEpoch(Some(epoch)));
    }
    group.topics_changed(context);
    groups.insert(id.clone(), Group::Consumer(group.into()));
    Ok(())
}

/// Converts every member that has been part of a generation.
fn convert_all(
    group: &ClassicGroup,
    config: &GroupConfig,
    image: &Image,
) -> Result<Vec<ConvertedMember>, UpgradeError> {
    if !config.migration_policy.upgrade {
        return Err(UpgradeError::Disabled);
    }
    if !group.has_consumers() {
        return Err(UpgradeError::NotConsumers);
    }
    // A member that has had no generation yet may not know its id. It joins again.
    let members = group.members().filter(|member| !member.is_new);
    let converted = members.map(|member| convert(member, image)).collect::<Result<Vec<_>, _>>()?;
    if converted.len() > config.consumer_max_size {
        return Err(UpgradeError::TooLarge);
    }
    Ok(converted)
}

fn convert(member: &Member, image: &Image) -> Result<ConvertedMember, UpgradeError> {
    let malformed = |_| UpgradeError::Malformed;
    let (converted, claimed) =
        embedded_protocol::read_member(member.identity.clone(), &member.params, image)
            .map_err(malformed)?;
    let assignment = if member.assignment.is_empty() {
        Default::default()
    } else {
        consumer::assignment(&member.assignment).map_err(malformed)?
    };
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err(UpgradeError::CustomAssignor);
    }
    let topics = assignment.assigned_partitions.iter().map(|it| (&it.topic, &it.partitions));
    Ok(ConvertedMember {
        member: converted,
        assigned: embedded_protocol::by_id(topics, image),
        claimed,
    })
}

/// Returns true if only classic members are left once `leavers` have gone, and the settings allow a
/// downgrade.
pub(super) fn should_downgrade(
    state: &ConsumerGroupState,
    config: &GroupConfig,
    leavers: &[Arc<ConsumerMember>],
) -> bool {
    let staying = state.members().len() - leavers.len();
    let classic_leavers = leavers.iter().filter(|leaver| leaver.classic.is_some()).count();
    config.migration_policy.downgrade
        && state.classic_members - classic_leavers == staying
        && (1..=config.max_size).contains(&staying)
}

/// Converts a consumer group to a classic one. The group must be stable, unless `departure` gives
/// members that leave it.
pub(super) fn downgrade(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    departure: Option<(&[Arc<ConsumerMember>], Cause)>,
) {
    let Some(group) = groups.consumer(id) else { return };
    // The id may point into a request, so the new group shares the copy that the old one had.
    let id = group.id.clone();
    let leavers = departure.iter().flat_map(|(leavers, _)| leavers.iter());
    let leavers: HashSet<_> = leavers.map(|leaver| &leaver.identity.member_id).collect();
    let state = group.state(context);
    let staying = state.members().filter(|member| !leavers.contains(&member.identity.member_id));
    let members = staying.filter_map(|member| {
        let classic = member.classic.as_ref()?;
        let held: Partitions =
            state.assignment(&member.identity.member_id).held().copied().collect();
        let params = JoinParams {
            session_timeout: from_millis(classic.session_timeout_ms),
            rebalance_timeout: from_millis(member.rebalance_timeout_ms),
            protocols: classic.protocols.clone(),
        };
        let assignment = embedded_protocol::write_assignment(classic, &held, image);
        Some(Member::new(member.identity.clone(), params, assignment))
    });
    let (members, generation) = (members.collect(), state.group_epoch().epoch);
    groups.delete_membership(context, &id);
    let cause = departure.map(|(_, cause)| cause);
    let classic =
        ClassicGroup::from_consumer_group(context, id.clone(), generation, members, cause);
    groups.insert(id, Group::Classic(classic.into()));
}
