//! SyncGroup: the leader of a classic group hands out the assignments, and the others wait for theirs.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Group;
use clattering_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error};

top_level_error!(SyncGroupRequest, group: group_id);

impl Api for SyncGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Read, |it| Group(&it.group_id))
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = SyncGroupResponse> + Send {
        let response = forward(&call, Request::Sync(request));
        async { expect_response!(Sync, response.await) }
    }
}
