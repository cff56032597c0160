//! How a classic group begins as the heir of a consumer group, and how it ends.

use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::{ConsumerProtocolSubscription, GroupId, JoinGroupResponse};
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::{ClassicGroup, Member, State};
use crate::context::Context;
use crate::member::{CONSUMER_PROTOCOL_TYPE, Terms};
use crate::record::Record;
use crate::timers::TimerKind;
use crate::{Cause, MemberIdentity, Progress};

impl ClassicGroup {
    /// A stable group of these consumers, which starts a round if a member's departure made it.
    pub fn take_over(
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
        members.into_iter().for_each(|member| group.roster.insert(member));
        group.protocol = group.roster.vote();
        group.start_sessions(context);
        // A round in progress is never stored. So the leaver is, with a session that is already
        // over: after a restart it starts the round again, and its partitions find an owner.
        let leaver = departure.as_ref().and_then(|cause| cause.member.clone());
        let leaver_id = leaver.as_ref().map(|leaver| leaver.member_id.clone());
        leaver.into_iter().for_each(|leaver| group.roster.insert(group.stand_in(leaver)));
        group.store(context);
        if let Some((leaver_id, cause)) = leaver_id.zip(departure) {
            group.roster.remove(&leaver_id);
            group.rebalance(context, cause);
        }
        group
    }

    /// Makes the member whose JoinGroup brought the group back its leader, and returns its reply.
    /// Only a member that knows that it leads watches the topics for new partitions.
    pub fn appoint_leader(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
        version: i16,
    ) -> JoinGroupResponse {
        self.leader = Some(member_id.clone());
        self.resume_static_member(context, version, &StrBytes::default(), member_id)
    }

    fn stand_in(&self, leaver: MemberIdentity) -> Member {
        let nothing = consumer::encode(&ConsumerProtocolSubscription::default(), 0);
        let terms = Terms {
            session_timeout: Duration::ZERO,
            rebalance_timeout: Duration::ZERO,
            protocols: self.protocol.iter().map(|name| (name.clone(), nothing.clone())).collect(),
        };
        Member::new(MemberIdentity { instance_id: None, ..leaver }, terms, Bytes::new())
    }

    /// Removes the group's timers and record, but not its offsets. Parked members join again.
    pub fn dissolve(mut self, context: &mut Context) {
        if let State::Preparing(rebalance, _) | State::Completing(rebalance) = &self.state {
            self.report_end(context, rebalance, |took| Progress::Abandoned { took });
        }
        for member_id in self.roster.ids_where(|_| true) {
            self.remove_member(context, &member_id, ErrorCode::RebalanceInProgress);
        }
        for member_id in self.roster.pending.keys() {
            context.timers.cancel(&self.session_timer(member_id));
        }
        context.timers.cancel(&self.timer(TimerKind::Join));
        context.timers.cancel(&self.timer(TimerKind::Sync));
        context.write(Record::Group(self.id, None));
    }
}
