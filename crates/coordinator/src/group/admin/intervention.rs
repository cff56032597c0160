//! A test can evict a member of a group, and can force a rebalance.

use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{Quoted, StrBytes};

use crate::group::consumer;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::{Cause, CauseKind, MemberIdentity};

/// An error message names at most this many members.
const MAX_NAMED: usize = 20;

/// This error says why the group was left as it is.
#[derive(Debug, thiserror::Error)]
pub enum InterventionError {
    #[error("the group {} has no members", Quoted(.0))]
    NoMembers(StrBytes),
    #[error(
        "no member has the member id, instance id or client id {}; there is {known}",
        Quoted(name)
    )]
    NoSuchMember { name: String, known: String },
}

/// Removes each member that has `name` as its member id, instance id or client id.
pub(crate) fn evict(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    name: &str,
) -> Result<Vec<MemberIdentity>, InterventionError> {
    let is_named = |member: &MemberIdentity| {
        let mut names =
            [&member.member_id, &member.client_id].into_iter().chain(&member.instance_id);
        names.any(|known| known.as_str() == name)
    };
    let (evicted, others): (Vec<_>, Vec<_>) =
        members(groups, context, image, id)?.into_iter().partition(is_named);
    if evicted.is_empty() {
        let known: Vec<_> = others.iter().take(MAX_NAMED).map(ToString::to_string).collect();
        return Err(InterventionError::NoSuchMember { name: name.into(), known: known.join(", ") });
    }
    remove(groups, context, image, id, &evicted);
    Ok(evicted)
}

/// Removes members of the group, and starts a rebalance if there are any.
pub(crate) fn remove(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    evicted: &[MemberIdentity],
) {
    let Some(first) = evicted.first() else { return };
    let cause = Cause::new(CauseKind::Removed, first.clone(), None);
    let ids = evicted.iter().map(|member| &member.member_id);
    match groups.get_mut(id) {
        Some(Group::Classic(group)) => group.evict(context, ids, cause),
        Some(Group::Consumer(group) | Group::Share(group)) => {
            let state = group.state(context);
            let leavers: Vec<_> = ids.filter_map(|id| state.member(id).cloned()).collect();
            consumer::remove_members(groups, context, image, id, &leavers, cause);
        }
        None => {}
    }
}

pub(crate) fn force_rebalance(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
) -> Result<(), InterventionError> {
    members(groups, context, image, id)?;
    let cause = Cause::without_member(CauseKind::Forced);
    match groups.get_mut(id) {
        Some(Group::Classic(group)) => group.rebalance(context, cause),
        Some(Group::Consumer(group) | Group::Share(group)) => {
            group.raise_epoch(context, image, cause)
        }
        None => {}
    }
    Ok(())
}

fn members(
    groups: &Groups,
    context: &Context,
    image: &Image,
    id: &GroupId,
) -> Result<Vec<MemberIdentity>, InterventionError> {
    let view = groups.get(id).map(|group| group.inspect(context, image));
    let view = view.filter(|view| !view.members.is_empty());
    let view = view.ok_or_else(|| InterventionError::NoMembers(id.0.clone()))?;
    Ok(view.members.into_iter().map(|member| member.identity).collect())
}
