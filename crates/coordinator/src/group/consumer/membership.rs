//! This module identifies the members of a consumer group, replaces and removes them, and sets
//! their timers.

use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};

use super::heartbeat_interval::session_timeout;
use super::{ConsumerGroup, ConsumerGroupState, migration};
use crate::common::clock::from_millis;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::timer::TimerKind;
use crate::record::{ConsumerGroupRecord, ConsumerMember, MemberAssignment, MemberState};
use crate::{Cause, CauseKind, MemberIdentity};

impl ConsumerGroup {
    /// Returns the member that sent a request. An instance id fences all but its latest holder.
    pub fn identify<'a>(
        &self,
        state: &'a ConsumerGroupState,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
    ) -> Result<&'a Arc<ConsumerMember>, Refusal> {
        let unknown = |message| Refusal::new(ErrorCode::UnknownMemberId, message);
        let Some(instance_id) = instance_id else {
            return state.member(member_id).ok_or_else(|| {
                unknown(format!("Member {member_id} is not a member of group {}.", *self.id))
            });
        };
        let holder = state
            .by_instance(instance_id)
            .ok_or_else(|| unknown(format!("Instance id {instance_id} is unknown.")))?;
        if holder.identity.member_id == *member_id {
            return Ok(holder);
        }
        Err(fenced_instance(member_id, instance_id, holder))
    }

    /// Gives the place of a static member, with its partitions, to `member_id`.
    pub(super) fn replace_member(
        &self,
        context: &mut Context,
        old: &ConsumerMember,
        member_id: &StrBytes,
    ) -> Arc<ConsumerMember> {
        let (state, old_id) = (self.state(context), &old.identity.member_id);
        let target = state.target_assignment(old_id).clone();
        let assignment =
            MemberAssignment { epoch: 0, previous_epoch: 0, ..state.assignment(old_id).clone() };
        let identity = MemberIdentity { member_id: member_id.clone(), ..old.identity.clone() };
        context.note_restart(&self.id, &identity);
        let member = Arc::new(ConsumerMember { identity, ..old.clone() });
        self.delete_member(context, old_id);
        self.write(context, ConsumerGroupRecord::Member(member_id.clone(), Some(member.clone())));
        self.write(context, ConsumerGroupRecord::TargetAssignment(member_id.clone(), Some(target)));
        self.write(
            context,
            ConsumerGroupRecord::MemberAssignment(member_id.clone(), Some(assignment)),
        );
        self.update_revocation_timer(context, &member);
        member
    }

    /// Removes a member's records and timers.
    pub(super) fn delete_member(&self, context: &mut Context, id: &StrBytes) {
        self.write(context, ConsumerGroupRecord::MemberAssignment(id.clone(), None));
        self.write(context, ConsumerGroupRecord::TargetAssignment(id.clone(), None));
        self.write(context, ConsumerGroupRecord::Member(id.clone(), None));
        use TimerKind::{MemberJoin, MemberSync, Revocation, Session};
        for kind in [Session, Revocation, MemberJoin, MemberSync] {
            context.timers.cancel(&self.timer(kind, id));
        }
    }

    pub(super) fn renew_session(
        &self,
        context: &mut Context,
        image: &Image,
        member: &ConsumerMember,
    ) {
        let timeout = self.session_timeout(context, image, member);
        context.set_timer(self.timer(TimerKind::Session, &member.identity.member_id), timeout);
    }

    fn session_timeout(
        &self,
        context: &Context,
        image: &Image,
        member: &ConsumerMember,
    ) -> Duration {
        match &member.classic {
            Some(classic) => from_millis(classic.session_timeout_ms),
            None => session_timeout(context, image, &self.id),
        }
    }

    /// A member has its rebalance timeout to give up partitions, from when it is first told to.
    pub(super) fn update_revocation_timer(&self, context: &mut Context, member: &ConsumerMember) {
        let id = &member.identity.member_id;
        let timer = self.timer(TimerKind::Revocation, id);
        if self.state(context).assignment(id).member_state == MemberState::UnrevokedPartitions {
            context.set_timer(timer, from_millis(member.rebalance_timeout_ms));
        } else {
            context.timers.cancel(&timer);
        }
    }
}

pub(super) fn fenced_instance(
    member_id: &str,
    instance_id: &str,
    holder: &ConsumerMember,
) -> Refusal {
    let holder = &holder.identity.member_id;
    let message = format!(
        "Static member {member_id} with instance id {instance_id} was fenced by member {holder}."
    );
    Refusal::new(ErrorCode::FencedInstanceId, message)
}

/// Refuses one more member for a group that has `members`, if that is too many.
pub(super) fn check_max_size(context: &Context, members: usize) -> Result<(), Refusal> {
    let max = context.config.consumer_max_size;
    if members < max {
        return Ok(());
    }
    let message = format!("The consumer group has reached its maximum capacity of {max} members.");
    Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message))
}

/// Removes members, which frees their partitions. `cause` names the first of them.
pub(crate) fn remove_members(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    group_id: &GroupId,
    leavers: &[Arc<ConsumerMember>],
    cause: Cause,
) {
    let Some(Group::Consumer(group) | Group::Share(group)) = groups.get_mut(group_id) else {
        return;
    };
    if migration::should_downgrade(group.state(context), &context.config, leavers) {
        return migration::downgrade(groups, context, image, group_id, Some((leavers, cause)));
    }
    for leaver in leavers {
        group.delete_member(context, &leaver.identity.member_id);
    }
    group.raise_epoch(context, image, cause);
    // If members remain, the next heartbeat computes the target assignment, once for all who have
    // left by then.
    if group.state(context).members().len() == 0 {
        group.update_target_assignment(context, image);
        group.report_if_stable(context);
    }
}

/// Every timer of a consumer group ends the membership of one member.
pub(crate) fn on_timer(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    group_id: &GroupId,
    timer: &TimerKind,
) {
    let Some(Group::Consumer(group) | Group::Share(group)) = groups.get(group_id) else { return };
    let Some(member) = timer.member_id().and_then(|id| group.state(context).member(id)) else {
        return;
    };
    let timeout = from_millis(member.rebalance_timeout_ms);
    let kind = match timer {
        TimerKind::Revocation(_) => CauseKind::RevocationMissed(timeout),
        TimerKind::MemberJoin(_) => CauseKind::JoinMissed(timeout),
        TimerKind::MemberSync(_) => CauseKind::SyncMissed,
        _ => CauseKind::SessionExpired(group.session_timeout(context, image, member)),
    };
    let cause = Cause::new(kind, member.identity.clone(), None);
    let member = member.clone();
    remove_members(groups, context, image, group_id, &[member], cause);
}
