//! LeaveGroup: members leave a classic group, or an administrator removes them.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Group;
use clattering_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, Scheduling, SelectorKind, top_level_error};

top_level_error!(LeaveGroupRequest, group: group_id);

impl Api for LeaveGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Read, |it| Group(&it.group_id))
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = LeaveGroupResponse> + Send {
        let response = forward(&call, Request::Leave(request));
        async { expect_response!(Leave, response.await) }
    }
}
