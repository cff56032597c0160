//! A classic group's leader knows nothing of pauses. So the coordinator starts a round, and removes
//! the withheld partitions from the assignments that the leader sends.
//!
//! An eager member has given up its partitions before it joins. A cooperative member joins with the
//! partitions that it owns, gives up those that its new assignment lacks, and joins again.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use clattering_protocol::consumer;
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment;

use super::{ClassicGroup, Member, State};
use crate::common::planted_bugs::plant_bug;
use crate::group::context::Context;
use crate::group::member::STREAMS_ASSIGNOR;
use crate::group::withholding::Withholding;
use crate::{ActionKind, Cause, MemberIdentity, NamedPartition, Scope};

/// Under these assignors a member owns nothing when it joins, whatever its subscription says.
const EAGER_ASSIGNORS: [&str; 3] = ["range", "roundrobin", "sticky"];
/// This is the actor of a resume that no user has asked for.
const COORDINATOR: &str = "coordinator";

impl ClassicGroup {
    /// Returns the protocol type, if the group has one that is not that of consumers.
    pub fn foreign_protocol_type(&self) -> Option<&str> {
        Some(self.protocol_type.as_str()).filter(|it| !it.is_empty() && !self.has_consumers())
    }

    pub fn runs_streams(&self) -> bool {
        self.members.any_supports(&STREAMS_ASSIGNOR.into())
    }

    pub(super) fn is_eager(&self) -> bool {
        self.protocol.as_ref().is_some_and(|it| EAGER_ASSIGNORS.contains(&it.as_str()))
    }

    /// Gives each member its part of the leader's assignment, without the withheld partitions.
    pub(super) fn assign(&mut self, context: &mut Context, parts: &[SyncGroupRequestAssignment]) {
        if self.foreign_protocol_type().is_some() || self.runs_streams() {
            self.end_pause(context);
        }
        let withholding = context.withholding(&self.id);
        let mut withheld = BTreeSet::new();
        if withholding.is_empty() {
            self.members.assign(parts);
        } else {
            let lost = |member: &Member| {
                let had = self.partitions_of(member).into_iter().chain(member.revoking.clone());
                had.filter(|(topic, index)| withholding.covers(topic, *index)).collect()
            };
            let lost: Vec<_> = self.members.iter().map(lost).collect();
            self.members.assign(parts);
            for ((assignment, revoking), lost) in self.members.assignments_mut().zip(lost) {
                *revoking = lost;
                strip(assignment, withholding, &mut withheld);
            }
        }
        context.set_withheld(&self.id, withheld);
    }

    /// A group that was paused while it had no members may turn out to be one that cannot be paused.
    fn end_pause(&self, context: &mut Context) {
        context.holds.remove(&self.id);
        if context.store().pause(&self.id).is_some() {
            context.set_pause(&self.id, None);
            let (actor, scope) = (COORDINATOR.into(), Scope::default());
            context.report_action(context.action(&self.id, actor, ActionKind::Resume, scope));
        }
    }

    /// Starts a round if the assignment does not withhold the right partitions. A round that is under
    /// way will do so by itself.
    pub fn reassign_if_needed(&mut self, context: &mut Context, cause: Cause) {
        let withholding = context.withholding(&self.id);
        let assigned = || self.members.iter().flat_map(|member| self.partitions_of(member));
        let gives_too_much = !withholding.is_empty()
            && assigned().any(|(topic, index)| withholding.covers(&topic, index));
        if self.is_stable() && (gives_too_much || context.withholds_too_much(&self.id)) {
            self.rebalance(context, cause);
        }
    }

    /// Returns every partition that the member may be reading, or may still have a position in.
    pub fn owned_by(&self, member: &Member) -> Vec<NamedPartition> {
        let mut owned = self.partitions_of(member);
        owned.extend(member.revoking.iter().cloned());
        plant_bug!("pause-forgets-cooperative-owner", return owned);
        let protocol = self.protocol.as_ref().filter(|it| !EAGER_ASSIGNORS.contains(&it.as_str()));
        let subscription = consumer::subscription(&member.metadata(protocol));
        for topic in subscription.into_iter().flat_map(|it| it.owned_partitions) {
            let name = Arc::<str>::from(topic.topic.as_str());
            owned.extend(topic.partitions.into_iter().map(|index| (name.clone(), index)));
        }
        owned
    }

    /// Returns `None` if no member owns a partition that passes `test`. Otherwise it returns the
    /// members that the group is waiting for.
    pub fn awaited_members(
        &self,
        context: &Context,
        test: &dyn Fn(&NamedPartition) -> bool,
    ) -> Option<Vec<MemberIdentity>> {
        let owns = |group: &Self, member: &Member| group.owned_by(member).iter().any(test);
        let has_owner = |group: &Self| group.members.iter().any(|member| owns(group, member));
        // A restart would forget the round, and bring back the members that it has removed.
        let stored = context.store().classic(&self.id).filter(|_| !self.is_stable());
        let stored = stored.map(|metadata| Self::restore(self.id.clone(), metadata));
        if !has_owner(self) && !stored.as_ref().is_some_and(has_owner) {
            return None;
        }
        let awaited = self.members.iter().filter(|member| match self.state {
            State::Preparing(..) => member.parked_join.is_none(),
            State::Completing(_) => self.is_leader(member.id()),
            State::Stable | State::Empty => owns(self, member),
        });
        Some(awaited.map(|member| member.identity.clone()).collect())
    }
}

/// Moves the withheld partitions from `bytes` to `withheld`. The version and the user data stay.
fn strip(bytes: &mut Bytes, withholding: Withholding<'_>, withheld: &mut BTreeSet<NamedPartition>) {
    let (Ok(version), Ok(mut assignment)) = (consumer::version(bytes), consumer::assignment(bytes))
    else {
        return;
    };
    let mut has_changed = false;
    for topic in &mut assignment.assigned_partitions {
        let name = Arc::<str>::from(topic.topic.as_str());
        for index in topic.partitions.extract_if(.., |index| withholding.covers(&name, *index)) {
            withheld.insert((name.clone(), index));
            has_changed = true;
        }
    }
    if has_changed {
        assignment.assigned_partitions.retain(|topic| !topic.partitions.is_empty());
        *bytes = consumer::encode(&assignment, version);
    }
}
