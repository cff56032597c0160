//! DeleteAcls: removes the ACLs that match filters.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::DecodeError;
use clattering_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::check_acl_codes;
use crate::api::{Api, Authorized, Call, Gate, by_item};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::RequestPart;

by_item!(DeleteAclsRequest: filters => filter_results, |_it, result| RequestPart::default(), {});

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> DeleteAclsResponse {
        let mut response = change_metadata!(call, delete_acls(&request), filter_results);
        let failed = response.filter_results.iter_mut().filter(|result| result.error_code != 0);
        failed.for_each(|result| result.matching_acls.clear());
        response
    }

    fn precheck(&self, _: &Call<'_>) -> Result<Option<Self::Response>, DecodeError> {
        for it in &self.filters {
            check_acl_codes([
                it.resource_type_filter,
                it.pattern_type_filter,
                it.operation,
                it.permission_type,
            ])?;
        }
        Ok(None)
    }
}
