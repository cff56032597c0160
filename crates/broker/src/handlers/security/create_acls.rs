//! CreateAcls: adds ACLs.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::DecodeError;
use clattering_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::check_acl_codes;
use crate::api::{Api, Authorized, Call, Gate, by_item};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::RequestPart;

by_item!(CreateAclsRequest: creations => results, |_it, result| RequestPart::default(), {});

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> CreateAclsResponse {
        change_metadata!(call, create_acls(&request), results)
    }

    fn precheck(&self, _: &Call<'_>) -> Result<Option<Self::Response>, DecodeError> {
        for it in &self.creations {
            check_acl_codes([
                it.resource_type,
                it.resource_pattern_type,
                it.operation,
                it.permission_type,
            ])?;
        }
        Ok(None)
    }
}
