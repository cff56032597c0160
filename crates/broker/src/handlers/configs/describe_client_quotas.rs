//! DescribeClientQuotas (KIP-546): the quotas of the entities that match a filter.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::DescribeConfigs;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(DescribeClientQuotasRequest, |_version, reply| {
    reply.with_error_message(None).with_entries(None)
});

impl Api for DescribeClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(DescribeConfigs, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeClientQuotasResponse {
        clattering_metadata::describe_client_quotas(&call.topics().image, &request)
    }
}
