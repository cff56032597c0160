//! IncrementalAlterConfigs (KIP-339): changes single settings, and leaves the others.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::AlterConfigs;
use clattering_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};

use super::{denial, resource};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};
use crate::handlers::metadata_change::change_metadata;

by_item!(IncrementalAlterConfigsRequest: resources => responses,
    |it, result| resource(it.resource_type, &it.resource_name),
    (result.resource_type, result.resource_name, result.error_message) = (it.resource_type, it.resource_name.clone(), denial(result.error_code)));

impl Api for IncrementalAlterConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group, SelectorKind::Topic];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(AlterConfigs)
    }

    async fn handle(call: Call<'_>, request: Self) -> IncrementalAlterConfigsResponse {
        change_metadata!(call, incremental_alter_configs(&request), responses)
    }
}
