//! ConsumerGroupHeartbeat (KIP-848): a member joins, stays, reports its partitions or leaves.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};

use super::forward::{expect_response, forward};
use super::heartbeat_access::authorize_member;
use crate::api::{Api, Authorized, Call, Gate, Scheduling, SelectorKind, top_level_error};

top_level_error!(ConsumerGroupHeartbeatRequest, group: group_id);

impl Api for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    /// The coordinator matches a regex only against the topics that its member may describe.
    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        authorize_member(gate, |it| &it.group_id, |it| &it.subscribed_topic_names)
    }

    fn handle(
        call: Call<'_>,
        request: Self,
    ) -> impl Future<Output = ConsumerGroupHeartbeatResponse> + Send {
        let response = forward(&call, Request::ConsumerHeartbeat(request));
        async { expect_response!(ConsumerHeartbeat, response.await) }
    }
}
