//! DescribeConfigs: every effective setting, with its source.

use clattering_metadata::describe_configs;
use clattering_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::Call;

pub(super) async fn handle(
    call: Call<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    describe_configs(&call.node.catalog.topics().image, &call.node.settings, &request)
}
