//! Who a request is from, and how members are replaced, timed and removed.

use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};

use super::{ConsumerGroup, ConsumerState, migration, pace};
use crate::context::Context;
use crate::groups::Groups;
use crate::member::from_millis;
use crate::record::{ConsumerRecord, Holding, Phase, Profile};
use crate::timers::TimerKind;
use crate::{Cause, CauseKind, MemberIdentity};

impl ConsumerGroup {
    /// The member behind a request. An instance id fences all but its latest holder.
    pub(super) fn identify<'a>(
        &self,
        state: &'a ConsumerState,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
    ) -> Result<&'a Arc<Profile>, Refusal> {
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
        old: &Profile,
        member_id: &StrBytes,
    ) -> Arc<Profile> {
        let (state, old_id) = (self.state(context), &old.identity.member_id);
        let target = state.target(old_id).clone();
        let holding = Holding { epoch: 0, previous_epoch: 0, ..state.holding(old_id).clone() };
        let identity = MemberIdentity { member_id: member_id.clone(), ..old.identity.clone() };
        context.note_restart(&self.id, &identity);
        let member = Arc::new(Profile { identity, ..old.clone() });
        self.erase_member(context, old_id);
        self.write(context, ConsumerRecord::Profile(member_id.clone(), Some(member.clone())));
        self.write(context, ConsumerRecord::Target(member_id.clone(), Some(target)));
        self.write(context, ConsumerRecord::Holding(member_id.clone(), Some(holding)));
        self.watch_revocation(context, &member);
        member
    }

    /// Removes a member's records and timers.
    pub(super) fn erase_member(&self, context: &mut Context, id: &StrBytes) {
        self.write(context, ConsumerRecord::Holding(id.clone(), None));
        self.write(context, ConsumerRecord::Target(id.clone(), None));
        self.write(context, ConsumerRecord::Profile(id.clone(), None));
        use TimerKind::{MemberJoin, MemberSync, Revocation, Session};
        for kind in [Session, Revocation, MemberJoin, MemberSync] {
            context.timers.cancel(&self.timer(kind, id));
        }
    }

    pub(super) fn keep_alive(&self, context: &mut Context, image: &Image, member: &Profile) {
        let timeout = self.session_timeout(context, image, member);
        context.set_timer(self.timer(TimerKind::Session, &member.identity.member_id), timeout);
    }

    fn session_timeout(&self, context: &Context, image: &Image, member: &Profile) -> Duration {
        match &member.classic {
            Some(classic) => from_millis(classic.session_timeout_ms),
            None => pace::session_timeout(context, image, &self.id),
        }
    }

    /// A member has its rebalance timeout to give up partitions, from when it is first told to.
    pub(super) fn watch_revocation(&self, context: &mut Context, member: &Profile) {
        let id = &member.identity.member_id;
        let timer = self.timer(TimerKind::Revocation, id);
        if self.state(context).holding(id).phase == Phase::Revoking {
            context.set_timer(timer, from_millis(member.rebalance_timeout_ms));
        } else {
            context.timers.cancel(&timer);
        }
    }
}

pub(super) fn fenced_instance(member_id: &str, instance_id: &str, holder: &Profile) -> Refusal {
    let holder = &holder.identity.member_id;
    let message = format!(
        "Static member {member_id} with instance id {instance_id} was fenced by member {holder}."
    );
    Refusal::new(ErrorCode::FencedInstanceId, message)
}

/// Refuses one more member for a group that has `members`, if that is too many.
pub(super) fn check_room(context: &Context, members: usize) -> Result<(), Refusal> {
    let max = context.config.consumer_max_size;
    if members < max {
        return Ok(());
    }
    let message = format!("The consumer group has reached its maximum capacity of {max} members.");
    Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message))
}

/// Removes members, whose partitions are then free. The first of them is behind `cause`.
pub(crate) fn remove_members(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    group_id: &GroupId,
    leavers: &[Arc<Profile>],
    cause: Cause,
) {
    let Some(group) = groups.consumer.get_mut(group_id) else { return };
    if migration::should_downgrade(group.state(context), &context.config, leavers) {
        return migration::downgrade(groups, context, image, group_id, Some((leavers, cause)));
    }
    for leaver in leavers {
        group.erase_member(context, &leaver.identity.member_id);
    }
    group.raise_epoch(context, image, cause);
    // Otherwise the next heartbeat computes them, once for all who have left by then.
    if group.state(context).members().len() == 0 {
        group.update_targets(context, image);
        group.report_if_settled(context);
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
    let Some(group) = groups.consumer.get(group_id) else { return };
    let Some(member) = timer.member_id().and_then(|id| group.state(context).member(id)) else {
        return;
    };
    let patience = from_millis(member.rebalance_timeout_ms);
    let kind = match timer {
        TimerKind::Revocation(_) => CauseKind::RevocationMissed(patience),
        TimerKind::MemberJoin(_) => CauseKind::JoinMissed(patience),
        TimerKind::MemberSync(_) => CauseKind::SyncMissed,
        _ => CauseKind::SessionExpired(group.session_timeout(context, image, member)),
    };
    let cause = Cause::new(kind, member.identity.clone(), None);
    let member = member.clone();
    remove_members(groups, context, image, group_id, &[member], cause);
}
