//! ShareGroupHeartbeat (KIP-932): a member of a share group joins, stays or leaves.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::forward::{expect_response, forward};
use super::heartbeat_access::authorize_member;
use crate::api::{
    Api, Authorized, Call, ErrorForm, Gate, Scheduling, SelectorKind, top_level_error,
};
use crate::services::share_partitions::is_valid_member_id;

top_level_error!(ShareGroupHeartbeatRequest, group: group_id);

impl Api for ShareGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        authorize_member(gate, |it| &it.group_id, |it| &it.subscribed_topic_names)
    }

    async fn handle(call: Call<'_>, request: Self) -> ShareGroupHeartbeatResponse {
        if !is_valid_member_id(&request.member_id) {
            return request.refusal(call.version, ErrorCode::InvalidRequest.code());
        }
        // A node of an older release could not load the records of a share group.
        if request.member_epoch == 0
            && let Err(cause) = call.services.peers.check_feature_level()
        {
            let refusal = request.refusal(call.version, ErrorCode::CoordinatorNotAvailable.code());
            return refusal.with_error_message(Some(cause.to_string().into()));
        }
        expect_response!(ShareHeartbeat, forward(&call, Request::ShareHeartbeat(request)).await)
    }
}
