//! A classic group can be made from a consumer group, and can be replaced by one.

use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::{ConsumerProtocolSubscription, GroupId, JoinGroupResponse};
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::{ClassicGroup, Member, State};
use crate::group::context::Context;
use crate::group::member::{CONSUMER_PROTOCOL_TYPE, JoinParams};
use crate::group::timer::TimerKind;
use crate::record::Record;
use crate::{Cause, MemberIdentity, Progress};

impl ClassicGroup {
    /// Makes a stable group of these members. If a `departure` caused the downgrade, the group
    /// starts a round at once.
    pub fn from_consumer_group(
        context: &mut Context,
        id: GroupId,
        generation: i32,
        members: Vec<Member>,
        departure: Option<Cause>,
    ) -> Self {
        let mut group = Self {
            state: State::Stable,
            generation,
            protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
            leader: members.first().map(|member| member.id().clone()),
            ..Self::new(id)
        };
        members.into_iter().for_each(|member| group.members.insert(member));
        group.protocol = group.members.vote();
        group.start_sessions(context);
        // A round in progress is never stored, so a restart would forget this one. The stored group
        // therefore still has the member that left, with an expired session. After a restart that
        // member starts the round again, and its partitions find an owner.
        let leaver = departure.as_ref().and_then(|cause| cause.member.clone());
        let leaver_id = leaver.as_ref().map(|leaver| leaver.member_id.clone());
        leaver
            .into_iter()
            .for_each(|leaver| group.members.insert(group.expired_placeholder(leaver)));
        group.store(context);
        if let Some((leaver_id, cause)) = leaver_id.zip(departure) {
            group.members.remove(&leaver_id);
            group.rebalance(context, cause);
        }
        group
    }

    /// Makes the member whose JoinGroup caused the downgrade the leader, and returns its reply. The
    /// group needs a member that knows that it leads, because only the leader watches the topics
    /// for new partitions.
    pub fn appoint_leader(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
        version: i16,
    ) -> JoinGroupResponse {
        self.leader = Some(member_id.clone());
        self.resume_static_member(context, version, &StrBytes::default(), member_id)
    }

    fn expired_placeholder(&self, leaver: MemberIdentity) -> Member {
        let nothing = consumer::encode(&ConsumerProtocolSubscription::default(), 0);
        let params = JoinParams {
            session_timeout: Duration::ZERO,
            rebalance_timeout: Duration::ZERO,
            protocols: self.protocol.iter().map(|name| (name.clone(), nothing.clone())).collect(),
        };
        Member::new(MemberIdentity { instance_id: None, ..leaver }, params, Bytes::new())
    }

    /// Removes the group's timers and record, but not its offsets. Parked members join again.
    pub fn delete_membership(mut self, context: &mut Context) {
        if let State::Preparing(rebalance, _) | State::Completing(rebalance) = &self.state {
            self.report_end(context, rebalance, |took| Progress::Abandoned { took });
        }
        for member_id in self.members.ids_where(|_| true) {
            self.remove_member(context, &member_id, ErrorCode::RebalanceInProgress);
        }
        for member_id in self.members.pending.keys() {
            context.timers.cancel(&self.session_timer(member_id));
        }
        context.timers.cancel(&self.timer(TimerKind::Join));
        context.timers.cancel(&self.timer(TimerKind::Sync));
        context.write(Record::Group(self.id, None));
    }
}
