//! Turning a running classic group into a consumer group, and back.
//!
//! The generation becomes the epoch and the other way round, and members keep their partitions.
//! One batch replaces the old kind's records with the new kind's, so a crash leaves one of the two.

use std::collections::HashSet;
use std::sync::Arc;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::membership::check_room;
use super::{ConsumerGroup, ConsumerState, embedded};
use crate::classic::{ClassicGroup, Member};
use crate::context::Context;
use crate::groups::Groups;
use crate::member::{Terms, from_millis};
use crate::partition::{Partitions, wire_name};
use crate::record::{ConsumerRecord, GroupEpoch, Holding, Profile, Record};
use crate::{Cause, GroupConfig};

/// A classic member in a consumer group's terms.
struct Convert {
    profile: Profile,
    assigned: Partitions,
    /// What it said that it owned when it last joined.
    claimed: Partitions,
}

impl Convert {
    /// A static member inherits its assignment, whatever it subscribes to.
    fn has_only_what_it_subscribes_to(&self, image: &Image) -> bool {
        self.assigned.iter().all(|partition| {
            image.topic_by_id(partition.topic).is_some_and(|topic| {
                topic.has_partition(partition.index)
                    && self.profile.subscription.names.contains(&wire_name(topic))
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
    let Some(classic) = groups.classic.get(id) else { return Ok(()) };
    let mut converts = convert_all(classic, &context.config, image).map_err(|reason| {
        let message =
            format!("Cannot upgrade classic group {} to consumer group because {reason}.", **id);
        Refusal::new(ErrorCode::GroupIdNotFound, message)
    })?;
    let is_replaced = |it: &Convert| {
        instance_id.is_some() && it.profile.identity.instance_id.as_ref() == instance_id
    };
    if !converts.iter().any(is_replaced) {
        check_room(context, converts.len())?;
    }
    // A cooperative member may still be giving up what the leader has given to nobody.
    let mut taken: HashSet<_> = converts.iter().flat_map(|it| &it.assigned).copied().collect();
    let given = taken.len();
    for Convert { assigned, claimed, .. } in &mut converts {
        assigned.extend(claimed.iter().filter(|partition| taken.insert(**partition)));
    }

    let epoch = classic.generation();
    let is_sound = classic.is_stable()
        && converts.iter().all(|convert| convert.has_only_what_it_subscribes_to(image));
    groups.dissolve(context, id);
    ConsumerGroup::write_new(context, id, epoch.max(1));
    for Convert { profile, assigned: target, .. } in converts {
        let member_id = profile.identity.member_id.clone();
        let assigned = target.iter().map(|partition| (*partition, epoch)).collect();
        let holding = Holding { epoch, previous_epoch: epoch, assigned, ..Holding::default() };
        for record in [
            ConsumerRecord::Profile(member_id.clone(), Some(Arc::new(profile))),
            ConsumerRecord::Target(member_id.clone(), Some(target)),
            ConsumerRecord::Holding(member_id, Some(holding)),
        ] {
            context.write(Record::Consumer(id.clone(), record));
        }
    }
    let mut group = ConsumerGroup::restore(context, image, id.clone());
    group.topics.refresh(group.state(context), image);
    // Unless the assignment is complete, a wrong hash makes the next request assign. The stored 0
    // will do, except that it is right when there are no topics.
    let is_complete = is_sound && given == group.topics.partition_count();
    let hash = group.topics.hash();
    if is_complete || hash == 0 {
        let epoch =
            GroupEpoch { epoch: epoch.max(1), topics_hash: if is_complete { hash } else { 1 } };
        group.write(context, ConsumerRecord::GroupEpoch(Some(epoch)));
    }
    group.topics_changed(context);
    groups.consumer.insert(id.clone(), group);
    Ok(())
}

/// Fails with the end of Kafka's sentence.
fn convert_all(
    group: &ClassicGroup,
    config: &GroupConfig,
    image: &Image,
) -> Result<Vec<Convert>, &'static str> {
    if !config.migration_policy.upgrade {
        return Err("online upgrade is disabled");
    }
    if !group.has_consumers() {
        return Err("the group does not use the consumer embedded protocol");
    }
    // A member that has had no generation yet may not know its id. It joins again.
    let members = group.members().filter(|member| !member.is_new);
    let converts = members.map(|member| convert(member, image)).collect::<Result<Vec<_>, _>>()?;
    if converts.len() > config.consumer_max_size {
        return Err("the group size exceeds the consumer group maximum size");
    }
    Ok(converts)
}

fn convert(member: &Member, image: &Image) -> Result<Convert, &'static str> {
    let malformed = |_| "the embedded consumer protocol is malformed";
    let (profile, claimed) =
        embedded::read_member(member.identity.clone(), &member.terms, image).map_err(malformed)?;
    let assignment = if member.assignment.is_empty() {
        Default::default()
    } else {
        consumer::assignment(&member.assignment).map_err(malformed)?
    };
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err("an unsupported custom assignor is in use. Please refer to the documentation \
                    or switch to a default assignor before re-attempting the upgrade");
    }
    let topics = assignment.assigned_partitions.iter().map(|it| (&it.topic, &it.partitions));
    Ok(Convert { profile, assigned: embedded::by_id(topics, image), claimed })
}

/// Whether only classic members are left once `leavers` have gone, and may have a classic group.
pub(super) fn should_downgrade(
    state: &ConsumerState,
    config: &GroupConfig,
    leavers: &[Arc<Profile>],
) -> bool {
    let staying = state.members().len() - leavers.len();
    let classic_leavers = leavers.iter().filter(|leaver| leaver.classic.is_some()).count();
    config.migration_policy.downgrade
        && state.classic_members - classic_leavers == staying
        && (1..=config.max_size).contains(&staying)
}

/// Converts a consumer group that is settled, or that these members leave for this cause.
pub(super) fn downgrade(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    departure: Option<(&[Arc<Profile>], Cause)>,
) {
    let Some((id, group)) = groups.consumer.remove_entry(id) else { return };
    let leavers = departure.iter().flat_map(|(leavers, _)| leavers.iter());
    let leavers: HashSet<_> = leavers.map(|leaver| &leaver.identity.member_id).collect();
    let state = group.state(context);
    let staying = state.members().filter(|member| !leavers.contains(&member.identity.member_id));
    let members = staying.filter_map(|member| {
        let classic = member.classic.as_ref()?;
        let held: Partitions = state.holding(&member.identity.member_id).held().copied().collect();
        let terms = Terms {
            session_timeout: from_millis(classic.session_timeout_ms),
            rebalance_timeout: from_millis(member.rebalance_timeout_ms),
            protocols: classic.protocols.clone(),
        };
        let assignment = embedded::write_assignment(classic, &held, image);
        Some(Member::new(member.identity.clone(), terms, assignment))
    });
    let (members, generation) = (members.collect(), state.group_epoch().epoch);
    group.dissolve(context);
    let cause = departure.map(|(_, cause)| cause);
    let classic = ClassicGroup::take_over(context, id.clone(), generation, members, cause);
    groups.classic.insert(id, classic);
}
