//! A classic group is stored as one `GroupMetadata` record, and is restored from it.

use clattering_protocol::messages::GroupId;

use super::{ClassicGroup, Member, State};
use crate::common::clock::{from_millis, to_millis};
use crate::group::context::Context;
use crate::group::member::JoinParams;
use crate::record::{GroupMetadata, MemberMetadata, Record};

impl ClassicGroup {
    /// Writes the group, which must be Stable or Empty.
    pub(super) fn store(&self, context: &mut Context) {
        let members = self.members.iter().map(|member| MemberMetadata {
            identity: member.identity.clone(),
            rebalance_timeout_ms: to_millis(member.params.rebalance_timeout),
            session_timeout_ms: to_millis(member.params.session_timeout),
            subscription: member.metadata(self.protocol.as_ref()),
            assignment: member.assignment.clone(),
        });
        let metadata = GroupMetadata {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_timestamp: context.wall_time(),
            members: members.collect(),
        };
        context.write(Record::Group(self.id.clone(), Some(metadata)));
    }

    /// Rebuilds the group that wrote `stored`. The record has only the chosen protocol of each
    /// member.
    pub fn restore(id: GroupId, stored: &GroupMetadata) -> Self {
        let mut group = Self {
            state: if stored.members.is_empty() { State::Empty } else { State::Stable },
            generation: stored.generation,
            protocol_type: stored.protocol_type.clone(),
            protocol: stored.protocol.clone(),
            leader: stored.leader.clone(),
            ..Self::new(id)
        };
        let protocol = stored.protocol.clone().unwrap_or_default();
        for member in &stored.members {
            let params = JoinParams {
                session_timeout: from_millis(member.session_timeout_ms),
                rebalance_timeout: from_millis(member.rebalance_timeout_ms),
                protocols: [(protocol.clone(), member.subscription.clone())].into(),
            };
            let assignment = member.assignment.clone();
            group.members.insert(Member::new(member.identity.clone(), params, assignment));
        }
        group
    }
}
