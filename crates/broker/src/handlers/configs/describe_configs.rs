//! DescribeConfigs: the settings of topics, groups and brokers.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::DescribeConfigs;
use clattering_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::resource;
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};

by_item!(DescribeConfigsRequest: resources => results,
    |it, result| resource(it.resource_type, &it.resource_name),
    (result.resource_type, result.resource_name) = (it.resource_type, it.resource_name.clone()));

impl Api for DescribeConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=4;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group, SelectorKind::Topic];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(DescribeConfigs)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeConfigsResponse {
        clattering_metadata::describe_configs(&call.topics().image, &call.env.settings, &request)
    }
}
