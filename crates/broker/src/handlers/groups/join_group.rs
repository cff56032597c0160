//! JoinGroup: a member enters a classic group, and waits until the round has gathered all members.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Group;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error};

top_level_error!(JoinGroupRequest, group: group_id,
    |version, reply| reply.with_protocol_name((version < 7).then(StrBytes::default)));

impl Api for JoinGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=9;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Read, |it| Group(&it.group_id))
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = JoinGroupResponse> + Send {
        let response = forward(&call, Request::Join(request));
        async { expect_response!(Join, response.await) }
    }
}
