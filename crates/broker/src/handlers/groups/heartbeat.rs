//! Heartbeat: a member of a classic group keeps its session alive, and hears of a rebalance.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Group;
use clattering_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, Scheduling, SelectorKind, top_level_error};

top_level_error!(HeartbeatRequest, group: group_id);

impl Api for HeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Read, |it| Group(&it.group_id))
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = HeartbeatResponse> + Send {
        let response = forward(&call, Request::Heartbeat(request));
        async { expect_response!(Heartbeat, response.await) }
    }
}
