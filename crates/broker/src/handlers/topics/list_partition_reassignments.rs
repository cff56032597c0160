//! ListPartitionReassignments: the reassignments that users have asked for, and that are under way.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Cluster;
use clattering_metadata::list_reassignments;
use clattering_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(ListPartitionReassignmentsRequest);

impl Api for ListPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Describe, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> ListPartitionReassignmentsResponse {
        list_reassignments(&call.topics().image, &request)
    }
}
