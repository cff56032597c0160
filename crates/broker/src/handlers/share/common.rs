//! What ShareFetch and ShareAcknowledge have in common: their member, its rights, and leader hints.

use std::sync::Arc;

use clattering_metadata::{Operation, Resource, ShareGroupSettings};
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::LeaderEpoch;

use crate::api::{Api, Authorized, Call, Gate, Rights};
use crate::handlers::brokers::{Brokers, ReachableBroker};
use crate::services::share_partitions::{PartitionId, SessionKey, is_valid_member_id};
use crate::storage::{HostedTopic, Topics};

const MAX_GROUP_ID_BYTES: usize = i16::MAX as usize;

/// This is the sender of a request.
pub(super) struct Member {
    pub session: SessionKey,
    pub settings: Arc<ShareGroupSettings>,
    /// A session has partitions that its requests do not name, so the handlers check topics themselves.
    rights: Option<Rights>,
}

impl Member {
    pub(super) fn of(
        call: &Call<'_>,
        group: Option<&GroupId>,
        id: Option<&StrBytes>,
    ) -> Result<Self, ErrorCode> {
        let group = group.filter(|group| group.len() <= MAX_GROUP_ID_BYTES);
        let id = id.filter(|id| is_valid_member_id(id));
        let (group, id) = group.zip(id).ok_or(ErrorCode::InvalidRequest)?;
        Ok(Self {
            session: SessionKey { group: group.as_str().into(), member: id.as_str().into() },
            settings: call.env.settings.share_group(&call.topics().image, group).into(),
            rights: Rights::of(call),
        })
    }

    pub(super) fn check_access(&self, topic: &HostedTopic) -> Result<(), ErrorCode> {
        let may_read =
            |it: &Rights| it.allows_or_logs(Operation::Read, Resource::Topic(&topic.wire_name));
        self.rights
            .as_ref()
            .is_none_or(may_read)
            .then_some(())
            .ok_or(ErrorCode::TopicAuthorizationFailed)
    }

    pub(super) fn lock_timeout_ms(&self) -> i32 {
        i32::try_from(self.settings.record_lock_duration.as_millis()).unwrap_or(i32::MAX)
    }
}

/// The handler refuses a request that names no group.
pub(super) fn authorize_group<R: Api>(
    gate: Gate<'_, R>,
    group_of: fn(&R) -> Option<&GroupId>,
) -> Authorized<'_, R> {
    match group_of(&gate.request) {
        Some(group) if !gate.rights.allows_or_logs(Operation::Read, Resource::Group(group)) => {
            gate.refuse(ErrorCode::GroupAuthorizationFailed.code())
        }
        _ => Ok(gate),
    }
}

/// Translates an error of a share coordinator into one that a partition may have.
pub(super) fn partition_error(error: ErrorCode) -> ErrorCode {
    match error {
        ErrorCode::KafkaStorageError | ErrorCode::PolicyViolation => error,
        _ => ErrorCode::NotLeaderOrFollower,
    }
}

/// This collects the leaders that a reply sends its client to.
#[derive(Default)]
pub(super) struct LeaderHints(Vec<i32>);

impl LeaderHints {
    /// Returns the id and the epoch of a partition's leader, if the client has asked the wrong node.
    pub(super) fn after_error(
        &mut self,
        topics: &Topics,
        (topic, index): PartitionId,
        code: i16,
    ) -> Option<(i32, i32)> {
        if code != ErrorCode::NotLeaderOrFollower.code() {
            return None;
        }
        let lead = topics.leadership(topic, index)?;
        self.0.extend(lead.leader);
        Some(lead.leader.map_or((-1, LeaderEpoch::NONE.0), |leader| (leader, lead.epoch.0)))
    }

    pub(super) fn brokers(self, call: &Call<'_>, topics: &Topics) -> Vec<ReachableBroker> {
        let mut brokers = if self.0.is_empty() { Vec::new() } else { Brokers::new(call, topics).0 };
        brokers.retain(|broker| self.0.contains(&broker.id.0));
        brokers
    }
}
