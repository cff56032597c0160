//! ListConfigResources (KIP-1142): the things that have settings.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::DescribeConfigs;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(ListConfigResourcesRequest);

impl Api for ListConfigResourcesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(DescribeConfigs, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> ListConfigResourcesResponse {
        let image = &call.topics().image;
        clattering_metadata::list_config_resources(
            image,
            &call.env.settings,
            &request,
            call.version,
        )
    }
}
