//! The APIs that go to one group's coordinator as they are.

use clattering_coordinator::Request;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest,
    OffsetCommitRequest, OffsetDeleteRequest, SyncGroupRequest,
};

use super::{Call, expect_response};

macro_rules! forward {
    ($handler:ident, $request:ty, $variant:ident) => {
        pub(super) fn $handler(
            call: Call<'_>,
            request: $request,
        ) -> impl Future<Output = <$request as clattering_protocol::Request>::Response> {
            let response = call.node.groups.submit(&call, Request::$variant(request));
            async { expect_response!($variant, response.await) }
        }
    };
}

forward!(join_group, JoinGroupRequest, Join);
forward!(sync_group, SyncGroupRequest, Sync);
forward!(heartbeat, HeartbeatRequest, Heartbeat);
forward!(leave_group, LeaveGroupRequest, Leave);
forward!(offset_commit, OffsetCommitRequest, Commit);
forward!(offset_delete, OffsetDeleteRequest, DeleteOffsets);
forward!(consumer_group_heartbeat, ConsumerGroupHeartbeatRequest, ConsumerHeartbeat);
