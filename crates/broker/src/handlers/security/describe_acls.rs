//! DescribeAcls: the ACLs that match a filter.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::DecodeError;
use clattering_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::check_acl_codes;
use crate::api::{Api, Authorized, Call, Gate, top_level_error};
use crate::runtime::blocking;

top_level_error!(DescribeAclsRequest);

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Describe, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeAclsResponse {
        let services = call.services.clone();
        blocking(move || {
            clattering_metadata::describe_acls(
                &services.catalog.topics().image,
                &services.env.settings,
                &request,
            )
        })
        .await
    }

    fn precheck(&self, _: &Call<'_>) -> Result<Option<Self::Response>, DecodeError> {
        check_acl_codes([
            self.resource_type_filter,
            self.pattern_type_filter,
            self.operation,
            self.permission_type,
        ])?;
        Ok(None)
    }
}
